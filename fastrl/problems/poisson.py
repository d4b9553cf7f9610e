"""Poisson probabilities with their tails."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats

_NEGLIGIBLE = 1e-140  # less becomes 0, so that no product of two probabilities is subnormal


class Poisson(NamedTuple):
    exactly: Floats  # P(X = k)
    at_least: Floats  # P(X >= k)


def poisson(mean: float, size: int) -> Poisson:
    """The probabilities for each k below `size`."""
    reach = 40 * math.sqrt(mean) + 150  # any count further from the mean is negligible
    if mean - reach > size:
        return Poisson(np.zeros(size), np.ones(size))
    # Each is found as a ratio to the mode's, so that nothing overflows.
    mode = int(mean)
    stop = max(size, int(mean + reach))
    above = np.cumprod(mean / np.arange(mode + 1, stop))
    below = np.cumprod(np.arange(mode, 0, -1) / mean)[::-1]
    exactly = np.concatenate([below, [1.0], above])
    exactly /= exactly.sum()
    exactly[exactly < _NEGLIGIBLE] = 0.0
    at_least = np.cumsum(exactly[::-1])[::-1]  # from the far end, to keep small tails accurate
    return Poisson(exactly[:size], at_least[:size])
