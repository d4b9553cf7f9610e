"""Average reward where the gain may differ from state to state.

Every policy ends up in end components. So find each one's gain, then which are best to head for,
and last the bias of the states that are left on the way.
"""

from __future__ import annotations

import itertools

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.linalg.chain_solver import ChainSolver, Equations
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.criteria.gains import Gains, component_gains
from fastrl.planning.criteria.total import TotalProblem
from fastrl.planning.engine.budget import Budget, Report
from fastrl.planning.engine.loop import Outcome, iterate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.reductions import Auxiliary
from fastrl.planning.graph.end_components import EndComponents, maximal_end_components
from fastrl.planning.graph.quotient import STOP, Quotient, merge, quotient, unmerge
from fastrl.planning.methods.auto import AUTO
from fastrl.planning.methods.policy_iteration import policy_iteration

_PARTS = 8  # of the tolerance: the errors of the gains and of two choices among them add up
_MAX_ROUNDS = 1000  # of improving the bias of transient states, on which the gain does not depend
_NEGLIGIBLE = 1e-12  # an improvement of that bias, relative to it and the gain


def multichain_gains(operator: ExplicitOperator, budget: Budget, start: Floats | None) -> Gains:
    """The bounds are by state."""
    components = operator.structure.remembered(maximal_end_components)
    size = operator.n_states
    if components.number == 1:
        found = component_gains(operator, components, budget, budget.settings.tol, start)
        is_staying = components.label == 0
        policy = np.where(is_staying, found.policy, operator.first_policy())
        found = found._replace(lower=found.lower.repeat(size), upper=found.upper.repeat(size), policy=policy)
    else:
        found = component_gains(operator, components, budget, budget.settings.tol / _PARTS, start)
        found, is_staying = _choose_components(operator, components, found, budget)
    if is_staying.all():
        return found
    return _complete_bias(operator, found, is_staying, budget, may_improve=components.number == 1)


def _choose_components(
    operator: ExplicitOperator, components: EndComponents, found: Gains, budget: Budget
) -> tuple[Gains, Bools]:
    """Returns the gains by state, and which states are in a component that the policy stays in.

    It is a total-reward problem, in which only stopping in a component pays. It is solved with each bound on the gains.
    """
    unpaid = operator.variant(operator.structure, np.zeros(operator.structure.n_pairs))
    # A gain is a mean of the components' gains, whether or not the proofs below close.
    least = found.lower.min()
    greatest = found.upper.max()
    actions = operator.action_ids(np.where(components.label >= 0, found.policy, operator.first_policy()))

    def choose(gains: Floats, start: Floats | None) -> tuple[Quotient, Outcome]:
        merged = merge(unpaid, components, gains, np.zeros(operator.n_states, np.bool_))
        shown = Auxiliary(merged.operator, found.bias, actions, float((found.upper - found.lower).max()))
        tol = budget.settings.tol / _PARTS
        problem = TotalProblem(operator=merged.operator, method=AUTO, tol=tol, reduction=shown, start=start)
        return merged, iterate(problem, budget)

    method = budget.method
    _, hopeful = choose(found.upper, None)
    merged, cautious = choose(found.lower, hopeful.bounds.values.copy())
    budget.method = method

    exits = merged.origin[cautious.backup.policy]
    by_state = Gains(
        lower=np.maximum(cautious.bounds.lower, least)[merged.node],
        upper=np.minimum(hopeful.bounds.upper, greatest)[merged.node],
        bias=found.bias,
        policy=unmerge(operator.structure, components, exits, found.policy),
        failure=found.failure or hopeful.failure or cautious.failure,
    )
    return by_state, (exits == STOP)[merged.node]


def _complete_bias(
    operator: ExplicitOperator, found: Gains, is_staying: Bools, budget: Budget, may_improve: bool
) -> Gains:
    """Extend the bias to the states that the policy leaves. With one gain for all, they take their best actions.

    That is a total-reward problem too: each step pays its reward less the gain, and staying stops with the bias.
    """
    size = operator.n_states
    states = operator.pairs.states
    gain = (found.lower + found.upper) / 2
    is_kept = ~is_staying[states]
    if not may_improve:
        is_kept &= np.arange(len(states)) == found.policy[states]
    relative = operator.variant(operator.structure, operator.rewards - gain[states])
    stops = np.append(np.flatnonzero(is_staying), size)
    journey = quotient(relative, np.arange(size), is_kept, stops, np.append(found.bias[is_staying], 0.0))

    metered = MeteredOperator(journey.operator, budget)
    solver = ChainSolver(metered.expired)
    bias = np.zeros(size + 1)
    policy: Ints = found.policy.copy()

    def evaluate(_: Backup | None = None) -> Floats:
        policy[~is_staying] = journey.origin[metered.policy[:size][~is_staying]]
        metered.charge(solver.solve(Equations.of(*journey.operator.policy_rows(metered.policy), 1.0), bias, 0.0))
        return bias

    failure = found.failure
    width = float((found.upper - found.lower).max())
    for backup in itertools.islice(policy_iteration(metered, evaluate(), evaluate), _MAX_ROUNDS):
        improvements = (backup.values - bias)[:size]
        if (improvements <= _NEGLIGIBLE * (np.abs(bias[:size]) + np.abs(gain))).all():
            break
        failure = failure or budget.reason_to_stop(metered.space)
        if budget.limit_reached(metered.space):
            break
        switched = backup.residual.switched
        budget.record(Report(width, lambda: width, switched, lambda: bias[:size], lambda: operator.action_ids(policy)))
    return found._replace(bias=bias[:size], policy=policy, failure=failure)
