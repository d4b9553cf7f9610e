"""Gaussian elimination for x = b + P x, where each row of P sums to 1 less an exit probability.

Pivots are formed by adding what leaves a state, never by subtracting from 1 (Grassmann, Taksar
and Heyman), so they stay accurate when the exit probability is tiny. A discount is a chance of exit too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.memory import require_memory
from fastrl.core.threads import interruptible
from fastrl.linalg.csr import Rows
from fastrl.linalg.heap import Heap, is_empty, new_heap, pop, raise_key

_LEAST_PIVOT = 1e-300  # stands in for 0 in the last state of a closed class
_ENTRY_BYTES = 30  # 12 for an entry of the factors, and the rest for the temporaries of the caller's error bound
_ENTRY_WORK = 100.0  # rough nanoseconds to find one


class Subchain(NamedTuple):
    """Some states of a chain in their own numbering, without self-loops."""

    rows: Rows
    exits: Floats  # by state, the probability of leaving them all


class Factors(NamedTuple):
    """Row i holds its multipliers, and from `middle[i]` its entries right of the diagonal over the pivot."""

    rows: Rows
    middle: Ints
    inverse_pivot: Floats


class _WorkingRow(NamedTuple):
    """The row that is being eliminated, held densely."""

    shares: Floats  # by column
    earlier: Heap  # the non-zero columns left of the diagonal, the leftmost on top
    later: Ints  # those right of it, in any order


def factorize(chain: Subchain, drop: float, leak: float, room: int) -> Factors:
    """Incomplete LU: shares below `drop` are dropped, as are all that would take more than `room` entries.

    The part `leak` of what is dropped counts as an exit, and the rest stays put. With 1 it is a regular
    splitting. With less it keeps the slow modes of the chain, as a modified ILU does.
    """
    factors, _ = _factorize_within(chain, drop, leak, room)
    return factors


def factorize_exactly(chain: Subchain, room: int) -> Factors:
    """Complete LU, given a first guess at its number of entries."""
    room = max(room, len(chain.rows.columns))
    while True:
        require_memory(_ENTRY_BYTES * room, "eliminating this chain exactly")
        factors, is_complete = _factorize_within(chain, 0.0, 1.0, room)
        if is_complete:
            return factors
        room *= 2


def _factorize_within(chain: Subchain, drop: float, leak: float, room: int) -> tuple[Factors, bool]:
    size = len(chain.exits)
    rows = Rows(np.zeros(size + 1, np.int64), np.empty(room, np.uint32), np.empty(room))
    factors = Factors(rows, np.empty(size, np.int64), np.empty(size))
    working = _WorkingRow(np.zeros(size), new_heap(size), np.empty(size, np.uint32))
    is_complete = interruptible(_ENTRY_WORK * room, _factorize, chain, drop, leak, factors, working, np.empty(size))
    return factors, is_complete


@kernel
def _factorize(
    chain: Subchain, drop: float, leak: float, out: Factors, working: _WorkingRow, exit_shares: Floats
) -> bool:
    """Returns whether nothing was dropped. `exit_shares` takes each finished row's exit over its pivot."""
    given = chain.rows
    rows = out.rows
    shares = working.shares
    fill_per_row = (len(rows.columns) - len(given.columns)) / len(shares)
    is_complete = True
    used = 0
    for row in range(len(shares)):
        exit_probability = outflow = chain.exits[row]
        n_later = 0
        for entry in range(given.starts[row], given.starts[row + 1]):
            outflow += given.weights[entry]
            n_later = _add(working, n_later, row, given.columns[entry], given.weights[entry])
        # Shares are dropped below `drop` times the row's mean. The row may use its part of the room,
        # with what earlier rows left, and at most half of that left of the diagonal.
        least_share = drop * outflow / (given.starts[row + 1] - given.starts[row] + 1)
        limit = np.int64(given.starts[row + 1] + fill_per_row * (row + 1))
        left_limit = (used + limit + 1) // 2

        # What goes to an earlier state goes on as that state's finished row says.
        while not is_empty(working.earlier):
            column = pop(working.earlier)
            share = shares[column]
            shares[column] = 0.0
            if share < least_share or used >= left_limit:
                exit_probability += leak * share
                is_complete = False
                continue
            rows.columns[used] = column
            rows.weights[used] = share
            used += 1
            exit_probability += share * exit_shares[column]
            for entry in range(out.middle[column], rows.starts[column + 1]):
                n_later = _add(working, n_later, row, rows.columns[entry], share * rows.weights[entry])
        out.middle[row] = used

        pivot = exit_probability
        for column in working.later[:n_later]:
            pivot += shares[column]
        kept = 0.0

        # The row has shrunk from `outflow` to `pivot`, and the threshold shrinks with it.
        for column in working.later[:n_later]:
            if shares[column] < least_share * pivot / outflow or used >= limit:
                exit_probability += leak * shares[column]
                is_complete = False
            else:
                rows.columns[used] = column
                rows.weights[used] = shares[column]
                kept += shares[column]
                used += 1
            shares[column] = 0.0
        pivot = max(exit_probability + kept, _LEAST_PIVOT)
        for entry in range(out.middle[row], used):
            rows.weights[entry] /= pivot
        rows.starts[row + 1] = used
        exit_shares[row] = exit_probability / pivot
        out.inverse_pivot[row] = 1 / pivot
    return is_complete


