"""A model as a learner's environment. It can be solved, so what is learned is measured against the exact answer."""

from __future__ import annotations

import contextlib
from functools import cached_property
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.learning.endings import ending_states
from fastrl.learning.environment import Environment
from fastrl.learning.model_environment import ModelEnvironment
from fastrl.learning.protocols import CompiledEnvironment
from fastrl.linalg.csr import Rows
from fastrl.models.labels.labels import Grid
from fastrl.models.model import Model
from fastrl.planning.criteria.average import solve_average
from fastrl.planning.criteria.finite import solve_finite
from fastrl.planning.graph.successors import neighbourhood
from fastrl.planning.policy_evaluation import evaluate_policy
from fastrl.planning.solution import action_values
from fastrl.planning.solve import solve

_MOST_PAIRS = 5 * 10**7  # beyond it a model is not solved for comparison
_MOST_IMPROVEMENTS = 100  # of an ε-greedy policy, which usually takes fewer than ten


class KnownModel(Environment):
    model: Model

    def __init__(self, model: Model, discount: float, start: Any, exploring_starts: bool) -> None:
        model.require_equal_steps("learning or simulating")
        self.model = model.with_discount(discount)
        self.n_states = int(model.n_states)
        self.n_actions = int(model.n_actions)
        self.discount = discount
        self.sign = model.sign
        self.max_episode_steps = getattr(model, "max_episode_steps", None)
        self.ending = ending_states(self.model)
        self.grid = model.state_labels if isinstance(model.state_labels, Grid) else None

        weights = self.model.start if start is None else self.model.distribution(start)
        if weights is None or exploring_starts:
            weights = np.ones(self.n_states) if self.ending.all() else np.where(self.ending, 0.0, 1.0)
        self.start = weights / weights.sum()
        self._starts = np.flatnonzero(weights)
        self._cumulative = np.cumsum(weights[self._starts]) / weights.sum()
        self._sampler = self.model.sampler()

    def opened(self) -> contextlib.AbstractContextManager[CompiledEnvironment]:
        steps = ModelEnvironment(self._sampler, self._starts, self._cumulative, self.ending, np.empty(0))
        return contextlib.nullcontext(steps)

    @cached_property
    def available(self) -> Bools:
        self._require_room_for_pairs()
        return self.model.action_values(np.zeros(self.n_states)) > -np.inf

    @cached_property
    def labelled(self) -> Model:
        return self.model

    def never_ends(self) -> bool:
        return not (self.ending.any() and self.ending[self._reachable].any())

    def exact_values(self, policy: Rows | None, epsilon: float = 0.0) -> Floats:
        if self.n_states * self.n_actions > _MOST_PAIRS:
            return np.empty(0)
        try:
            if epsilon:
                values = self.sign * self._best_while_exploring(epsilon)
            elif policy is None:
                values = solve(self.model).values
            else:
                values = evaluate_policy(self.model, policy.to_scipy(self.n_actions)).values
        except (ModelError, ConvergenceError):
            return np.empty(0)
        counts = self._reachable & ~self.ending & np.isfinite(values)
        return np.where(counts, self.sign * values, np.nan)

    def _best_while_exploring(self, epsilon: float) -> Floats:
        """Each state's greatest action value under the best ε-greedy policy, by policy iteration from the optimum."""
        states = np.arange(self.n_states)
        exploring = epsilon * self.available / self.available.sum(axis=1, keepdims=True)
        greedy = solve(self.model).policy.copy()
        solution = None
        for _ in range(_MOST_IMPROVEMENTS):
            probabilities = exploring.copy()
            probabilities[states, greedy] += 1 - epsilon
            solution = evaluate_policy(self.model, probabilities, initial=solution if self.discount < 1 else None)
            q = action_values(self.model, self.sign * solution.values)
            improves = q.max(axis=1) > q[states, greedy] + 2 * solution.error_bound
            if not improves.any():
                break
            greedy[improves] = q.argmax(axis=1)[improves]
        return q.max(axis=1)

    def best_return(self, time_limit: int | None) -> float:
        plan = solve(self.model) if time_limit is None else solve_finite(self.model, time_limit, keep="first")
        return float(self.mean_at_start(plan.values.ravel()))

    def best_gain(self) -> float:
        return float(self.mean_at_start(solve_average(self.model).gain))

    def has_no_finite_start(self, exact_values: Floats) -> bool:
        if len(exact_values) == 0:
            return self.never_ends()
        starts = self._starts[~self.ending[self._starts]]
        return len(starts) > 0 and bool(np.isnan(exact_values[starts]).all())

    def mean_at_start(self, values: Floats) -> Floats:
        """The expectation over an episode's first state. The last axis of `values` is the state."""
        return (values[..., self._starts] * self.start[self._starts]).sum(axis=-1)

    @cached_property
    def _reachable(self) -> Bools:
        """From the start. Where the transitions are not listed, every state is taken to be."""
        if not self.model.is_listed:
            return np.ones(self.n_states, np.bool_)
        found = neighbourhood(self.model.to_sparse().pairs, self._starts, self.n_states)
        return np.bincount(found, minlength=self.n_states) > 0
