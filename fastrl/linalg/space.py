"""Where vectors by state live: in this process, on a GPU, or across MPI ranks."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastrl.core.arrays import Floats

Array = TypeVar("Array", bound=NDArray[Any])  # of values or of actions

SAMPLE_SIZE = 256  # enough for a median, and cheap beside a backup of more states than that


class Space:
    """This process's memory. Back ends override it.

    Solvers reduce a vector in two steps, as in `space.max(vector.max())`: each holder of states
    reduces its own share, and the space combines their results.
    """

    xp: Any = np  # the array library
    leads = True  # whether this is the process that writes files
    has_spare_room = True  # for the vectors of the solvers that are quicker than plain sweeps

    def __init__(self, size: int) -> None:
        self.size = size

    def zeros(self) -> Floats:
        zeros: Floats = self.xp.zeros(self.size)
        return zeros

    def put(self, array: Array) -> Array:
        """A private working copy of a whole array."""
        return array.copy()

    def fetch(self, array: Array) -> Array:
        """This process's share of a working array, in host memory. It need not be a copy."""
        return array

    def collect(self, array: Array) -> Array:
        """As `fetch`, for the shares of all processes together."""
        return self.fetch(array)

    def count_outside(self, values: Floats, low: float, high: float) -> float:
        """How many of the values are not in [low, high)."""
        return self.sum(np.count_nonzero(values < low) + np.count_nonzero(values >= high))

    def sum(self, share: Any) -> float:
        """The total of a number that each holder of states has computed for its own."""
        return float(share)

    def max(self, share: Any) -> float:
        """As `sum`, for the greatest."""
        return float(share)

    def largest(self, array: Floats) -> float:
        """The largest absolute value."""
        return self.max(abs(array).max())

    def least(self, array: Floats) -> float:
        return -self.max(-array.min())

    def dot(self, left: Floats, right: Floats) -> float:
        return self.sum(np.einsum("i,i", left, right))  # not BLAS, whose threads would spin

    def subtract(self, left: Floats, right: Floats, out: Floats) -> None:
        np.subtract(left, right, out=out)

    def combine(self, weights: Floats, vectors: Floats, out: Floats) -> None:
        """out = weights @ vectors, for a few weights in host memory."""
        out[:] = np.einsum("i,ij", weights, vectors)

    def require_same(self, what: str, *arrays: NDArray[Any]) -> None:
        """Raise `ModelError` unless every holder of states was given the same arrays."""

    def finish(self, solution: Any) -> Any:
        """What the user is given for a solution made of fetched arrays."""
        return solution

    def sample(self, array: Floats) -> Floats:
        """A few hundred entries, evenly spread."""
        stride = len(array) // SAMPLE_SIZE | 1  # odd, so that it does not see just one column of a grid
        return self.collect(array[::stride])