@inline
def _add(working: _WorkingRow, n_later: int, row: int, column: int, share: float) -> int:
    """Add to one column of the working row, and return the new number right of the diagonal."""
    if column != row and share > 0:
        if working.shares[column] == 0:
            if column > row:
                working.later[n_later] = column
                n_later += 1
            else:
                raise_key(working.earlier, column, -float(column))
        working.shares[column] += share
    return n_later


@kernel
def substitute(factors: Factors, right: Floats, out: Floats) -> None:
    """Solve (I - P) out = right, as far as the factors are complete."""
    rows = factors.rows
    for row in range(len(right)):
        total = right[row]
        for entry in range(unsigned(rows.starts[row]), unsigned(factors.middle[row])):
            total += rows.weights[entry] * out[rows.columns[entry]]
        out[row] = total * factors.inverse_pivot[row]
    for row in range(len(right) - 1, -1, -1):
        total = out[row]
        for entry in range(unsigned(factors.middle[row]), unsigned(rows.starts[row + 1])):
            total += rows.weights[entry] * out[rows.columns[entry]]
        out[row] = total


@kernel
def substitute_transposed(factors: Factors, right: Floats, out: Floats) -> None:
    """Solve out (I - P) = right."""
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
def multiply(chain: Subchain, x: Floats, out: Floats) -> None:
    """(I - P) x, from differences, so that a constant in x does not drown them."""
    rows = chain.rows
    for row in range(len(x)):
        total = chain.exits[row] * x[row]
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            total += rows.weights[entry] * (x[row] - x[rows.columns[entry]])
        out[row] = total


@kernel
def multiply_transposed(chain: Subchain, x: Floats, out: Floats) -> None:
    """x (I - P)."""
    rows = chain.rows
    for row in range(len(x)):
        out[row] = chain.exits[row] * x[row]
    for row in range(len(x)):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            flow = rows.weights[entry] * x[row]
            out[row] += flow
            out[rows.columns[entry]] -= flow


@inline
def solve_dense(matrix: Floats, size: int) -> None:
    """Rows are [P | exit probability | b]. The solution replaces b."""
    right = size + 1
    for pivot in range(size):
        outflow = 0.0
        for column in range(pivot + 1, right):
            outflow += matrix[pivot, column]
        for column in range(pivot + 1, right + 1):
            matrix[pivot, column] /= max(outflow, _LEAST_PIVOT)
        for row in range(pivot + 1, size):
            share = matrix[row, pivot]
            if share > 0:
                for column in range(pivot + 1, right + 1):
                    matrix[row, column] += share * matrix[pivot, column]
    for row in range(size - 2, -1, -1):
        for column in range(row + 1, size):
            matrix[row, right] += matrix[row, column] * matrix[column, right]
