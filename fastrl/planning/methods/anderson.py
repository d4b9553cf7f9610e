"""Sweeps with Anderson's acceleration, every few of them (Pratapa, Suryanarayana and Pask).

A policy's backup is affine, so the method applies. It helps most where a chain rarely moves between clusters.
"""

from __future__ import annotations

import math

from fastrl.core.arrays import TINY, Floats
from fastrl.linalg.anderson import History
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.methods.sweeps import rate_per_sweep, sweeps_left

# Between 2 and 8 sweeps a round, and 4 or 8 rounds, took about the same time on queues, inventories and random graphs.
_SWEEPS_PER_ROUND = 4
_MEMORY = 4  # rounds


def accelerated_sweeps(operator: MeteredOperator, values: Floats, tolerance: float, patience: float) -> Backup:
    """Sweep under the policy in use until the span is at most `tolerance`, and return the last sweep.

    It stops early when it seems that all this would take more than `patience` sweeps.
    """
    policy_operator = operator.policy_operator(operator.policy)
    history: History | None = None
    spans: list[float] = []
    while True:
        for _ in range(_SWEEPS_PER_ROUND):
            backup = operator.apply(policy_operator, values)
            values = backup.values
            if backup.residual.span <= tolerance:
                return backup
        spans.append(backup.residual.span)
        if not _may_finish(spans, tolerance, patience) or operator.expired():
            return backup
        history = history or History(operator.space, operator.n_states, _MEMORY, max(spans[0], TINY))
        history.add(backup.previous, backup.values)
        history.write_best_mean(values)


def _may_finish(spans: list[float], tolerance: float, patience: float) -> bool:
    """Progress comes in bursts, so the rate is that of all rounds, and is believed only once the memory is full."""
    sweeps = _SWEEPS_PER_ROUND * len(spans)
    if len(spans) <= _MEMORY:
        return math.isfinite(spans[-1])
    rate = rate_per_sweep(spans[0], min(spans), sweeps - _SWEEPS_PER_ROUND)
    return sweeps + sweeps_left(spans[-1], tolerance, rate) <= patience
