"""The Bellman operator: all that a solver may ask of a model.

    (Tv)(s) = max over actions a of  r(s, a) + discount * E[v(next state) | s, a]

A model is the user's immutable description. Its operator serves one solve: it owns the scratch
space, backs up every state in each call, and always maximises (costs are negated).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastrl.compilation.jit import inline
from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows
from fastrl.linalg.rounding import Rounding
from fastrl.linalg.space import Space
from fastrl.models.reward_sums import EXACT, RewardErrors
from fastrl.models.structure import Pairs, Structure


class Residual(NamedTuple):
    """A summary of Tv - v over the states. A backup under a fixed policy reports only the first two fields."""

    least: float
    greatest: float
    magnitude: float = 0.0  # the largest |value| before or after; not finite if any value is not
    switched: int = 0  # states whose action changed

    @property
    def span(self) -> float:
        return self.greatest - self.least

    @staticmethod
    def merge(pieces: Sequence[tuple[Any, ...]]) -> Residual:
        """The residual of all the states, from those of the pieces that they were split into."""
        if len(pieces) == 1:
            return Residual(*pieces[0])
        least, greatest, *rest = zip(*pieces, strict=True)
        if not rest:
            return Residual(min(least), max(greatest))
        magnitudes, switched = rest
        magnitude = math.inf if math.isnan(sum(magnitudes)) else max(magnitudes)
        return Residual(min(least), max(greatest), magnitude, sum(switched))


NO_RESIDUAL = (np.inf, -np.inf, 0.0)  # what `accumulate` starts from


@inline
def accumulate(so_far: tuple[float, float, float], old: float, new: float) -> tuple[float, float, float]:
    """Add one state to a running (least, greatest, magnitude), so that a NaN cannot be dropped."""
    least, greatest, magnitude = so_far
    change = new - old
    is_number = change == change
    size = max(abs(old), abs(new)) if is_number else np.inf
    return min(least, change), max(greatest, change), max(magnitude, size)


class PolicyOperator(Protocol):
    """The backup of one fixed policy."""

    def __call__(self, values: Floats, out: Floats, /) -> Residual:
        """Write r + discount * P @ values into `out`."""


class CoarseGrid(NamedTuple):
    """A rough copy of a model on some of its states. Each function's result is valid until its next call."""

    operator: BellmanOperator
    expectation: Callable[[Ints], Callable[[Floats], Floats]]  # on the coarse states, under a policy of the fine model
    average: Callable[[Floats], Floats]  # from values on all the states
    interpolate: Callable[[Floats], Floats]  # and back
    rough_backup: (
        Callable[[Floats, Floats, Ints], Residual] | None
    )  # a quick greedy one of the fine model, to six digits


class BellmanOperator(ABC):
    """The Bellman operator of a model. A policy here is in the operator's own coding."""

    n_states: int
    discount: float
    rounding: Rounding
    space: Space
    team: Team
    work: float  # of a greedy backup of all states, in rough nanoseconds
    policy_work: float  # of a backup under a fixed policy
    policy_row_length = 0  # of an operator that is not explicit: at most this many entries, or 0 if it lists none
    takes_any_actions = False  # whether its policy is action ids, which need not be available to start with

    @abstractmethod
    def first_policy(self) -> Ints:
        """A new policy, to pass to `greedy_backup`."""

    @abstractmethod
    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        """Write Tv into `out`, and make `policy` greedy in place. A tie keeps the action in use."""

    @abstractmethod
    def policy_operator(self, policy: Ints) -> PolicyOperator:
        """The backup of one policy. It is valid until the next call, while `policy` is unchanged."""

    @property
    def explicit(self) -> ExplicitOperator | None:
        """This operator, if it offers its rows of probabilities. Graph analysis and elimination need them."""
        return None

    def approximate(self, exact: PolicyOperator) -> PolicyOperator:
        """A fast stand-in for the latest policy operator, never for proofs.

        Each call must start from the output of the call before.
        """
        return exact

    @property
    def approximate_work(self) -> float:
        """As `policy_work`, for the same progress by `approximate`."""
        return self.policy_work

    def policy_rows(self, policy: Ints) -> tuple[Rows, Floats]:
        """A policy's transition matrix and rewards, valid until the next call. See `policy_row_length`."""
        raise NotImplementedError

    def repeated(self) -> Callable[[Floats, int], None] | None:
        """Where that saves time: a function that applies the latest policy operator so many times, in place."""
        return None

    def take_over(self, earlier: BellmanOperator) -> None:  # noqa: B027
        """Before its first backup, use what scratch space it can of an operator that is done."""

    def avoiding(self, is_dead: Bools) -> tuple[BellmanOperator, Bools] | None:
        """Without the pairs that have any chance of these states, where that needs no rows.

        It also returns the *doomed* states, which have no other pairs, and so keep them all.
        """
        return None

    def coarse_grid(self) -> CoarseGrid | None:
        """If the model is large and smooth enough to have one."""
        return None

    def release(self) -> None:  # noqa: B027
        """Free what scratch space it can, to make room for the solution. A later backup takes it again."""

    def action_ids(self, policy: Ints) -> Ints:
        """A fetched policy, as the model's action ids."""
        ids = np.empty(len(policy), np.int64)
        self.write_action_ids(policy, ids)
        return ids

    def write_action_ids(self, policy: Ints, ids: Ints) -> None:

        def copy(start: int, stop: int) -> None:
            ids[start:stop] = policy[start:stop]

        self.team.map(copy, len(ids), len(ids))

    def encode(self, actions: Ints) -> Ints:
        """The policy that takes these available actions."""
        return self.space.put(actions.astype(self.first_policy().dtype))


class ExplicitOperator(BellmanOperator):
    """An operator whose rows are listed in this process's memory. A policy is the index of each state's pair."""

    structure: Structure
    rewards: Floats  # by pair
    reward_errors: RewardErrors

    @cached_property
    def pairs(self) -> Pairs:
        return self.structure.with_rewards(self.rewards)

    @property
    def explicit(self) -> ExplicitOperator:
        return self

    @abstractmethod
    def variant(self, structure: Structure, rewards: Floats, errors: RewardErrors = EXACT) -> ExplicitOperator:
        """An operator with this one's discount and threads, for the same structure or another."""

    @abstractmethod
    def discounted(self, rewards: Floats, discount: float) -> ExplicitOperator:
        """An operator for the same structure, with other rewards and another discount."""

    @abstractmethod
    def full_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        """As `greedy_backup`, with no action eliminated beforehand."""

    @abstractmethod
    def expectations(self, values: Floats) -> Floats:
        """The expected next value of every pair."""

    @abstractmethod
    def find(self, states: Ints, actions: Ints) -> Ints:
        """The index of each pair, or -1 where the state lacks the action."""


class PairTable(NamedTuple):
    """The available pairs of any kind of model, in order. A pair's value is reward + discount * expectation."""

    first: Ints  # as in `Pairs`
    actions: Ints
    rewards: Floats
    discounts: Floats | float
    rounding: Rounding
    expectations: Callable[[Floats], Floats]  # from values by state
    explicit: ExplicitOperator | None


def policy_type(n_actions: int) -> type[np.integer[Any]]:
    """The narrowest type for a policy that is coded as action ids."""
    return np.int16 if n_actions < 2**15 else np.int32
