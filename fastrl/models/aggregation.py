"""A backup as two plain steps: an expectation for each pair, and then an aggregation over each state's actions.

    q(s, a) = r(s, a) + discount * E[v(next state) | s, a]
    (Tv)(s) = aggregate(q(s, ·))

Each kind of model fuses the two into fast kernels for the usual aggregation, the maximum. Any
other backup needs only its own step here, and works on every kind of model.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.rounding import Rounding
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual

# From values by state to q, of shape (states, actions), with -inf where an action is unavailable.
Expectation = Callable[[Floats], Floats]
# From q to each state's value, and the id of the action to report for it.
Aggregation = Callable[[Floats], tuple[Floats, Ints]]

_TABLE_COST = 10  # fused backups that take as long as filling the table


class AggregatedOperator(BellmanOperator):
    """The proofs hold if T is monotone, and a constant added to every q of a state adds the same to its value.

    There is no policy to fix, so the policy operator is T itself.

    Args:
        fused: The model's own operator, which says where vectors live and how q is rounded.
        expectation: Usually `model.action_values`.
        rounding: By default, that of an aggregation which adds up at most a few terms for each action.
    """

    def __init__(
        self,
        fused: BellmanOperator,
        expectation: Expectation,
        aggregation: Aggregation,
        rounding: Rounding | None = None,
    ) -> None:
        self.n_states = fused.n_states
        self.discount = fused.discount
        self.space = fused.space
        self.team = fused.team
        self.work = self.policy_work = _TABLE_COST * fused.work
        self.rounding = rounding or _rounding_of_any_mean(fused.rounding, expectation(np.zeros(fused.n_states)))
        self._expectation = expectation
        self._aggregation = aggregation

    def first_policy(self) -> Ints:
        return self.space.put(np.zeros(self.n_states, np.int64))

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        space = self.space
        aggregated, actions = self._aggregation(self._expectation(space.collect(values)))
        out[:] = space.put(aggregated)
        actions = space.put(actions)
        switched = int(space.sum((policy != actions).sum()))
        policy[:] = actions
        return Residual(
            least=-space.max((values - out).max()),
            greatest=space.max((out - values).max()),
            magnitude=max(space.largest(out), space.largest(values)),
            switched=switched,
        )

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        return lambda values, out: self.greedy_backup(values, out, policy.copy())


def _rounding_of_any_mean(rounding: Rounding, rewards: Floats) -> Rounding:
    """Terms may cancel, so the error is relative to the largest of them, which is at most max|r| + max|v|."""
    relative = rounding.relative + Rounding.of_sums(rewards.shape[1]).relative
    largest_reward = float(np.abs(rewards).max(where=np.isfinite(rewards), initial=0.0))
    return Rounding(relative, rounding.spill + 2 * relative, rounding.absolute + relative * largest_reward)
