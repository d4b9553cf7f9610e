"""What a solver may ask of a model.

A `Model` is the user's immutable description. A `Bellman` is its operator for one solve: it owns
the scratch space, works a sweep at a time, and always maximises (costs are negated).
"""

from __future__ import annotations

import math
from abc import ABC, ABCMeta, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from fastrl.core.arrays import TINY, UNIT, Floats, Ints, as_floats, real_number
from fastrl.core.errors import ModelError
from fastrl.core.jit import inline
from fastrl.core.memory import Sharing, require_memory
from fastrl.core.threads import Team
from fastrl.models.by_label import by_state, is_labelled
from fastrl.models.labels import Labels

if TYPE_CHECKING:
    from fastrl.models.sparse import SparseMDP

TIE = 16 * UNIT  # an action is changed only for a relative gain above this
_START_SLACK = 1e-5  # as for the rows of a model


class Change(NamedTuple):
    """What a sweep did. A fixed-policy sweep reports only the first two."""

    least: float
    greatest: float
    magnitude: float = 0.0  # the largest |value| before or after; not finite if any value is not
    switched: int = 0  # states whose action changed

    @property
    def span(self) -> float:
        return self.greatest - self.least

    @staticmethod
    def merge(pieces: Iterable[tuple[Any, ...]]) -> Change:
        least, greatest, *rest = zip(*pieces, strict=True)
        if not rest:
            return Change(min(least), max(greatest))
        magnitude = math.inf if math.isnan(sum(rest[0])) else max(rest[0])
        return Change(min(least), max(greatest), magnitude, sum(rest[1]))


NO_CHANGE = (np.inf, -np.inf, 0.0)


@inline
def tally(so_far: tuple[float, float, float], old: float, new: float) -> tuple[float, float, float]:
    """Add one state to a running (least, greatest, magnitude), so that a NaN cannot be dropped."""
    change = new - old
    size = max(abs(old), abs(new)) if change == change else np.inf
    return min(so_far[0], change), max(so_far[1], change), max(so_far[2], size)


@inline
def beats(best: float, held: float) -> bool:
    """Whether the best action gains more than rounding over the one in use."""
    return best - held > TIE * abs(best)


class Rounding(NamedTuple):
    """A computed action value q is within

        relative * (|q| + E|v|) + spill * max|v| + absolute

    of the exact one, where E is over that action's successors. The margin for ties is included.
    """

    relative: float
    spill: float = 0.0
    absolute: float = 0.0

    @staticmethod
    def of_sums(terms: int, spill: float = 0.0, absolute: float = 0.0) -> Rounding:
        """For expectations of `terms` terms: once for the sum, once for the row's own total."""
        return Rounding((2 * terms + 16) * UNIT + TIE, spill, absolute)

    def allowance(self, magnitude: float) -> float:
        """One figure for every state, given the largest |value|."""
        underflow = TINY if magnitude else 0.0
        return (2 * self.relative + self.spill) * (magnitude + underflow) + self.absolute

    def margin(self, values: Floats, space: Space) -> Floats:
        """By state. Move a bound outwards by this before a backup and after, and it is still a bound."""
        sizes = abs(values)
        return 2 * self.relative * (sizes + TINY * (sizes > 0)) + self.spill * space.max(sizes.max()) + self.absolute


