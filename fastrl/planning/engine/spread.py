"""A robust measure of how far apart some values lie."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.linalg.rounding import Rounding

DOMINANT = 16  # a level this many times the spread is worth taking off
NOISE = 16 * UNIT  # relative differences up to this are taken for rounding
_HEADROOM = 200  # how far above rounding the tolerance must be, for a solve to reach it with ease


class Spread(NamedTuple):
    median: float
    deviation: float  # the median of the deviations from it that are not mere rounding, or 0

    @staticmethod
    def of(sample: Floats, quantile: float = 0.5) -> Spread:
        """With another `quantile` of the deviations in place of their median, if one is given."""
        ordered = np.sort(sample)
        median = float(ordered[(len(ordered) - 1) // 2])
        deviations = np.abs(ordered - median)
        deviations.sort()
        first_real = int(deviations.searchsorted(NOISE * abs(median), "right"))
        if first_real == len(deviations):
            return Spread(median, 0.0)
        return Spread(median, float(deviations[first_real + int(quantile * (len(deviations) - 1 - first_real))]))

    def needs_centring(self, rounding: Rounding, tol: float) -> bool:
        """Whether rounding at the size of these values could hide their differences, which are far smaller."""
        level = abs(self.median)
        return level > DOMINANT * self.deviation and tol * self.deviation < _HEADROOM * rounding.relative * level
