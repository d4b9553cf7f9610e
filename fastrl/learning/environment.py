"""The user's `env`, checked, with everything about it that a learner needs to know."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.learning.endings import ending_states
from fastrl.learning.model_environment import ModelEnvironment
from fastrl.learning.protocols import CompiledEnvironment
from fastrl.learning.simulators import Simulator
from fastrl.linalg.csr import Rows
from fastrl.models.labels.by_label import read_by_pair
from fastrl.models.labels.input_forms import is_labelled
from fastrl.models.labels.labels import Labels
from fastrl.models.model import Model, check_discount
from fastrl.models.policy import Policy
from fastrl.models.sparse.model import SparseMDP
from fastrl.planning.graph.successors import neighbourhood
from fastrl.planning.policy_evaluation import evaluate_policy
from fastrl.planning.solve import solve

_MOST_PAIRS = 5 * 10**7  # beyond it a model is not solved for comparison
_BYTES_PER_PAIR = 40  # room for a few tables by state and action
_GYMNASIUM_DISCOUNT = 0.99  # its environments state none


class Environment(ABC):
    """A model or a simulator, outside the kernels. `compiled` gives the form that they sample."""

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
    has_user_code: bool

    @abstractmethod
    def compiled(self) -> CompiledEnvironment:
        """For one thread."""

    @property
    @abstractmethod
    def available(self) -> Bools:
        """By state and action."""

    @property
    @abstractmethod
    def labelled(self) -> Model:
        """A model with these states and actions, to read what users give by state or by pair."""

    def never_ends(self) -> bool:
        """Whether it is known that no episode can end."""
        return False

    def exact_values(self, policy: Rows | None) -> Floats:
        """A policy's values, or else the optimal ones, to maximise. Empty if they are unknown.

        They are NaN in the states that do not count: unreachable, ending or of infinite value.
        """
        return np.empty(0)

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
            raise ModelError(f"with continuous states, {name} is the same everywhere, and must be {wanted}")
        return as_floats(given, name).reshape(1, -1)

    def _require_room_for_pairs(self) -> None:
        what = f"a table of {self.n_states:,} states by {self.n_actions:,} actions"
        require_memory(_BYTES_PER_PAIR * self.n_states * self.n_actions, what)


def read_environment(
    env: Any, start: Any = None, discount: float | None = None, exploring_starts: bool = False
) -> Environment:
    """From a model, a Gymnasium environment that lists its transitions, or a simulator."""
    if hasattr(env, "unwrapped"):
        env = SparseMDP.from_gymnasium(env, _GYMNASIUM_DISCOUNT if discount is None else discount, start=start)
        if env.start is None and not exploring_starts:
            cause = "this environment's reset is random, and it lists no `initial_state_distrib`"
            raise ModelError(f"{cause}; say where episodes begin with start=")
        start = None  # the model has it now
    if discount is None:
        discount = getattr(env, "discount", 1.0)
    discount = check_discount(discount)
    if isinstance(env, Model):
        return KnownModel(env, discount, start, exploring_starts)
    environment = UserSimulator(env, discount)
    if start is not None or exploring_starts:
        raise ModelError("a simulator's reset decides where it starts; start= and exploring starts need a model")
    return environment


class KnownModel(Environment):
    """A model can be solved, so what is learned in it is measured against the exact answer."""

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
        self.has_user_code = model.runs_user_code

        weights = self.model.start if start is None else self.model.distribution(start)
        if weights is None or exploring_starts:
            weights = np.ones(self.n_states) if self.ending.all() else np.where(self.ending, 0.0, 1.0)
        self._starts = np.flatnonzero(weights)
        self._cumulative = np.cumsum(weights[self._starts]) / weights.sum()
        self._sampler = self.model.sampler()

    def compiled(self) -> CompiledEnvironment:
        return ModelEnvironment(self._sampler, self._starts, self._cumulative, self.ending, np.empty(0))

    @cached_property
    def available(self) -> Bools:
        self._require_room_for_pairs()
        return self.model.action_values(np.zeros(self.n_states)) > -np.inf

    @property
    def labelled(self) -> Model:
        return self.model

    def never_ends(self) -> bool:
        return not (self.ending.any() and self.ending[self._reachable].any())

    def exact_values(self, policy: Rows | None) -> Floats:
        if self.n_states * self.n_actions > _MOST_PAIRS:
            return np.empty(0)
        try:
            if policy is None:
                values = solve(self.model).values
            else:
                values = evaluate_policy(self.model, policy.to_scipy(self.n_actions)).values
        except (ModelError, ConvergenceError):
            return np.empty(0)
        counts = self._reachable & ~self.ending & np.isfinite(values)
        return np.where(counts, self.sign * values, np.nan)

    def has_no_finite_start(self, exact_values: Floats) -> bool:
        if len(exact_values) == 0:
            return self.never_ends()
        starts = self._starts[~self.ending[self._starts]]
        return len(starts) > 0 and bool(np.isnan(exact_values[starts]).all())

    def mean_at_start(self, values: Floats) -> Floats:
        """The expectation over an episode's first state. The last axis of `values` is the state."""
        probabilities = np.diff(self._cumulative, prepend=0.0)
        return (values[..., self._starts] * probabilities).sum(axis=-1)

    @cached_property
    def _reachable(self) -> Bools:
        """From the start. Where the transitions are not listed, every state is taken to be."""
        if not self.model.is_listed:
            return np.ones(self.n_states, np.bool_)
        found = neighbourhood(self.model.to_sparse().pairs, self._starts, self.n_states)
        return np.bincount(found, minlength=self.n_states) > 0


