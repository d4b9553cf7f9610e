"""The utility of what is left of a budget, as a term of a reward that is never tabulated."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, as_floats
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory

_TABLE_BYTES = 40  # for an entry, with NumPy's temporaries


def utility(cash: Any, spent: Any, risk_aversion: Any = 1, weight: Any = 1) -> Utility:
    """A term of a `PostDecisionMDP`'s reward: the utility of consuming c = cash - spent.

        weight * c^(1 - μ) / (1 - μ)  for risk aversion μ,  or  weight * log c  where μ is 1

    An action is unavailable where c ≤ 0. With more cash it is never better to spend less, so the
    solvers search in n log n time, and store nothing by state and action.

    Args:
        cash: By state, in any order.
        spent: By action, in any order. Like the other two, it may depend on the state's other axes,
            such as income, but not on all of those that `cash` does.
        risk_aversion, weight: Neither may be negative.

    >>> import fastrl
    >>> assets = np.linspace(0, 10, 500)
    >>> def decide(held, saved):
    ...     return saved, fastrl.utility(1 + 1.02 * assets[held], assets[saved], risk_aversion=2)
    >>> fastrl.solve(fastrl.PostDecisionMDP(500, 500, decide, [None], 0.95)).values[0].round(3)
    np.float64(-20.0)
    """
    given = {"cash": cash, "spent": spent, "risk_aversion": risk_aversion, "weight": weight}
    parts: dict[str, Any] = {name: as_floats(array, f"the utility's {name}") for name, array in given.items()}
    return Utility(**parts).checked()


vars(utility)["reads_no_users_data"] = True  # so that a copy of `decide` calls this very function


@dataclass(frozen=True, eq=False)
class Utility:
    """Other terms may be added to it, and it may be scaled. Any other use makes a table of it."""

    cash: Floats
    spent: Floats
    risk_aversion: Floats
    weight: Floats
    added: tuple[Any, ...] = ()

    __array_priority__ = 1  # so that an array on the left leaves the arithmetic to this class

    def checked(self) -> Utility:
        for name, is_sound, wanted in (
            ("cash", np.isfinite(self.cash), "finite"),
            ("spent", self.spent > -np.inf, "a number"),
            ("risk_aversion", (self.risk_aversion >= 0) & (self.risk_aversion < np.inf), "finite and not negative"),
            ("weight", (self.weight >= 0) & (self.weight < np.inf), "finite and not negative"),
        ):
            if not is_sound.all():
                found = getattr(self, name)[~is_sound].flat[0]
                raise ModelError(f"the utility's {name} must be {wanted}, but holds {found}")
        return self

    @property
    def parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.cash, self.spent, self.risk_aversion, self.weight

    def __add__(self, term: Any) -> Utility:
        return replace(self, added=(*self.added, term))

    def __sub__(self, term: Any) -> Utility:
        return self + np.negative(term)

    def __mul__(self, factor: Any) -> Utility:
        added = tuple(term * factor for term in self.added)
        return replace(self, weight=self.weight * as_floats(factor, "the utility's weight"), added=added).checked()

    def __truediv__(self, divisor: Any) -> Utility:
        return self * np.divide(1.0, divisor)

    def __neg__(self) -> Floats:
        return -np.asarray(self)

    def __rsub__(self, term: Any) -> Floats:
        return term - np.asarray(self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        entries = math.prod(np.broadcast_shapes(*(part.shape for part in self.parts)))
        advice = "the search needs none if the utility is a term of its own, and only cash depends on the assets held"
        require_memory(_TABLE_BYTES * entries, f"a table of {entries:,} utilities", advice)
        table = utilities(self.cash - self.spent, self.risk_aversion, self.weight)
        return np.asarray(sum(map(np.asarray, self.added), table), dtype)


def utilities(consumption: Floats, risk_aversion: Floats, weight: Floats) -> Floats:
    """-inf where nothing is left to consume."""
    is_positive = consumption > 0
    positive = np.where(is_positive, consumption, 1.0)
    is_log = risk_aversion == 1
    power = np.where(is_log, 1.0, 1 - risk_aversion)
    with np.errstate(over="ignore", invalid="ignore"):
        amounts = np.log(positive) if is_log.all() else np.where(is_log, np.log(positive), positive**power / power)
        return np.where(is_positive, np.where(weight > 0, weight * amounts, 0.0), -np.inf)
