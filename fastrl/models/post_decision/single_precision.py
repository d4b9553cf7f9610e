"""Fast approximate backups under a fixed policy, which are never part of a proof.

After one exact backup, each change in the values is discount * P times the one before. Only the
changes are carried on, less a constant and in single precision, so the error is small beside them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import Team
from fastrl.models.operator import PolicyOperator, Residual
from fastrl.models.post_decision.expectation import Expectation
from fastrl.models.sparse.backups import LOOK_UP_WORK


@dataclass
class SinglePrecisionBackup:
    """A `PolicyOperator` whose every call must start from the output of the call before.

    Invariant: the last change in the values was `level + scale * changes`.
    """

    exact: PolicyOperator
    expectation: Expectation  # in single precision
    changes: Floats  # a float32 buffer by state
    post_states: Ints  # where the policy leads
    discount: float
    team: Team
    over_all_states: Callable[[Residual], Residual]
    level: float = 0.0
    scale: float = 0.0  # 0 until there is a change to carry on

    def __call__(self, values: Floats, out: Floats) -> Residual:
        if self.scale == 0:
            return self._start(values, out)
        size = len(self.changes)
        expected = self.expectation(self.changes)
        # Any typical entry serves as the constant, so long as all processes take the same.
        typical = float(expected[self.post_states[size // 2]])
        centre = np.float32(self.over_all_states(Residual(typical, typical)).least)
        self.level = self.discount * (self.level + self.scale * float(centre))
        self.scale *= self.discount
        arguments = self.post_states, expected, centre, self.level, self.scale, self.changes, values, out
        pieces = self.team.map(_carry_on, size, LOOK_UP_WORK * size, *arguments)
        scaled = self.over_all_states(Residual.merge(pieces))
        return Residual(self.level + self.scale * scaled.least, self.level + self.scale * scaled.greatest)

    def _start(self, values: Floats, out: Floats) -> Residual:
        residual = self.exact(values, out)
        self.level = residual.least
        self.scale = residual.span
        size = len(self.changes)
        self.team.map(_scale_changes, size, size, values, out, self.level, self.scale, self.changes)
        return residual


@kernel
def _scale_changes(
    start: int, stop: int, values: Floats, out: Floats, level: float, scale: float, changes: Floats
) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        changes[state] = (out[state] - values[state] - level) / scale


@kernel
def _carry_on(
    start: int,
    stop: int,
    post_states: Ints,
    expected: Floats,
    centre: float,
    level: float,
    scale: float,
    changes: Floats,
    values: Floats,
    out: Floats,
) -> tuple[float, float]:
    """Write the next `changes`, add them to the values, and return their extremes."""
    least = greatest = expected[post_states[start]] - centre
    for state in range(unsigned(start), unsigned(stop)):
        change = expected[post_states[state]] - centre
        value = values[state] + (level + scale * change)
        changes[state] = change
        out[state] = value
        least = min(least, change)
        greatest = max(greatest, change)
    return least, greatest
