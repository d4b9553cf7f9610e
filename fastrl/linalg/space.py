"""Where vectors by state live: in this process, on a GPU, or across MPI ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats


class Space:
    """Where vectors by state live: here, in this process's memory. Back ends override it."""

    xp: Any = np
    leads = True  # whether this is the process that writes files

    def __init__(self, size: int) -> None:
        self.size = size

    def zeros(self) -> Floats:
        zeros: Floats = self.xp.zeros(self.size)
        return zeros

    def place(self, array: Floats) -> Floats:
        """A private working copy of a whole array."""
        return array.copy()

    def fetch(self, array: Floats) -> Floats:
        """This process's share of a working array, in host memory. It need not be a copy."""
        return array

    def collect(self, array: Floats) -> Floats:
        """As `fetch`, for the shares of all processes together."""
        return self.fetch(array)

    def count_outside(self, values: Floats, low: float, high: float) -> float:
        return self.sum(np.count_nonzero(values < low) + np.count_nonzero(values >= high))

    def sum(self, share: Any) -> float:
        """The total of a number that each holder of states has computed for its own."""
        return float(share)

    def max(self, share: Any) -> float:
        return float(share)

    def dot(self, left: Floats, right: Floats) -> float:
        return self.sum(self.xp.einsum("i,i", left, right))  # not BLAS, whose threads would spin

    def finish(self, solution: Any) -> Any:
        """What the user is given for a solution made of fetched arrays."""
        return solution

    def sample(self, array: Floats) -> Floats:
        """A few hundred entries, evenly spread."""
        return self.collect(array[:: len(array) // 256 | 1])
