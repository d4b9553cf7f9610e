"""Dense matrices, and the way from them to compressed rows."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel, summing
from fastrl.core.arrays import Floats, offsets, unsigned
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows

_FEW_ENTRIES = 2**16  # up to which NumPy's masks are quick enough, and need no compiling


@summing
def dense_expectation(matrix: Floats, row: int, values: Floats) -> float:
    """One row's product with `values`."""
    total = 0.0
    for column in range(unsigned(matrix.shape[1])):
        total += matrix[row, column] * values[column]
    return total


def compressed(matrix: Floats) -> Rows:
    """A copy without the zeros. The columns are signed, as SciPy's are."""
    starts = offsets(np.count_nonzero(matrix, axis=1))
    if matrix.size <= _FEW_ENTRIES:
        rows, columns = matrix.nonzero()
        return Rows(starts, columns.astype(np.int32), matrix[rows, columns])
    entries = int(starts[-1])
    require_memory(12 * entries, f"a matrix of {entries:,} probabilities")
    out = Rows(starts, np.empty(entries, np.int32), np.empty(entries))
    Team().map(_compress, len(matrix), 1.0 * matrix.size, matrix, out)
    return out


@kernel
def _compress(start: int, stop: int, matrix: Floats, out: Rows) -> None:
    for row in range(start, stop):
        entry = unsigned(out.starts[row])
        column = unsigned(0)
        while entry < out.starts[row + 1]:  # a zero is written too, and overwritten, to avoid a branch
            out.columns[entry] = column
            out.weights[entry] = matrix[row, column]
            entry += unsigned(matrix[row, column] != 0)
            column += unsigned(1)
