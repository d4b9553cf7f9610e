"""BiCGStab with an incomplete LU, whose fill is capped, and raised only while it converges slowly."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.core.threads import interruptible
from fastrl.linalg.csr import Rows
from fastrl.linalg.gth import (
    Block,
    factorize,
    multiply,
    multiply_transposed,
    substitute,
    substitute_transposed,
)
from fastrl.linalg.krylov import bicgstab
from fastrl.linalg.space import Space

_EXACT = 256  # states, up to which a complete LU is cheap whatever the graph
# (drop, entries of the factors per entry of the matrix, steps before trying the next)
_LADDER = ((3e-2, 3, 40), (1e-3, 10, 100), (1e-5, 30, 2000))


class BlockSolver:
    def __init__(self, expired: Callable[[], bool], rung: int = 0) -> None:
        self.expired, self.rung, self.backups = expired, rung, 0

    def solve(self, block: Block, right: Floats, x: Floats, goal: float, transpose: bool = False) -> Floats:
        """Improve `x` until no equation of x = right + P x (or x P) is off by more than `goal` or rounding."""
        product, inverse = (multiply_transposed, substitute_transposed) if transpose else (multiply, substitute)
        size, entries = len(x), int(block.rows.starts[-1])
        block = block._replace(rows=Rows(block.rows.starts, block.rows.columns[:entries], block.rows.weights[:entries]))

        def apply(vector: Floats) -> Floats:
            interruptible(5.0 * entries, product, block, vector, out := np.empty(size))
            self.backups += size
            return out

        def precondition(vector: Floats) -> Floats:
            interruptible(5.0 * room, inverse, factors, vector, out := np.empty(size))
            return out

        residual, built = right - apply(x), -1
        error = float(abs(residual).max())
        while error > (wanted := max(goal, 2 * UNIT * float(abs(x).max()))) and not self.expired():
            drop, fill, limit = _LADDER[self.rung]
            if built < self.rung:
                drop, room = (0.0, 2 * size * size + entries) if size <= _EXACT else (drop, fill * (entries + size))
                factors, built = factorize(block, drop, room), self.rung

            def go_on(steps: int, limit: int = limit) -> bool:
                return steps < limit and not self.expired()

            step, claimed, _ = bicgstab(apply, precondition, residual, Space(size), max(wanted, 1e-14 * error), go_on)
            before, trial = error, right - apply(x + step)
            if (after := float(abs(trial).max())) < before or claimed <= wanted:
                x, residual, error = x + step, trial, after
            if claimed <= max(wanted, 1e-14 * before):
                if after > before / 8:
                    break  # only rounding is left
            elif self.rung + 1 < len(_LADDER):
                self.rung += 1
            else:  # the factors are a regular splitting, so this plain iteration cannot diverge
                for _ in range(20):
                    x = x + precondition(right - apply(x))
                break
        return x
