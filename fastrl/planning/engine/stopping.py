"""When to stop, for every criterion and method.

A solve succeeds when its bounds meet the tolerance and its policy is decisive. But the span of the
residual cannot shrink for ever: it ends on a floor that rounding in the largest values sets. From
there on, sharper bounds are tried now and then, while the smaller values settle. If they are still
too wide, a weaker test decides between success and failure.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from fastrl.planning.engine.bounds import ROUNDING_FAILURE, Bounds
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.decisiveness import Decisiveness, typical_noise
from fastrl.planning.engine.problem import Problem
from fastrl.planning.engine.stall import Stall

_NEAR_FLOOR = 1e4  # allowances, within which a span that has stalled is taken to be on the floor
_PATIENCE = 20  # iterations that are waited for progress, beyond a multiple of those so far
_FLOOR_WAIT = 3  # that multiple on the floor: the smallest values may be far smaller than the largest
_FIRST_FORECAST = 8192  # iterations, beyond one for each state, before the rate of convergence is believed
_HOPELESS = 3e6  # further iterations, at that rate


class Verdict(NamedTuple):
    bounds: Bounds  # in host memory
    failure: str = ""  # why they are too wide, if they are


class StoppingRule:
    """Checks one certificate after another. It is also the method's `Goal`."""

    certificate: Certificate  # the latest

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.error_bound = math.inf  # the width of the latest bounds that were computed
        self._problem = problem
        self._budget = budget
        self._checks = 0
        self._decisiveness = Decisiveness()
        self._is_decisive: bool | None = None  # of the latest certificate
        self._retry_span = math.inf  # after a failed proof, the next one waits for this span
        self._stall = Stall(_PATIENCE, share=1.0)
        self._floor_since: int | None = None  # the iteration at which the floor was reached
        self._next_look = 0
        self._forecast_due = _FIRST_FORECAST + problem.operator.n_states
        self._span_at_forecast = math.inf

    def check(self, certificate: Certificate) -> Verdict | Problem | None:
        """The end of the solve, a problem to go on with in place of this one, or None to go on as before."""
        self.certificate = certificate
        self._checks += 1
        self._is_decisive = None
        if certificate.width is not None:
            self.error_bound = certificate.width
        has_stalled = self._stall.has_stalled(certificate.span, self._checks)

        if certificate.span <= self._retry_span and certificate.is_promising():
            better = self._problem.reformulated(certificate, at_floor=False)
            if better or not self._policy_is_good():
                return better
            if certificate.meets_tolerance():
                return self._verdict(certificate.bounds())
            self._retry_span = certificate.retry_span()
            if certificate.width is None:
                self.error_bound = certificate.bounds().width

        is_on_floor = certificate.operator.discount * certificate.span <= certificate.allowance
        is_stuck_near_floor = has_stalled and certificate.span < _NEAR_FLOOR * certificate.allowance
        if self._floor_since is None and (is_on_floor or is_stuck_near_floor):
            self._floor_since = self._budget.iterations
        if self._floor_since is None:
            return None
        return self._problem.reformulated(certificate, at_floor=True) or self._check_on_floor(self._floor_since)

    def _check_on_floor(self, since: int) -> Verdict | None:
        certificate = self.certificate
        waited = self._budget.iterations - since
        if waited < self._next_look or not self._policy_is_good():
            return None
        self._next_look = waited + 1 + waited // 2  # sharp bounds are costly
        bounds = certificate.sharp_bounds()
        self.error_bound = bounds.width
        if certificate.is_narrow(bounds):
            return self._verdict(bounds.fetched(certificate.operator.space))
        if waited < _PATIENCE + _FLOOR_WAIT * (since + 1) and not certificate.is_settled():
            return None
        bounds = certificate.tightened(bounds)
        failure = "" if certificate.is_acceptable(bounds) else ROUNDING_FAILURE
        return self._verdict(bounds.fetched(certificate.operator.space), failure)

    def _verdict(self, bounds: Bounds, failure: str = "") -> Verdict:
        self.error_bound = bounds.width
        return Verdict(bounds, failure)

    def _policy_is_good(self) -> bool:
        if not self._problem.must_be_decisive:
            return True
        if self._is_decisive is None:
            if self._problem.method.ends_on_stable_policy:
                self._is_decisive = self._decisiveness.is_stable(self.certificate, self._checks)
            else:
                self._is_decisive = self._decisiveness.is_decisive(self.certificate, self._checks)
        return self._is_decisive

    def reason_to_give_up(self) -> str:
        """Where the user set no limit, forecast the iterations left each time that their number doubles."""
        if self._checks < self._forecast_due or self._budget.settings.has_limits:
            return ""
        span = self.certificate.span
        earlier = self._span_at_forecast
        iterations_between = self._forecast_due / 2
        self._span_at_forecast = span
        self._forecast_due *= 2
        if earlier == math.inf or span <= 0:
            return ""
        # Both are logarithms of a factor by which the span falls.
        fall_per_iteration = math.log(max(earlier / span, 1.0)) / iterations_between
        fall_needed = math.log(max(span / max(self.span_tolerance(), 1e-300), 1.01))
        if fall_per_iteration * _HOPELESS > fall_needed:
            return ""
        advice = "try fastrl.solve or policy_iteration, or set max_iterations to go on"
        return f"at its present rate it needs millions more iterations; {advice}"

    # The method's `Goal`.

    def span_tolerance(self) -> float:
        certificate = self.certificate
        at_floor = self._floor_since is not None
        tolerance = min(certificate.span_tolerance(at_floor), self._retry_span)
        if self._problem.must_be_decisive:
            tolerance = min(tolerance, self._decisiveness.span_tolerance(certificate))
        return min(tolerance, certificate.span / (4 if at_floor else 2))  # the check failed, so ask for progress

    def noise(self) -> float:
        return typical_noise(self.certificate)

    def lower_offset(self) -> float:
        return self.certificate.lower_offset()
