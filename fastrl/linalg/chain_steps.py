"""A Markov chain as its two products, so that it need not be a matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Floats, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows

_PATIENCE = 600  # steps, beyond which elimination or a preconditioner is likely to be faster
_BANDS = 4  # a fixed number, so that the sums do not depend on the threads
_FEW_ENTRIES = 10**5
_LONG_ROW = 2 * _BANDS  # entries on average, from which adding up the bands costs little


class ChainSteps(NamedTuple):
    """Each product takes a vector with no negative entry, and returns a new one."""

    size: int
    forwards: Callable[[Floats], Floats]  # x P
    backwards: Callable[[Floats], Floats]  # P w
    rounding: float  # the share by which an entry of P w may be too large
    forward_error: Callable[[Floats], float]  # in L1, of the step that gave this distribution
    patience: int  # the steps that iterating is worth


def steps_of_matrix(P: Any, rounding: float) -> ChainSteps:
    """`rounding` is the relative error of each probability, and of a sum over one row."""
    size = P.shape[0]

    def forward_error(shares: Floats) -> float:
        terms = np.bincount(P.indices, minlength=size)  # in each state's sum
        return 2 * rounding + UNIT * float(np.einsum("i,i", terms + (4.0 + _BANDS), shares))

    return ChainSteps(size, _forwards(P), P.dot, rounding, forward_error, _PATIENCE)


def _forwards(P: Any) -> Callable[[Floats], Floats]:
    """The step x ← x P. Each band of rows adds into a vector of its own, so that threads may share the work."""
    size = P.shape[0]
    if P.nnz < max(_FEW_ENTRIES, _LONG_ROW * size):
        return P.T.dot
    team = Team()
    rows = Rows(P.indptr.astype(np.int64), P.indices.astype(np.uint32), P.data)
    by_band = np.empty((_BANDS, size))

    def step(shares: Floats) -> Floats:
        team.map(_spread, _BANDS, 1.0 * P.nnz, rows, shares, by_band)
        return by_band.sum(axis=0)

    return step


@kernel
def _spread(start: int, stop: int, rows: Rows, shares: Floats, by_band: Floats) -> None:
    size = len(shares)
    for band in range(start, stop):
        out = by_band[band]
        for state in range(unsigned(size)):
            out[state] = 0.0
        for state in range(unsigned(size * band // _BANDS), unsigned(size * (band + 1) // _BANDS)):
            share = shares[state]
            if share > 0:
                for entry in range(unsigned(rows.starts[state]), unsigned(rows.starts[state + unsigned(1)])):
                    out[rows.columns[entry]] += share * rows.weights[entry]
