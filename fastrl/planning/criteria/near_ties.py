"""Total reward where near-ties form almost free loops, as on a large frozen lake.

There a policy can linger for 1e20 steps at no cost that float64 can see, and rounding decides what it is worth.
So the problem is bracketed by two in which no policy lingers:

- Below, each step pays a toll that is a little larger than rounding. That gives the policy.
- Above, neighbours of nearly equal value are merged, which only adds free moves.
"""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.corrections import accumulate, lower_bound, upper_bound
from fastrl.planning.certificates.residuals import enclose_residuals
from fastrl.planning.criteria.in_order import Found
from fastrl.planning.engine.bounds import Bounds, passes_at_rounding_floor, typical_size, within_tolerance
from fastrl.planning.engine.budget import Budget
from fastrl.planning.graph.plateaus import merge_plateaus
from fastrl.planning.graph.reachability import make_proper

_TOLLS = 1e-10, 1e-14  # shares of a state's size, in turn: the first leaves a policy that is easy to evaluate
_GAPS = 1e-6, 1e-4  # shares of the tolerance, within which values count as level, to try in turn


def bracket(operator: ExplicitOperator, budget: Budget, values: Floats, policy: Ints, tol: float) -> Found | None:
    """From values that are nearly right. None if the bounds are too wide."""
    values = np.append(values[:-1], 0.0)
    median = typical_size(values)
    found = _bracket(operator, budget, values, policy, median, tol)
    if within_tolerance(operator.space, found.bounds, tol):
        return found

    # Values far below the rewards, such as a risk of 1e-50, may be beyond any proof.
    rewards = operator.rewards.take(policy)
    if found.bounds.width == math.inf and typical_size(rewards) > median:
        found = _bracket(operator, budget, values, policy, typical_size(rewards), tol)
    return found if passes_at_rounding_floor(operator, found.bounds, tol, lambda: rewards) else None


def _bracket(
    operator: ExplicitOperator, budget: Budget, values: Floats, policy: Ints, least_size: float, tol: float
) -> Found:
    sizes = np.maximum(np.abs(values), least_size)
    sizes[-1] = 0.0
    tolled = values
    for toll in _TOLLS:
        policy = make_proper(operator.structure, policy).copy()
        tolled = _pay_tolls(operator, budget, tolled, policy, toll * sizes)
    lower = lower_bound(operator, budget, tolled, policy)
    upper = np.full(len(values), math.inf)
    for gap in _GAPS:
        if np.isfinite(lower).all() and not (upper - lower <= tol * sizes).all():
            upper = np.fmin(upper, _upper_bound(operator, budget, lower, gap * tol * sizes, tol * sizes))
            upper[-1] = lower[-1] = 0.0
    return Found(Bounds(values.clip(lower, upper), lower, upper, float((upper - lower).max())), policy)


def _pay_tolls(operator: ExplicitOperator, budget: Budget, values: Floats, policy: Ints, tolls: Floats) -> Floats:
    """The best values where each step from a state costs its toll. It improves `policy` in place."""
    residuals = enclose_residuals(operator, values).low
    charged = residuals - 2 * tolls.take(operator.pairs.states)  # `accumulate` gives one of the two back
    return values + accumulate(operator, budget, charged, tolls, policy, math.inf)


def _upper_bound(operator: ExplicitOperator, budget: Budget, values: Floats, gaps: Floats, most: Floats) -> Floats:
    """With the neighbours merged whose values differ by under `gaps`. It is infinite unless within about `most`."""
    merged = merge_plateaus(operator, values, gaps)
    size = merged.operator.n_states
    level = np.full(size, -np.inf)
    np.maximum.at(level, merged.node, values)
    allowed = np.zeros(size)
    np.maximum.at(allowed, merged.node, most)
    greedy = merged.operator.first_policy()
    merged.operator.full_backup(level, np.empty(size), greedy)
    policy = make_proper(merged.operator.structure, greedy)
    return upper_bound(merged.operator, budget, level, policy, allowed)[merged.node]
