"""The TD fixed point by linear algebra: from samples, and from the model."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, real_number, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import as_step_size
from fastrl.learning.builder import Options, Workshop
from fastrl.learning.estimates import add
from fastrl.learning.features import feature_matrix
from fastrl.learning.initial import initial_weights
from fastrl.learning.loop import Step
from fastrl.learning.methods.temporal_difference import first_action
from fastrl.learning.policies import Following
from fastrl.learning.results import STATE_VALUES, Fit
from fastrl.learning.task import Task
from fastrl.learning.training import train
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.planning.distributions import markov_chain


@compiled
class _Sums(NamedTuple):
    """The "weights" are [A | b], with A = Σ x (x - γx')ᵀ and b = Σ x r."""

    estimates: Any
    actor: Following
    discount: float

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return first_action(self, state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        sums, ratio = self.estimates, self.actor.ratio(now.state, now.action)
        seen, ahead = sums.recall(now.state, now.age & 1), sums.see(now.after, now.point, ~now.age & 1)
        for state, factor in (seen, ratio), (ahead, 0.0 if now.ended else -ratio * self.discount):
            for term in range(sums.terms(state)):
                index, feature = sums.term(state, term)
                add(sums, seen, index, factor * feature)
        add(sums, seen, len(sums.weights), ratio * now.reward)
        return self.actor.act(sums, ahead, now.after, clock, rng)


def _recipe(actor: Following, shop: Workshop) -> _Sums:
    size = shop.features.number if shop.features else shop.task.n_states
    return _Sums(shop.estimates(shop.weights(size + 1, fill=0.0), as_step_size(1.0)), actor, shop.discount)


def lstd(
    env: Any, policy: Any = None, *, regularization: float = 1e-3, behavior: Any = None, **options: Unpack[Options]
) -> Fit:
    """Least-squares TD: solve (A + regularization × I) w = b once, at the end. It has no errors along the way.

    `regularization` is for features scaled to at most 1, so their units do not matter.
    """
    shop, ridge = Workshop(env, options), real_number(regularization, "regularization", 0, above=True)
    size = shop.features.most_active if shop.features else 1
    fit = train(
        "lstd",
        shop,
        partial(_recipe, shop.following(policy, behavior)),
        STATE_VALUES,
        size**2,
        compared=False,
        bounded=False,
    )
    sums = fit.tables[0]
    units = np.broadcast_to(shop.features.sizes if shop.features else 1.0, sums.shape[1])
    units = np.where(units > 0, units, 1.0)[:, None]
    A = sums[..., :-1] / units / units.T + ridge * np.eye(len(units))
    return dataclasses.replace(fit, tables=[np.linalg.solve(A, sums[..., -1:] / units) / units])


def semi_gradient_dp(model: Model, policy: Any, features: Any, initial: Any, step_size: float, sweeps: int) -> Floats:
    """The weights after each sweep of the expected TD update, with all states weighted alike.

    `policy`, `features` and `initial` are as for `td`, but for `TileCoding`.
    """
    P = markov_chain(model, policy)
    checked = Policy(model, policy)
    rewards = model.sign * checked.average(
        model.action_values(np.zeros(model.n_states))[checked.states, checked.actions]
    )
    task = Task(model)
    x, labels = feature_matrix(features, task)
    first = initial_weights(initial, labels, model.action_labels)
    if first.shape not in ((), (labels.size,)):
        raise ModelError(f"initial needs a weight for each of the {labels.size:,} features")
    size = real_number(step_size, "step_size", 0, 1, above=True)
    weights = [np.broadcast_to(first, labels.size)]
    for _ in range(whole_number(sweeps, "sweeps")):
        values = np.where(task.ending, 0.0, x @ weights[-1])
        errors = rewards + model.discount * (P @ values) - values
        weights.append(weights[-1] + size / model.n_states * (x.T @ errors))
        if not np.abs(weights[-1]).max() < 1e100:
            raise ConvergenceError(f"semi_gradient_dp diverged by sweep {len(weights) - 1:,}", np.array(weights[1:]))
    return np.array(weights[1:])
