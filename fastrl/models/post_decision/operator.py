"""The Bellman operator of a post-decision model. A backup has two steps:

w(x) = post_reward(x) + discount * E[v(next) | x]      for every post-decision state x
(Tv)(s) = max over a of  reward(s, a) + w(post(s, a))
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, index_type, unsigned
from fastrl.core.memory import require_memory
from fastrl.core.threads import SERIAL_WORK, Team
from fastrl.linalg.csr import Rows, expectation
from fastrl.linalg.space import Space
from fastrl.models.operator import NO_RESIDUAL, BellmanOperator, PolicyOperator, Residual, accumulate, policy_type
from fastrl.models.post_decision.expectation import AxisByAxis, Expectation, buffer_sizes
from fastrl.models.post_decision.factors import Factor
from fastrl.models.post_decision.maximisation import Maximisation
from fastrl.models.post_decision.single_precision import SinglePrecisionBackup
from fastrl.models.post_decision.tables import Decisions, PostDecisionDynamics, PostRewards
from fastrl.models.sparse.backups import LOOK_UP_WORK, policy_backup_from_products

_SOLVE_BYTES = 66  # per state: the vectors of a solve and its solution, besides the expectation's
_MANY_POST_STATES = 4  # for each state; beyond this a policy reaches few of them

# Work, in rough nanoseconds.
_STATE_WORK = 4  # to store a best value and add it to the residual
_ACTION_WORK = 0.3  # for a pair in the vectorised maximum
_POLICY_TABLE_WORK = 5.0  # to find a state's post-decision state and reward
_LONE_ROW_PENALTY = 3  # a row that is multiplied alone costs this many that are multiplied together


class PostDecisionOperator(BellmanOperator):
    """A policy is each state's action id.

    A back end that holds only some of the states gives their tables in `dynamics`, and overrides
    `_new_expectation` and `_over_all_states`.
    """

    def __init__(self, dynamics: PostDecisionDynamics, discount: float, team: Team) -> None:
        self._decisions = dynamics.decisions
        self._post_rewards = dynamics.post_rewards
        self._factors = dynamics.factors
        self.discount = discount
        self.rounding = dynamics.rounding
        self.team = team
        self._size = self._decisions.n_outer * self._decisions.n_inner  # the states held here
        self._n_post_states = len(self._post_rewards.outer) * len(self._post_rewards.inner)
        self.n_states = self._size
        self.space = Space(self._size)
        self._require_memory()

        self._expectation = self._new_expectation()
        self._maximisation = Maximisation(self._decisions)
        self._choice_work = self._size * (_STATE_WORK + _ACTION_WORK * self._decisions.n_actions)
        self.work = self._expectation.work + self._n_post_states + self._choice_work

        # Where it can, a policy that reaches few post-decision states multiplies only their rows.
        self._lone_factor: Factor | None = None
        if self._n_post_states > _MANY_POST_STATES * self._size:
            self._lone_factor = self._expectation.last_axis_factor
        share = 1.0 if self._lone_factor is None else _LONE_ROW_PENALTY * self._size / self._n_post_states
        self.policy_work = share * self._expectation.work + LOOK_UP_WORK * self._size

    def _require_memory(self) -> None:
        share = self._size / math.prod(factor.n_columns for factor in self._factors)
        buffer_bytes = 8 * share * sum(buffer_sizes(self._factors))
        require_memory(_SOLVE_BYTES * self._size + buffer_bytes, f"solving {self._size:,} states")

    def _new_expectation(self) -> Expectation:
        return AxisByAxis(self._factors, self.team)

    def _over_all_states(self, residual: Residual) -> Residual:
        """The residual of all the states, given that of the states held here."""
        return residual

    def first_policy(self) -> Ints:
        return np.zeros(self._size, policy_type(self._decisions.n_actions))

    def post_values(self, values: Floats) -> Floats:
        """The value of each post-decision state, its own reward included, until the next backup."""
        post_values = self._expectation(values)
        size = len(post_values)
        self.team.map(_discount_and_add_rewards, size, size, self._post_rewards, self.discount, post_values)
        return post_values

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        arguments = self.post_values(values), values, out, policy
        pieces = self.team.map(self._maximisation, self._maximisation.n_tiles, self._choice_work, *arguments)
        return self._over_all_states(Residual.merge(pieces))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        size = self._size
        post_states, rewards = self._policy_tables
        arguments = self._decisions, self._post_rewards, policy, post_states, rewards
        self.team.map(_tabulate_policy, size, _POLICY_TABLE_WORK * size, *arguments)
        by_state = post_states, rewards, self.discount
        factor = self._lone_factor

        def backup(values: Floats, out: Floats) -> Residual:
            if factor is None:
                vectors = self._expectation(values), values, out
                pieces = self.team.map(policy_backup_from_products, size, LOOK_UP_WORK * size, *by_state, *vectors)
            else:
                chance = factor.rows, factor.n_columns
                pieces = self.team.map(_lone_rows_backup, size, self.policy_work, *chance, *by_state, values, out)
            return self._over_all_states(Residual.merge(pieces))

        return backup

    @cached_property
    def _policy_tables(self) -> tuple[Ints, Floats]:
        """By state, the latest policy's post-decision state and whole reward."""
        return np.empty(self._size, index_type(self._n_post_states)), np.empty(self._size)

    def approximate(self, exact: PolicyOperator) -> PolicyOperator:
        if not self._expectation.is_dense or self._expectation.work < SERIAL_WORK:
            return exact
        expectation, changes = self._single_precision_parts
        post_states, _ = self._policy_tables
        return SinglePrecisionBackup(
            exact, expectation, changes, post_states, self.discount, self.team, self._over_all_states
        )

    @cached_property
    def _single_precision_parts(self) -> tuple[Expectation, Floats]:
        return self._expectation.in_single_precision(), np.empty(self._size, np.float32)


