"""Sweeps: backups of every state under a fixed policy, and forecasts from how fast they converge."""

from __future__ import annotations

import math
from typing import NamedTuple

from fastrl.planning.engine.metered import Backup, MeteredOperator

SWEEPS_PER_SOLVE = 150  # about what solving a policy's equations costs
_TRIAL = 8  # sweeps before their rate is believed
_RATE_WINDOW = 4  # sweeps over which it is measured
_BATCH = 12  # sweeps between two looks at the span, where an operator can repeat them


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
    is_long = max_sweeps >= 2 * _BATCH and tolerance >= 0
    repeated = operator.base.repeated() if is_long else None
    batch = _BATCH if repeated else 1
    spans: list[float] = []
    rate = 0.0
    while batch * len(spans) < max_sweeps:
        if repeated:
            repeated(backup.values, batch - 1)
            operator.charge((batch - 1) * operator.n_states)
        backup = operator.apply(policy_operator, backup.values)
        span = backup.residual.span
        spans.append(span)
        window = min(math.ceil(_RATE_WINDOW / batch), len(spans) - 1)
        rate = rate_per_sweep(spans[-1 - window], span, batch * window)
        is_too_slow = batch * len(spans) > _TRIAL and sweeps_left(span, tolerance, rate) > patience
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
