"""The Bellman operator of a post-decision model. A backup has two steps:

w(x) = post_reward(x) + discount * E[v(next) | x]      for every post-decision state x
(Tv)(s) = max over a of  reward(s, a) + w(post(s, a))
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Bools, Floats, Ints, index_type, unsigned
from fastrl.core.memory import require_memory
from fastrl.core.threads import SERIAL_WORK, Team
from fastrl.linalg.csr import Rows, expectation
from fastrl.linalg.momentum import Momentum
from fastrl.linalg.space import Space
from fastrl.models.operator import (
    NO_RESIDUAL,
    BellmanOperator,
    CoarseGrid,
    PolicyOperator,
    Residual,
    accumulate,
    policy_type,
)
from fastrl.models.post_decision.budgets import Budgets
from fastrl.models.post_decision.coarsening import coarsen
from fastrl.models.post_decision.expansion import joint_rows
from fastrl.models.post_decision.expectation import AxisByAxis, Expectation, buffer_sizes
from fastrl.models.post_decision.factors import Factor
from fastrl.models.post_decision.maximisation import Maximisation
from fastrl.models.post_decision.monotone_search import MonotoneSearch, tabulate_budget_policy
from fastrl.models.post_decision.repeated_sweeps import RepeatedSweeps, shock_chain
from fastrl.models.post_decision.single_precision import SinglePrecisionBackup, rough_expectation
from fastrl.models.post_decision.tables import Decisions, PostDecisionDynamics, PostRewards
from fastrl.models.sparse.backups import LOOK_UP_WORK, policy_backup_from_products

_SOLVE_BYTES = 40  # per state: the vectors of a solve and its solution, besides the expectation's
_LONGEST_LISTED_ROW = 32  # entries; a policy with longer rows is never listed to evaluate it,
_MOST_LISTED_ENTRIES = 2**22  # nor one with more in all
_FEW_STATES = 10_000  # which always fit
_MANY_POST_STATES = 4  # for each state; beyond this a policy reaches few of them

# Work, in rough nanoseconds.
_POLICY_TABLE_WORK = 5.0  # to find a state's post-decision state and reward
_SINGLE_PRECISION_GAIN = 3  # with its momentum
_LONE_ROW_PENALTY = 3  # a row that is multiplied alone costs this many that are multiplied together


class PostDecisionOperator(BellmanOperator):
    """A policy is each state's action id.

    A back end that holds only some of the states gives their tables in `dynamics`, and overrides
    `_new_expectation` and `_over_all_states`.
    """

    takes_any_actions = True

    def __init__(self, dynamics: PostDecisionDynamics, discount: float, team: Team) -> None:
        self._dynamics = dynamics
        self._decisions = dynamics.decisions
        self._post_rewards = dynamics.post_rewards
        self._factors = dynamics.factors
        self.discount = discount
        self.team = team
        self._momentum = Momentum(discount)
        self._size = self._decisions.n_states  # the states held here
        self._n_post_states = len(self._post_rewards.outer) * len(self._post_rewards.inner)
        self.n_states = self._size
        self.space = Space(self._size)
        if max(self._size, self._n_post_states) > _FEW_STATES:
            self._require_memory()

        self._maximisation: Maximisation | MonotoneSearch
        self._tabulate_policy: Callable[..., None]
        if isinstance(self._decisions, Budgets):
            self._maximisation = MonotoneSearch(self._decisions, dynamics.rounding, team)
            self._tabulate_policy = tabulate_budget_policy
        else:
            self._maximisation = Maximisation(dynamics, self._decisions, team)
            self._tabulate_policy = _tabulate_policy
        self.rounding = self._maximisation.rounding
        row_length = math.prod(max(factor.terms, 1) for factor in self._factors)
        if row_length <= _LONGEST_LISTED_ROW and row_length * self._size <= _MOST_LISTED_ENTRIES:
            self.policy_row_length = row_length

    @cached_property
    def work(self) -> float:  # type: ignore[override]
        return self._expectation.work + self._n_post_states + self._maximisation.work

    @cached_property
    def policy_work(self) -> float:  # type: ignore[override]
        share = 1.0 if self._lone_factor is None else _LONE_ROW_PENALTY * self._size / self._n_post_states
        return share * self._expectation.work + LOOK_UP_WORK * self._size

    @cached_property
    def _lone_factor(self) -> Factor | None:
        """Where it can, a policy that reaches few post-decision states multiplies only their rows."""
        return self._expectation.last_axis_factor if self._n_post_states > _MANY_POST_STATES * self._size else None

    def take_over(self, earlier: BellmanOperator) -> None:
        if isinstance(earlier, PostDecisionOperator) and earlier._factors is self._factors:
            self._expectation = earlier._expectation

    def _require_memory(self) -> None:
        share = self._size / math.prod(factor.n_columns for factor in self._factors)
        buffer_bytes = 8 * share * sum(buffer_sizes(self._factors))
        require_memory(_SOLVE_BYTES * self._size + buffer_bytes, f"solving {self._size:,} states")

    @cached_property
    def _expectation(self) -> Expectation:
        return self._new_expectation()

    def _new_expectation(self) -> Expectation:
        return AxisByAxis(self._factors, self.team)

    def _over_all_states(self, residual: Residual) -> Residual:
        """The residual of all the states, given that of the states held here."""
        return residual

    def first_policy(self) -> Ints:
        return np.zeros(self._size, policy_type(self._decisions.n_actions))

    def post_values(self, values: Floats) -> Floats:
        """The value of each post-decision state, its own reward included, until the next backup."""
        return self._with_rewards(self._expectation(values))

    def _with_rewards(self, expected: Floats) -> Floats:
        size = len(expected)
        self.team.map(_discount_and_add_rewards, size, size, self._post_rewards, self.discount, expected)
        return expected

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        return self._over_all_states(self._maximisation(self.post_values(values), values, out, policy))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        size = self._size
        post_states, rewards = self._policy_tables
        arguments = self._decisions, self._post_rewards, policy, post_states, rewards
        self.team.map(self._tabulate_policy, size, _POLICY_TABLE_WORK * size, *arguments)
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

    def policy_rows(self, policy: Ints) -> tuple[Rows, Floats]:
        post_states, rewards = self._decisions.of(np.arange(self._size), policy)
        rows, _ = joint_rows(self._factors, post_states, self._size, self.team)
        return rows, rewards + self._post_rewards.of(post_states)

    def avoiding(self, is_dead: Bools) -> tuple[BellmanOperator, Bools] | None:
        supports = [factor.support for factor in self._factors]
        is_risky = AxisByAxis(supports, self.team)(1.0 * is_dead) > 0
        other = _Avoiding(self._dynamics, self.discount, self.team)
        return other, other.avoid(is_risky)

    def repeated(self) -> RepeatedSweeps | None:
        chain = shock_chain(self._factors) if self._size == self.n_states else None
        return None if chain is None else RepeatedSweeps(chain, self.discount, *self._policy_tables)

    def coarse_grid(self) -> CoarseGrid | None:
        holds_all_states = self._size == self.n_states
        found = coarsen(self._dynamics) if holds_all_states and self.discount < 1 else None
        if found is None:
            return None
        require_memory(_SOLVE_BYTES * self._size + 16 * self._n_post_states, f"solving {self._size:,} states")
        operator = PostDecisionOperator(found.dynamics, self.discount, self.team)
        transfers = AxisByAxis(found.averaging, self.team), AxisByAxis(found.interpolation, self.team)

        def expectation(policy: Ints) -> Callable[[Floats], Floats]:
            between = found.interpolation_at(self._decisions.post_states(found.states, policy[found.states]))
            return lambda values: between @ operator._expectation(values)

        return CoarseGrid(operator, expectation, *transfers, self._rough_backup if self._expectation.is_dense else None)

    def release(self) -> None:
        for name in "_expectation", "_policy_tables", "_single_precision_parts", "_rough_post_values":
            vars(self).pop(name, None)

    @property
    def approximate_work(self) -> float:
        return self.policy_work / _SINGLE_PRECISION_GAIN if self._single_precision_pays() else self.policy_work

    def _single_precision_pays(self) -> bool:
        return self._expectation.is_dense and self._expectation.work >= SERIAL_WORK

    def approximate(self, exact: PolicyOperator) -> PolicyOperator:
        if not self._single_precision_pays():
            return exact
        post_states, _ = self._policy_tables
        policy = post_states, self.discount, self.team, self._over_all_states
        expectation, residuals, steps = self._single_precision_parts
        return SinglePrecisionBackup(exact, expectation, residuals, steps, self._momentum, *policy)

    @cached_property
    def _single_precision_parts(self) -> tuple[Expectation, Floats, Floats]:
        """The expectation, and two vectors by state."""
        expectation = self._expectation.in_single_precision()
        residuals, steps = expectation.spare_vectors(self._size)
        return expectation, residuals, steps

    def _rough_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        expectation, scaled, _ = self._single_precision_parts
        post_values = self._rough_post_values
        rough_expectation(expectation, self.team, values, scaled, post_values)
        return self._maximisation(self._with_rewards(post_values), values, out, policy)

    @cached_property
    def _rough_post_values(self) -> Floats:
        return np.empty(self._n_post_states)


class _Avoiding(PostDecisionOperator):
    """It never chooses a risky post-decision state, except in a doomed state."""

    def avoid(self, is_risky: Bools) -> Bools:
        """Returns the doomed states."""
        self._is_risky = is_risky
        zeros = np.zeros(self._size)
        best = np.empty(self._size)
        self._maximisation(np.where(is_risky, -np.inf, 0.0), zeros, best, self.first_policy())
        self._is_doomed = best == -np.inf
        return self._is_doomed

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        post_values = self.post_values(values)
        switched = self._maximisation(post_values, values, out, policy).switched
        safe = np.empty(self._size)
        post_values[self._is_risky] = -np.inf
        self._maximisation(post_values, values, safe, policy)
        np.copyto(out, safe, where=~self._is_doomed)
        changes = out - values
        return Residual(
            changes.min(), changes.max(), max(self.space.largest(out), self.space.largest(values)), switched
        )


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
