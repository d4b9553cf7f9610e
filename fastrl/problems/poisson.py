"""Poisson probabilities with their tails."""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats


def poisson(mean: float, size: int) -> tuple[Floats, Floats]:
    """P(X = k) and P(X >= k) for k below `size`. Probabilities under 1e-140 become 0, lest products be subnormal."""
    reach = 40 * math.sqrt(mean) + 150  # nothing beyond this far from the mean is above that
    if mean - reach > size:
        return np.zeros(size), np.ones(size)
    mode, count = int(mean), max(size, int(mean + reach))
    above = np.cumprod(mean / np.arange(mode + 1, count))  # ratios to the mode, so that nothing overflows
    below = np.cumprod(np.arange(mode, 0, -1) / mean)[::-1]
    mass = np.concatenate([below, [1.0], above])
    mass /= mass.sum()
    mass[mass < 1e-140] = 0.0
    return mass[:size], np.cumsum(mass[::-1])[::-1][:size]
