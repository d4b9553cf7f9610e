"""Gaussian elimination for x = b + P x, where each row of P sums to 1 - leak.

Pivots are formed by adding what leaves a state, never by subtracting from 1 (Grassmann, Taksar
and Heyman), so they stay accurate when the leak is tiny.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Floats, Ints
from fastrl.core.memory import require_memory
from fastrl.core.threads import interruptible
from fastrl.linalg.csr import Rows


class Block(NamedTuple):
    """The equations of one component, without self-loops, in its own numbering."""

    rows: Rows
    leak: Floats


class Factors(NamedTuple):
    """Row i holds its multipliers, and from `middle[i]` its entries right of the diagonal over the pivot."""

    rows: Rows
    middle: Ints
    inverse_pivot: Floats


def factorize(block: Block, drop: float, room: int) -> Factors:
    """Incomplete LU: shares below `drop` count as leak, as do all that would take more than `room` entries."""
    return _factors(block, drop, room)[0]


def factorize_exactly(block: Block, room: int) -> Factors:
    """Complete LU, given a first guess at its number of entries."""
    room = max(room, len(block.rows.columns))
    while True:
        require_memory(30 * room, "eliminating this chain exactly")
        factors, complete = _factors(block, 0.0, room)
        if complete:
            return factors
        room *= 2


def _factors(block: Block, drop: float, room: int) -> tuple[Factors, bool]:
    size = len(block.leak)
    rows = Rows(np.zeros(size + 1, np.int64), np.empty(room, np.uint32), np.empty(room))
    factors = Factors(rows, np.empty(size, np.int64), np.empty(size))
    scratch = np.zeros(size), np.empty(size), np.empty(size, np.uint32), np.empty(size, np.uint32)
    return factors, interruptible(100.0 * room, _factorize, block, drop, factors, *scratch)


@inline
def _add(
    work: Floats, earlier: Ints, later: Ints, counts: tuple[int, int], row: int, column: int, share: float
) -> tuple[int, int]:
    """Add to the working row. `earlier` is a min-heap of the columns left of the diagonal."""
    n_earlier, n_later = counts
    if column != row and share > 0:
        if work[column] == 0:
            if column > row:
                later[n_later] = column
                n_later += 1
            else:
                at = n_earlier
                while at and earlier[(at - 1) >> 1] > column:
                    earlier[at], at = earlier[(at - 1) >> 1], (at - 1) >> 1
                earlier[at] = column
                n_earlier += 1
        work[column] += share
    return n_earlier, n_later


@inline
def _pop(heap: Ints, size: int) -> int:
    least: int = heap[0]
    last, at = heap[size - 1], 0
    while 2 * at + 1 < size - 1:
        child = 2 * at + 1
        child += child + 1 < size - 1 and heap[child + 1] < heap[child]
        if heap[child] >= last:
            break
        heap[at], at = heap[child], child
    heap[at] = last
    return least


@kernel
def _factorize(block: Block, drop: float, out: Factors, work: Floats, lost: Floats, earlier: Ints, later: Ints) -> bool:
    """Returns whether nothing was dropped."""
    complete = True
    given, rows, size, used = block.rows, out.rows, len(work), 0
    spare = (len(rows.columns) - len(given.columns)) / size
    for row in range(size):
        limit = np.int64(given.starts[row + 1] + spare * (row + 1))  # what earlier rows did not use carries over
        leak = outflow = block.leak[row]
        counts = 0, 0
        for entry in range(given.starts[row], given.starts[row + 1]):
            outflow += given.weights[entry]
            counts = _add(work, earlier, later, counts, row, given.columns[entry], given.weights[entry])
        least, half = drop * outflow / (given.starts[row + 1] - given.starts[row] + 1), (used + limit + 1) // 2
        while counts[0]:
            column = _pop(earlier, counts[0])
            share, counts = work[column], (counts[0] - 1, counts[1])
            work[column] = 0.0
            if share < least or used >= half:
                leak += share
                complete = False
                continue
            rows.columns[used], rows.weights[used] = column, share
            used += 1
            leak += share * lost[column]
            for entry in range(out.middle[column], rows.starts[column + 1]):
                counts = _add(work, earlier, later, counts, row, rows.columns[entry], share * rows.weights[entry])
        out.middle[row], pivot = used, leak
        for column in later[: counts[1]]:
            pivot += work[column]
        pivot = max(pivot, 1e-300)
        for column in later[: counts[1]]:
            if work[column] < least * pivot / outflow or used >= limit:
                leak += work[column]
                complete = False
            else:
                rows.columns[used], rows.weights[used] = column, work[column] / pivot
                used += 1
            work[column] = 0.0
        rows.starts[row + 1], lost[row], out.inverse_pivot[row] = used, leak / pivot, 1 / pivot
    return complete


@kernel
def substitute(factors: Factors, right: Floats, out: Floats) -> None:
    rows = factors.rows
    for row in range(len(right)):
        total = right[row]
        for entry in range(np.uint64(rows.starts[row]), np.uint64(factors.middle[row])):
            total += rows.weights[entry] * out[rows.columns[entry]]
        out[row] = total * factors.inverse_pivot[row]
    for row in range(len(right) - 1, -1, -1):
        total = out[row]
        for entry in range(np.uint64(factors.middle[row]), np.uint64(rows.starts[row + 1])):
            total += rows.weights[entry] * out[rows.columns[entry]]
        out[row] = total


@kernel
def multiply(block: Block, x: Floats, out: Floats) -> None:
    """(I - P) x, from differences."""
    rows = block.rows
    for row in range(len(x)):
        total = block.leak[row] * x[row]
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            total += rows.weights[entry] * (x[row] - x[rows.columns[entry]])
        out[row] = total


@kernel
def substitute_transposed(factors: Factors, right: Floats, out: Floats) -> None:
    rows = factors.rows
    for row in range(len(right)):
        out[row] = right[row]
    for row in range(len(right)):
        for entry in range(factors.middle[row], rows.starts[row + 1]):
            out[rows.columns[entry]] += rows.weights[entry] * out[row]
    for row in range(len(right) - 1, -1, -1):
        out[row] *= factors.inverse_pivot[row]
        for entry in range(rows.starts[row], factors.middle[row]):
            out[rows.columns[entry]] += rows.weights[entry] * out[row]


@kernel
def multiply_transposed(block: Block, x: Floats, out: Floats) -> None:
    rows = block.rows
    for row in range(len(x)):
        out[row] = block.leak[row] * x[row]
    for row in range(len(x)):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            out[row] += rows.weights[entry] * x[row]
            out[rows.columns[entry]] -= rows.weights[entry] * x[row]


@inline
def solve_dense(matrix: Floats, size: int) -> None:
    """Rows are [P | leak | b]. The solution replaces b."""
    leak, right = size, size + 1
    for pivot in range(size):
        outflow = 0.0
        for column in range(pivot + 1, right):
            outflow += matrix[pivot, column]
        for column in range(pivot + 1, right + 1):
            matrix[pivot, column] /= max(outflow, 1e-300)
        for row in range(pivot + 1, size):
            share = matrix[row, pivot]
            if share > 0:
                for column in range(pivot + 1, right + 1):
                    matrix[row, column] += share * matrix[pivot, column]
    for row in range(size - 2, -1, -1):
        for column in range(row + 1, leak):
            matrix[row, right] += matrix[row, column] * matrix[column, right]
