"""Reduced rank extrapolation (Eddy, Mešina), for kernels.

Of the iterates of a linear method, it takes the mean whose change would be least. That does what
restarted GMRES does, from the changes alone.
"""

from __future__ import annotations

from fastrl.compilation.jit import cold, summing
from fastrl.core.arrays import Floats, unsigned

_REGULARISATION = 1e-13  # of each change's own square, for changes that are nearly parallel


@cold
def extrapolate(changes: Floats, size: int, values: Floats, first: int, system: Floats) -> None:
    """Row k of `changes` is what sweep k added to `values[first : first + size]`.

    `system` is scratch space, with a row for each sweep and one more column. If it fails, nothing changes.
    """
    count = len(changes)
    for row in range(count):
        for column in range(row + 1):
            system[row, column] = system[column, row] = _product(changes, row, column, size)
        system[row, row] *= 1 + _REGULARISATION
        system[row, count] = 1.0
    for pivot in range(count):  # Gauss-Jordan, which needs no pivoting since the matrix is positive definite
        for row in range(count):
            share = system[row, pivot] / system[pivot, pivot] * (row != pivot)
            for column in range(pivot, count + 1):
                system[row, column] -= share * system[pivot, column]
    total = 0.0
    for row in range(count):
        total += system[row, count] / system[row, row]
    if not 0 < total < 1e308:
        return
    earlier_weights = 0.0  # of the iterates that lack this sweep's change
    for row in range(count):
        for index in range(unsigned(size)):
            values[unsigned(first) + index] -= earlier_weights * changes[row, index]
        earlier_weights += system[row, count] / system[row, row] / total


@summing
def _product(changes: Floats, one: int, other: int, size: int) -> float:
    total = 0.0
    for index in range(unsigned(size)):
        total += changes[one, index] * changes[other, index]
    return total
