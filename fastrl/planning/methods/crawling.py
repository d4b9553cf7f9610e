"""Help for policy iteration where it crawls: each policy changes only at the edge of what the last one changed."""

from __future__ import annotations

from collections import deque

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal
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

    def __init__(self, operator: MeteredOperator, goal: Goal, evaluator: Evaluator) -> None:
        self._operator = operator
        self._goal = goal
        self._evaluator = evaluator
        self._spans: deque[float] = deque(maxlen=_POLICIES)
        self._backwards: BackwardOrder | None = None

    def approach(self, backup: Backup, tolerance: float) -> Floats:
        if not self._is_crawling(backup):
            return self._evaluator.approach(backup, tolerance)
        if self._backwards is None:
            self._backwards = backward_order(self._operator.rows.structure, backup.values)
            if self._backwards.depth.max() >= DEEP:
                return self._head_for_the_best_state(backup, self._backwards.depth)
        values = self._evaluator.approach(backup, tolerance)
        sweep_both_ways(self._operator, values, self._backwards.order)
        return values

    def _is_crawling(self, backup: Backup) -> bool:
        if backup.residual.switched >= _FEW_SWITCHES * self._operator.n_states:
            self._spans.clear()
        self._spans.append(backup.residual.span)
        return len(self._spans) == _POLICIES and self._spans[-1] > _LITTLE_PROGRESS * self._spans[0]

    def _head_for_the_best_state(self, backup: Backup, depth: Ints) -> Floats:
        """The values of the policy that goes straight there, where they are better than those so far."""
        operator = self._operator
        structure = operator.rows.structure
        heading = backup.policy.copy()
        unpaid = operator.rows.variant(structure, np.zeros(structure.n_pairs))
        unpaid.full_backup(-depth.astype(np.float64), operator.space.zeros(), heading)
        policy = np.where(depth > 0, heading, backup.policy)

        lower_bound = backup.values + self._goal.lower_offset()
        first = operator.apply(operator.policy_operator(policy), backup.values)
        return np.maximum(lower_bound, self._evaluator.evaluate(first, 1e-2 * first.residual.span))