class UserSimulator(Environment):
    """All of it is read at once, because the user's object may change before a result is read."""

    has_user_code = True

    def __init__(self, source: Any, discount: float) -> None:
        self._simulator = Simulator(source)
        if getattr(source, "minimize", False):
            raise ModelError("a simulator's rewards are maximised; return each cost negated, and drop `minimize`")
        self.dimensions = self._simulator.dimensions
        self.n_states = 1 if self.dimensions else whole_number(source.n_states, "n_states")
        self.n_actions = whole_number(source.n_actions, "n_actions")
        if self.dimensions:
            self.low = getattr(source, "low", np.nan)
            self.high = getattr(source, "high", np.nan)
        self.discount = discount
        self.max_episode_steps = getattr(source, "max_episode_steps", None)
        self.ending = np.zeros(self.n_states, np.bool_)
        self._mask = self._read_mask(getattr(source, "available", None))

    def compiled(self) -> CompiledEnvironment:
        return self._simulator.environment()

    @property
    def available(self) -> Bools:
        self._require_room_for_pairs()
        return self._mask

    @cached_property
    def labelled(self) -> Model:
        from scipy.sparse import eye_array

        states, actions = self.available.nonzero()
        stay_put = eye_array(self.n_states, format="csr")[states]
        # The rewards must differ, as a policy may leave out a state whose actions are all alike.
        rewards = actions
        return SparseMDP(stay_put, rewards, states, actions, 0.0, action_labels=range(self.n_actions))

    def _read_mask(self, given: Any) -> Bools:
        shape = self.n_states, self.n_actions
        if given is None:
            return np.broadcast_to(True, shape)
        self._require_room_for_pairs()
        if is_labelled(given):
            states, actions = np.indices(shape).reshape(2, -1)
            by_pair = read_by_pair(Labels(self.n_states), Labels(self.n_actions), states, actions, given, "`available`")
            given = by_pair.reshape(shape)
        mask = np.array(given, np.bool_)
        if mask.shape != shape or not mask.any(axis=1).all():
            raise ModelError(f"`available` must have shape {shape}, with an action in every state")
        return mask
