"""Models whose matrix has few zeros, or is small, keep it dense: checked in one pass, and read with no indices."""

from __future__ import annotations

import functools

import numpy as np

from fastrl.compilation.jit import summing_kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows, listed
from fastrl.models.rows import SUMMING_ERROR
from fastrl.models.structure import DenseStructure

SMALL = 2**17  # entries, up to which a matrix stays dense whatever it holds; it then fits the cache
_LEAST_DENSITY = 0.5
_SAMPLED_ROWS = 64


def suits_dense_form(matrix: Floats) -> bool:
    """Zeros are better dropped, and rows that repeat are better shared."""
    if matrix.size <= SMALL:
        return True
    generator = np.random.default_rng(0)
    n_sampled = min(len(matrix), max(_SAMPLED_ROWS, 2 * int(np.sqrt(len(matrix)))))
    sample = matrix[generator.choice(len(matrix), n_sampled, replace=False)]
    fingerprints = np.einsum("ij,j", sample, generator.random(matrix.shape[1]))
    has_repeats = len(np.unique(fingerprints)) < n_sampled - 2  # of 4 for each row, about 6 would show
    return bool(np.count_nonzero(sample) >= _LEAST_DENSITY * sample.size) and not has_repeats


def full_matrix(given: Rows, n_columns: int, team: Team) -> Floats | None:
    """A view of the user's compressed rows as a dense matrix, if each lists every column in order."""
    n_rows = len(given.starts) - 1
    size = n_rows * n_columns
    if size <= SMALL or given.starts[-1] != size or (np.diff(given.starts) != n_columns).any():
        return None
    columns = given.columns[:size].reshape(n_rows, n_columns)
    if not all(team.map(_count_up, n_rows, 0.3 * size, columns)):
        return None
    return given.weights[:size].reshape(n_rows, n_columns)


def dense_structure(
    given: Floats, chosen: Ints, first: Ints, actions: Ints, slack: float, team: Team
) -> DenseStructure | None:
    """A private copy of the chosen rows, each rescaled to sum to 1. None if one is faulty."""
    shape = len(actions), given.shape[1]
    require_memory(8 * shape[0] * shape[1], "the transition matrix")
    matrix = np.empty(shape)
    pieces = team.map(copy_checked, shape[0], 1.0 * matrix.size, given, chosen, slack, matrix)
    if min(pieces) == 0:
        return None
    return DenseStructure(first, actions, matrix, longest=max(pieces))


@functools.lru_cache(maxsize=8)
def every_pair(n_states: int, n_actions: int) -> tuple[Ints, Ints]:
    """`first` and `actions` where each state offers each action. Callers share them."""
    first = np.arange(0, (n_states + 1) * n_actions, n_actions, dtype=np.uint32)
    return first, np.tile(np.arange(n_actions, dtype=np.int32), n_states)


@summing_kernel
def copy_checked(start: int, stop: int, given: Floats, chosen: Ints, slack: float, out: Floats) -> int:
    """Returns the most non-zero entries in a row, or 0 at a faulty one. `chosen` may be `ALL`."""
    n_columns = unsigned(given.shape[1])
    longest = 0
    for index in range(unsigned(start), unsigned(stop)):
        row = listed(chosen, index)
        total = 0.0
        n_positive = 0
        n_negative = 0
        for column in range(n_columns):
            weight = given[row, column]
            out[index, column] = weight
            total += weight
            n_positive += weight > 0
            n_negative += weight < 0
        if n_negative or not (0.0 < total < np.inf and abs(total - 1.0) <= slack):  # NaN fails too
            return 0
        if abs(total - 1.0) > SUMMING_ERROR:
            for column in range(n_columns):
                out[index, column] /= total
        longest = max(longest, n_positive)
    return longest


@summing_kernel
def _count_up(start: int, stop: int, columns: Ints) -> bool:
    differences = 0
    for row in range(unsigned(start), unsigned(stop)):
        for column in range(columns.shape[1]):
            differences += columns[row, unsigned(column)] != column
    return differences == 0
