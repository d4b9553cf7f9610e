"""Sweeps: backups of every state under a fixed policy, and forecasts from how fast they converge."""

from __future__ import annotations

import math
from typing import NamedTuple

from fastrl.planning.engine.metered import Backup, MeteredOperator

SWEEPS_PER_SOLVE = 150  # about what solving a policy's equations costs
_TRIAL = 8  # sweeps before their rate is believed
_RATE_WINDOW = 4  # sweeps over which it is measured


class Swept(NamedTuple):
    backup: Backup  # the last
    rate: float  # the factor by which each of the last few sweeps cut the span; 0 if that is not known


def sweep(
    operator: MeteredOperator, backup: Backup, tolerance: float, max_sweeps: float, patience: float = math.inf
) -> Swept:
    """Go on from a backup under the policy in use, until the span of the residual is at most `tolerance`.

    It stops early if, at the rate so far, that would take more than `patience` further sweeps.
    """
    policy_operator = operator.base.approximate(operator.policy_operator(operator.policy))
    spans: list[float] = []
    rate = 0.0
    while len(spans) < max_sweeps:
        backup = operator.apply(policy_operator, backup.values)
        span = backup.residual.span
        spans.append(span)
        window = min(_RATE_WINDOW, len(spans) - 1)
        rate = rate_per_sweep(spans[-1 - window], span, window)
        is_too_slow = len(spans) > _TRIAL and sweeps_left(span, tolerance, rate) > patience
        if span <= tolerance or is_too_slow or operator.expired():
            break
    return Swept(backup, rate)


def rate_per_sweep(earlier_span: float, span: float, sweeps: float) -> float:
    """The factor, at most 1, by which each of some sweeps cut the span. It is 0 if there is nothing to go by."""
    if sweeps == 0 or not earlier_span > 0:
        return 0.0
    return min(span / earlier_span, 1.0) ** (1 / sweeps)


def sweeps_left(span: float, tolerance: float, rate: float) -> float:
    """How many sweeps at this rate would bring the span down to the tolerance."""
    if span <= tolerance or rate <= 0:
        return 0.0
    if rate >= 1:
        return math.inf
    return (math.log(max(tolerance, math.ulp(0.0))) - math.log(span)) / math.log(rate)
