"""The proof for discounted models.

For any v, with d = Tv - v and π greedy for v (MacQueen, Porteus):

    Tv + γ/(1-γ) min d  ≤  v^π  ≤  v*  ≤  Tv + γ/(1-γ) max d

So one greedy backup and one rounding allowance bound every state. That nearly always meets the
tolerance. Where values differ so much in size that it cannot, sharper bounds by state take over.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.models.protocol import Bellman, Space
from fastrl.models.sparse_bellman import SparseBellman
from fastrl.planning.residuals import bounds_by_reach
from fastrl.planning.search import Bounds, Outcome, Search

ROUNDING_FAILURE = "float64 rounding keeps the bounds wider than that; loosen tol"
_TIGHTENING_WORK = 1e9


class DiscountedJudge:
    def __init__(self, search: Search) -> None:
        self.search, self.space, self.tol = search, search.space, search.settings.tol
        self.discount, self.rounding = search.bellman.discount, search.bellman.rounding
        self.width = math.inf
        self._below = self._above = self._offset = self._allowance = 0.0
        self._scale: float | None = None
        self._retry_width = math.inf  # the count is not repeated until the width falls below this
        self._least_span, self._least_at = math.inf, 0
        self._floor_from = self._next_look = 0

    def examine(self) -> Outcome | None:
        search, change = self.search, self.search.change
        self._measure()
        largest = change.magnitude + abs(self._offset)
        if self.width <= min(self.tol * largest, self._retry_width):
            if width_suffices(search.bellman, search.values, self._offset, self.width, self.tol):
                return Outcome(self.best())
            self._retry_width = 0.8 * self.width
        if change.span < 0.9 * self._least_span:
            self._least_span, self._least_at = change.span, search.iterations
        stalled = search.iterations > 2 * self._least_at + 50 and change.span < 1e4 * self._allowance
        if self._floor_from or stalled or self.discount * change.span <= self._allowance:
            return self._at_rounding_floor()
        return None

    def _measure(self) -> None:
        change = self.search.change
        self._allowance = error = self.rounding.allowance(change.magnitude)
        horizon = self.discount / (1 - self.discount)
        below, above = horizon * (change.least - error) - error, horizon * (change.greatest + error) + error
        slack = 8 * UNIT * (change.magnitude + max(abs(below), abs(above)))  # for this arithmetic and `best`'s
        self._below, self._above, self._scale = below - slack, above + slack, None
        self.width = self._above - self._below + slack
        # Values that already lie within the bounds stay put, so an ending state is worth exactly 0.
        self._offset = 0.0 if self._below <= 0 <= self._above else (below + above) / 2

    def best(self) -> Bounds:
        candidate = self.space.fetch(self.search.values)
        values, lower, upper = (np.empty(len(candidate)) for _ in range(3))

        def shift(start: int, stop: int) -> None:
            for out, offset in (values, self._offset), (lower, self._below), (upper, self._above):
                np.add(candidate[start:stop], offset, out=out[start:stop])

        self.search.bellman.team.map(shift, len(values), 3.0 * len(values))
        return Bounds(values, lower, upper, self.width)

    def mend_policy(self) -> None:
        pass

    def shortfall(self) -> float:
        return self._below

    def target(self) -> float:
        if self._scale is None:
            sizes = np.abs(self.space.sample(self.search.values) + self._offset)
            sizes.partition(middle := len(sizes) // 2)
            self._scale = float(sizes[middle])
        return min(self.tol * self._scale, self._retry_width)

    def goal(self) -> float:
        wanted = self.target() * (1 - self.discount) / max(self.discount, 0.01)
        if self._floor_from:  # only the small values are left to settle, and rounding is small for them
            return min(wanted, self.search.change.span / 4)
        return min(max(wanted - 2 * self._allowance, self._allowance / 4), self.search.change.span / 2)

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
        if search.iterations < self._next_look:
            return None
        waited = search.iterations - self._floor_from
        self._next_look = search.iterations + 1 + waited // 2
        values = search.values
        bounds = Bounds(values + self._offset, values + self._below, values + self._above, self.width)
        if isinstance(search.bellman, SparseBellman):
            lower, upper = bounds_by_reach(search.bellman, search.values, search.policy)
            search.backups += len(lower)
            bounds = narrowed(self.space, bounds, lower, upper)
        if within_tolerance(self.space, bounds, self.tol):
            return Outcome(fetched(self.space, bounds))
        if waited < 20 + 3 * self._floor_from and not self._settled():
            return None
        return accept_rounding(self.space, self._tightened(bounds), self.tol)

    def _settled(self) -> bool:
        """Whether no state still moves by more than the tolerance, or its own rounding, can notice."""
        values, before = self.search.values, self.search.spare
        noticed = self.target() * (1 - self.discount) / 4 + self.rounding.relative * abs(values)
        return self.space.sum((abs(values - before) > noticed).sum()) == 0

    def _tightened(self, bounds: Bounds) -> Bounds:
        """Back up the bounds themselves, rounding each state outwards by its own size."""
        search, space, rounding = self.search, self.space, self.rounding
        affordable = max(_TIGHTENING_WORK / (search.bellman.work + 1e5), search.backups / search.bellman.n_states)
        scratch, policy = space.zeros(), search.policy.copy()

        margin = functools.partial(rounding.margin, space=space)
        for sweep in range(int(min(80 / (1 - self.discount), affordable))):
            search.bellman.improve(bounds.upper + margin(bounds.upper), scratch, policy)
            upper = scratch + margin(scratch)
            search.chain()(bounds.lower - margin(bounds.lower), scratch)
            search.backups += 2 * search.bellman.n_states
            earlier, bounds = bounds, narrowed(space, bounds, scratch - margin(scratch), upper)
            if sweep % 8 == 0:
                rate = 1 - (1 - self.discount) / 8
                shrinking = bounds.upper - bounds.lower < rate * (earlier.upper - earlier.lower)
                if not space.sum(shrinking.sum()) or search.expired() or within_tolerance(space, bounds, self.tol):
                    break
        return bounds


def width_suffices(bellman: Bellman, values: Floats, offset: float, width: float, tol: float) -> bool:
    """One width for all states does if more than half of the true values are surely at least width / tol in size."""
    level = width / tol + width
    return width == 0 or 2 * bellman.space.count_outside(values, -level - offset, level - offset) > bellman.n_states


def fetched(space: Space, bounds: Bounds) -> Bounds:
    return Bounds(space.fetch(bounds.values), space.fetch(bounds.lower), space.fetch(bounds.upper), bounds.width)


def narrowed(space: Space, bounds: Bounds, lower: Floats, upper: Floats) -> Bounds:
    """The intersection with other valid bounds."""
    lower, upper = space.xp.fmax(bounds.lower, lower), space.xp.fmin(bounds.upper, upper)
    return Bounds(bounds.values.clip(lower, upper), lower, upper, space.max((upper - lower).max()))


def within_tolerance(space: Space, bounds: Bounds, tol: float) -> bool:
    """Whether each width is at most `tol` × max(own |value|, median non-zero |value|), wherever the truth lies."""
    widths = bounds.upper - bounds.lower
    least_sizes = space.xp.maximum(bounds.lower, -bounds.upper)
    needed = space.max(space.xp.where(widths <= tol * least_sizes, 0.0, widths).max()) / tol
    maybe_nonzero = space.sum(((bounds.lower != 0) | (bounds.upper != 0)).sum())
    return needed == 0 or 2 * space.sum((least_sizes >= needed).sum()) > maybe_nonzero


def accept_rounding(space: Space, bounds: Bounds, tol: float) -> Outcome:
    """Bounds that only rounding keeps wide pass if they are narrow beside the largest value."""
    largest = space.max(space.xp.maximum(bounds.lower, -bounds.upper).max())
    return Outcome(fetched(space, bounds), "" if bounds.width <= tol * max(largest, 0.0) else ROUNDING_FAILURE)
