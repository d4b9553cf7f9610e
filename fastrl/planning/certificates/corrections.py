"""Sharper bounds on total reward, from solving for the error of the candidate.

With the residuals d of v for rewards, every policy that ends earns its own worth less v. So if
w ≥ d + E[w] for every pair, no policy is worth more than v + w. The residuals' signs cancel on the way, so this
proves what float64 can hold of v, even where a policy takes 1e14 steps. Lower bounds are the same, negated.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from fastrl.core.arrays import TINY, UNIT, Floats, Ints
from fastrl.linalg.chain_solver import ChainSolver, Equations
from fastrl.linalg.components import greatest_reachable
from fastrl.linalg.rounding import round_down, round_up
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.residuals import enclose_residuals
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.graph.quotient import only_policy
from fastrl.planning.methods.policy_iteration import policy_iteration

_MAX_ROUNDS = 200  # of policy iteration on w
# w must beat each pair by a margin. These shares of it may be lost to an inexact solve, and to a better action.
_SOLVE_SLACK = 1 / 16
_ACTION_SLACK = 1 / 4
_MARGIN = 256 * UNIT  # of the largest w that a state can reach
_ATTEMPTS = 3  # each with the margins that the one before calls for


def accumulate(
    operator: ExplicitOperator, budget: Budget, rewards: Floats, margins: Floats, policy: Ints, most: Floats | float
) -> Floats:
    """About the most that the rewards, each raised by its state's margin, can add up to before the sink.

    It improves `policy` in place, and gives up once the sums exceed `most`. No proof relies on its being exact.
    """
    raised = rewards + margins.take(operator.pairs.states)
    raised[-1] = 0.0
    inner = MeteredOperator(operator.variant(operator.structure, raised), budget, policy)
    solver = ChainSolver(inner.expired)
    sums = np.zeros(len(margins))
    equations: Equations

    def evaluate(_: Backup | None = None) -> Floats:
        nonlocal equations
        equations = Equations.of(*inner.rows.policy_rows(inner.policy), 1.0)
        inner.charge(solver.solve(equations, sums, _SOLVE_SLACK * margins))
        return sums

    for backup in itertools.islice(policy_iteration(inner, evaluate(), evaluate), _MAX_ROUNDS):
        is_within_margins = not backup.residual.switched or (backup.values - sums <= _ACTION_SLACK * margins).all()
        if is_within_margins or not (sums <= most).all() or equations.closed_classes() > 1 or inner.expired():
            break
    return sums


def lower_bound(operator: ExplicitOperator, budget: Budget, values: Floats, policy: Ints) -> Floats:
    """On the worth of a policy. One that could fail to end would have a positive gain, so it does end."""
    chain = only_policy(operator, policy)
    shortfalls = -enclose_residuals(chain, values).low
    return round_down(values - _proved_sums(chain, budget, shortfalls, chain.first_policy(), math.inf))


def upper_bound(operator: ExplicitOperator, budget: Budget, values: Floats, policy: Ints, most: Floats) -> Floats:
    """It is infinite unless it is within about `most` of the values."""
    residuals = enclose_residuals(operator, values).high
    return round_up(values + _proved_sums(operator, budget, residuals, policy.copy(), most))


def _proved_sums(
    operator: ExplicitOperator, budget: Budget, rewards: Floats, policy: Ints, most: Floats | float
) -> Floats:
    """A w that is 0 at the sink, with w > rewards + E[w] for every other pair. It is infinite if none is found."""
    sums: Floats = np.zeros(operator.n_states)
    for _ in range(_ATTEMPTS):
        rows, _ = operator.policy_rows(policy)
        margins = _MARGIN * greatest_reachable(rows, np.abs(sums) + np.abs(rewards[policy])) + TINY / UNIT
        sums = accumulate(operator, budget, rewards, margins, policy, most)
        if not (np.isfinite(sums) & (sums <= most)).all():
            break
        budget.backups += operator.n_states
        if sums[-1] == 0 and (enclose_residuals(operator, sums, rewards).high[:-1] < 0).all():
            return sums
    return np.full(operator.n_states, math.inf)
