"""An operator with an extra payment in each state, for a model whose rewards are not listed."""

from __future__ import annotations

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.csr import Rows
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual


class PaidOperator(BellmanOperator):
    """payments + T(v), with the future discounted further by `discount`."""

    def __init__(self, base: BellmanOperator, payments: Floats, discount: float = 1.0) -> None:
        self.n_states = base.n_states
        self.discount = discount * base.discount
        self.rounding = base.rounding._replace(absolute=base.rounding.allowance(base.space.largest(payments)))
        self.space = base.space
        self.team = base.team
        self.work = base.work
        self.policy_work = base.policy_work
        self.policy_row_length = base.policy_row_length
        self._base = base
        self._payments = payments
        self._further_discount = discount

    def first_policy(self) -> Ints:
        return self._base.first_policy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        residual = self._base.greedy_backup(self._further_discount * values, out, policy)
        return Residual(*self._pay(values, out)[:2], residual.magnitude, residual.switched)

    def policy_rows(self, policy: Ints) -> tuple[Rows, Floats]:
        rows, rewards = self._base.policy_rows(policy)
        return rows, rewards + self._payments

    def write_action_ids(self, policy: Ints, ids: Ints) -> None:
        ids[:] = self._base.action_ids(policy)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        base_backup = self._base.policy_operator(policy)

        def backup(values: Floats, out: Floats) -> Residual:
            base_backup(self._further_discount * values, out)
            return self._pay(values, out)

        return backup

    def _pay(self, values: Floats, out: Floats) -> Residual:
        out += self._payments
        changes = out - values
        return Residual(self.space.least(changes), self.space.max(changes.max()))
