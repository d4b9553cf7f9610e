"""The proof for total reward, on a problem in which every policy that fails to end is worth -inf somewhere.

Let d be the residuals of v, take any w ≥ 0 with w = v = 0 at the sink, and let m = w(s) - E[w].
If m > 0 along a policy, that policy ends, and is worth at least v - δw for δ = max(-d / m).
If d ≤ εm for every pair, no policy is worth more than v + εw. Where no such w is found, the bound
is infinite: successive iterates being close proves nothing.
"""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import TINY, UNIT, Floats, Ints
from fastrl.linalg.rounding import round_down, round_up
from fastrl.planning.certificates.corrections import accumulate, lower_bound, upper_bound
from fastrl.planning.certificates.residuals import Enclosure, enclose_residuals, greatest_by_run
from fastrl.planning.engine.bounds import WORST_ACCURACY, Bounds
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.metered import MeteredOperator

_LEAST_MARGIN = 1e-8  # of the largest, so that w falls at every step by more than its own rounding
_LARGEST_WEIGHT = 1e300  # leaves room to multiply it without overflow
# A failed proof is tried again when the span has shrunk by a factor between these.
_SHORTEST_RETRY = 0.25
_LONGEST_RETRY = 1e-3
_HOPELESS = 1e-2  # of the largest value; a w beyond this will prove nothing of use,
_MOST_STEPS = 1e9  # unless it is within this many margins, as for a rough candidate


class TotalCertificate(Certificate):
    """The sink is the last state. The bounds cost about as much as a solve."""

    leaves_ties = False  # whether to spare the sharp bounds where near-ties seem to defeat the plain ones
    _bounds: Bounds | None = None
    _typical_size: float | None = None

    def bounds(self) -> Bounds:
        if self._bounds is None:
            self._bounds = self._prove()
        return self._bounds

    def _prove(self) -> Bounds:
        operator = self.operator
        policy = self.backup.policy
        values = self.backup.values.copy()
        values[-1] = 0.0
        residuals = enclose_residuals(operator.rows, values)
        operator.charge(operator.n_states)
        every_step_costs = (operator.rows.rewards[:-1] < 0).all() and (values <= 0).all()
        if every_step_costs:  # then the cost to go falls at every step, and serves as w
            bounds = weighted_bounds(operator, values, policy, residuals, -values)
            if self.is_narrow(bounds):
                return bounds
        weights = accumulated_residuals(operator, values, policy, residuals)
        return weighted_bounds(operator, values, policy, residuals, weights)

    def sharp_bounds(self) -> Bounds:
        bounds = self.bounds()
        if self.is_narrow(bounds) or (self.leaves_ties and bounds.width == math.inf):
            return bounds
        operator = self.operator
        problem = operator.rows, operator.budget, bounds.values
        policy = self.backup.policy
        most = self.tol * np.abs(bounds.values) + max(self.error_tolerance(), WORST_ACCURACY * self.span)
        lower = lower_bound(*problem, policy)
        if np.isinf(lower).any():  # the policy lingers, and no upper bound would make up for that
            return bounds
        return bounds.narrowed(operator.space, lower, upper_bound(*problem, policy, most))

    def is_promising(self) -> bool:
        return self.span <= self.span_tolerance(at_floor=False)

    def error_tolerance(self) -> float:
        if self._typical_size is None:
            sizes = np.abs(self.operator.space.sample(self.backup.values))
            self._typical_size = float(np.median(sizes[sizes > 0]) if sizes.any() else self.backup.residual.magnitude)
        return self.tol * self._typical_size

    def span_tolerance(self, at_floor: bool) -> float:
        steps_to_the_end = math.sqrt(self.operator.n_states)  # a guess, as for a square grid
        return self.error_tolerance() / steps_to_the_end

    def retry_span(self) -> float:
        """The width shrinks with the span. Aim for half of the width that is wanted."""
        reduction = 0.5 * self.error_tolerance() / self.bounds().width
        return self.span * min(max(reduction, _LONGEST_RETRY), _SHORTEST_RETRY)

    def lower_offset(self) -> float:
        """The policy's largest reward, lost once in each state. A policy that revisits states may lose more."""
        rewards = self.operator.rows.rewards.take(self.backup.policy)
        return -self.operator.n_states * float(np.abs(rewards).max())

    def is_settled(self) -> bool:
        noise = self.operator.rounding.relative * np.abs(self.backup.values)
        return bool((np.abs(self.residuals()) <= noise).all())


def weighted_bounds(
    operator: MeteredOperator, values: Floats, policy: Ints, residuals: Enclosure, weights: Floats
) -> Bounds:
    """The theorem above, with `weights` for w."""
    low, high = residuals
    chosen = policy[:-1]  # the sink's own pair is left out
    lower = np.full(len(values), -math.inf)
    upper = np.full(len(values), math.inf)
    if weights.max() < _LARGEST_WEIGHT:
        falls = -enclose_residuals(operator.rows, weights, np.zeros(len(low))).high  # at most m
        operator.charge(operator.n_states)
        with np.errstate(over="ignore", invalid="ignore"):  # fmax and fmin drop what is then NaN
            if (falls[chosen] > 0).all():
                delta = round_up((-low[chosen] / falls[chosen]).max(initial=0.0))
                lower = np.fmax(lower, round_down(values - round_up(delta * weights)))
            is_falling = falls > 0
            epsilon = round_up((high[is_falling] / falls[is_falling]).max(initial=0.0))
            others_hold = high[~is_falling] <= round_down(epsilon * falls[~is_falling])
            if others_hold[:-1].all():
                upper = np.fmin(upper, round_up(values + round_up(epsilon * weights)))
    lower[-1] = upper[-1] = 0.0
    return Bounds(values, lower, upper, float((upper - lower).max()))


def accumulated_residuals(operator: MeteredOperator, values: Floats, policy: Ints, residuals: Enclosure) -> Floats:
    """A good w: the most that the residuals, each raised by a margin of its own size, can add up to before the sink."""
    first = operator.rows.structure.first
    sizes = np.maximum(np.abs(residuals.low[policy]), np.abs(greatest_by_run(residuals.high, first)))
    margins = 2 * sizes + UNIT * np.abs(values)  # so that each raised residual of the policy is positive
    margins += _LEAST_MARGIN * margins.max() + TINY / UNIT
    margins[-1] = 0.0
    most = max(_HOPELESS * operator.space.largest(values), _MOST_STEPS * margins.max())
    return np.maximum(accumulate(operator.rows, operator.budget, residuals.high, margins, policy.copy(), most), 0.0)
