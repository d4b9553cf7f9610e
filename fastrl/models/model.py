"""What a solver may ask of a model.

A `Model` is the user's immutable description. A `BellmanOperator` is its operator for one solve: it owns
the scratch space, works a sweep at a time, and always maximises (costs are negated).
"""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from collections.abc import Hashable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, real_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import Sharing, require_memory
from fastrl.core.threads import Team
from fastrl.models.by_label import by_state, is_labelled
from fastrl.models.labels import Labels
from fastrl.models.operator import BellmanOperator

if TYPE_CHECKING:
    from fastrl.models.sparse.model import SparseMDP

_START_SLACK = 1e-5  # as for the rows of a model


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
    def operator(self, team: Team) -> BellmanOperator:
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

    def sharpest_form(self, error_bound: float) -> Model:
        """The form whose `action_values` suit a solution with this error bound.

        Where rewards cancel, a model's own backup may be rougher than a solution that was proved
        on its listed form.
        """
        return self

    def __repr__(self) -> str:
        sense = ", minimize=True" * self.minimize
        size = f"{self.n_states:,} states, {self.n_actions:,} actions"
        return f"<{type(self).__name__}: {size}, discount={self.discount}{sense}>"


def check_discount(discount: Any) -> float:
    return real_number(discount, "discount", 0.0, 1.0)


def require_table(model: Model) -> None:
    """Refuse a table by state and action that would not fit in memory, with one copy of it."""
    size = f"{model.n_states:,} states by {model.n_actions:,} actions"
    require_memory(18 * model.n_states * model.n_actions, f"a table of {size}")


def require_room(n_states: int) -> None:
    """Refuse at once a model whose very solution would not fit in memory."""
    require_memory(32 * n_states // Sharing.ranks, f"the solution for {Decimal(n_states):,.15g} states alone")
