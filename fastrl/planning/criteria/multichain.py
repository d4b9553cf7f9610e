"""Average reward where the gain may differ from state to state.

Every policy ends up in end components. So find each one's gain, and then which are best to head for.
"""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.criteria.gains import Gains, component_gains
from fastrl.planning.criteria.total import TotalProblem, solve_to_the_sink
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.loop import Outcome
from fastrl.planning.engine.reductions import Auxiliary
from fastrl.planning.graph.end_components import EndComponents, maximal_end_components
from fastrl.planning.graph.quotient import Quotient, merge, unmerge
from fastrl.planning.methods.auto import AUTO

_PARTS = 8  # of the tolerance: the errors of the gains and of two choices among them add up


def multichain_gains(operator: ExplicitOperator, budget: Budget, tol: float, start: Floats | None) -> Gains:
    """The bounds are by state. Outside the end components, the bias means nothing."""
    components = operator.structure.remembered(maximal_end_components)
    size = operator.n_states
    if components.number > 1:
        found = component_gains(operator, components, budget, tol / _PARTS, start)
        return _choose_components(operator, components, found, budget, tol / _PARTS)
    found = component_gains(operator, components, budget, tol, start)
    policy = np.where(components.label == 0, found.policy, operator.first_policy())
    return found._replace(lower=found.lower.repeat(size), upper=found.upper.repeat(size), policy=policy)


def _choose_components(
    operator: ExplicitOperator, components: EndComponents, found: Gains, budget: Budget, tol: float
) -> Gains:
    """A total-reward problem in which only stopping in a component pays, solved with each bound on the gains."""
    unpaid = operator.variant(operator.structure, np.zeros(operator.structure.n_pairs))
    # A gain is a mean of the components' gains, whether or not the proofs below close.
    least = found.lower.min()
    greatest = found.upper.max()
    actions = operator.action_ids(np.where(components.label >= 0, found.policy, operator.first_policy()))

    def choose(gains: Floats, start: Floats | None) -> tuple[Quotient, Outcome]:
        merged = merge(unpaid, components, gains, np.zeros(operator.n_states, np.bool_))
        shown = Auxiliary(merged.operator, found.bias, actions, float((found.upper - found.lower).max()))
        problem = TotalProblem(operator=merged.operator, method=AUTO, tol=tol, reduction=shown, start=start)
        return merged, solve_to_the_sink(problem, budget)

    method = budget.method
    _, hopeful = choose(found.upper, None)
    merged, cautious = choose(found.lower, hopeful.bounds.values.copy())
    budget.method = method

    exits = merged.origin[cautious.backup.policy]
    return Gains(
        lower=np.maximum(cautious.bounds.lower, least)[merged.node],
        upper=np.minimum(hopeful.bounds.upper, greatest)[merged.node],
        bias=found.bias,
        policy=unmerge(operator.structure, components, exits, found.policy),
        failure=max(found.failure, hopeful.failure, cautious.failure, key=lambda why: (budget.ran_out(why), bool(why))),
    )
