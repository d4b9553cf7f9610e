"""Rows of probabilities: read from the user's matrix, checked, normalised and copied in one pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Ints, as_floats, index_type, offsets, unsigned
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import (
    MAX_INDEX,
    Rows,
    blank_rows,
    listed,
    opaque_one,
    steady_length,
)
from fastrl.models.labels import Labels
from fastrl.models.row_sums import negative_causes, row_sum_fault
from fastrl.models.structure import RowFacts

ROW_SUM_SLACK = 1e-5


def is_sparse(matrix: Any) -> bool:
    """`scipy.sparse.issparse`, without importing SciPy for those who never use it."""
    return hasattr(matrix, "tocsr")


def read_matrix(matrix: Any, name: str) -> tuple[Rows, int]:
    """A view of any sparse or dense matrix as rows, and its number of columns. Entries are unchecked."""
    if not is_sparse(matrix):
        matrix = as_floats(matrix, name)
    if matrix.ndim != 2:
        raise ModelError(f"{name} must have two dimensions, but has shape {matrix.shape}")
    n_rows, n_columns = matrix.shape
    if max(n_rows, n_columns) > MAX_INDEX:
        raise ModelError(f"{name} has shape {matrix.shape}, past the limit of {MAX_INDEX:,} rows or columns")
    if not is_sparse(matrix):
        present = matrix != 0
        columns = np.broadcast_to(np.arange(n_columns, dtype=np.int32), matrix.shape)[present]
        return Rows(offsets(present.sum(axis=1)), columns, matrix[present]), n_columns
    if matrix.format != "csr":
        require_memory(8 * n_rows, f"{name}, with {n_rows:,} rows,")
        matrix = _converted(matrix, name)
    starts = np.ascontiguousarray(matrix.indptr)
    sound = len(starts) == n_rows + 1 and starts[0] == 0 and not (starts[1:] < starts[:-1]).any()
    if not sound or starts[-1] > min(len(matrix.indices), len(matrix.data)):
        raise ModelError(f"{name} is a damaged sparse matrix: its indptr does not fit its entries")
    starts = starts.view(np.uint32) if starts.dtype == np.int32 else starts.astype(index_type(int(starts[-1])))
    return Rows(starts, np.ascontiguousarray(matrix.indices), as_floats(matrix.data, name)), n_columns


def _converted(matrix: Any, name: str) -> Any:
    """SciPy's conversions trust the indices, and write out of bounds if they are wrong."""
    try:
        matrix = matrix.copy()  # the COO constructor checks its indices
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        converted = matrix.tocsr()
    except ValueError as error:
        raise ModelError(f"{name} is a damaged sparse matrix: {error}") from None
    if matrix.format != "coo" or converted.nnz == matrix.nnz:
        return converted
    # SciPy has added up repeated entries in their own precision, which may be float32 or int8. Keep them apart.
    order = np.argsort(matrix.row, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(matrix.row, minlength=matrix.shape[0])))
    return type(converted)((matrix.data[order], matrix.col[order], starts), shape=matrix.shape)


def checked_rows(
    given: Rows,
    chosen: Ints,
    n_columns: int,
    normalize: bool,
    place: Callable[[int], str],
    team: Team,
    explain: Callable[[int], str] | None = None,
) -> tuple[Rows, RowFacts]:
    """A private, normalised copy of the `chosen` rows.

    In errors, `place(i)` names the ith of them, and `explain(row)` says what is wrong with that row of `given`.
    """
    rows = blank_rows(given, chosen)
    slack = np.inf if normalize else ROW_SUM_SLACK
    work = 2.0 * len(rows.columns) + 4.0 * len(rows.starts)
    pieces = team.map(
        _copy_checked, len(rows.starts) - 1, work, given, chosen, rows, n_columns, slack, steady_length(rows)
    )
    for faulty, _, _ in pieces:
        if faulty >= 0:
            row = int(chosen[faulty]) if len(chosen) else faulty
            fault = row_fault(given, row, Labels(n_columns)) if explain is None else explain(row)
            raise ModelError(f"{place(faulty)}: {fault}")
    return rows, RowFacts(max(piece[1] for piece in pieces), all(piece[2] for piece in pieces))


@kernel
def _copy_checked(
    start: int, stop: int, given: Rows, chosen: Ints, rows: Rows, n_columns: int, slack: float, turns: int
) -> tuple[int, int, bool]:
    """Returns the first faulty row or -1, then the `RowFacts`."""
    longest, scattered, step = 0, np.uint64(0), opaque_one(given)
    for index in range(start, stop):
        source, first = np.uint64(given.starts[listed(chosen, index)]), np.uint64(rows.starts[index])
        length = np.uint64(rows.starts[index + 1]) - first
        total, faulty = 0.0, False
        if length == 0:
            return index, longest, False
        turn = unsigned(0)
        while turn < max(length, unsigned(turns)):
            offset = min(turn, length - unsigned(1))
            column, weight = np.uint64(given.columns[source + offset]), given.weights[source + offset]
            rows.columns[first + offset], rows.weights[first + offset] = column, weight
            faulty |= (column >= np.uint64(n_columns)) | (weight < 0.0)
            scattered |= (column - offset) ^ np.uint64(given.columns[source])
            total, turn = total + weight * (turn == offset), turn + step
        if faulty or not (0.0 < total < np.inf and abs(total - 1.0) <= slack):
            return index, longest, False
        if abs(total - 1.0) > 4 * UNIT:
            for offset in range(length):
                rows.weights[first + offset] /= total
        longest = max(longest, np.int64(length))  # type: ignore[assignment]
    return -1, longest, scattered == 0


def row_fault(given: Rows, row: int, columns: Labels, peers: Ints | None = None) -> str:
    """What is wrong with a row, and why it may be. `peers` are the rows of its square matrix, by default all."""
    entries = slice(given.starts[row], given.starts[row + 1])
    weights = given.weights[entries]
    for column, weight in zip(given.columns[entries].tolist(), weights.tolist(), strict=True):
        if not 0 <= column < columns.size:
            return f"successor {column} is out of range; the states are 0 to {columns.size - 1}"
        if math.isnan(weight):
            return f"the probability of successor {columns[column]!r} is NaN"
        if math.isinf(weight):
            return f"infinite probability {weight} of successor {columns[column]!r}"
    if (weights < 0).any():
        successor = columns[int(given.columns[entries][weights.argmin()])]
        return f"negative probability {weights.min()} of successor {successor!r}; {negative_causes(weights)}"
    owners = np.repeat(np.arange(len(given.starts) - 1), np.diff(given.starts))
    all_weights = given.weights[: len(owners)]
    chosen = slice(None) if peers is None else np.isin(owners, peers)
    successors = given.columns[: len(owners)][chosen].astype(np.int64).clip(0, columns.size - 1)
    column_sums = np.bincount(successors, all_weights[chosen], minlength=columns.size)
    row_sums = np.bincount(owners, all_weights)
    transposed = bool((np.abs(column_sums - 1) <= ROW_SUM_SLACK).all())
    return row_sum_fault(weights, row_sums[row_sums != 0], columns_sum_to_one=transposed)
