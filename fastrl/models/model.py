"""What every kind of model has in common, and what a new kind must define.

A `Model` is the user's immutable description. Solvers see it through its `BellmanOperator`,
learners through its `Sampler`, and files through its `SavedState`.
"""

from __future__ import annotations

import copy
import functools
import inspect
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats, real_number, whole_number
from fastrl.core.devices import count_ranks
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.chain_steps import ChainSteps
from fastrl.models.labels.by_label import by_state, read_by_pair
from fastrl.models.labels.input_forms import is_labelled
from fastrl.models.labels.labels import Labels, as_labels
from fastrl.models.operator import BellmanOperator, ExplicitOperator, PairTable
from fastrl.models.reward_sums import EXACT, RewardErrors
from fastrl.models.rows import ROW_SUM_SLACK
from fastrl.models.saved_state import SavedState
from fastrl.models.structure import Outcomes, Pairs, Structure

SOLUTION_BYTES = 32  # per state: a value, two bounds and an action
_TABLE_BYTES = 18  # per state and action: a table of floats and a mask, with a copy of each


class Sampler(Protocol):
    """Draws transitions inside a kernel. It is a `compiled` NamedTuple."""

    def sample(self, state: int, action: int, rng: Any) -> tuple[int, float]:
        """The next state, as an unsigned integer, and the reward to maximise."""


class _FrozenOnceBuilt(ABCMeta):
    """Freezes each model when its constructor returns."""

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        return super().__call__(*arguments, **options)._freeze()

    @property
    def __signature__(cls) -> inspect.Signature:
        """The constructor's, since `help()` would otherwise show that of `__call__`."""
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])


def _checked_listing(to_sparse: Callable[[Any], ExplicitModel]) -> Any:
    """Results are read in a model's own labels and sense, so a listing with others would make them wrong."""

    @functools.wraps(to_sparse)
    def checked(model: Model) -> ExplicitModel:
        listed = to_sparse(model)
        agreements = {
            "discount": listed.discount == model.discount,
            "minimize": listed.minimize == model.minimize,
            "state_labels": _same_order(listed.state_labels, model.state_labels),
            "action_labels": _same_order(listed.action_labels, model.action_labels),
        }
        for name, agrees in agreements.items():
            if not agrees:
                raise ModelError(f"{type(model).__name__}.to_sparse() must pass {name}=self.{name} on")
        return listed

    return checked


def _same_order(listed: Labels, own: Labels) -> bool:
    return listed is own or (listed.size == own.size and (listed.are_ids or list(listed) == list(own)))


