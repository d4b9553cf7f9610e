"""The operator as methods see it: backups return their results, and are charged to the budget."""

from __future__ import annotations

from typing import NamedTuple

from fastrl.core.arrays import Floats, Ints
from fastrl.models.operator import BellmanOperator, ExplicitOperator, PolicyOperator, Residual
from fastrl.planning.engine.budget import Budget


class Backup(NamedTuple):
    """One backup of every state. The next backup may overwrite its arrays, so copy what you keep."""

    previous: Floats  # v
    values: Floats  # Tv
    policy: Ints  # which attains Tv
    residual: Residual


class MeteredOperator:
    """A Bellman operator with the two vectors that its backups take turns to fill, and the policy in use."""

    def __init__(self, base: BellmanOperator, budget: Budget, policy: Ints | None = None) -> None:
        self.base = base
        self.budget = budget
        self.explicit = base.explicit
        self.space = base.space
        self.n_states = base.n_states
        self.discount = base.discount
        self.rounding = base.rounding
        self.policy = base.first_policy() if policy is None else policy
        self._policy_operator: PolicyOperator | None = None
        self._last_input = self._last_output = self.space.zeros()

    @property
    def rows(self) -> ExplicitOperator:
        """As `explicit`, for code that only runs where there is one."""
        assert self.explicit is not None, "this method needs an operator that offers its rows"
        return self.explicit

    def greedy_backup(self, values: Floats, out: Floats | None = None) -> Backup:
        """Tv. The policy in use becomes greedy for v, and keeps its actions where they tie."""
        if out is None:
            out = self._next_output(values)
        else:
            self.charge(self.n_states)
        residual = self.base.greedy_backup(values, out, self.policy)
        if residual.switched:
            self._policy_operator = None
        return Backup(values, out, self.policy, residual)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        """The backup of `policy`, which becomes the policy in use."""
        self.adopt(policy)
        if self._policy_operator is None:
            self._policy_operator = self.base.policy_operator(policy)
        return self._policy_operator

    def apply(self, policy_operator: PolicyOperator, values: Floats) -> Backup:
        """One backup under the policy in use."""
        out = self._next_output(values)
        return Backup(values, out, self.policy, policy_operator(values, out))

    def adopt(self, policy: Ints) -> None:
        """Make this the policy in use."""
        if policy is not self.policy:
            self.policy = policy
            self._policy_operator = None

    def policy_rewards(self) -> Floats:
        """By state, the reward of the policy in use."""
        rewards = self.space.zeros()
        self.policy_operator(self.policy)(self.space.zeros(), rewards)
        return rewards

    def release(self) -> None:
        """Free the scratch space, to make room for the solution."""
        self._policy_operator = None
        self.base.release()

    def charge(self, backups: int) -> None:
        """Count work that was done by other means, in backups of one state."""
        self.budget.backups += backups

    def expired(self) -> bool:
        """Whether the time is up. Long inner loops ask, and return what they have."""
        return self.budget.expired(self.space)

    def _next_output(self, values: Floats) -> Floats:
        out = self._last_output if values is self._last_input else self._last_input
        self._last_input = values
        self._last_output = out
        self.charge(self.n_states)
        return out
