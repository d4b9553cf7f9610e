"""Of the policies with the best gain, one with the best bias (Veinott; Puterman, chapter 10).

Let h solve the optimality equations. A policy with the best gain ends up among the pairs that attain them,
in a *critical* end component. There its bias is h less its own long-run mean of h. So:

1. In each critical component, find the policy with the least mean of h. That is an average-reward problem.
2. Choose where to end up, and the way there. That is a total-reward problem.
"""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import UNIT, Bools
from fastrl.linalg.components import recurrent_classes
from fastrl.models.operator import BellmanOperator, ExplicitOperator
from fastrl.planning.certificates.residuals import enclose_residuals, greatest_by_run
from fastrl.planning.criteria.gains import Gains, component_gains
from fastrl.planning.criteria.total import TotalProblem, solve_to_the_sink
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.reductions import Auxiliary
from fastrl.planning.graph.end_components import EndComponents, end_components, maximal_end_components
from fastrl.planning.graph.quotient import merge, quotient, unmerge
from fastrl.planning.methods.auto import AUTO

TIE_SPANS = 100  # pairs count as tied within this many spans of the residual
_NOISE = 64 * UNIT  # and within this share of the bias


def may_have_ties(operator: BellmanOperator, found: Gains, spans: float) -> bool:
    """Whether the greedy policy changes when the bias is shaken by this many spans. Two backups tell."""
    shaking = spans * float((found.upper - found.lower).max()) + 16 * _NOISE * np.abs(found.bias)
    shaking *= np.random.default_rng(0).uniform(-1, 1, operator.n_states)
    out = np.empty(operator.n_states)
    return any(
        operator.greedy_backup(found.bias + sign * shaking, out, found.policy.copy()).switched for sign in (1, -1)
    )


def best_bias_of_uniform_gain(operator: ExplicitOperator, found: Gains, budget: Budget) -> Gains:
    """As `best_bias`, where the bias solves the equations of all pairs. One critical component needs only step 1."""
    pairs = operator.pairs
    action_values = operator.expectations(found.bias)
    action_values += pairs.rewards
    tie = TIE_SPANS * (found.upper - found.lower) + _NOISE * (np.abs(found.bias) + np.abs(found.upper))
    is_tied = action_values >= (action_values[found.policy] - tie).repeat(np.diff(pairs.first))
    tied = quotient(operator, np.arange(operator.n_states), is_tied)
    critical = maximal_end_components(tied.operator.structure)
    if critical.number > 1:
        return best_bias(operator, found, np.ones(len(is_tied), np.bool_), budget)
    if np.count_nonzero(critical.inside) == np.count_nonzero(critical.label == 0):  # there is no choice in it
        return found
    within = found._replace(policy=np.searchsorted(tied.origin, found.policy))
    means = _least_means(tied.operator, critical, within, budget, _shown(operator, found))
    return found._replace(policy=tied.origin[means.policy], failure=means.failure)


def _shown(operator: ExplicitOperator, found: Gains) -> Auxiliary:
    return Auxiliary(operator, found.bias, operator.action_ids(found.policy), float((found.upper - found.lower).max()))


def best_bias(operator: ExplicitOperator, found: Gains, is_inside: Bools, budget: Budget) -> Gains:
    """With another policy and its bias. That policy's gain is still to be proved.

    `found.bias` must solve the optimality equations of the pairs that are `is_inside`.
    """
    first = operator.structure.first
    states = operator.pairs.states
    gain = (found.lower + found.upper) / 2
    low, high = enclose_residuals(operator, found.bias)
    residuals = (low + high) / 2
    own_gain = greatest_by_run(np.where(is_inside, residuals, -np.inf), first)  # of staying in the state's component
    tie = TIE_SPANS * (found.upper - found.lower) + _NOISE * np.abs(found.bias) + (high - low)[found.policy]
    is_in_use = np.zeros(len(states), np.bool_)
    is_in_use[found.policy] = True
    is_recurrent = recurrent_classes(operator.policy_rows(found.policy)[0]) >= 0
    may_stay = is_inside & (is_recurrent | (own_gain >= gain - tie))[states]

    # What each pair earns beyond the gain, less what it gives up in h. Where it may stay, the best earn exactly 0.
    earnings = residuals - np.where(may_stay, own_gain[states], gain[states])
    is_kept_up = is_in_use & is_recurrent[states]
    critical = end_components(operator.pairs, may_stay & (is_kept_up | (earnings >= -tie[states])))
    shown = _shown(operator, found)
    means = _least_means(operator, critical, found, budget, shown)
    if budget.ran_out(means.failure):
        return found._replace(failure=means.failure)

    keeps_gain = is_in_use | critical.inside | _keeps_gain(operator, found)
    allowed = quotient(operator.variant(operator.structure, earnings), np.arange(operator.n_states), keeps_gain)
    loops = critical._replace(inside=critical.inside[allowed.origin])
    merged = merge(allowed.operator, loops, -means.lower, np.zeros(operator.n_states, np.bool_))
    journey = TotalProblem(operator=merged.operator, method=AUTO, tol=budget.settings.tol, reduction=shown)
    _, last, _, failure = solve_to_the_sink(journey, budget)
    exits = merged.origin[last.policy]
    policy = unmerge(operator.structure, critical, allowed.origin[exits[exits >= 0]], means.policy)
    return found._replace(bias=found.bias + last.values[merged.node], policy=policy, failure=failure)


def _keeps_gain(operator: ExplicitOperator, found: Gains) -> Bools:
    """By pair, whether the gain may be as good after it as before."""
    changes = enclose_residuals(operator, found.upper, np.zeros(operator.structure.n_pairs)).high
    return changes >= (found.lower - found.upper)[operator.pairs.states]


def _least_means(
    operator: ExplicitOperator, critical: EndComponents, found: Gains, budget: Budget, shown: Auxiliary
) -> Gains:
    """By component, the least long-run mean of the bias, as both bounds; and by state, a policy that has it."""
    is_member = critical.label >= 0
    label = critical.label[is_member]
    # The rewards are kept well above 0, so that their mean has a size to be measured against.
    highest = np.full(critical.number, -np.inf)
    np.maximum.at(highest, label, found.bias[is_member])
    depths = np.where(is_member, highest[critical.label] - found.bias, 0.0)
    lift = float(np.median(depths[depths > 0])) if depths.any() else 1.0
    unpaid = operator.variant(operator.structure, (depths + lift)[operator.pairs.states])
    means = component_gains(unpaid, critical, budget, budget.settings.tol, shown=shown)
    levels = highest - ((means.lower + means.upper) / 2 - lift) * depths.any()
    return means._replace(lower=levels, upper=levels, policy=np.where(is_member, means.policy, found.policy))