class Model(metaclass=_FrozenOnceBuilt):
    """A finite Markov decision process: the base of every kind of model.

    Args:
        states, actions: Each a count, or a list of labels.
        discount: In [0, 1].
        minimize: Whether the rewards are costs.
        start: Where simulations begin: a state, or probabilities by state.

    A new kind of model calls this constructor, and must define one method, `to_sparse`. Every
    solver and learner then works on it. To spare them the listing, it may also define:

    - `operator`, `action_values`, `offers`, `listed_pairs` and `less_constant`, for solvers;
    - `sampler`, for learners;
    - `saved_state`, for `fastrl.save`. Returning that of `to_sparse()` is enough.

    Once its constructor returns, a model cannot be assigned to, as its parts were checked together.

    >>> import fastrl
    >>> class Machine(fastrl.Model):
    ...     def __init__(self, wear, discount):
    ...         super().__init__(["working", "broken"], ["run", "repair"], discount)
    ...         self.wear = wear
    ...     def to_sparse(self):
    ...         P = [[1 - self.wear, self.wear], [0, 1], [1, 0]]
    ...         return fastrl.SparseMDP(P, [1, 0, -2], [0, 1, 1], [0, 0, 1], self.discount, minimize=self.minimize)
    >>> fastrl.solve(Machine(wear=0.1, discount=0.9))["broken"].action
    'repair'
    """

    runs_user_code: ClassVar[bool] = False  # if so, kernels that take its sampler are never cached
    is_split: ClassVar[bool] = False  # whether each MPI rank holds only a part of it

    state_labels: Labels
    action_labels: Labels
    discount: float
    minimize: bool
    start: Floats | None = None  # the distribution of the first state, where the model has one
    max_episode_steps: int | None = None  # a time limit for simulation; solvers ignore it
    pair_discounts: Floats | None = None  # where they differ by pair; `discount` is then the greatest
    durations: Floats | None = None  # by pair
    counts: Ints | None = None  # of a model that was estimated from a log: the observations, by state and action
    tick: float | None = None  # of a model that was given by rates: the time that one step stands for
    _frozen = False

    def __init__(
        self,
        states: int | Iterable[Hashable],
        actions: int | Iterable[Hashable],
        discount: float,
        *,
        minimize: bool = False,
        start: Any = None,
    ) -> None:
        self.state_labels = _counted_or_listed(states, "state")
        self.action_labels = _counted_or_listed(actions, "action")
        self.discount = check_discount(discount)
        self.minimize = bool(minimize)
        self.start = None if start is None else self.distribution(start)

    def __init_subclass__(cls) -> None:
        if "to_sparse" in vars(cls):
            cls.to_sparse = _checked_listing(vars(cls)["to_sparse"])  # type: ignore[method-assign]

    # The dynamics. Each default goes through the listed form.

    @abstractmethod
    def to_sparse(self) -> ExplicitModel:
        """The same model as a `SparseMDP`. Raises `ModelError`, with the reason, if it cannot be listed."""

    def unlisted_chain(self, states: Ints, actions: Ints, weights: Floats) -> ChainSteps | None:
        """The steps of a policy's chain, where they cost less than listing it."""
        return None

    def listed_pairs(self, states: Ints, actions: Ints) -> ExplicitModel:
        """As `to_sparse`, but it need have only these available pairs, which are in order and cover every state."""
        return self.to_sparse()

    @property
    def is_listed(self) -> bool:
        """Whether its transitions are held as a matrix, so that `to_sparse` costs nothing more."""
        return False

    def expanded_bytes(self) -> int:
        """Roughly the memory that `to_sparse` takes."""
        return 0

    def operator(self, team: Team) -> BellmanOperator:
        """A new operator that runs on this machine's cores."""
        return self.to_sparse().operator(team)

    def recomputing(self, team: Team) -> BellmanOperator:
        """As `operator`, for a few backups only: it builds no table that it can do without."""
        return self.operator(team)

    def action_values(self, values: Floats) -> Floats:
        """r + discount * E[values] by state and action, maximising; -inf where unavailable."""
        return self.to_sparse().action_values(values)

    def values_of_pairs(self, states: Ints, actions: Ints) -> Callable[[Floats], Floats]:
        """As `action_values`, for just these pairs."""
        return lambda values: self.action_values(values)[states, actions]

    def row_length(self) -> float:
        """About how many entries `listed_pairs` takes for a pair, or 0 if that is not known."""
        return 0.0

    def offers(self, states: Ints, actions: Ints) -> Bools:
        """Whether each of these actions is available in its state."""
        return self.to_sparse().offers(states, actions)

    def less_constant(self, constant: float) -> Model:
        """For solvers: the same model with `constant` taken off every reward (to maximise).

        Rounding is then relative to the differences between rewards, and not to what they share.
        Its operator's allowance may fall short by `2 * rounding.relative * |constant|` a step.
        """
        return self.to_sparse().less_constant(constant)

    def sharpest_form(self, error_bound: float) -> Model:
        """The form whose `action_values` suit a solution with this error bound.

        Where rewards cancel, a model's own backup may be rougher than a solution that was proved
        on its listed form.
        """
        return self

    def sampler(self) -> Sampler:
        """What draws this model's transitions for a learner."""
        return self.to_sparse().sampler()

    def saved_state(self) -> SavedState | None:
        """What a file holds of the dynamics, or None if they are code."""
        return None

    # The labels and the criterion.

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
        """The same model under another discount. Nothing large is copied.

        >>> import fastrl
        >>> fastrl.SparseMDP([[1]], [5], [0], [0], discount=0.9).with_discount(0.5)
        <SparseMDP: 1 states, 1 actions, discount=0.5>
        """
        if self.tick and discount != self.discount:
            raise ModelError("a model that is given by rates has no discount by step; build it with another interest=")
        return self._variant(discount=check_discount(discount), pair_discounts=None)

    def undiscounted(self) -> Self:
        """For questions about the steps themselves, such as where they lead."""
        return self._variant(discount=1.0, pair_discounts=None)

    def with_outcomes(self) -> ExplicitModel:
        """`to_sparse()`, with the reward of each transition where those differ within a pair."""
        return self.to_sparse()

    def with_rewards(self, R: Any) -> ExplicitModel:
        """The same transitions with other rewards, or costs. They are shared, and not checked again.

        Args:
            R: By state and action, in any of the usual forms, or by pair in the order of `to_arrays()`.
                An infinitely bad one takes the action away. An action that is unavailable stays so.
                With rates they are per unit of time, unlike those of `to_arrays()`.

        A model of another kind is listed first, so make further variants from the result.

        >>> import fastrl
        >>> model = fastrl.SparseMDP([[1]], [5], [0], [0], discount=0.5)
        >>> fastrl.solve(model.with_rewards([[7]])).values.round(3)
        array([14.])
        """
        return self.to_sparse().with_rewards(R)

    def require_equal_steps(self, needing: str, but_for_discounts: bool = False) -> None:
        """Refuse rates, durations and a discount by pair, for what would ignore them."""
        if self.tick:
            raise ModelError(f"{needing} does not take a model that is given by rates")
        if but_for_discounts:
            return self.refuse_undiscounted_durations()
        if self.pair_discounts is not None or self.durations is not None:
            raise ModelError(f"{needing} takes neither durations nor a discount by pair")

    def refuse_undiscounted_durations(self) -> None:
        """One discount could be meant for a step, or for a unit of time."""
        if self.durations is not None and self.pair_discounts is None and self.discount < 1 and np.ptp(self.durations):
            advice = "give discount=d ** durations for a discount d per unit of time, or leave the durations out"
            raise ModelError(f"one discount cannot allow for steps of different durations; {advice}")

    def pair_table(self, team: Team) -> PairTable:
        """For criteria that need the value of every pair, and not only of the best."""
        return self.to_sparse().pair_table(team)

    def distribution(self, given: Any, name: str = "start") -> Floats:
        """Probabilities by state, from one state's label or as `by_state` takes them.

        A state that is left out gets 0.
        """
        weights = self._weights_by_state(given, name)
        if len(weights) != self.n_states:
            raise ModelError(
                f"{name} must be a state, or {self.n_states:,} probabilities; for several states "
                "give a mapping to their probabilities, and for a cell of a grid a tuple"
            )
        is_valid = weights >= 0  # NaN is not
        if not is_valid.all():
            state = int(is_valid.argmin())
            raise ModelError(f"{self.describe(state)}: {name} gives it the probability {weights[state]}")
        total = weights.sum()
        if not abs(total - 1) <= ROW_SUM_SLACK:
            raise ModelError(f"{name} must be a state, or probabilities that sum to 1, but sums to {total:.10g}")
        return weights / total

    def _weights_by_state(self, given: Any, name: str) -> Floats:
        """Unchecked, and empty if `given` is in no known form."""
        if is_labelled(given):
            return by_state(self, given, name, missing=0.0)
        if isinstance(given, np.ndarray | list):
            return as_floats(given, name).ravel()
        if isinstance(given, Hashable):
            return by_state(self, {given: 1.0}, name, missing=0.0)
        return np.empty(0)

    def describe(self, state: int | np.integer[Any], action: int | np.integer[Any] | None = None) -> str:
        """A state or a pair in the user's labels, for messages."""
        where = f"state {self.state_labels[int(state)]!r}"
        if action is None:
            return where
        return f"{where}, action {self.action_labels[int(action)]!r}"

    def __repr__(self) -> str:
        size = f"{self.n_states:,} states, {self.n_actions:,} actions"
        sense = ", minimize=True" if self.minimize else ""
        discount = f"discount={self.discount}" if self.pair_discounts is None else "discounted by pair"
        return f"<{type(self).__name__}: {size}, {discount}{sense}>"

    # A model never changes. Others are made from it.

    def _variant(self, **changes: Any) -> Self:
        """A copy that shares everything but these attributes, which the caller has checked."""
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    @classmethod
    def _assemble(cls, like: Model, **dynamics: Any) -> Self:
        """A model of this kind with the labels and criterion of `like`, and these checked attributes.

        A constructor reads what users give. Dynamics that are already in their final form come here.
        """
        model = object.__new__(cls)
        Model.__init__(model, like.state_labels, like.action_labels, like.discount, minimize=like.minimize)
        vars(model).update(dynamics, start=like.start, max_episode_steps=like.max_episode_steps)
        return model._freeze()

    def _freeze(self) -> Self:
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
        if not self._frozen:
            return
        advice = "build a new one"
        if name == "discount":
            advice = "model.with_discount(...) gives a copy with another"
        raise AttributeError(f"cannot set {name}, because a model never changes; {advice}")


