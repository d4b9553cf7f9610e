"""BiCGStab with an incomplete LU, whose fill is capped, and raised only while it converges slowly."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.core.threads import interruptible
from fastrl.linalg import gth
from fastrl.linalg.banding import banding
from fastrl.linalg.csr import Rows
from fastrl.linalg.gth import Subchain
from fastrl.linalg.krylov import bicgstab
from fastrl.linalg.space import Space


class _Level(NamedTuple):
    drop: float  # the share of a row's mean entry, below which fill is dropped
    leak: float  # see `gth.factorize`
    fill: int  # room in the factors for each entry of the matrix; factors that run out of it are of little use
    max_steps: int  # of BiCGStab, before the next level is tried
    is_banded: bool = False  # whether the states are put in a new order first


# As measured on queues, grids and mazes in two to four dimensions.
_DIAGONAL = _Level(math.inf, 1.0, 0, 250)  # for a chain so tangled that any fill is dear
_LEVELS = (
    _DIAGONAL,
    _Level(5e-2, 0.02, 8, 40),
    _Level(3e-2, 0.01, 10, 150, is_banded=True),
    _Level(3e-3, 0.01, 30, 300, is_banded=True),
    _Level(1e-5, 1.0, 30, 2000),
)
_ALWAYS_COMPLETE = 256  # states, up to which a complete LU is cheap whatever the graph
_BEST_REDUCTION = 1e-14  # of the residual in one run of BiCGStab, whose own residual drifts from the true one
_USEFUL_REDUCTION = 8  # a run that converges, and yet gains less than this factor, has only rounding left
_FACTORISING_COST = 12  # substitutions
_FALLBACK_STEPS = 20
_ENTRY_WORK = 5.0  # nanoseconds

Multiply = Callable[[Floats], Floats]


class IluSolver:
    """Solves one system after another, and starts each at the level of fill that the last one needed."""

    def __init__(self, expired: Callable[[], bool] = lambda: False, diagonal_first: bool = False) -> None:
        self._expired = expired
        self.level = 0 if diagonal_first else 1
        self.row_products = 0  # the work done so far
        self.row_limit = math.inf

    def must_stop(self) -> bool:
        return self.row_products > self.row_limit or self._expired()

    def solve(self, chain: Subchain, right: Floats, x: Floats, tolerance: float, transpose: bool = False) -> Floats:
        """Improve `x` until no equation of x = right + P x (or x P) is off by more than `tolerance` or rounding."""
        multiply = self._product(chain, transpose)
        residual = right - multiply(x)
        error = float(abs(residual).max())
        factored_level = -1
        while not self.must_stop():
            wanted = max(tolerance, 2 * UNIT * float(abs(x).max()))
            if not error > wanted:
                break
            if factored_level < self.level:
                precondition = self._preconditioner(chain, transpose)
                factored_level = self.level
            attainable = max(wanted, _BEST_REDUCTION * error)
            step, claimed_error = bicgstab(
                multiply,
                residual,
                Space(len(x)),
                tolerance=attainable,
                max_steps=_LEVELS[self.level].max_steps,
                expired=self.must_stop,
                precondition=precondition,
            )
            new_residual = right - multiply(x + step)
            new_error = float(abs(new_residual).max())
            gained_little = new_error > error / _USEFUL_REDUCTION
            if new_error < error or claimed_error <= wanted:
                x = x + step
                residual = new_residual
                error = new_error

            if claimed_error <= attainable:
                if gained_little:
                    break
            elif self.level + 1 < len(_LEVELS):
                self.level += 1
            else:  # the factors are a regular splitting, so this plain iteration cannot diverge
                for _ in range(_FALLBACK_STEPS):
                    x = x + precondition(right - multiply(x))
                break
        return x

    def _product(self, chain: Subchain, transpose: bool) -> Multiply:
        kernel = gth.multiply_transposed if transpose else gth.multiply

        def multiply(vector: Floats) -> Floats:
            out = np.empty(len(vector))
            interruptible(_ENTRY_WORK * len(chain.rows.columns), kernel, chain, vector, out)
            self.row_products += len(vector)
            return out

        return multiply

    def _preconditioner(self, chain: Subchain, transpose: bool) -> Multiply:
        size = len(chain.exits)
        entries = len(chain.rows.columns)
        level = _LEVELS[self.level]
        if size <= _ALWAYS_COMPLETE:
            return self._substitution(chain, gth.factorize(chain, 0.0, 1.0, 2 * size * size + entries), transpose)
        if level is _DIAGONAL:
            outflow = chain.exits + chain.rows.to_scipy(size).sum(axis=1)
            return lambda vector: vector / outflow
        room = level.fill * (entries + size)
        if not level.is_banded:
            return self._substitution(chain, gth.factorize(chain, level.drop, level.leak, room), transpose)

        matrix = chain.rows.to_scipy(size)
        order = banding(matrix).order
        position = np.argsort(order)
        matrix = matrix[order][:, order]
        rows = Rows(matrix.indptr.astype(chain.rows.starts.dtype), matrix.indices.astype(np.uint32), matrix.data)
        factors = gth.factorize(Subchain(rows, chain.exits[order]), level.drop, level.leak, room)
        substitute = self._substitution(chain, factors, transpose)
        return lambda vector: substitute(vector.take(order)).take(position)

    def _substitution(self, chain: Subchain, factors: gth.Factors, transpose: bool) -> Multiply:
        size = len(chain.exits)
        entries = int(factors.rows.starts[-1])
        cost = size * entries // max(len(chain.rows.columns), 1)  # in products of one row
        self.row_products += _FACTORISING_COST * cost
        kernel = gth.substitute_transposed if transpose else gth.substitute

        def precondition(vector: Floats) -> Floats:
            out = np.empty(size)
            interruptible(_ENTRY_WORK * entries, kernel, factors, vector, out)
            self.row_products += cost
            return out

        return precondition
