"""Criteria that put another aggregation in the place of the maximum over actions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastrl.core.arrays import Bools, Floats
from fastrl.core.errors import ModelError
from fastrl.models.aggregation import AggregatedOperator, Aggregation
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.planning.criteria.discounted import solve_discounted
from fastrl.planning.criteria.operators import open_operator, solving
from fastrl.planning.engine.options import Options
from fastrl.planning.methods.value_iteration import VALUE_ITERATION
from fastrl.planning.solution import Solution

_PROBE_TOLERANCE = 1e-9  # of the largest action value, which is far above any aggregation's rounding


@dataclass(frozen=True, repr=False, eq=False)
class FixedPoint(Solution):
    """The bounds are on the solution of v = aggregate(r + discount * E[v]). They say nothing of `policy`."""

    def optimal_actions(self) -> Bools:
        raise ModelError(f"{self.method} does not maximise over actions, so its bounds rule none out")


def solve_aggregated(model: Model, name: str, aggregation: Aggregation, options: Options) -> FixedPoint:
    """Value iteration under the discounted proof.

    That needs an aggregation that never falls when an action value rises, and that rises by c when all do.
    """
    with solving(model, options, name) as budget:
        model.require_equal_steps(name)
        if model.discount == 1:
            raise ModelError(f"{name} needs a discount below 1")
        _probe(name, aggregation, model.action_values(np.zeros(model.n_states)))

        def operator_of(form: Model) -> BellmanOperator:
            return AggregatedOperator(open_operator(form, budget.settings), form.action_values, aggregation)

        return FixedPoint(**vars(solve_discounted(budget, VALUE_ITERATION, operator_of)))


def _probe(name: str, aggregation: Aggregation, q: Floats) -> None:
    """Try both rules on one table. That catches a slip, and proves nothing."""
    size = float(np.abs(q).max(where=np.isfinite(q), initial=1.0))
    slack = _PROBE_TOLERANCE * size
    before, _ = aggregation(q)
    shifted, _ = aggregation(q + size)
    raised, _ = aggregation(q + size * np.random.default_rng(0).random(q.shape))
    if not (np.abs(shifted - before - size) <= slack).all():
        raise ModelError(f"{name} cannot be proved: adding a constant to all action values must add it to the result")
    if not (raised >= before - slack).all():
        raise ModelError(f"{name} cannot be proved: its result falls where an action value rises")
