"""Policy evaluation: moving the values towards the solution of v = r + discount * P v."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.chain_solver import ChainSolver, Equations
from fastrl.linalg.krylov import bicgstab
from fastrl.planning.engine.metered import MeteredOperator
from fastrl.planning.graph.reachability import make_proper
from fastrl.planning.methods.sweeps import SWEEPS_PER_SOLVE, sweep

_MAX_KRYLOV_STEPS = 10 * SWEEPS_PER_SOLVE


class Evaluator:
    """Evaluates one policy after another: by sweeps while they converge fast, and from then on by solving.

    At discount 1 the last state is the sink, and a policy that cannot reach it has no finite values.
    It is made proper first, and that becomes the operator's policy in use.
    """

    def __init__(self, operator: MeteredOperator, sweeps_are_slow: bool = False) -> None:
        self._operator = operator
        self._sweeps_are_slow = sweeps_are_slow
        self._solver = ChainSolver(operator.expired)
        self._known_proper: Ints = np.empty(0, np.uint32)

    def evaluate(self, policy: Ints, start: Floats, tolerance: float) -> Floats:
        """Values whose residual under `policy` has a span of about `tolerance`. It may overwrite `start`."""
        operator = self._operator
        operator.adopt(policy)
        values = start
        if not self._sweeps_are_slow:
            self._make_proper()
            values, span, _ = sweep(operator, values, tolerance, 2 * SWEEPS_PER_SOLVE, patience=SWEEPS_PER_SOLVE)
            if span <= tolerance:
                return values
            self._sweeps_are_slow = True
        if operator.explicit is None:
            return self._solve_without_rows(values, tolerance / 2)
        equations = self._equations()
        if not _has_solution(equations):
            self._make_proper()
            equations = self._equations()
        operator.charge(self._solver.solve(equations, values, tolerance / 2))
        return values

    def try_substitution(self, values: Floats) -> bool:
        """Solve in place if the policy in use has only small cycles, for then that costs just a few sweeps."""
        equations = self._equations()
        if not (equations.has_only_small_components() and _has_solution(equations)):
            return False
        self._operator.charge(self._solver.solve(equations, values, 0.0))
        return True

    def _equations(self) -> Equations:
        rows, rewards = self._operator.rows.policy_rows(self._operator.policy)
        return Equations.of(rows, rewards, self._operator.discount)

    def _make_proper(self) -> None:
        operator = self._operator
        if operator.discount == 1 and not np.array_equal(operator.policy, self._known_proper):
            operator.adopt(make_proper(operator.rows.structure, operator.policy))
            self._known_proper = operator.policy.copy()

    def _solve_without_rows(self, start: Floats, tolerance: float) -> Floats:
        """BiCGStab. With no matrix to factor, differences of backups give the product with I - discount * P."""
        operator = self._operator
        space = operator.space
        policy_operator = operator.policy_operator(operator.policy)
        backup = operator.apply(policy_operator, start)
        size = max(space.largest(start), space.largest(backup.values))

        def multiply(vector: Floats) -> Floats:
            scale = size / max(space.largest(vector), 1e-200)  # as large as the values, or it would drown in them
            moved = space.zeros()
            policy_operator(start + scale * vector, moved)
            operator.charge(operator.n_states)
            return vector - (moved - backup.values) / scale

        attainable = max(tolerance, operator.rounding.allowance(size) / 16)  # the allowance is a worst case
        step, error = bicgstab(
            multiply,
            lambda vector: vector,
            backup.values - start,
            space,
            tolerance=attainable,
            max_steps=_MAX_KRYLOV_STEPS,
            expired=operator.expired,
        )
        start += step
        if error > attainable:  # it stalled, and sweeps cannot
            return sweep(operator, start, tolerance, SWEEPS_PER_SOLVE).values
        return start


def _has_solution(equations: Equations) -> bool:
    """Without a discount, the sink must be the only closed class."""
    return equations.discount < 1 or equations.closed_classes() == 1


def evaluate_first_policy(operator: MeteredOperator, start: Floats, accuracy: float) -> Floats:
    """The values of the policy in use, to a relative `accuracy`. It is for before any check has set a goal."""
    first = operator.apply(operator.policy_operator(operator.policy), start)
    scale = max(abs(first.residual.least), abs(first.residual.greatest))
    values = Evaluator(operator).evaluate(operator.policy, first.values, accuracy * scale)
    _, values, _, residual = operator.apply(operator.policy_operator(operator.policy), values)
    if operator.discount < 1:  # a small span leaves the level open; take the middle of MacQueen's bounds
        values += operator.discount / (1 - operator.discount) * (residual.least + residual.greatest) / 2
    return values
