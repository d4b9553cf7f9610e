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


class Rows(NamedTuple):
    """A CSR matrix. A row may repeat a column, hold zeros, and be in any order."""

    starts: Ints
    columns: Ints
    weights: Floats

    def to_scipy(self, n_columns: int) -> Any:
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
    total, entry, step = 0.0, np.uint64(rows.starts[row]), opaque_one(rows)
    while entry < rows.starts[row + np.uint32(1)]:
        total, entry = total + rows.weights[entry] * values[rows.columns[entry]], entry + step
    return total


def steady_length(rows: Rows) -> int:
    """How many turns to give every row's loop at least, or 0. Short rows of mixed lengths end
    unpredictably, and a wrong guess costs more than a few idle turns."""
    mean = len(rows.columns) / (len(rows.starts) - 1)
    return math.ceil(mean) if mean < 4 and 0.05 < mean % 1 < 0.95 else 0


@inline
def steady_expectation(rows: Rows, row: int, values: Floats, turns: int) -> float:
    total, entry, last = 0.0, unsigned(rows.starts[row]), unsigned(rows.starts[row + np.uint32(1)]) - unsigned(1)
    stop, step = max(last + unsigned(1), entry + unsigned(turns)), opaque_one(rows)
    while entry < stop:
        at = min(entry, last)
        total, entry = total + rows.weights[at] * values[rows.columns[at]] * (entry == at), entry + step
    return total


@inline
def look_ahead(rows: Rows, chosen: Ints, index: int, stop: int) -> None:
    """Start loading the rows that a loop over `chosen` will soon read, which the hardware cannot guess."""
    if index + 24 < stop:
        prefetch(rows.starts, chosen[unsigned(index + 24)])
        row = chosen[unsigned(index + 12)]
        first, last = rows.starts[row], rows.starts[row + np.uint32(1)] - 1
        prefetch(rows.columns, first)
        prefetch(rows.columns, last)
        prefetch(rows.weights, first)
        prefetch(rows.weights, last)


def take_rows(source: Rows, chosen: Ints, team: Team) -> Rows:
    """A compact copy of some checked rows."""
    rows = blank_rows(source, chosen)
    team.map(_copy, len(chosen), 1.5 * len(rows.columns) + 4.0 * len(chosen), source, chosen, rows)
    return rows


def blank_rows(source: Rows, chosen: Ints) -> Rows:
    if len(chosen):
        starts = np.empty(len(chosen) + 1, source.starts.dtype)
        total = _lay_out(source.starts, chosen, starts)
        if total > np.iinfo(starts.dtype).max:
            _lay_out(source.starts, chosen, starts := starts.astype(np.int64))
    else:
        starts = source.starts.copy()
    entries = int(starts[-1])
    require_memory(12 * entries, f"a matrix of {entries:,} probabilities")
    return Rows(starts, np.empty(entries, np.uint32), np.empty(entries))


@kernel
def _lay_out(source: Ints, chosen: Ints, starts: Ints) -> int:
    total = starts[0] = 0
    for index in range(len(chosen)):
        total += np.int64(source[chosen[index] + 1]) - np.int64(source[chosen[index]])  # type: ignore[assignment]
        starts[index + 1] = total
    return total


@kernel
def _copy(start: int, stop: int, source: Rows, chosen: Ints, rows: Rows) -> None:
    step = opaque_one(source)
    for index in range(start, stop):
        at, end = np.uint64(rows.starts[index]), np.uint64(rows.starts[index + 1])
        entry = np.uint64(source.starts[chosen[index]])
        look_ahead(source, chosen, index, stop)
        while at < end:
            rows.columns[at], rows.weights[at] = source.columns[entry], source.weights[entry]
            at, entry = at + step, entry + step
