"""An environment with everything about it that a learner needs to know, checked."""

from __future__ import annotations

import contextlib
from functools import cached_property
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, as_floats, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.learning.endings import ending_states
from fastrl.learning.samplers import ModelEnvironment, sampler
from fastrl.learning.simulators import Simulator
from fastrl.linalg.csr import Rows
from fastrl.models.by_label import is_labelled, read_by_pair
from fastrl.models.function.model import FunctionMDP
from fastrl.models.labels import Labels
from fastrl.models.model import Model, check_discount
from fastrl.models.policy import Policy
from fastrl.models.sparse.model import SparseMDP
from fastrl.planning.graph.successors import neighbourhood
from fastrl.planning.policy_evaluation import evaluate_policy
from fastrl.planning.solve import solve

_MOST_PAIRS = 5 * 10**7  # beyond it a model is not solved for comparison


class Task:
    """`source` is a model, a Gymnasium environment that lists its transitions, or a simulator."""

    def __init__(self, source: Any, start: Any = None, discount: float | None = None, anywhere: bool = False) -> None:
        if hasattr(source, "unwrapped"):
            source = SparseMDP.from_gymnasium(source, 0.99 if discount is None else discount, start=start)
            if source.start is None and not anywhere:
                cause = "this environment's reset is random, and it lists no `initial_state_distrib`"
                raise ModelError(f"{cause}; say where episodes begin with start=")
            start = None
        self.discount = check_discount(getattr(source, "discount", 1.0) if discount is None else discount)
        self.model = source.with_discount(self.discount) if isinstance(source, Model) else None
        self.source, self.foreign = source, self.model is None or isinstance(source, FunctionMDP)
        self.max_episode_steps: int | None = getattr(source, "max_episode_steps", None)
        self._simulator = None if self.model else Simulator(source)
        self.dimensions = self._simulator.dimensions if self._simulator else 0
        self.n_states = 1 if self.dimensions else whole_number(source.n_states, "n_states")
        self.n_actions, self.sign = whole_number(source.n_actions, "n_actions"), self.model.sign if self.model else 1.0
        self.ending = np.zeros(self.n_states, np.bool_)
        self._available: Bools | None = None
        if self.model is None:
            if start is not None or anywhere:
                raise ModelError(
                    "a simulator's reset decides where it starts; start= and exploring starts need a model"
                )
            if getattr(source, "minimize", False):
                raise ModelError("a simulator's rewards are maximised; return each cost negated, and drop `minimize`")
            self._available = self._simulators_actions()
            return
        self.ending = ending_states(self.model)
        weights = self.model.start if start is None else self.model.distribution(start)
        weights = 1.0 * ~self.ending + self.ending.all() if anywhere or weights is None else weights
        starts = np.flatnonzero(weights)
        self._environment = ModelEnvironment(
            sampler(self.model), starts, np.cumsum(weights[starts]) / weights.sum(), self.ending, np.empty(0)
        )

    def environment(self) -> Any:
        """For one thread."""
        return self._simulator.environment() if self._simulator else self._environment

    def available(self) -> Bools:
        """By state and action."""
        self._require_room_for_pairs()
        if self._available is None:
            self._available = self.labelled.action_values(np.zeros(self.n_states)) > -np.inf
        return self._available

    def _require_room_for_pairs(self) -> None:
        what = f"a table of {self.n_states:,} states by {self.n_actions:,} actions"
        require_memory(40 * self.n_states * self.n_actions, what)

    def _simulators_actions(self) -> Bools:
        """A copy, taken at once: the user's object may change before a result is read."""
        shape = self.n_states, self.n_actions
        given = getattr(self.source, "available", None)
        if given is None:
            return np.broadcast_to(True, shape)
        self._require_room_for_pairs()
        if is_labelled(given):
            states, actions = np.indices(shape).reshape(2, -1)
            given = read_by_pair(Labels(shape[0]), Labels(shape[1]), states, actions, given, "`available`")
            given = given.reshape(shape)
        mask = np.array(given, np.bool_)
        if mask.shape != shape or not mask.any(axis=1).all():
            raise ModelError(f"`available` must have shape {shape}, with an action in every state")
        return mask

    @cached_property
    def labelled(self) -> Model:
        """What reads the things given by state or by pair: the model, or one with a simulator's states and actions."""
        from scipy.sparse import eye_array

        if self.model:
            return self.model
        states, actions = self.available().nonzero()
        stay = eye_array(self.n_states, format="csr")[states]
        # The rewards differ because a policy may leave out a state whose actions are all alike.
        return SparseMDP(stay, actions, states, actions, 0.0, action_labels=range(self.n_actions))

    def policy_rows(self, given: Any, name: str = "the policy") -> Rows:
        """Each state's actions and their probabilities. None means uniform."""
        if given is None:
            states, actions = self.available().nonzero()
            chances = 1 / np.bincount(states)[states]
        else:
            if self.dimensions:
                given = self._same_everywhere(given, name)
            policy = Policy(self.labelled, given)
            states, actions, chances = policy.states, policy.actions, policy.weights
        starts = np.searchsorted(states, np.arange(self.n_states + 1)).astype(np.uint32)
        return Rows(starts, actions.astype(np.uint32), chances)

    def _same_everywhere(self, given: Any, name: str) -> Floats:
        if is_labelled(given) or np.size(given) != self.n_actions:
            wanted = f"{self.n_actions} probabilities, one for each action"
            raise ModelError(f"with continuous states, {name} is the same everywhere, and must be {wanted}")
        return as_floats(given, name).reshape(1, -1)

    def never_ends(self) -> bool:
        """Whether it is known that no episode can end."""
        return self.model is not None and not (self.ending.any() and self.ending[self._reachable].any())

    def has_no_finite_start(self, values: Floats) -> bool:
        """Whether these `exact_values` are infinite wherever an episode can begin, or unknown where none can end."""
        if len(values) == 0:
            return self.never_ends()
        starts = self._environment.starts[~self.ending[self._environment.starts]]
        return len(starts) > 0 and bool(np.isnan(values[starts]).all())

    def exact_values(self, policy: Rows | None) -> Floats:
        """Of a policy, or the optimum; to maximise. NaN where they do not count, and empty where unknown."""
        if self.model and self.n_states * self.n_actions <= _MOST_PAIRS:
            with contextlib.suppress(ModelError, ConvergenceError):
                found = evaluate_policy(self.model, policy.to_scipy(self.n_actions)) if policy else solve(self.model)
                return np.where(
                    self._reachable & ~self.ending & np.isfinite(found.values), self.sign * found.values, np.nan
                )
        return np.empty(0)

    @cached_property
    def _reachable(self) -> Bools:
        """From the start. It is known only where the transitions are listed."""
        if self.model is None or not self.model.is_listed:
            return np.ones(self.n_states, np.bool_)
        found = neighbourhood(self.model.to_sparse().pairs, self._environment.starts, self.n_states)
        return np.bincount(found, minlength=self.n_states) > 0
