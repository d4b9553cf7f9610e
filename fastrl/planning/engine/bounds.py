"""Bounds on the true values, and what it takes for them to meet the tolerance."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.linalg.space import Space
from fastrl.models.operator import BellmanOperator

ROUNDING_FAILURE = (
    "float64 rounding keeps the bounds wider than that; likely causes are a tol near 1e-16 × the number of steps"
    " that count, rewards that cancel, or a huge penalty where an infinite one would forbid the action"
)
WORST_ACCURACY = 1e-6  # the relative error that rounding may leave in any state, however small `tol` is


class Bounds(NamedTuple):
    """Values to maximise. The true values, and the worth of the policy, lie between `lower` and `upper`."""

    values: Floats
    lower: Floats
    upper: Floats
    width: float  # at least the largest of upper - lower

    def least_sizes(self, space: Space) -> Floats:
        """By state, the least that |true value| can be. It is not positive where that may be 0."""
        return space.xp.maximum(self.lower, -self.upper)

    def narrowed(self, space: Space, lower: Floats, upper: Floats) -> Bounds:
        """The intersection with other valid bounds."""
        lower = space.xp.fmax(self.lower, lower)
        upper = space.xp.fmin(self.upper, upper)
        return Bounds(self.values.clip(lower, upper), lower, upper, space.max((upper - lower).max()))

    def fetched(self, space: Space) -> Bounds:
        return Bounds(space.fetch(self.values), space.fetch(self.lower), space.fetch(self.upper), self.width)


def within_tolerance(space: Space, bounds: Bounds, tol: float, scale: float = 0.0) -> bool:
    """Whether each width is at most `tol` × max(own |value|, median non-zero |value|, `scale`), whatever the truth."""
    widths = bounds.upper - bounds.lower
    least_sizes = bounds.least_sizes(space)
    too_wide_alone = space.xp.where(widths <= tol * least_sizes, 0.0, widths)
    median_needed = space.max(too_wide_alone.max()) / tol
    if median_needed <= scale:
        return True
    maybe_nonzero = space.sum(((bounds.lower != 0) | (bounds.upper != 0)).sum())
    return 2 * space.sum((least_sizes >= median_needed).sum()) > maybe_nonzero


def width_suffices(operator: BellmanOperator, values: Floats, offset: float, width: float, tol: float) -> bool:
    """As `within_tolerance`, for one width around all of `values + offset`, and with no temporary vectors.

    It suffices if more than half of the true values are surely at least width / tol in size.
    """
    if width == 0:
        return True
    size = width / tol + width
    return 2 * operator.space.count_outside(values, -size - offset, size - offset) > operator.n_states


def passes_at_rounding_floor(
    operator: BellmanOperator, bounds: Bounds, tol: float, policy_rewards: Callable[[], Floats]
) -> bool:
    """The weaker test for bounds that only rounding keeps wide, as it does around values near 0.

    They must be within `tol` of the largest value, and each within `WORST_ACCURACY` of its own value,
    the median value or the median reward.
    """
    space = operator.space
    largest = space.max(bounds.least_sizes(space).max())
    if largest <= 0:  # every value may be 0, and so has no size of its own
        return bounds.width <= tol * stakes(operator)
    reward = typical_size(space.collect(policy_rewards())) or largest
    return bounds.width <= tol * largest and within_tolerance(space, bounds, max(tol, WORST_ACCURACY), reward)


def stakes(operator: BellmanOperator) -> float:
    """The size of the terms of any reward that is 0 only to within rounding, as that of a fair bet is."""
    explicit = operator.explicit
    return explicit.reward_errors.stakes(explicit.rewards) if explicit else 0.0


def typical_size(numbers: Floats) -> float:
    """The lower median of the non-zero sizes, or 0."""
    sizes = np.abs(numbers[numbers != 0])
    return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 0.0
