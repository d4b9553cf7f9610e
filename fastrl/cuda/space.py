"""Vectors by state on the card, and the few numbers about them that come back."""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.cuda.runtime import BLOCK, arrays, blocks_striding, cuda, gpu_inline, gpu_kernel, launch, to_card, to_host
from fastrl.linalg.space import Array, Space
from fastrl.models.operator import Residual

_COUNTERS = 64  # that share one count, so that threads seldom wait on the same one
_MOST_REDUCING_BLOCKS = 2048  # each sends its own result back to the host

# A residual is reduced as three maxima.
_FALL, _RISE, _MAGNITUDE = range(3)


class CardSpace(Space):
    def __init__(self, size: int, has_spare_room: bool) -> None:
        super().__init__(size)
        self.has_spare_room = has_spare_room
        self.xp = arrays()
        self._blocks = min(blocks_striding(size), _MOST_REDUCING_BLOCKS)
        self._maxima = self.xp.zeros((3, self._blocks))
        self.counters = self.xp.zeros(_COUNTERS, np.int64)  # for `add_count`; 0 between launches

    def put(self, array: Array) -> Array:
        return to_card(array)

    def fetch(self, array: Array) -> Array:
        return to_host(array)

    def dot(self, left: Floats, right: Floats) -> float:
        return float(left @ right)

    def least(self, array: Floats) -> float:
        return -float((-array).max())

    def subtract(self, left: Floats, right: Floats, out: Floats) -> None:
        out[:] = left
        out -= right

    def combine(self, weights: Floats, vectors: Floats, out: Floats) -> None:
        out.fill(0)
        for weight, vector in zip(weights.tolist(), vectors, strict=True):
            out += weight * vector

    def count_outside(self, values: Floats, low: float, high: float) -> float:
        launch(_count_outside, self._blocks, values, low, high, self.counters)
        return self._take_count()

    def residual(self, values: Floats, out: Floats) -> Residual:
        """Of the backup that was just launched."""
        launch(_residual_maxima, self._blocks, values, out, self._maxima)
        fall, rise, magnitude = to_host(self._maxima).max(axis=1).tolist()
        return Residual(-fall, rise, magnitude)

    def greedy_residual(self, values: Floats, out: Floats) -> Residual:
        """As `residual`, for a greedy backup that has added its switches to `counters`."""
        return self.residual(values, out)._replace(switched=self._take_count())

    def _take_count(self) -> int:
        count = int(to_host(self.counters).sum())
        self.counters.fill(0)
        return count


@gpu_inline
def add_count(counters: Ints, count: int) -> None:
    if count:
        cuda.atomic.add(counters, cuda.blockIdx.x % _COUNTERS, count)


@gpu_kernel
def _count_outside(values: Floats, low: float, high: float, counters: Ints) -> None:
    count = 0
    for state in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        if values[state] < low or values[state] >= high:
            count += 1
    add_count(counters, count)


@gpu_kernel
def _residual_maxima(values: Floats, out: Floats, by_block: Floats) -> None:
    by_thread = cuda.shared.array((3, BLOCK), np.float64)
    thread = cuda.threadIdx.x
    fall = -math.inf
    rise = -math.inf
    magnitude = 0.0
    for state in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        old = values[state]
        new = out[state]
        fall = max(fall, old - new)
        rise = max(rise, new - old)
        magnitude = math.inf if math.isnan(new - old) else max(magnitude, abs(old), abs(new))
    by_thread[_FALL, thread] = fall
    by_thread[_RISE, thread] = rise
    by_thread[_MAGNITUDE, thread] = magnitude
    cuda.syncthreads()

    if thread < 3:  # one thread finishes each maximum
        greatest = -math.inf
        for other in range(BLOCK):
            greatest = max(greatest, by_thread[thread, other])
        by_block[thread, cuda.blockIdx.x] = greatest
