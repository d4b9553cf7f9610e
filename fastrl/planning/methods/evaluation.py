"""Moving the candidate towards the values of its current policy."""

from __future__ import annotations

import math

from fastrl.core.arrays import Floats
from fastrl.linalg.chain_solver import ChainSolver
from fastrl.linalg.krylov import bicgstab
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.engine.loop import Search

SWEEPS_PER_SOLVE = 150  # what solving the equations costs, in sweeps
_TRIAL = 8  # sweeps before their rate is believed


def sweep(search: Search, goal: float, limit: float, give_up: float = math.inf) -> float:
    """Back up under the policy until the span of the change is at most `goal`, or `limit` times.

    Returns the factor by which the last few sweeps each cut the span. It stops early if at that
    rate more than `give_up` sweeps remain.
    """
    spans: list[float] = []
    rate, chain = 0.0, search.operator.approximate(search.chain())
    while len(spans) < limit and not (spans and search.expired()):
        spans.append(span := search.follow(chain).span)
        back = min(4, len(spans) - 1)
        rate = min(span / spans[-1 - back], 1.0) ** (1 / back) if back and spans[-1 - back] > 0 else 0.0
        if span <= goal or (len(spans) > _TRIAL and sweeps_left(span, goal, rate) > give_up):
            break
    return rate


def sweeps_left(span: float, goal: float, rate: float) -> float:
    if span <= goal or rate <= 0:
        return 0.0
    return math.inf if rate >= 1 else (math.log(max(goal, 1e-320)) - math.log(span)) / math.log(rate)


class Evaluator:
    """Evaluates one policy after another: by sweeps while they converge fast, then by solving the equations."""

    def __init__(self, search: Search, slow: bool = False) -> None:
        self.search, self.slow, self._rung = search, slow, 0

    def __call__(self, goal: float) -> None:
        if not self.slow:
            self.search.judge.mend_policy()
            self.slow = not self._sweeps_reach(goal)
        if self.slow and isinstance(self.search.operator, SparseOperator):
            self._by_components(self.search.operator, goal / 2)
        elif self.slow:
            self._by_krylov(goal / 2)

    def _sweeps_reach(self, goal: float) -> bool:
        sweep(self.search, goal, 2 * SWEEPS_PER_SOLVE, SWEEPS_PER_SOLVE)
        return self.search.span <= goal

    def try_substitution(self) -> bool:
        """Solve the equations if the policy has only small cycles, for then that costs just a few sweeps."""
        operator = self.search.operator
        return isinstance(operator, SparseOperator) and self._by_components(operator, 0.0, only_small=True)

    def _by_components(self, operator: SparseOperator, goal: float, only_small: bool = False) -> bool:
        search = self.search
        rows, rewards = operator.policy_rows(search.policy)
        solver = ChainSolver(rows, operator.discount, search.expired, self._rung)
        endless = operator.discount == 1 and solver.closed > 1
        if only_small and (endless or not solver.all_small):
            return False
        if endless:
            search.judge.mend_policy()
            return self._by_components(operator, goal)
        solver.solve(rewards, search.values, goal)
        search.backups, self._rung = search.backups + solver.blocks.backups, solver.blocks.rung
        return True

    def _by_krylov(self, goal: float) -> None:
        """With no matrix to factor, differences of backups give the product with I - discount * P."""
        search, chain, space = self.search, self.search.chain(), self.search.space
        search.follow()
        base, backed_up = search.spare, search.values
        size = max(space.max(abs(base).max()), space.max(abs(backed_up).max()))

        def apply(vector: Floats) -> Floats:
            scale = size / max(space.max(abs(vector).max()), 1e-200)  # as large as the values, or it drowns in them
            chain(base + scale * vector, out := space.zeros())
            search.backups += search.operator.n_states
            return vector - (out - backed_up) / scale

        def go_on(steps: int) -> bool:
            return steps < 10 * SWEEPS_PER_SOLVE and not search.expired()

        residual = backed_up - base
        wanted = max(goal, search.operator.rounding.allowance(size) / 16)
        step, error, _ = bicgstab(apply, lambda vector: vector, residual, space, wanted, go_on)
        search.values[:] = base + step
        if error > wanted:  # it stalled, and sweeps cannot
            sweep(search, goal, SWEEPS_PER_SOLVE)


def evaluate_from_scratch(search: Search) -> None:
    """Evaluate the first policy closely, before any check has set a goal."""
    discount, change = search.operator.discount, search.follow()
    accuracy = 4 * search.operator.rounding.relative if search.until_stable else 1e-3 * search.settings.tol
    Evaluator(search)(accuracy * max(abs(change.least), abs(change.greatest)))
    change = search.follow()
    if discount < 1:
        search.values += discount / (1 - discount) * (change.least + change.greatest) / 2
    search.warm = True
