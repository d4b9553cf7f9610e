"""The bias that is reported: that of the returned policy, with 0 at the first state of each closed class."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.chain_solver import ChainSolver, Equations
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.residuals import enclose_residuals
from fastrl.planning.criteria.gains import Gains
from fastrl.planning.engine.budget import Budget
from fastrl.planning.graph.quotient import only_policy

_FEW_STATES = 256  # up to which a chain is eliminated exactly
_RARE = 1e-3  # a probability below this may make a chain slow
_STOPPING = 2.0**-50  # far rarer than any move that float64 can weigh
_REFINEMENTS = 3


def policy_bias(operator: ExplicitOperator, found: Gains, classes: Ints, budget: Budget, is_complete: bool) -> Floats:
    """Unless `found.bias` `is_complete`, it need only be right within the closed classes."""
    leaders = np.where(classes >= 0, classes, classes.max())
    bias = found.bias - found.bias[leaders]
    gain = (found.lower + found.upper) / 2
    if operator.n_states <= _FEW_STATES and operator.policy_rows(found.policy)[0].weights.min() < _RARE:
        return _refined(only_policy(operator, found.policy), gain, bias, leaders, budget)
    if not is_complete:
        rows, rewards = operator.policy_rows(found.policy)
        solver = ChainSolver(lambda: budget.expired(operator.space))
        budget.backups += solver.solve(Equations.of(rows, rewards - gain, 1.0), bias, found.upper - found.lower)
    return bias


def _refined(chain: ExplicitOperator, gain: Floats, bias: Floats, leaders: Ints, budget: Budget) -> Floats:
    """In a slow chain, a gain that is within `tol` can leave the bias far off. So both are corrected by elimination."""
    rows, _ = chain.policy_rows(chain.first_policy())
    solver = ChainSolver(lambda: budget.expired(chain.space))

    def summed_residuals(discount: float) -> Floats:
        low, high = enclose_residuals(chain, bias)
        sums = np.zeros(len(bias))
        budget.backups += solver.solve(Equations.of(rows, (low + high) / 2 - gain, discount), sums, 0.0)
        return sums

    for _ in range(_REFINEMENTS):
        sums = summed_residuals(1 - _STOPPING)  # the error of the bias, plus that of the gain over `_STOPPING`
        gain = gain + _STOPPING * sums
        bias = bias + (sums - sums[leaders])
        bias = bias + summed_residuals(1.0)  # this reaches only the states outside the closed classes
    return bias
