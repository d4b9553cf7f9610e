"""An environment with everything about it that a learner needs to know, checked."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, as_floats, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.learning.samplers import ModelEnvironment, sampler
from fastrl.learning.simulators import compile_simulator
from fastrl.models.function import FunctionMDP
from fastrl.models.policies import Policy
from fastrl.models.protocol import Model, check_discount
from fastrl.models.rows import ALL, Rows, checked_rows, read_matrix
from fastrl.models.sparse import SparseMDP
from fastrl.planning.outward import surroundings
from fastrl.planning.policy_evaluation import evaluate_policy
from fastrl.planning.solve import solve

_MOST_PAIRS = 5 * 10**7  # beyond it a model is neither searched for ending states nor solved for comparison


class Task:
    """`source` is a model, a Gymnasium environment that lists its transitions, or a simulator."""

    def __init__(self, source: Any, start: Any = None, discount: float | None = None, anywhere: bool = False) -> None:
        if hasattr(source, "unwrapped"):
            source = SparseMDP.from_gymnasium(source, 0.99 if discount is None else discount)
        self.discount = check_discount(getattr(source, "discount", 1.0) if discount is None else discount)
        self.model = source.with_discount(self.discount) if isinstance(source, Model) else None
        self.source, self.foreign = source, self.model is None or isinstance(source, FunctionMDP)
        self.max_episode_steps: int | None = getattr(source, "max_episode_steps", None)
        self.dimensions = 0 if self.model else compile_simulator(source)[1]
        self.n_states = 1 if self.dimensions else whole_number(source.n_states, "n_states")
        self.n_actions, self.sign = whole_number(source.n_actions, "n_actions"), self.model.sign if self.model else 1.0
        self.ending = np.zeros(self.n_states, np.bool_)
        if self.model is None:
            if start is not None or anywhere:
                raise ModelError(
                    "a simulator's reset decides where it starts; start= and exploring starts need a model"
                )
            return
        if self.n_states * self.n_actions <= _MOST_PAIRS:
            self.ending = _ending(self.model)
        weights = self.model.start if start is None else self.model.distribution(start)
        weights = 1.0 * ~self.ending + self.ending.all() if anywhere or weights is None else weights
        starts = np.flatnonzero(weights)
        self._environment = ModelEnvironment(
            sampler(self.model), starts, np.cumsum(weights[starts]) / weights.sum(), self.ending, np.empty(0)
        )

    def environment(self) -> Any:
        """For one thread."""
        return self._environment if self.model else compile_simulator(self.source)[0]

    def available(self) -> Bools:
        shape = self.n_states, self.n_actions
        require_memory(40 * shape[0] * shape[1], f"a table of {shape[0]:,} states by {shape[1]:,} actions")
        if self.model:
            return self.model.action_values(np.zeros(self.n_states)) > -np.inf
        mask = np.array(getattr(self.source, "available", np.ones(shape)), np.bool_)
        if mask.shape != shape or not mask.any(axis=1).all():
            raise ModelError(f"`available` must have shape {shape}, with an action in every state")
        return mask

    def policy_rows(self, given: Any, name: str = "the policy") -> Rows:
        """Each state's actions and their probabilities. None means uniform."""
        if given is None:
            mask = self.available()
            given = mask / mask.sum(axis=1, keepdims=True)
        if self.model:
            policy = Policy(self.model, given)
            starts = np.searchsorted(policy.states, np.arange(self.n_states + 1)).astype(np.uint32)
            return Rows(starts, policy.actions.astype(np.uint32), policy.weights)
        given = as_floats(given, name)
        if given.shape == (self.n_states,) and not self.dimensions:
            given = given[:, None] == np.arange(self.n_actions)
        if np.atleast_2d(given).shape != (self.n_states, self.n_actions) or (given * ~self.available()).any():
            raise ModelError(
                f"{name} must give available actions, or their probabilities in shape {self.n_states, self.n_actions}"
            )
        return checked_rows(
            read_matrix(np.atleast_2d(given), name)[0],
            ALL,
            self.n_actions,
            False,
            lambda s: f"{name} in state {s}",
            Team(),
        )[0]

    def exact_values(self, policy: Rows | None) -> Floats:
        """Of a policy, or the optimum; to maximise. NaN where they do not count, and empty where unknown."""
        if self.model and self.n_states * self.n_actions <= _MOST_PAIRS:
            with contextlib.suppress(ModelError, ConvergenceError):
                found = evaluate_policy(self.model, policy.to_scipy(self.n_actions)) if policy else solve(self.model)
                return np.where(
                    self._reachable() & ~self.ending & np.isfinite(found.values), self.sign * found.values, np.nan
                )
        return np.empty(0)

    def _reachable(self) -> Bools:
        """From the start. It is known only where the transitions are listed."""
        if self.model is None or not self.model.is_listed:
            return np.ones(self.n_states, np.bool_)
        found = surroundings(self.model.to_sparse().pairs, self._environment.starts, self.n_states)
        return np.bincount(found, minlength=self.n_states) > 0


def _ending(model: Model) -> Bools:
    """The states in which every action stays put and pays nothing."""
    undiscounted, marks = model.with_discount(1), np.random.default_rng(0).random(model.n_states)
    rewards = undiscounted.action_values(np.zeros(model.n_states))
    if not (unpaid := ((rewards == 0) | (rewards == -np.inf)).all(axis=1)).any():
        return unpaid
    staying = (np.abs(undiscounted.action_values(marks) - marks[:, None]) < 1e-15) | (rewards == -np.inf)
    return unpaid & staying.all(axis=1)
