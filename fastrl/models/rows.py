"""Rows of probabilities: a view of the user's matrix, then one pass that checks and copies it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Ints, as_floats, index_type, signed, unsigned
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import MAX_INDEX, Rows, blank_rows, listed, opaque_one, steady_length
from fastrl.linalg.dense import compressed
from fastrl.models.labels.input_forms import is_sparse
from fastrl.models.labels.labels import Labels
from fastrl.models.row_sums import negative_causes, row_sum_fault
from fastrl.models.structure import RowFacts

ROW_SUM_SLACK = 1e-5  # a row that sums this near to 1 is rescaled without being asked
SUMMING_ERROR = 4 * UNIT  # and one this near is left as the user gave it


def read_matrix(matrix: Any, name: str) -> tuple[Rows, int]:
    """Any sparse or dense matrix as rows, and its number of columns.

    The rows may be a view of the user's arrays, and their entries are not checked.
    """
    if not is_sparse(matrix):
        matrix = as_floats(matrix, name)
    if matrix.ndim != 2:
        raise ModelError(f"{name} must have two dimensions, but has shape {matrix.shape}")
    n_rows, n_columns = matrix.shape
    if max(n_rows, n_columns) > MAX_INDEX:
        limit = f"the limit of {MAX_INDEX:,} rows or columns"
        raise ModelError(f"{name} has shape {matrix.shape}, past {limit}")
    if not is_sparse(matrix):
        return compressed(matrix), n_columns
    if matrix.format != "csr":
        require_memory(8 * n_rows, f"{name}, with {n_rows:,} rows,")
        matrix = _to_csr(matrix, name)
    return _csr_rows(matrix, name), n_columns


def _csr_rows(matrix: Any, name: str) -> Rows:
    starts = np.ascontiguousarray(matrix.indptr)
    is_sound = (
        len(starts) == matrix.shape[0] + 1
        and starts[0] == 0
        and not (starts[1:] < starts[:-1]).any()
        and starts[-1] <= min(len(matrix.indices), len(matrix.data))
    )
    if not is_sound:
        raise ModelError(f"{name} is a damaged sparse matrix: its indptr does not fit its entries")
    if starts.dtype == np.int32:
        starts = starts.view(np.uint32)  # none is negative, so no copy is needed
    else:
        narrowest = index_type(int(starts[-1]))
        starts = starts.astype(narrowest)
    return Rows(starts, np.ascontiguousarray(matrix.indices), as_floats(matrix.data, name))


def _to_csr(matrix: Any, name: str) -> Any:
    """Check the indices first, since SciPy's conversions write out of bounds if they are wrong."""
    try:
        matrix = matrix.copy()  # the COO constructor checks its indices
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        converted = matrix.tocsr()
    except ValueError as error:
        raise ModelError(f"{name} is a damaged sparse matrix: {error}") from None
    if matrix.format != "coo" or converted.nnz == matrix.nnz:
        return converted
    # SciPy has added up repeated entries in their own precision, which may be float32 or int8.
    # Keep them apart.
    order = np.argsort(matrix.row, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(matrix.row, minlength=matrix.shape[0])))
    return type(converted)((matrix.data[order], matrix.col[order], starts), shape=matrix.shape)


def checked_rows(
    given: Rows,
    chosen: Ints,
    n_columns: int,
    normalize: bool,
    name_row: Callable[[int], str],
    team: Team,
    explain: Callable[[int], str] | None = None,
) -> tuple[Rows, RowFacts]:
    """A private copy of some rows, each checked and rescaled to sum to 1.

    Args:
        chosen: The rows to copy, or `ALL`.
        normalize: Accept any positive sum, and not only those within `ROW_SUM_SLACK` of 1.
        name_row: For errors. `name_row(i)` names the ith chosen row in the user's labels.
        explain: For errors. `explain(row)` says what is wrong with that row of `given`.
    """
    rows = blank_rows(given, chosen)
    n_rows = len(rows.starts) - 1
    slack = np.inf if normalize else ROW_SUM_SLACK
    work = 2.0 * len(rows.columns) + 4.0 * len(rows.starts)
    arguments = given, chosen, rows, n_columns, slack, steady_length(rows)
    pieces = team.map(_copy_checked, n_rows, work, *arguments)
    first_faults, longest, consecutive = zip(*pieces, strict=True)

    faulty = next((index for index in first_faults if index >= 0), None)
    if faulty is None:
        return rows, RowFacts(max(longest), all(consecutive))
    row = int(chosen[faulty]) if len(chosen) else faulty
    fault = explain(row) if explain else row_fault(given, row, Labels(n_columns))
    raise ModelError(f"{name_row(faulty)}: {fault}")


