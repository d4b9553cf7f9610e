"""Modified policy iteration."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Unpack

from fastrl.core.arrays import whole_number
from fastrl.models.model import Model
from fastrl.planning.driver import run
from fastrl.planning.engine.loop import Search
from fastrl.planning.engine.options import Options
from fastrl.planning.methods.evaluation import sweep
from fastrl.planning.solution import Solution


def modified_policy_iteration(model: Model, *, sweeps: int | None = None, **options: Unpack[Options]) -> Solution:
    """Follow each greedy backup with cheaper backups under its policy. Options are as for `solve`.

    By default their number adapts: few while the policy changes a lot, more as it settles.
    """
    count = None if sweeps is None else whole_number(sweeps, "sweeps", 0)
    return run(model, "modified_policy_iteration", partial(steps, sweeps=count), options)


def steps(search: Search, sweeps: int | None = None) -> Iterator[None]:
    pace = Pace(search)
    while True:
        if sweeps is None:
            sweep(search, pace.goal(), pace.limit())
        else:
            sweep(search, -1.0, sweeps)
        yield


class Pace:
    """How far to evaluate each policy: there is no use in precision that the next change of policy will undo."""

    def __init__(self, search: Search) -> None:
        self.search, self._span, self._factor = search, 0.0, 0.3

    def goal(self) -> float:
        """Call it once per iteration. The faster the change has been shrinking, the further it aims."""
        change = self.search.change
        if self._span and change.switched:
            self._factor = min(0.3, max(0.3 * (change.span / self._span) ** 2, 1e-3))
        elif self._span:
            self._factor = 0.3 * max(self._factor, 1e-8) ** 2
        self._span = change.span
        return max(0.6 * self.search.judge.goal(), self._factor * change.span)

    def limit(self) -> float:
        """Enough sweeps to dwarf the greedy backup between them."""
        cost = self.search.operator.work / self.search.operator.policy_work
        return (10 + 3 * cost) * (1 if self.search.change.switched else 5)
