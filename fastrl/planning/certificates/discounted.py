"""The proof for discounted models.

For any v, with d = Tv - v and π greedy for v (MacQueen, Porteus):

    Tv + γ/(1-γ) min d  ≤  v^π  ≤  v*  ≤  Tv + γ/(1-γ) max d

So one greedy backup and one rounding allowance bound every state. That nearly always meets the
tolerance. Where values differ so much in size that it cannot, sharper bounds by state take over.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.linalg.space import Space
from fastrl.models.operator import BellmanOperator
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.certificates.residuals import bounds_by_reach
from fastrl.planning.engine.decisiveness import Decisiveness
from fastrl.planning.engine.loop import Bounds, Outcome, Search

ROUNDING_FAILURE = (
    "float64 rounding keeps the bounds wider than that; likely causes are a tol near 1e-16 × the number of steps"
    " that count, rewards that cancel, or a huge penalty where an infinite one would forbid the action"
)
BLUR = 1e-6  # the relative error that rounding may leave in any state, however small `tol` is
_TIGHTENING_WORK = 1e9


class DiscountedJudge:
    def __init__(self, search: Search) -> None:
        self.search, self.space, self.tol = search, search.space, search.settings.tol
        self.discount, self.rounding = search.operator.discount, search.operator.rounding
        self.width = math.inf
        self._below = self._above = self._offset = self._allowance = 0.0
        self._scale: float | None = None
        self._retry_width = math.inf  # the count is not repeated until the width falls below this
        self._least_span, self._least_at = math.inf, search.iterations
        self._floor_from = self._next_look = 0
        self._began = search.iterations
        self._decisiveness = Decisiveness(search, search.shift)
        self._level = search.level
        self._level_error = 2 * self.rounding.relative * abs(self._level)  # see `Model.less_constant`

    def examine(self) -> Outcome | None:
        search, change = self.search, self.search.change
        self._measure()
        offset = self._offset + self._level
        largest = change.magnitude + abs(offset)
        if self.width <= min(self.tol * largest, self._retry_width):
            if width_suffices(search.operator, search.values, offset, self.width, self.tol):
                if level := self._level_to_remove():
                    return Outcome(self.best(), level=level)
                return Outcome(self.best()) if self._decisiveness.reached() else None
            self._retry_width = 0.8 * self.width
        if change.span < 0.9 * self._least_span:
            self._least_span, self._least_at = change.span, search.iterations
        stalled = search.iterations > 2 * self._least_at - self._began + 50 and change.span < 1e4 * self._allowance
        if self._floor_from or stalled or self.discount * change.span <= self._allowance:
            if level := self._level_to_remove():
                return Outcome(self.best(), level=level)
            return self._at_rounding_floor()
        return None

    def _level_to_remove(self) -> float:
        """What the values have in common, if it is so large that its rounding hides their differences; else 0."""
        spread = self._decisiveness.spread
        spread = spread._replace(median=spread.median + self._offset)
        if self._level or abs(spread.median) < 16 * self.width:  # already done, or not yet known
            return 0.0
        return spread.median if spread.needs_centring(self.rounding, self.tol) else 0.0

    def _measure(self) -> None:
        change = self.search.change
        self._allowance = error = self.rounding.allowance(change.magnitude)
        horizon = self.discount / (1 - self.discount)
        below, above = horizon * (change.least - error) - error, horizon * (change.greatest + error) + error
        slack = 8 * UNIT * (change.magnitude + max(abs(below), abs(above)))  # for this arithmetic and `best`'s
        self._below, self._above, self._scale = below - slack, above + slack, None
        self.width = self._above - self._below + slack + 3 * self._level_error
        # Values that already lie within the bounds stay put, so an ending state is worth exactly 0.
        self._offset = 0.0 if self._below <= 0 <= self._above else (below + above) / 2

    def best(self) -> Bounds:
        candidate = self.space.fetch(self.search.values)
        values, lower, upper = (np.empty(len(candidate)) for _ in range(3))

        def shift(start: int, stop: int) -> None:
            for out, offset in (values, self._offset), (lower, self._below), (upper, self._above):
                np.add(candidate[start:stop], offset, out=out[start:stop])

        self.search.operator.team.map(shift, len(values), 3.0 * len(values))
        return self._with_level(Bounds(values, lower, upper, self.width))._replace(width=self.width)

    def _with_level(self, bounds: Bounds) -> Bounds:
        """From the operator's values to the model's."""
        if not self._level:
            return bounds
        # Adding the level rounds by a share of it or of the bound, and both have that much to spare.
        lower = bounds.lower + (self._level - self._level_error)
        upper = bounds.upper + (self._level + self._level_error)
        values = (bounds.values + self._level) * ((lower > 0) | (upper < 0)) + 0.0  # so that an ending state is worth 0
        return Bounds(values, lower, upper, bounds.width + 3 * self._level_error)

    def noise(self) -> float:
        return self._decisiveness.noise()

    def mend_policy(self) -> None:
        pass

    def shortfall(self) -> float:
        return self._below

    def target(self) -> float:
        if self._scale is None:
            sizes = np.abs(self.space.sample(self.search.values) + (self._offset + self._level))
            sizes.partition(middle := len(sizes) // 2)
            self._scale = float(sizes[middle])
        return min(self.tol * self._scale, self._retry_width)

    def goal(self) -> float:
        wanted = self.target() * (1 - self.discount) / max(self.discount, 0.01)
        if self._floor_from:  # only the small values are left to settle, and rounding is small for them
            return min(wanted, self._decisiveness.goal(), self.search.change.span / 4)
        wanted = max(wanted - 2 * self._allowance, self._allowance / 4)
        return min(wanted, self._decisiveness.goal(), self.search.change.span / 2)

    def _at_rounding_floor(self) -> Outcome | None:
        """The largest values cannot improve. Smaller ones may, and bounds by state are narrower."""
        search = self.search
        if not self._floor_from:
            self._floor_from = search.iterations
            if self._offset:  # rounding is relative to the values, so bring them to their true size
                search.values += self._offset
                self._below, self._above = self._below - self._offset, self._above - self._offset
                slack = 4 * UNIT * (search.change.magnitude + abs(self._offset) + self.width)
                self._below, self._above, self._offset = self._below - slack, self._above + slack, 0.0
                self.width += 3 * slack
                return None
        if search.iterations < self._next_look or not self._decisiveness.reached():
            return None
        waited = search.iterations - self._floor_from
        self._next_look = search.iterations + 1 + waited // 2
        values = search.values
        bounds = Bounds(values + self._offset, values + self._below, values + self._above, self.width)
        if isinstance(search.operator, SparseOperator):
            lower, upper = bounds_by_reach(search.operator, search.values, search.policy)
            search.backups += len(lower)
            bounds = narrowed(self.space, bounds, lower, upper)
        if within_tolerance(self.space, self._with_level(bounds), self.tol):
            return Outcome(fetched(self.space, self._with_level(bounds)))
        if waited < 20 + 3 * (self._floor_from - self._began) and not self._settled():
            return None
        return accept_rounding(
            search.operator, self._with_level(self._tightened(bounds)), self.tol, search.policy_rewards
        )

    def _settled(self) -> bool:
        """Whether no state still moves by more than the tolerance, or its own rounding, can notice."""
        values, before = self.search.values, self.search.spare
        noticed = self.target() * (1 - self.discount) / 4 + self.rounding.relative * abs(values)
        return self.space.sum((abs(values - before) > noticed).sum()) == 0

    def _tightened(self, bounds: Bounds) -> Bounds:
        """Back up the bounds themselves, rounding each state outwards by its own size."""
        search, space, rounding = self.search, self.space, self.rounding
        affordable = max(_TIGHTENING_WORK / (search.operator.work + 1e5), search.backups / search.operator.n_states)
        scratch, policy = space.zeros(), search.policy.copy()

        margin = functools.partial(rounding.margin, space=space)
        for sweep in range(int(min(80 / (1 - self.discount), affordable))):
            search.operator.greedy_backup(bounds.upper + margin(bounds.upper), scratch, policy)
            upper = scratch + margin(scratch)
            search.chain()(bounds.lower - margin(bounds.lower), scratch)
            search.backups += 2 * search.operator.n_states
            earlier, bounds = bounds, narrowed(space, bounds, scratch - margin(scratch), upper)
            if sweep % 8 == 0:
                rate = 1 - (1 - self.discount) / 8
                shrinking = bounds.upper - bounds.lower < rate * (earlier.upper - earlier.lower)
                done = within_tolerance(space, self._with_level(bounds), self.tol)
                if done or not space.sum(shrinking.sum()) or search.expired():
                    break
        return bounds


def width_suffices(operator: BellmanOperator, values: Floats, offset: float, width: float, tol: float) -> bool:
    """One width for all states does if more than half of the true values are surely at least width / tol in size."""
    level = width / tol + width
    return width == 0 or 2 * operator.space.count_outside(values, -level - offset, level - offset) > operator.n_states


def fetched(space: Space, bounds: Bounds) -> Bounds:
    return Bounds(space.fetch(bounds.values), space.fetch(bounds.lower), space.fetch(bounds.upper), bounds.width)


def narrowed(space: Space, bounds: Bounds, lower: Floats, upper: Floats) -> Bounds:
    """The intersection with other valid bounds."""
    lower, upper = space.xp.fmax(bounds.lower, lower), space.xp.fmin(bounds.upper, upper)
    return Bounds(bounds.values.clip(lower, upper), lower, upper, space.max((upper - lower).max()))


def within_tolerance(space: Space, bounds: Bounds, tol: float, scale: float = 0.0) -> bool:
    """Whether each width is at most `tol` × max(own |value|, median non-zero |value|, `scale`), whatever the truth."""
    widths = bounds.upper - bounds.lower
    least_sizes = space.xp.maximum(bounds.lower, -bounds.upper)
    needed = space.max(space.xp.where(widths <= tol * least_sizes, 0.0, widths).max()) / tol
    maybe_nonzero = space.sum(((bounds.lower != 0) | (bounds.upper != 0)).sum())
    return needed <= scale or 2 * space.sum((least_sizes >= needed).sum()) > maybe_nonzero


def accept_rounding(
    operator: BellmanOperator, bounds: Bounds, tol: float, policy_rewards: Callable[[], Floats]
) -> Outcome:
    """Bounds that only rounding keeps wide pass if they are narrow beside the largest value, and blur no state."""
    space = operator.space
    largest = space.max(space.xp.maximum(bounds.lower, -bounds.upper).max())
    if largest <= 0:  # every value may be 0, and so has no size of its own
        stakes = operator.reward_errors.stakes(operator.pairs.rewards) if isinstance(operator, SparseOperator) else 0.0
        passes = bounds.width <= tol * stakes
    else:
        reward = typical_size(space.collect(policy_rewards())) or largest
        passes = bounds.width <= tol * largest and within_tolerance(space, bounds, max(tol, BLUR), reward)
    return Outcome(fetched(space, bounds), "" if passes else ROUNDING_FAILURE)


def typical_size(numbers: Floats) -> float:
    """The lower median of the non-zero sizes, or 0."""
    sizes = np.abs(numbers[numbers != 0])
    return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 0.0
