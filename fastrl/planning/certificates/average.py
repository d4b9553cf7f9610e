"""The proof for average reward.

For any h, with d = Th - h undiscounted and π greedy for h (Odoni):

    min d  ≤  gain of π  ≤  optimal gain  ≤  max d

It can close only where the optimal gain is the same throughout, as it is within an end component.
So the states come in segments that no transition leaves, and the bounds are by segment.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.linalg.components import recurrent_classes
from fastrl.linalg.rounding import round_down, round_up
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.residuals import Enclosure, enclose_residuals, greatest_by_run
from fastrl.planning.engine.bounds import WORST_ACCURACY, Bounds, stakes, typical_size
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.segments import Segments


class Rebasing(NamedTuple):
    """The residuals of a coarse bias serve as rewards. That changes no gain, and leaves only a small bias to find."""

    stated: ExplicitOperator  # with the model's own rewards
    rewards: Enclosure


class GainCertificate(Certificate):
    width: float

    def __init__(
        self, operator: MeteredOperator, backup: Backup, tol: float, segments: Segments, rebasing: Rebasing | None
    ) -> None:
        super().__init__(operator, backup, tol)
        self._segments = segments
        self._rebasing = rebasing
        self._least, self._greatest = segments.extremes(backup)
        self.span = float((self._greatest - self._least).max())
        self._sharp_bounds: Bounds | None = None
        if rebasing:  # the rewards themselves are only enclosed
            self._bounds = self.sharp_bounds()
        else:
            self._bounds = _outwards(self._least - self.allowance, self._greatest + self.allowance)
        self.width = self._bounds.width

    def bounds(self) -> Bounds:
        return self._bounds

    def is_promising(self) -> bool:
        return self.meets_tolerance()

    def is_narrow(self, bounds: Bounds) -> bool:
        return bool((bounds.upper - bounds.lower <= self.tol * bounds.least_sizes(self.operator.space)).all())

    def error_tolerance(self) -> float:
        return self.tol * float(np.abs(self._least + self._greatest).min()) / 2

    def span_tolerance(self, at_floor: bool) -> float:
        last_bit = UNIT * self.backup.residual.magnitude
        return max(self.error_tolerance() / 2, last_bit)

    def retry_span(self) -> float:
        return math.inf  # asking costs nothing

    def residuals(self) -> Floats:
        return self._segments.excess(self.backup)

    def sharp_bounds(self) -> Bounds:
        operator = self.operator.explicit
        if operator is None:
            return self._bounds
        if self._sharp_bounds is None:
            bias = self.backup.previous
            if self._rebasing:
                low = enclose_residuals(operator, bias, self._rebasing.rewards.low).low
                high = enclose_residuals(operator, bias, self._rebasing.rewards.high).high
            else:
                low, high = enclose_residuals(operator, bias)
            edges = self._segments.edges
            lower = np.minimum.reduceat(low[self.backup.policy], edges[:-1])
            self._sharp_bounds = _outwards(lower, greatest_by_run(high, operator.pairs.first[edges]))
        return self._sharp_bounds

    def is_acceptable(self, bounds: Bounds) -> bool:
        sizes = bounds.least_sizes(self.operator.space)
        scales = np.where(sizes > 0, sizes, self._scale_of_zero_gain())
        widths = bounds.upper - bounds.lower
        is_narrow_overall = (widths <= self.tol * scales.max()).all()
        return bool(is_narrow_overall and (widths <= max(self.tol, WORST_ACCURACY) * scales).all())

    def _scale_of_zero_gain(self) -> float:
        """A gain of 0 has no size of its own. The rewards that cancel in it give one, but not those met only once."""
        stated = self._rebasing.stated if self._rebasing else self.operator.explicit
        if stated is None:
            return _least_nonzero_size(self.operator.policy_rewards())
        rows, rewards = stated.policy_rows(self.backup.policy)
        is_recurrent = recurrent_classes(rows) >= 0
        size = typical_size(rewards[is_recurrent]) or _least_nonzero_size(stated.rewards)
        return max(size, stakes(stated))


def _outwards(lower: Floats, upper: Floats) -> Bounds:
    lower = round_down(lower)
    upper = round_up(upper)
    return Bounds(lower, lower, upper, float((upper - lower).max()))


def _least_nonzero_size(rewards: Floats) -> float:
    return float(np.abs(rewards[rewards != 0]).min()) if rewards.any() else 0.0
