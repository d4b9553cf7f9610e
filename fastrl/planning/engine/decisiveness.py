"""Whether the values are accurate enough to choose actions by.

An error that is small beside the values can still hide the whole decision, when the rewards share a
large constant. So the span of the Bellman residual, which is what the policy can lose in one step,
must also be at most `tol` × a robust spread of the values, as far as rounding allows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.linalg.rounding import Rounding
from fastrl.planning.engine.loop import Search

_NOISE = 16 * UNIT  # relative differences up to this are taken for rounding
# A constant in the rewards of a process that ends does spread its values, by how long each state has left.
# So their spread counts for at most this many of the rewards'.
_REWARD_SPREADS = 10
_FEW_SWITCHES = 1e-3  # the share of the states, up to which a policy is taken to have settled without that cap
_NEAR_ROUNDING = 1e3  # allowances, within which a span that stops shrinking is put down to rounding
_TIE_ITERATIONS = 20  # at the rounding floor, after which actions that still change are tied


class Spread(NamedTuple):
    median: float
    deviation: float  # the median of the deviations from it that are not mere rounding, or 0

    @staticmethod
    def of(sample: Floats) -> Spread:
        ordered = np.sort(sample)
        median = float(ordered[(len(ordered) - 1) // 2])
        deviations = np.abs(ordered - median)
        deviations.sort()
        first = int(deviations.searchsorted(_NOISE * abs(median), "right"))
        if first == len(deviations):
            return Spread(median, 0.0)
        return Spread(median, float(deviations[(first + len(deviations) - 1) // 2]))

    def needs_centring(self, rounding: Rounding, tol: float) -> bool:
        """Whether rounding at the size of these values could hide their differences, which are far smaller."""
        level = abs(self.median)
        return level > 16 * self.deviation and tol * self.deviation < 200 * rounding.relative * level


class Decisiveness:
    """Follows one search. `shift` is the constant taken off its rewards, whose last bit no answer can beat."""

    def __init__(self, search: Search, shift: float = 0.0) -> None:
        self.search = search
        self._resolution = UNIT * abs(shift)
        self._spread = Spread(0.0, 0.0)
        self._measured_at = -1
        self._cap: float | None = None
        self._least_excess = math.inf
        self._least_at = 0
        self._tied_iterations = 0

    @property
    def spread(self) -> Spread:
        """Of the values at the latest check."""
        if self._measured_at != self.search.iterations:
            self._spread = Spread.of(self.search.space.sample(self.search.values))
            self._measured_at = self.search.iterations
        return self._spread

    def target(self) -> float:
        """The span that would do, were there no rounding."""
        scale = min(self.spread.deviation, self._cap or math.inf)
        return max(self.search.settings.tol * scale, self._resolution)

    def noise(self) -> float:
        """What rounding may add to the residual of a typical state."""
        size = abs(self.spread.median) + self.spread.deviation
        rounding = self.search.operator.rounding
        return rounding.relative * (size or self.search.change.magnitude) + self._resolution

    def goal(self) -> float:
        """The span to aim for. Early values understate their spread, which is at least about their change."""
        return max(self.target(), self.noise(), self.search.settings.tol * self.search.change.span)

    def suffices(self, span: float) -> bool:
        search = self.search
        unsettled = search.change.switched > _FEW_SWITCHES * search.operator.n_states
        if span <= self.target() and unsettled and self._cap is None:
            self._cap = _REWARD_SPREADS * Spread.of(search.space.sample(search.policy_rewards())).deviation
        return span <= self.target()

    def reached(self) -> bool:
        """After a greedy backup: whether the search may stop, as far as the policy is concerned."""
        search = self.search
        if not search.until_stable:
            return self.suffices(search.change.span) or self._only_rounding_exceeds(self.target())
        if not self._only_rounding_exceeds(0.0):
            return False
        self._tied_iterations += 1
        return search.change.switched == 0 or self._tied_iterations > _TIE_ITERATIONS

    def _only_rounding_exceeds(self, target: float) -> bool:
        """Each state answers for its own rounding, so that a few huge values do not excuse the rest."""
        search, space = self.search, self.search.space
        rounding = search.operator.rounding
        if search.change.span > _NEAR_ROUNDING * (rounding.allowance(search.change.magnitude) + self._resolution):
            return False
        residual = search.values - search.spare
        noise = space.xp.maximum(rounding.relative * abs(search.values), self.noise())
        excess = space.max((residual - noise).max()) + space.max((-residual - noise).max())
        if excess < 0.9 * self._least_excess:
            self._least_excess = excess
            self._least_at = search.iterations
        stalled = search.iterations > 1.25 * self._least_at + 3
        return excess <= target or stalled
