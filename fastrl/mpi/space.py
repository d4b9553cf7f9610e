"""Vectors by state, split among the ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.space import Space
from fastrl.models.operator import Residual
from fastrl.mpi.share import Share, gathered
from fastrl.mpi.world import RANK, WORLD


class RankSpace(Space):
    """Every reduction gives all ranks the same bits, so they all take the same decisions."""

    leads = RANK == 0

    def __init__(self, edges: Ints) -> None:
        self.edges, self.own = edges, slice(*edges[RANK : RANK + 2].tolist())
        super().__init__(self.own.stop - self.own.start)

    def place(self, array: Floats) -> Floats:
        return array[self.own].copy()

    def collect(self, array: Floats) -> Floats:
        return gathered(array, self.edges, everywhere=True)

    def sum(self, share: Any) -> float:
        return float(sum(WORLD.allgather(float(share))))

    def max(self, share: Any) -> float:
        return float(np.max(WORLD.allgather(float(share))))

    def sample(self, array: Floats) -> Floats:
        return np.concatenate(WORLD.allgather(array[:: self.edges[-1] // 256 | 1]))

    def agree(self, change: Residual) -> Residual:
        return Residual.merge(WORLD.allgather(tuple(change)))

    def finish(self, solution: Any) -> Share:
        return Share(**vars(solution), edges=self.edges)