@kernel
def _discount_and_add_rewards(
    start: int, stop: int, post_rewards: PostRewards, discount: float, post_values: Floats
) -> None:
    """In place, a stretch with one outer index at a time, so that the loop vectorises."""
    while start < stop:
        outer, inner = divmod(start, len(post_rewards.inner))
        length = min(stop - start, len(post_rewards.inner) - inner)
        outer_reward = post_rewards.outer[outer]
        stretch = post_values[start:]
        inner_rewards = post_rewards.inner[inner:]
        for offset in range(length):
            stretch[offset] = (outer_reward + inner_rewards[offset]) + discount * stretch[offset]
        start += length


@kernel
def _tabulate_policy(
    start: int,
    stop: int,
    decisions: Decisions,
    post_rewards: PostRewards,
    policy: Ints,
    post_states: Ints,
    rewards: Floats,
) -> None:
    n_inner = decisions.inner_index.shape[1]
    width = unsigned(len(post_rewards.inner))
    outer, inner = divmod(start, n_inner)
    for state in range(start, stop):
        action = policy[state]
        post_state = unsigned(decisions.outer_index[outer, action] + decisions.inner_index[action, inner])
        post_states[state] = post_state
        reward = decisions.outer_reward[outer, action] + decisions.inner_reward[action, inner]
        post_reward = post_rewards.outer[post_state // width] + post_rewards.inner[post_state % width]
        rewards[state] = reward + post_reward
        inner += 1
        if inner == n_inner:
            outer += 1
            inner = 0


@kernel
def _lone_rows_backup(
    start: int,
    stop: int,
    rows: Rows,
    n_columns: int,
    post_states: Ints,
    rewards: Floats,
    discount: float,
    values: Floats,
    out: Floats,
) -> tuple[float, float]:
    """A policy's backup, where the only chance is these `rows` on the last axis."""
    residual = NO_RESIDUAL
    n_rows = len(rows.starts) - 1
    for state in range(start, stop):
        line, row = divmod(post_states[state], n_rows)
        out[state] = rewards[state] + discount * expectation(rows, row, values[line * n_columns :])
        residual = accumulate(residual, values[state], out[state])
    least, greatest, _ = residual
    return least, greatest
