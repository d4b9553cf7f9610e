"""The tables of a finite-horizon solution, while they are being filled."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Bools, Floats
from fastrl.core.threads import Team
from fastrl.models.operator import BellmanOperator
from fastrl.planning.certificates.finite import StageBounds
from fastrl.planning.criteria.answers import in_users_sense
from fastrl.planning.engine.bounds import Bounds
from fastrl.planning.engine.budget import Budget
from fastrl.planning.finite_solution import FiniteSolution
from fastrl.planning.periods import Periods

_ENTRY_WORK = 2.0  # nanoseconds, for memory that has not been touched


class StageTables:
    """With one row, that holds whichever stage was stored last.

    Where a stage has one error for all states, its bounds are written out only at the end, on all threads.
    """

    def __init__(self, terminal: Bounds, is_dead_at_end: Bools | None, periods: Periods, n_rows: int) -> None:
        horizon = periods.horizon
        self._periods = periods
        self.is_dead_at_end = is_dead_at_end
        self._dead = {n_rows - 1: is_dead_at_end}  # by row
        self.terminal = terminal
        self.horizon = horizon
        self.keeps_all = n_rows > horizon
        self.values, self.lower, self.upper = np.empty((3, n_rows, len(terminal.values)))
        self.values[-1], self.lower[-1], self.upper[-1], _ = terminal
        self.actions = np.empty((min(n_rows, horizon), len(terminal.values)), np.int64)
        self._errors = np.full(n_rows, np.nan)  # by row; NaN where the bounds are written out
        self._shares = np.zeros(n_rows)  # of each |value|, to add to that

    def place_for(self, steps_to_go: int) -> Floats:
        """Where a backup may write a stage's values, so that they need no copying."""
        return self.values[self._row(steps_to_go)]

    def store(self, operator: BellmanOperator, steps_to_go: int, stage: StageBounds, is_dead: Bools | None) -> None:
        row = self._row(steps_to_go)
        self._dead[row] = is_dead
        space = operator.space
        values = space.collect(stage.backup.values)
        self.values[row] = values
        if isinstance(stage.below, float):
            self._errors[row] = stage.below
        else:
            self._errors[row] = np.nan
            self.lower[row] = values - space.collect(stage.below)
            self.upper[row] = values + space.collect(stage.above)
        operator.write_action_ids(space.collect(stage.backup.policy), self.actions[row])

    def set_relative_errors(self, share_per_stage: float, underflow: float) -> None:
        """In place of the errors that were stored."""
        n_stages = len(self.actions)
        steps_to_go = self.horizon - np.arange(n_stages)
        self._shares[:n_stages] = np.expm1(share_per_stage * steps_to_go)
        self._errors[:n_stages] = underflow * steps_to_go

    def solution(self, horizon: int, budget: Budget) -> FiniteSolution:
        """Of the last `horizon` stages."""
        first = self._row(horizon)
        n_rows = len(self.values) - first
        Team().map(self._write_bounds, n_rows, 2 * _ENTRY_WORK * self.values[first:].size, first)
        widths = self.upper[first] - self.lower[first]
        for row, is_dead in self._dead.items():
            if is_dead is not None:
                self.values[row, is_dead] = self.lower[row, is_dead] = self.upper[row, is_dead] = -np.inf
        width = float(widths.max(where=self.values[first] > -np.inf, initial=0.0))
        bounds = Bounds(self.values[first:], self.lower[first:], self.upper[first:], width)
        values, lower, upper, _ = in_users_sense(budget.model, bounds)
        work = budget.backups, budget.method, self._periods.last(horizon)
        return FiniteSolution(budget.model, horizon, values, lower, upper, self.actions[first:], width, *work)

    def _write_bounds(self, start: int, stop: int, first: int) -> None:
        rows = slice(first + start, first + stop - np.isnan(self._errors[first + stop - 1]))  # the last may be terminal
        if np.isnan(self._errors[rows]).any():
            return
        errors = self._errors[rows, None]
        if self._shares.any():
            errors = np.abs(self.values[rows], out=self.upper[rows])
            errors *= self._shares[rows, None]
            errors += self._errors[rows, None]
        np.subtract(self.values[rows], errors, out=self.lower[rows])
        np.add(self.values[rows], errors, out=self.upper[rows])

    def _row(self, steps_to_go: int) -> int:
        return self.horizon - steps_to_go if self.keeps_all else 0