class Space:
    """Where vectors by state live: here, in this process's memory. Back ends override it."""

    xp: Any = np
    leads = True  # whether this is the process that writes files

    def __init__(self, size: int) -> None:
        self.size = size

    def zeros(self) -> Floats:
        zeros: Floats = self.xp.zeros(self.size)
        return zeros

    def place(self, array: Floats) -> Floats:
        """A private working copy of a whole array."""
        return array.copy()

    def fetch(self, array: Floats) -> Floats:
        """This process's share of a working array, in host memory. It need not be a copy."""
        return array

    def collect(self, array: Floats) -> Floats:
        """As `fetch`, for the shares of all processes together."""
        return self.fetch(array)

    def count_outside(self, values: Floats, low: float, high: float) -> float:
        return self.sum(np.count_nonzero(values < low) + np.count_nonzero(values >= high))

    def sum(self, share: Any) -> float:
        """The total of a number that each holder of states has computed for its own."""
        return float(share)

    def max(self, share: Any) -> float:
        return float(share)

    def dot(self, left: Floats, right: Floats) -> float:
        return self.sum(self.xp.einsum("i,i", left, right))  # not BLAS, whose threads would spin

    def finish(self, solution: Any) -> Any:
        """What the user is given for a solution made of fetched arrays."""
        return solution

    def sample(self, array: Floats) -> Floats:
        """A few hundred entries, evenly spread."""
        return self.collect(array[:: len(array) // 256 | 1])


# Writes r + discount * P @ values for one fixed policy into its second argument.
Chain: TypeAlias = Callable[[Floats, Floats], Change]


class Bellman(ABC):
    """The Bellman operator of a model. A policy here is in the operator's own coding."""

    n_states: int
    discount: float
    rounding: Rounding
    space: Space
    team: Team
    work: float  # of a greedy sweep, in rough nanoseconds
    chain_work: float  # of a fixed-policy sweep

    @abstractmethod
    def first_policy(self) -> Ints:
        """A new policy, to pass to `improve`."""

    @abstractmethod
    def improve(self, values: Floats, out: Floats, policy: Ints) -> Change:
        """Write the greedy backup of `values` into `out`, and make `policy` greedy in place."""

    @abstractmethod
    def fix(self, policy: Ints) -> Chain:
        """The backup of one policy. It is valid until the next call, while `policy` is unchanged."""

    def roughen(self, chain: Chain) -> Chain:
        """A fast stand-in for the latest `fix`, never for proofs. Each call must start from the last's output."""
        return chain

    def action_ids(self, policy: Ints) -> Ints:
        """A fetched policy, as the model's action ids."""
        ids = np.empty(len(policy), np.int64)
        self.team.map(lambda start, stop: np.copyto(ids[start:stop], policy[start:stop]), len(ids), len(ids))
        return ids

    def encode(self, actions: Ints) -> Ints:
        """The policy that takes these available actions."""
        return self.space.place(actions.astype(self.first_policy().dtype))


class _FrozenOnceBuilt(ABCMeta):
    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        return super().__call__(*arguments, **options).freeze()


class Model(metaclass=_FrozenOnceBuilt):
    """A finite Markov decision process. Once built it cannot be assigned to, as its parts were checked together."""

    state_labels: Labels
    action_labels: Labels
    discount: float
    minimize: bool
    start: Floats | None = None  # the distribution of the first state, where the model has one
    max_episode_steps: int | None = None  # a time limit for simulation; solvers ignore it
    _frozen = False

    def freeze(self) -> Self:
        """End the building of this model."""
        if self.start is not None:
            self.start.flags.writeable = False
        vars(self)["_frozen"] = True
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        self._refuse_change(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._refuse_change(name)
        super().__delattr__(name)

    def _refuse_change(self, name: str) -> None:
        if self._frozen:
            advice = "model.with_discount(...) gives a copy with another" if name == "discount" else "build a new one"
            raise AttributeError(f"cannot set {name}, because a model never changes; {advice}")

    def _variant(self, **changes: Any) -> Self:
        """A copy that shares everything but these attributes, which the caller has checked."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other

    @property
    def n_states(self) -> int:
        return self.state_labels.size

    @property
    def n_actions(self) -> int:
        """One more than the largest action id. A state may offer only some."""
        return self.action_labels.size

    @property
    def sign(self) -> float:
        """What turns the user's rewards or costs into rewards, and back."""
        return -1.0 if self.minimize else 1.0

    def with_discount(self, discount: float) -> Self:
        """The same model under another discount. Nothing large is copied."""
        return self._variant(discount=check_discount(discount))

    def less_constant(self, constant: float) -> Self:
        """For solvers: the same model with `constant` taken off every reward (to maximise).

        Rounding is then relative to the differences between rewards, and not to what they share.
        Its operator's allowance may fall short by `2 * rounding.relative * |constant|` a step.
        """
        raise NotImplementedError

    def distribution(self, given: Any, name: str = "start") -> Floats:
        """Probabilities by state, from one state's label or as `by_state` takes them. A state left out gets 0."""
        if is_labelled(given):
            weights = by_state(self, given, name, missing=0.0)
        elif isinstance(given, np.ndarray | list):
            weights = as_floats(given, name).ravel()
        elif isinstance(given, Hashable):
            weights = by_state(self, {given: 1.0}, name, missing=0.0)
        else:
            weights = np.empty(0)
        if len(weights) != self.n_states:
            forms = "for several states give a mapping to their probabilities, and for a cell of a grid a tuple"
            raise ModelError(f"{name} must be a state, or {self.n_states:,} probabilities; {forms}")
        if not (weights >= 0).all():
            state = int((weights >= 0).argmin())
            raise ModelError(f"{self.place(state)}: {name} gives it the probability {weights[state]}")
        if not abs(weights.sum() - 1) <= _START_SLACK:
            raise ModelError(
                f"{name} must be a state, or probabilities that sum to 1, but sums to {weights.sum():.10g}"
            )
        return weights / weights.sum()

    def place(self, state: int, action: int | None = None) -> str:
        """A state or a pair in the user's labels, for messages."""
        where = f"state {self.state_labels[int(state)]!r}"
        return where if action is None else f"{where}, action {self.action_labels[int(action)]!r}"

    @abstractmethod
    def bellman(self, team: Team) -> Bellman:
        """A new operator that runs on this machine's cores."""

    @abstractmethod
    def action_values(self, values: Floats) -> Floats:
        """r + discount * E[values] by state and action, maximising; -inf where unavailable."""

    @abstractmethod
    def offers(self, states: Ints, actions: Ints) -> Any:
        """Whether each of these actions is available in its state."""

    @property
    def is_listed(self) -> bool:
        """Whether its transitions are held as a matrix, so that `to_sparse` costs nothing more."""
        return False

    def expanded_bytes(self) -> int:
        """Roughly the memory that `to_sparse` takes."""
        return 0

    @abstractmethod
    def to_sparse(self) -> SparseMDP:
        """The same model with its transitions listed."""

    def __repr__(self) -> str:
        sense = ", minimize=True" * self.minimize
        size = f"{self.n_states:,} states, {self.n_actions:,} actions"
        return f"<{type(self).__name__}: {size}, discount={self.discount}{sense}>"


def policy_type(n_actions: int) -> type[np.integer[Any]]:
    return np.int16 if n_actions < 2**15 else np.int32


def check_discount(discount: Any) -> float:
    return real_number(discount, "discount", 0.0, 1.0)


def require_table(model: Model) -> None:
    """Refuse a table by state and action that would not fit in memory, with one copy of it."""
    size = f"{model.n_states:,} states by {model.n_actions:,} actions"
    require_memory(18 * model.n_states * model.n_actions, f"a table of {size}")


def require_room(n_states: int) -> None:
    """Refuse at once a model whose very solution would not fit in memory."""
    require_memory(32 * n_states // Sharing.ranks, f"the solution for {Decimal(n_states):,.15g} states alone")
