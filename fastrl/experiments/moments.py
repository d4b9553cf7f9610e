"""Means and standard errors over runs, merged a block at a time (Chan, Golub and LeVeque)."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats


class Moments:
    """`parts` has the means in its first row, and the sums of squared deviations in its second."""

    def __init__(self) -> None:
        self.count, self.parts = 0, np.empty((2, 0))

    def add(self, count: int, parts: Floats) -> None:
        if self.count:
            _merge(self.parts.reshape(2, -1), parts.reshape(2, -1), count / (self.count + count), self.count)
        else:
            self.parts = parts
        self.count += count

    @property
    def mean(self) -> Floats:
        return self.parts[0]

    @property
    def standard_error(self) -> Floats:
        """NaN for a single run."""
        variance = self.parts[1] * (1 / (self.count * (self.count - 1)) if self.count > 1 else np.nan)
        return np.sqrt(variance, out=variance)


@kernel
def _merge(total: Floats, block: Floats, share: float, count: int) -> None:
    for index in range(total.shape[1]):
        gap = block[0, index] - total[0, index]
        total[0, index] += share * gap
        total[1, index] += block[1, index] + gap * gap * (share * count)


def mean_and_error(by_run: Floats) -> tuple[Floats, Floats]:
    """Over the first axis."""
    mean = by_run.mean(axis=0)
    return mean, by_run.std(axis=0, ddof=1) / np.sqrt(len(by_run)) if len(by_run) > 1 else mean * np.nan