class ExplicitModel(Model):
    """What `to_sparse` promises: a row of probabilities for each pair. `SparseMDP` is the one such kind."""

    structure: Structure
    pair_rewards: Floats  # to maximise
    reward_errors: RewardErrors = EXACT  # where the rewards are sums
    outcomes: Outcomes | None = None  # where rewards differ among a pair's transitions

    @property
    def pairs(self) -> Pairs:
        return self.structure.with_rewards(self.pair_rewards)

    @property
    def n_pairs(self) -> int:
        return self.structure.n_pairs

    @property
    def is_listed(self) -> bool:
        return True

    def to_sparse(self) -> Self:
        return self

    def less_constant(self, constant: float) -> Self:
        return self._variant(pair_rewards=self.pair_rewards - constant)

    def as_rewards(self) -> Self:
        """For solvers: the same model in the sense that they use, with its costs negated."""
        return self._variant(minimize=False, outcomes=None, durations=None)

    def by_pair(self, given: Any, name: str) -> Floats:
        """Numbers in any of the forms that `read_by_pair` takes. It may be a view of the user's array."""
        is_whole_table = type(given) is np.ndarray and given.shape == (self.n_states, self.n_actions)
        if is_whole_table and given.size == self.n_pairs:
            return as_floats(given, name).ravel()
        pairs = self.structure.pairs.states, self.structure.actions
        return read_by_pair(self.state_labels, self.action_labels, *pairs, given, name)

    def describe_pair(self, pair: int) -> str:
        return self.describe(self.structure.first.searchsorted(pair, "right") - 1, self.structure.actions[pair])

    def pair_table(self, team: Team) -> PairTable:
        operator = self.operator(team)
        discounts = self.discount if self.pair_discounts is None else self.pair_discounts
        pairs = self.structure.first, self.structure.actions, self.pair_rewards
        return PairTable(*pairs, discounts, operator.rounding, operator.expectations, operator)

    @abstractmethod
    def with_pair_rewards(self, rewards: Floats, errors: Floats | None = None) -> Self:
        """For solvers: finite rewards to maximise, which are known to within these errors."""

    @abstractmethod
    def only(self, is_kept: Bools) -> Self:
        """With only these pairs."""

    @abstractmethod
    def uniformised(self, by_duration: bool) -> tuple[Self, Floats]:
        """With steps of one duration, or else with one discount below 1; and the share of each reward that is left."""

    @abstractmethod
    def with_ending(self) -> Self:
        """Undiscounted, with one more state in which the process ends with the chance 1 - discount."""

    @abstractmethod
    def operator(self, team: Team) -> ExplicitOperator:
        """A new operator that offers its rows."""

    @abstractmethod
    def to_arrays(self) -> tuple[Any, Floats, Ints, Ints]:
        """Copies of `P` (CSR), `R`, `states` and `actions`, sorted by state and action."""


def _counted_or_listed(given: int | Iterable[Hashable], kind: str) -> Labels:
    if isinstance(given, Labels):
        return given
    if not isinstance(given, Iterable):
        return Labels(whole_number(given, f"the number of {kind}s"))
    names = list(given)
    return as_labels(names, len(names), kind)


def check_discount(discount: Any) -> float:
    return real_number(discount, "discount", 0.0, 1.0)


def require_table(model: Model) -> None:
    """Refuse a table by state and action that would not fit in memory, with one copy of it."""
    size = f"{model.n_states:,} states by {model.n_actions:,} actions"
    require_memory(_TABLE_BYTES * model.n_states * model.n_actions, f"a table of {size}")


def require_room(n_states: int) -> None:
    """Refuse at once a model whose very solution would not fit in memory."""
    what = f"the solution for {Decimal(n_states):,.15g} states alone"
    require_memory(SOLUTION_BYTES * n_states // count_ranks(), what)
