"""The Bellman operator of a model with a dense matrix."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows, listed
from fastrl.linalg.dense import dense_expectation
from fastrl.linalg.rounding import improves
from fastrl.models.operator import NO_RESIDUAL, PolicyOperator, Residual, accumulate
from fastrl.models.reward_sums import RewardErrors
from fastrl.models.sparse.action_elimination import Drift
from fastrl.models.sparse.operator import SparseOperator
from fastrl.models.structure import DenseStructure

_ENTRY_WORK = 0.3  # rough nanoseconds


class DenseOperator(SparseOperator):
    """Backups read the matrix. Whatever needs the graph gets compressed rows, which are made when first asked for."""

    structure: DenseStructure

    def __init__(
        self, structure: DenseStructure, rewards: Floats, discount: float, team: Team, errors: RewardErrors
    ) -> None:
        super().__init__(structure, rewards, discount, team, errors)
        self.work = _ENTRY_WORK * structure.matrix.size
        self.policy_work = _ENTRY_WORK * self.n_states**2
        self._upper_bounds = rewards.copy()  # as in `action_elimination`
        self._drift = Drift(self.n_states, discount, self.rounding)

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        return self._backup(self._drift.advance(values), values, out, policy)

    def full_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        return self.greedy_backup(values, out, policy)

    def _backup(self, drift: float, values: Floats, out: Floats, policy: Ints) -> Residual:
        model = self.structure.first, self.structure.matrix, self.rewards, self.discount
        arguments = *model, self._upper_bounds, drift, values, out, policy
        return Residual.merge(self.team.map(_greedy_backup, self.n_states, self.work, *arguments))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        rewards = self.rewards.take(policy)

        def backup(values: Floats, out: Floats) -> Residual:
            self.team.map(_multiply, self.n_states, self.policy_work, self.structure.matrix, policy, values, out)
            out *= self.discount
            out += rewards
            changes = out - values
            return Residual(float(changes.min()), float(changes.max()))

        return backup

    def policy_rows(self, policy: Ints) -> tuple[Rows, Floats]:
        return self.structure.rows_of_pairs(policy, self.team), self.rewards.take(policy)

    def row_expectations(self, values: Floats) -> Floats:
        products = np.empty(self.structure.n_pairs)
        self.team.map(_multiply, len(products), self.work, self.structure.matrix, ALL, values, products)
        return products


@kernel
def _greedy_backup(
    start: int,
    stop: int,
    first: Ints,
    matrix: Floats,
    rewards: Floats,
    discount: float,
    upper_bounds: Floats,
    drift: float,
    values: Floats,
    out: Floats,
    policy: Ints,
) -> tuple[float, float, float, int]:
    residual = NO_RESIDUAL
    switched = 0
    for state in range(unsigned(start), unsigned(stop)):
        in_use = best_pair = policy[state]
        value_in_use = best = rewards[in_use] + discount * dense_expectation(matrix, in_use, values)
        upper_bounds[in_use] = value_in_use - drift
        for pair in range(first[state], first[state + unsigned(1)]):
            if pair != in_use and not upper_bounds[pair] + drift <= best:
                value = rewards[pair] + discount * dense_expectation(matrix, pair, values)
                upper_bounds[pair] = value - drift
                if value > best:
                    best = value
                    best_pair = pair
        if improves(best, value_in_use):
            policy[state] = best_pair
            switched += 1
        out[state] = best
        residual = accumulate(residual, values[state], best)
    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched


@kernel
def _multiply(start: int, stop: int, matrix: Floats, chosen: Ints, values: Floats, out: Floats) -> None:
    for index in range(start, stop):
        out[index] = dense_expectation(matrix, listed(chosen, index), values)