@kernel
def _copy_checked(
    start: int,
    stop: int,
    given: Rows,
    chosen: Ints,
    rows: Rows,
    n_columns: int,
    slack: float,
    least_turns: int,
) -> tuple[int, int, bool]:
    """Returns the first faulty row or -1, and then the fields of `RowFacts`.

    The inner loop has no branch but its own, and takes at least `least_turns` so that its end is
    predictable. The idle turns copy the row's last entry again, and add nothing to the total.
    """
    longest = 0
    scattered = unsigned(0)  # stays 0 while every row's columns count up by one
    step = opaque_one(given)
    for index in range(start, stop):
        source = unsigned(given.starts[listed(chosen, index)])
        target = unsigned(rows.starts[index])
        length = unsigned(rows.starts[index + 1]) - target
        if length == 0:
            return index, longest, False

        total = 0.0
        faulty = False
        turn = unsigned(0)
        while turn < max(length, unsigned(least_turns)):
            offset = min(turn, length - unsigned(1))
            column = unsigned(given.columns[source + offset])  # a negative one becomes too large
            weight = given.weights[source + offset]
            rows.columns[target + offset] = column
            rows.weights[target + offset] = weight
            faulty |= (column >= unsigned(n_columns)) | (weight < 0.0)
            scattered |= (column - offset) ^ unsigned(given.columns[source])
            total += weight * (turn == offset)
            turn += step

        if faulty or not (0.0 < total < np.inf and abs(total - 1.0) <= slack):  # NaN fails too
            return index, longest, False
        if abs(total - 1.0) > SUMMING_ERROR:
            for offset in range(length):
                rows.weights[target + offset] /= total
        longest = max(longest, signed(length))
    return -1, longest, scattered == 0


def row_fault(given: Rows, row: int, columns: Labels, peers: Ints | None = None) -> str:
    """What is wrong with a row, and why it may be.

    Args:
        peers: The rows that make a square matrix with it, which may have been transposed.
            By default, all.
    """
    entries = slice(given.starts[row], given.starts[row + 1])
    successors = given.columns[entries]
    weights = given.weights[entries]
    for successor, weight in zip(successors.tolist(), weights.tolist(), strict=True):
        if not 0 <= successor < columns.size:
            return f"successor {successor} is out of range; the states are 0 to {columns.size - 1}"
        if math.isnan(weight):
            return f"the probability of successor {columns[successor]!r} is NaN"
        if math.isinf(weight):
            return f"infinite probability {weight} of successor {columns[successor]!r}"
    if (weights < 0).any():
        label = columns[int(successors[weights.argmin()])]
        fault = f"negative probability {weights.min()} of successor {label!r}"
        return f"{fault}; {negative_causes(weights)}"

    row_sums, column_sums = _margins(given, columns.size, peers)
    is_transposed = bool((np.abs(column_sums - 1) <= ROW_SUM_SLACK).all())
    return row_sum_fault(weights, row_sums[row_sums != 0], columns_sum_to_one=is_transposed)


def _margins(given: Rows, n_columns: int, peers: Ints | None) -> tuple[Any, Any]:
    """The sum of each row, and the sum of each column over the `peers`."""
    entry_rows = row_of_each_entry(given)
    weights = given.weights[: len(entry_rows)]
    columns = given.columns[: len(entry_rows)]
    row_sums = np.bincount(entry_rows, weights)
    if peers is not None:
        is_in_peer = np.isin(entry_rows, peers)
        weights = weights[is_in_peer]
        columns = columns[is_in_peer]
    columns = columns.astype(np.int64).clip(0, n_columns - 1)  # other rows are not yet checked
    return row_sums, np.bincount(columns, weights, minlength=n_columns)


def row_of_each_entry(rows: Rows) -> Ints:
    return np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))
