"""How far a post-decision model's computed action values may be from the exact ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.linalg.rounding import Rounding
from fastrl.models.post_decision.budgets import Budgets
from fastrl.models.post_decision.factors import NEGLIGIBLE, Factor
from fastrl.models.post_decision.tables import PostDecisionDynamics
from fastrl.models.reward_sums import RewardErrors


def rounding_of_tables(factors: Sequence[Factor], terms: Sequence[Floats]) -> Rounding:
    """Of an action value: a sum along each axis in turn, and then the terms of the reward."""
    dense_columns = sum(factor.n_columns for factor in factors if factor.dense is not None)
    return Rounding.of_sums(
        sum(factor.terms + 2 for factor in factors) + len(terms),
        spill=2 * NEGLIGIBLE * dense_columns,
        absolute=2 * (len(terms) + 2) * UNIT * cancellation(terms),
    )


def cancellation(terms: Sequence[Floats]) -> float:
    """The most by which terms of opposite sign can cancel: their rounding is not small beside their sum."""
    if len(terms) < 2:
        return 0.0
    finite = [term[np.isfinite(term)] for term in terms]
    gains = sum(term.max(initial=0.0) for term in finite)
    losses = -sum(term.min(initial=0.0) for term in finite)
    return float(min(gains, losses))


def with_utility_rounding(dynamics: PostDecisionDynamics) -> PostDecisionDynamics:
    """With the rounding worked out from its tables, if it has a utility. Otherwise as it is."""
    budgets = dynamics.decisions
    if not isinstance(budgets, Budgets):
        return dynamics
    tables = dynamics.reward_tables
    sums = rounding_of_tables(dynamics.factors, [np.zeros(1)] * (len(tables) + 1))
    utility_share, utility_error = budgets.utility_error()
    relative = sums.relative + utility_share

    # The utility has no least value, so it may cancel any gain. Losses can cancel only what is gained.
    gains = sum(float(table.max(initial=0.0)) for table in tables)
    losses = -sum(float(table.min(where=table > -np.inf, initial=0.0)) for table in tables)
    cancelled = gains + min(losses, gains + max(budgets.greatest_utility(), 0.0))
    table_error = sum(RewardErrors.of(*pair).absolute for pair in zip(tables, dynamics.table_errors, strict=True))
    absolute = 2 * relative * cancelled + utility_error + table_error
    return dynamics._replace(rounding=Rounding(relative, sums.spill, absolute))
