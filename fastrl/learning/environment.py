"""Everything about the user's `env` that a learner needs to know."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.experiments.adapter import Adapter
from fastrl.learning.protocols import CompiledEnvironment
from fastrl.linalg.csr import Rows
from fastrl.models.labels.input_forms import is_labelled
from fastrl.models.labels.labels import Grid
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.models.sparse.model import SparseMDP

UNSOLVABLE = "there is no exact answer to compare with, since this fit holds no model that can be solved"
_BYTES_PER_PAIR = 40  # room for a few tables by state and action


class Environment(ABC):
    """A model or a simulator, outside the kernels. `opened` gives the form that they sample."""

    model: Model | None = None  # None for a simulator
    n_states: int  # 1 where states are continuous
    n_actions: int
    dimensions = 0  # of a continuous state; 0 where a state is an index
    low: Any = np.nan  # the corners of the box that continuous states lie in, if they are stated
    high: Any = np.nan
    discount: float
    sign = 1.0  # -1 where the user's rewards are costs
    max_episode_steps: int | None
    ending: Bools  # by state: whether it is known to end an episode
    grid: Grid | None = None  # whose cells the states are
    adapter: Adapter | None = None  # of a simulator

    @abstractmethod
    def opened(self) -> AbstractContextManager[CompiledEnvironment]:
        """For one block of runs."""

    @property
    @abstractmethod
    def available(self) -> Bools:
        """By state and action."""

    @cached_property
    def labelled(self) -> Model:
        """A model with these states and actions, to read what users give by state or by pair."""
        from scipy.sparse import eye_array

        states, actions = self.available.nonzero()
        stay_put = eye_array(self.n_states, format="csr")[states]
        # The rewards must differ, as a policy may leave out a state whose actions are all alike.
        rewards = actions
        return SparseMDP(
            stay_put, rewards, states, actions, 0.0, state_labels=self.grid, action_labels=range(self.n_actions)
        )

    def never_ends(self) -> bool:
        """Whether it is known that no episode can end."""
        return False

    def exact_values(self, policy: Rows | None, epsilon: float = 0.0) -> Floats:
        """A policy's values, or else the optimal ones, to maximise. Empty if they are unknown.

        With `epsilon`, they are the greatest action values of the best ε-greedy policy.
        They are NaN in the states that do not count: unreachable, ending or of infinite value.
        """
        return np.empty(0)

    def best_return(self, time_limit: int | None) -> float:
        """The optimal expected discounted return of an episode, in the user's sign."""
        raise ModelError(UNSOLVABLE)

    def best_gain(self) -> float:
        raise ModelError(UNSOLVABLE)

    def has_no_finite_start(self, exact_values: Floats) -> bool:
        """Whether it is known that undiscounted values are infinite wherever an episode can begin."""
        return False

    def policy_rows(self, given: Any, name: str = "the policy") -> Rows:
        """Each state's actions and their probabilities. None means uniform."""
        if given is None:
            states, actions = self.available.nonzero()
            return self._rows(states, actions, 1 / np.bincount(states)[states])
        if self.dimensions:
            given = self._same_everywhere(given, name)
        policy = Policy(self.labelled, given)
        return self._rows(policy.states, policy.actions, policy.weights)

    def _rows(self, states: Ints, actions: Ints, probabilities: Floats) -> Rows:
        starts = np.searchsorted(states, np.arange(self.n_states + 1))
        return Rows(starts.astype(np.uint32), actions.astype(np.uint32), probabilities)

    def _same_everywhere(self, given: Any, name: str) -> Floats:
        if is_labelled(given) or np.size(given) != self.n_actions:
            wanted = f"{self.n_actions} probabilities, one for each action"
            raise ModelError(
                f"with continuous states, {name} is the same everywhere, and must be {wanted}, unless it is a fit"
            )
        return as_floats(given, name).reshape(1, -1)

    def _require_room_for_pairs(self) -> None:
        what = f"a table of {self.n_states:,} states by {self.n_actions:,} actions"
        require_memory(_BYTES_PER_PAIR * self.n_states * self.n_actions, what)
