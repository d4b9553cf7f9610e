"""Vectors by state, split among the ranks."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.space import SAMPLE_SIZE, Array, Space
from fastrl.mpi.agreement import require_same
from fastrl.mpi.share import Share, gather_on_all
from fastrl.mpi.world import RANK, WORLD, own_range


class RankSpace(Space):
    """Every reduction gives all ranks the same bits, so they all take the same decisions."""

    leads = RANK == 0

    def __init__(self, edges: Ints) -> None:
        self.edges = edges
        self.states = own_range(edges)
        super().__init__(len(self.states))

    def put(self, array: Array) -> Array:
        return cast(Array, array[self.states.start : self.states.stop].copy())

    def collect(self, array: Array) -> Array:
        return gather_on_all(array, self.edges)

    def sum(self, share: Any) -> float:
        return float(sum(WORLD.allgather(float(share))))

    def max(self, share: Any) -> float:
        return float(np.max(WORLD.allgather(float(share))))

    def sample(self, array: Floats) -> Floats:
        odd_step = (self.edges[-1] // SAMPLE_SIZE) | 1
        return np.concatenate(WORLD.allgather(array[::odd_step]))

    def require_same(self, what: str, *arrays: NDArray[Any]) -> None:
        require_same(what, {}, {str(place): array for place, array in enumerate(arrays)})

    def finish(self, solution: Any) -> Share:
        return Share(**vars(solution), edges=self.edges)
