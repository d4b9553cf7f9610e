"""Vectors by state on the card, and the few numbers about them that come back."""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.cuda.runtime import BLOCK, arrays, blocks_for, cuda, gpu_inline, gpu_kernel, launch, to_card, to_host
from fastrl.linalg.space import Space
from fastrl.models.operator import Residual

COUNTERS = 64  # so that threads seldom wait on the same one


class CardSpace(Space):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.xp = arrays()
        self._blocks = min(blocks_for(size), 2048)
        self._extremes = self.xp.zeros((3, self._blocks))
        self.counters = self.xp.zeros(COUNTERS, np.int64)

    def place(self, array: Floats) -> Floats:
        return to_card(array)

    def fetch(self, array: Floats) -> Floats:
        return to_host(array)

    def dot(self, left: Floats, right: Floats) -> float:
        return float(left @ right)

    def count_outside(self, values: Floats, low: float, high: float) -> float:
        launch(_count_outside, self._blocks, values, low, high, self.counters)
        return self._take_count()

    def change(self, values: Floats, out: Floats, greedy: bool = False) -> Residual:
        """What the sweep just launched did. A greedy one has added its switches to `counters`."""
        launch(_tally, self._blocks, values, out, self._extremes)
        fall, rise, magnitude = to_host(self._extremes).max(axis=1).tolist()
        return Residual(-fall, rise, magnitude, self._take_count() if greedy else 0)

    def _take_count(self) -> int:
        count = int(to_host(self.counters).sum())
        self.counters.fill(0)
        return count


@gpu_inline
def add_count(counters: Ints, count: int) -> None:
    if count:
        cuda.atomic.add(counters, cuda.blockIdx.x % COUNTERS, count)


@gpu_kernel
def _count_outside(values: Floats, low: float, high: float, counters: Ints) -> None:
    count = 0
    for state in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        count += values[state] < low or values[state] >= high
    add_count(counters, count)


@gpu_kernel
def _tally(values: Floats, out: Floats, extremes: Floats) -> None:
    shared, thread = cuda.shared.array((3, BLOCK), np.float64), cuda.threadIdx.x
    fall, rise, magnitude = -math.inf, -math.inf, 0.0
    for state in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        old, new = values[state], out[state]
        fall, rise = max(fall, old - new), max(rise, new - old)
        magnitude = math.inf if math.isnan(new - old) else max(magnitude, abs(old), abs(new))
    shared[0, thread], shared[1, thread], shared[2, thread] = fall, rise, magnitude
    cuda.syncthreads()
    if thread < 3:
        greatest = -math.inf
        for other in range(BLOCK):
            greatest = max(greatest, shared[thread, other])
        extremes[thread, cuda.blockIdx.x] = greatest
