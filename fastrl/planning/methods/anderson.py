"""Sweeps with Anderson's acceleration, every few of them (Pratapa, Suryanarayana and Pask).

A policy's backup is affine. So any mean of earlier iterates has the same mean of their residuals, and
least squares finds the weights that make this flattest. That removes the few slow modes which hold
sweeps back, such as those of a chain that rarely moves between clusters. It needs no matrix.
"""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import TINY, Floats
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.methods.sweeps import rate_per_sweep, sweeps_left

# Between 2 and 8 sweeps a round, and 4 or 8 rounds, took about the same time on queues, inventories and random graphs.
_SWEEPS_PER_ROUND = 4
_MEMORY = 4  # rounds
_REGULARISATION = 1e-12  # of each residual's own square, for residuals that are nearly parallel


def accelerated_sweeps(operator: MeteredOperator, values: Floats, tolerance: float, patience: float) -> Backup:
    """Sweep under the policy in use until the span is at most `tolerance`, and return the last sweep.

    It stops early when it seems that all this would take more than `patience` sweeps.
    """
    policy_operator = operator.policy_operator(operator.policy)
    history: _History | None = None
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
        history = history or _History(operator, scale=max(spans[0], TINY))
        history.add(backup)
        history.write_best_mean(values)


def _may_finish(spans: list[float], tolerance: float, patience: float) -> bool:
    """Progress comes in bursts, so the rate is that of all rounds, and is believed only once the memory is full."""
    sweeps = _SWEEPS_PER_ROUND * len(spans)
    if len(spans) <= _MEMORY:
        return math.isfinite(spans[-1])
    rate = rate_per_sweep(spans[0], min(spans), sweeps - _SWEEPS_PER_ROUND)
    return sweeps + sweeps_left(spans[-1], tolerance, rate) <= patience


class _History:
    """The last few rounds, in a ring."""

    def __init__(self, operator: MeteredOperator, scale: float) -> None:
        self._space = space = operator.space
        self._n_states = operator.n_states
        self._scale = scale  # of the residuals, so that their squares neither overflow nor vanish
        self._count = 0
        self._values, self._residuals = space.xp.empty((2, _MEMORY, space.size))
        self._products = np.empty((_MEMORY, _MEMORY))  # of the residuals with each other

    def add(self, backup: Backup) -> None:
        space = self._space
        slot = self._count % _MEMORY
        self._count += 1
        self._values[slot] = backup.values
        residual = space.xp.subtract(backup.values, backup.previous, out=self._residuals[slot])
        residual -= space.sum(residual.sum()) / self._n_states  # only the span has to converge
        residual *= 1 / self._scale
        for other in range(min(self._count, _MEMORY)):
            self._products[slot, other] = self._products[other, slot] = space.dot(residual, self._residuals[other])

    def write_best_mean(self, out: Floats) -> None:
        """The weights sum to 1, and may be negative. If there are none to be found, `out` stays as it is."""
        size = min(self._count, _MEMORY)
        products = self._products[:size, :size]
        if size == 1 or not 0 < products.diagonal().min() <= products.diagonal().max() < math.inf:
            return
        weights = np.linalg.solve(products + _REGULARISATION * np.diag(products.diagonal()), np.ones(size))
        xp = self._space.xp
        out[:] = xp.einsum("i,ij", xp.asarray(weights / weights.sum()), self._values[:size])
