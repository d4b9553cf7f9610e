"""Running a method on a helper problem, with no proof, until its residual has shrunk enough."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from fastrl.core.arrays import Floats
from fastrl.planning.engine.metered import MeteredOperator
from fastrl.planning.engine.problem import Run

_MOST_ITERATIONS = 50


def solve_roughly(operator: MeteredOperator, start: Floats, reduction: float, solver: Run) -> Floats:
    """For a discounted operator: until the first span has shrunk by `reduction`. It takes `start` over."""
    goal = _Reduction()
    horizon = operator.discount / (1 - operator.discount)
    for backup in itertools.islice(solver(operator, start, goal), _MOST_ITERATIONS):
        least, greatest, magnitude, _ = backup.residual
        goal.tolerance = max(
            goal.tolerance or reduction * (greatest - least), operator.rounding.allowance(magnitude) / 4
        )
        goal.offset = horizon * least
        if greatest - least <= goal.tolerance or operator.expired():
            break
    is_level = least <= 0 <= greatest
    return backup.values + (0.0 if is_level else horizon * (least + greatest) / 2)


@dataclass
class _Reduction:
    """A `Goal`."""

    tolerance: float = 0.0
    offset: float = 0.0

    def span_tolerance(self) -> float:
        return self.tolerance

    def noise(self) -> float:
        return self.tolerance / 100

    def lower_offset(self) -> float:
        return self.offset
