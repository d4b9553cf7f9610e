"""Help for policy iteration where it crawls: each policy changes only at the edge of what the last one changed."""

from __future__ import annotations

from collections import deque

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.graph.backward_order import BackwardOrder, backward_order
from fastrl.planning.methods.evaluation import Evaluator
from fastrl.planning.methods.gauss_seidel import sweep_both_ways

DEEP = 32  # layers, from which the order of updates matters
# It crawls when this many policies in a row switch under this share of the states, and leave most of the span.
_POLICIES = 5
_FEW_SWITCHES = 0.01
_LITTLE_PROGRESS = 0.7


class Crawling:
    """Evaluates policies, and carries value further than that where they crawl."""

    def __init__(self, operator: MeteredOperator, evaluator: Evaluator) -> None:
        self._operator = operator
        self._crawls = 0
        self._evaluator = evaluator
        self._spans: deque[float] = deque(maxlen=_POLICIES)
        self._backwards: BackwardOrder | None = None

    def approach(self, backup: Backup, tolerance: float) -> Floats:
        if not self._is_crawling(backup):
            return self._evaluator.approach(backup, tolerance)
        operator = self._operator
        self._backwards = self._backwards or backward_order(operator.rows.structure, backup.values)
        order, depth = self._backwards
        span = backup.residual.span
        values = self._evaluator.approach(backup, tolerance)
        self._crawls += 1
        if self._crawls.bit_count() > 1 or depth.max() < DEEP:  # heading is tried ever less often
            sweep_both_ways(operator, values, order)
            return values
        own = self._lower_bound(values).copy()
        first = operator.apply(operator.policy_operator(self._heading_policy(depth)), values)
        return np.maximum(own, self._lower_bound(self._evaluator.evaluate(first, min(tolerance, 1e-2 * span))))

    def _is_crawling(self, backup: Backup) -> bool:
        if backup.residual.switched >= _FEW_SWITCHES * self._operator.n_states:
            self._spans.clear()
        self._spans.append(backup.residual.span)
        return len(self._spans) == _POLICIES and self._spans[-1] > _LITTLE_PROGRESS * self._spans[0]

    def _heading_policy(self, depth: Ints) -> Ints:
        """The policy that goes straight for the best state."""
        operator = self._operator
        structure = operator.rows.structure
        heading = operator.policy.copy()
        unpaid = operator.rows.variant(structure, np.zeros(structure.n_pairs))
        unpaid.full_backup(-depth.astype(np.float64), operator.space.zeros(), heading)
        return np.where(depth > 0, heading, operator.policy)

    def _lower_bound(self, values: Floats) -> Floats:
        """About MacQueen's, on the policy in use. An evaluation leaves the level open, unless it is exact."""
        operator = self._operator
        least = operator.apply(operator.policy_operator(operator.policy), values).residual.least
        is_exact = abs(least) <= operator.rounding.allowance(operator.space.largest(values))
        return values if is_exact else values + least / (1 - operator.discount)
