"""Means and standard errors over runs, merged a block at a time (Chan, Golub and LeVeque)."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats

# The first axis of an array of moments: the means, and the sums of squared deviations from them.
MEAN, SQUARES = range(2)


class Moments:
    """The moments of all the runs added so far."""

    def __init__(self) -> None:
        self.count = 0
        self._moments: Floats = np.empty((2, 0))

    def add(self, count: int, moments: Floats) -> None:
        """Merge in a block of `count` runs. The first block's array is taken over."""
        if self.count == 0:
            self._moments = moments
        else:
            share = count / (self.count + count)
            _merge(self._moments.reshape(2, -1), moments.reshape(2, -1), share, self.count)
        self.count += count

    @property
    def mean(self) -> Floats:
        return self._moments[MEAN]

    @property
    def standard_error(self) -> Floats:
        """NaN for a single run."""
        scale = 1 / (self.count * (self.count - 1)) if self.count > 1 else np.nan
        variance = self._moments[SQUARES] * scale
        return np.sqrt(variance, out=variance)


@kernel
def _merge(total: Floats, block: Floats, share: float, count: int) -> None:
    """`total` covers `count` runs, and `block` has this `share` of the two together."""
    for index in range(total.shape[1]):
        gap = block[MEAN, index] - total[MEAN, index]
        total[MEAN, index] += share * gap
        total[SQUARES, index] += block[SQUARES, index] + gap * gap * (share * count)


def mean_and_error(by_run: Floats) -> tuple[Floats, Floats]:
    """The mean over the first axis, and its standard error, which is NaN for a single run."""
    mean = by_run.mean(axis=0)
    if len(by_run) < 2:
        return mean, mean * np.nan
    return mean, by_run.std(axis=0, ddof=1) / np.sqrt(len(by_run))
