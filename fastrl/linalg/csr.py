"""Matrices in compressed sparse rows, as kernels read them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.intrinsics import prefetch
from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team

MAX_INDEX = 2**31 - 1  # of states, actions and pairs in a sparse model
ALL = np.empty(0, np.uint32)  # in place of a list of rows: every row, in order

_SHORT_ROW = 4  # entries on average, below which a mispredicted end of a row costs more than the row
_PREFETCH_ROWS = 12  # how far ahead a row's entries are fetched; its start is fetched twice as far ahead


class Rows(NamedTuple):
    """A CSR matrix. A row may repeat a column, hold zeros, and be in any order."""

    starts: Ints  # row i is entries starts[i] to starts[i + 1] - 1
    columns: Ints
    weights: Floats

    def to_scipy(self, n_columns: int) -> Any:
        """A copy, as a SciPy CSR array."""
        from scipy.sparse import csr_array

        signed = np.int32 if len(self.columns) <= MAX_INDEX else np.int64
        parts = self.weights.copy(), self.columns.astype(signed), self.starts.astype(signed)
        return csr_array(parts, shape=(len(self.starts) - 1, n_columns))


@inline
def listed(rows: Ints, index: int) -> int:
    """Entry `index` of a list of rows that may be `ALL`."""
    return np.uint32(rows[index] if len(rows) else index)  # type: ignore[return-value]


@inline
def opaque_one(rows: Rows) -> int:
    """A step of 1 that LLVM cannot see. It would unroll a loop eightfold, which slows short rows down."""
    return unsigned(rows.starts[0]) + unsigned(1)


@inline
def expectation(rows: Rows, row: int, values: Floats) -> float:
    """One row's product with `values`."""
    total = 0.0
    entry = unsigned(rows.starts[row])
    step = opaque_one(rows)
    while entry < rows.starts[row + np.uint32(1)]:
        total += rows.weights[entry] * values[rows.columns[entry]]
        entry += step
    return total


def steady_length(rows: Rows) -> int:
    """How many turns to give every row's loop at least, or 0.

    Short rows of mixed lengths end unpredictably, and a wrong guess costs the processor more than a
    few idle turns. A mean length that is nearly whole suggests that the lengths are not mixed.
    """
    mean = len(rows.columns) / (len(rows.starts) - 1)
    is_mixed = 0.05 < mean % 1 < 0.95
    return math.ceil(mean) if mean < _SHORT_ROW and is_mixed else 0


@inline
def steady_expectation(rows: Rows, row: int, values: Floats, turns: int) -> float:
    """As `expectation`, in at least `turns` turns. An idle one adds the last entry again, times 0."""
    total = 0.0
    entry = unsigned(rows.starts[row])
    last = unsigned(rows.starts[row + np.uint32(1)]) - unsigned(1)
    stop = max(last + unsigned(1), entry + unsigned(turns))
    step = opaque_one(rows)
    while entry < stop:
        read = min(entry, last)
        total += rows.weights[read] * values[rows.columns[read]] * (entry == read)
        entry += step
    return total


@inline
def look_ahead(rows: Rows, chosen: Ints, index: int, stop: int) -> None:
    """Start loading the rows that a loop over `chosen` will soon read, which the hardware cannot guess."""
    if index + 2 * _PREFETCH_ROWS < stop:
        prefetch(rows.starts, chosen[unsigned(index + 2 * _PREFETCH_ROWS)])
        row = chosen[unsigned(index + _PREFETCH_ROWS)]
        first = rows.starts[row]
        last = rows.starts[row + np.uint32(1)] - 1
        prefetch(rows.columns, first)
        prefetch(rows.columns, last)
        prefetch(rows.weights, first)
        prefetch(rows.weights, last)


def take_rows(source: Rows, chosen: Ints, team: Team) -> Rows:
    """A compact copy of the chosen rows."""
    chosen = chosen.astype(np.uint32, copy=False)  # so that one compiled form serves
    rows = blank_rows(source, chosen)
    work = 1.5 * len(rows.columns) + 4.0 * len(chosen)
    team.map(_copy, len(chosen), work, source, chosen, rows)
    return rows


def blank_rows(source: Rows, chosen: Ints) -> Rows:
    """Room for a copy of the chosen rows, which may be `ALL`."""
    if len(chosen):
        starts = np.empty(len(chosen) + 1, source.starts.dtype)
        total = _lay_out(source.starts, chosen, starts)
        if total > np.iinfo(starts.dtype).max:  # rows that are chosen repeatedly may outgrow the source
            starts = starts.astype(np.int64)
            _lay_out(source.starts, chosen, starts)
    else:
        starts = source.starts.copy()
    entries = int(starts[-1])
    require_memory(12 * entries, f"a matrix of {entries:,} probabilities")
    return Rows(starts, np.empty(entries, np.uint32), np.empty(entries))


@kernel
def _lay_out(source: Ints, chosen: Ints, starts: Ints) -> int:
    total = starts[0] = 0
    for index in range(len(chosen)):
        row = chosen[index]
        total += np.int64(source[row + 1]) - np.int64(source[row])  # type: ignore[assignment]
        starts[index + 1] = total
    return total


@kernel
def _copy(start: int, stop: int, source: Rows, chosen: Ints, rows: Rows) -> None:
    step = opaque_one(source)
    for index in range(start, stop):
        written = unsigned(rows.starts[index])
        end = unsigned(rows.starts[index + 1])
        read = unsigned(source.starts[chosen[index]])
        look_ahead(source, chosen, index, stop)
        while written < end:
            rows.columns[written] = source.columns[read]
            rows.weights[written] = source.weights[read]
            written += step
            read += step
