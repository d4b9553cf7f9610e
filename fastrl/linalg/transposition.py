"""Turning lists of successors into lists of predecessors."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Bools, Floats, Ints, offsets
from fastrl.core.memory import require_memory
from fastrl.core.threads import interruptible
from fastrl.linalg.csr import ALL, Rows, listed

EVERY_ROW = np.empty(0, np.bool_)  # in place of a mask that keeps everything
_ENTRY_WORK = 10.0  # nanoseconds, for a write to a scattered address


def transposed(
    rows: Rows, n_columns: int, chosen: Ints = ALL, kept: Bools = EVERY_ROW, *, weighted: bool = True
) -> Rows:
    """The transpose of the matrix `rows[chosen]`, less its zeros and the rows that are not `kept`.

    Without `weighted`, the result has no weights.
    """
    n_rows = len(chosen) or len(rows.starts) - 1
    work = _ENTRY_WORK * n_rows * len(rows.columns) / (len(rows.starts) - 1)
    counts = np.zeros(n_columns, np.int64)
    interruptible(work, _scatter, rows, chosen, kept, counts, np.empty(0, np.uint32), np.empty(0))

    starts = offsets(counts)
    entries = int(starts[-1])
    require_memory((12 if weighted else 4) * entries, "the graph of this model")
    result = Rows(starts, np.empty(entries, np.uint32), np.empty(entries if weighted else 0))
    counts[:] = starts[:-1]
    interruptible(work, _scatter, rows, chosen, kept, counts, result.columns, result.weights)
    return result


@kernel
def _scatter(rows: Rows, chosen: Ints, kept: Bools, cursors: Ints, sources: Ints, weights: Floats) -> None:
    """Write each entry at its column's cursor, and advance that. With no room to write in, it only counts."""
    for index in range(len(chosen) if len(chosen) else len(rows.starts) - 1):
        if len(kept) and not kept[index]:
            continue
        row = listed(chosen, index)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            if rows.weights[entry] > 0:
                column = rows.columns[entry]
                if len(sources):
                    sources[cursors[column]] = index
                if len(weights):
                    weights[cursors[column]] = rows.weights[entry]
                cursors[column] += 1
