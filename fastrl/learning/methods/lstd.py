"""Least-squares TD (Sutton and Barto, section 9.8)."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats, real_number, unsigned
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import as_step_size
from fastrl.learning.builder import Builder
from fastrl.learning.encoders import Features
from fastrl.learning.estimates import (
    add_gradient,
    encode_step,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    choose_first,
    fixed_policy,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, FeatureHandle, Step
from fastrl.learning.results import STATE_VALUES, Fit
from fastrl.learning.training import train


@compiled
class LeastSquaresSums(NamedTuple):
    """In place of weights, its estimates hold [A | b], which has a row for each feature."""

    estimates: Estimates
    policy: BehaviorPolicy
    discount: float

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        sums = self.estimates
        transition = encode_step(sums, step)
        x = transition.features
        next_x = transition.next_features
        ratio = self.policy.importance_ratio(step.state, step.action)
        _add_outer_product(sums, x, x, ratio)
        if not step.ended:
            _add_outer_product(sums, x, next_x, -ratio * self.discount)
        column_of_b = unsigned(len(sums.weights))
        add_gradient(sums, x, column_of_b, ratio * step.reward)
        # It draws an action after a last step too. Leaving that out would change what a seed gives.
        return self.policy.act(sums, next_x, step.next_state, clock, rng)


@inline
def _add_outer_product(sums: Estimates, x: FeatureHandle, y: FeatureHandle, factor: float) -> None:
    """A += factor × x yᵀ."""
    for term in range(sums.n_active(y)):
        column, feature = sums.active(y, term)
        add_gradient(sums, x, column, factor * feature)


@takes_options(without=["initial"])
def lstd(
    env: Any,
    policy: Any = None,
    *,
    regularization: float = 1e-3,
    behavior: Any = None,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Solve for the fixed point of TD(0) once, at the end. So its only error is the last.

        A = Σ ρ x (x - γ x')ᵀ,    b = Σ ρ R x,    (A + regularization × I) w = b

    x and x' are the features before and after a step, and ρ is its importance ratio.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        policy: As for `evaluate_policy`. By default uniform.
        regularization: It applies to features scaled to at most 1, so their units do not matter.
        behavior: Follow this policy instead, and learn off-policy.

    >>> from fastrl import learning, problems
    >>> fit = learning.lstd(problems.random_walk(5), features=learning.Aggregation(6), episodes=5000)
    >>> print((6 * fit.values[0, :5]).round())  # the exact values are 1/6 to 5/6
    [1. 2. 3. 4. 5.]
    """
    builder = Builder(read_experiment(env, options))
    regularization = real_number(regularization, "regularization", 0, above=True)
    target = builder.environment.policy_rows(policy)
    followed = fixed_policy(builder.environment, target, behavior)
    table = builder.layout.output(builder.n_features, builder.n_features + 1)
    sums = builder.estimates(table, as_step_size(1.0), builder.slots(2), by_action=False)
    most_active = 1 if builder.features is None else builder.features.most_active
    fit = train(
        "lstd",
        builder,
        LeastSquaresSums(sums, followed, builder.discount),
        STATE_VALUES,
        target=target,
        effort=most_active**2,
        measures_errors=False,
        is_bounded=False,
    )
    fit = dataclasses.replace(fit, tables=[_solve(fit.tables[0], builder.features, regularization)])
    exact = builder.environment.exact_values(target)
    counts = ~np.isnan(exact)
    if not counts.any():
        return fit
    errors = np.full(fit.rewards.shape, np.nan)
    errors[:, -1] = np.sqrt(np.mean((builder.environment.sign * fit.values - exact)[:, counts] ** 2, axis=1))
    return dataclasses.replace(fit, errors=errors)


def _solve(sums: Floats, features: Features | None, regularization: float) -> Floats:
    """Each run's weights, from its [A | b]."""
    n_features = sums.shape[1]
    magnitudes = np.broadcast_to(1.0 if features is None else features.magnitudes, n_features)
    units = np.where(magnitudes > 0, magnitudes, 1.0)[:, None]
    A = sums[..., :-1] / units / units.T + regularization * np.eye(n_features)
    b = sums[..., -1:] / units
    return np.linalg.solve(A, b) / units
