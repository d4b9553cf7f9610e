"""The Bellman operator of a sparse model: which kernel serves each backup."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows, steady_length, take_rows
from fastrl.linalg.rounding import Rounding
from fastrl.linalg.space import Space
from fastrl.models.operator import ExplicitOperator, PolicyOperator, Residual
from fastrl.models.reward_sums import EXACT, RewardErrors
from fastrl.models.sparse.action_elimination import EliminatingBackup, elimination_pays
from fastrl.models.sparse.backups import (
    LOOK_UP_WORK,
    find_pairs,
    fused_greedy_backup,
    fused_policy_backup,
    greedy_backup_from_products,
    look_up_actions,
    multiply_rows,
    policy_backup_from_products,
)
from fastrl.models.sparse.block_elimination import BlockMaximiser, block_elimination_pays
from fastrl.models.sparse.padded_rows import PaddedRows, padding_pays
from fastrl.models.structure import Structure

_LONG_ROW = 12  # entries, from which a row's sum is worth vectorising
_FUSED_ROW_LIMIT = 4 * _LONG_ROW  # mean entries, from which the rows are multiplied first

# Work, in rough nanoseconds. It decides when to use threads, and solvers choose methods by it.
_ROW_WORK = 2.0  # to start on a row
_ENTRY_WORK = 1.0
_VECTORISED_ENTRY_WORK = 0.4  # in a long row with consecutive columns
_PAIR_WORK = 1.0  # to compare an action's value with the best
_STATE_WORK = 3.0  # to store a value and add it to the residual
_WORTH_A_KERNEL = 1e5  # of a greedy backup, below which a short cut saves less than compiling it costs
_FIND_WORK = 10.0  # to bisect for a pair


class SparseOperator(ExplicitOperator):
    """The operator of a sparse model.

    Short rows of their own are multiplied inside the maximisation: the backup is fused. Shared or
    long rows are multiplied first, and the maximisation looks the products up.
    """

    def __init__(
        self, structure: Structure, rewards: Floats, discount: float, team: Team, errors: RewardErrors = EXACT
    ) -> None:
        self.structure = structure
        self.rewards = rewards
        self.discount = discount
        self.team = team
        self.reward_errors = errors
        self.n_states = structure.n_states
        self.space = Space(self.n_states)
        share, absolute = errors.split(rewards)
        rounding = Rounding.of_sums(structure.facts.longest, absolute=absolute)
        self.rounding = rounding._replace(relative=rounding.relative + share)

        self._n_rows = structure.n_rows
        row_length = structure.n_entries / self._n_rows
        self._shares_rows = len(structure.row) > 0
        self._is_fused = not self._shares_rows and row_length < _FUSED_ROW_LIMIT
        self._products = np.empty(0 if self._is_fused else self._n_rows)
        self._is_first_backup = True

        vectorises = structure.facts.consecutive and row_length > _LONG_ROW
        entry_work = _VECTORISED_ENTRY_WORK if vectorises else _ENTRY_WORK
        self._row_work = _ROW_WORK + row_length * entry_work
        self._choice_work = _PAIR_WORK * structure.n_pairs + _STATE_WORK * self.n_states
        self.work = self._n_rows * self._row_work + self._choice_work
        self.policy_work = min(self._n_rows, self.n_states) * self._row_work + self.n_states

    def variant(self, structure: Structure, rewards: Floats, errors: RewardErrors = EXACT) -> SparseOperator:
        return SparseOperator(structure, rewards, self.discount, self.team, errors)

    def discounted(self, rewards: Floats, discount: float) -> SparseOperator:
        return type(self)(self.structure, rewards, discount, self.team, EXACT)

    def first_policy(self) -> Ints:
        return self.structure.first[:-1].copy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        is_first = self._is_first_backup
        self._is_first_backup = False
        if is_first and self.work > _WORTH_A_KERNEL and not values.any():  # the usual start, where every product is 0
            return self._maximise(values, out, policy, np.zeros(self._n_rows))
        if self._eliminating_backup is not None:
            return self._eliminating_backup(values, out, policy)
        if self._block_maximiser is not None:
            self._multiply(ALL, values, self._products)
            return self._block_maximiser(values, out, policy, self._products)
        return self.full_backup(values, out, policy)

    @cached_property
    def _block_maximiser(self) -> BlockMaximiser | None:
        if not block_elimination_pays(self.structure):
            return None
        return BlockMaximiser(self.pairs, self.discount, self.rounding, self.team, self._choice_work)

    @cached_property
    def _eliminating_backup(self) -> EliminatingBackup | None:
        if not elimination_pays(self.structure):
            return None
        return EliminatingBackup(self.pairs, self.discount, self.rounding, self.team, self.work)

    def full_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        if self._is_fused:
            arguments = self.pairs, self.discount, values, out, policy, steady_length(self.pairs.rows)
            pieces = self.team.map(fused_greedy_backup, self.n_states, self.work, *arguments)
            return Residual.merge(pieces)
        self._multiply(ALL, values, self._products)
        return self._maximise(values, out, policy, self._products)

    def _maximise(self, values: Floats, out: Floats, policy: Ints, products: Floats) -> Residual:
        arguments = self.pairs, self.discount, values, out, policy, products
        pieces = self.team.map(greedy_backup_from_products, self.n_states, self._choice_work, *arguments)
        return Residual.merge(pieces)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        if self._is_fused:
            return self._fused_policy_operator(policy)
        return self._policy_operator_from_products(policy)

    def _fused_policy_operator(self, policy: Ints) -> PolicyOperator:
        rows, rewards = self.policy_rows(policy)
        work = _ENTRY_WORK * len(rows.columns) + _STATE_WORK * self.n_states

        def backup(values: Floats, out: Floats) -> Residual:
            arguments = rows, rewards, self.discount, values, out
            return Residual.merge(self.team.map(fused_policy_backup, self.n_states, work, *arguments))

        return backup

    def _policy_operator_from_products(self, policy: Ints) -> PolicyOperator:
        rewards = self.pairs.rewards.take(policy)
        row_of_state = self.pairs.rows_of(policy)
        is_used = np.zeros(self._n_rows, np.bool_)
        is_used[row_of_state] = True
        used_rows = np.flatnonzero(is_used).astype(np.uint32)
        work = LOOK_UP_WORK * self.n_states

        def backup(values: Floats, out: Floats) -> Residual:
            self._multiply(used_rows, values, self._products)
            arguments = row_of_state, rewards, self.discount, self._products, values, out
            pieces = self.team.map(policy_backup_from_products, self.n_states, work, *arguments)
            return Residual.merge(pieces)

        return backup

    def policy_rows(self, policy: Ints) -> tuple[Rows, Floats]:
        """The policy's rows are copied side by side, so that they stream from the cache."""
        pairs = self.pairs
        if self._shares_rows:
            return take_rows(pairs.rows, pairs.rows_of(policy), self.team), pairs.rewards.take(policy)
        if len(pairs.rewards) == self.n_states:  # there is only one policy
            return pairs.rows, pairs.rewards
        if self.work > _WORTH_A_KERNEL and padding_pays(self.structure):
            return self._padded_rows.of(policy)
        return take_rows(pairs.rows, policy, self.team), pairs.rewards.take(policy)

    @cached_property
    def _padded_rows(self) -> PaddedRows:
        return PaddedRows(self.pairs, self.structure.facts.longest, self.team)

    def expectations(self, values: Floats) -> Floats:
        products = self.row_expectations(values)
        return products.take(self.structure.row) if self._shares_rows else products

    def row_expectations(self, values: Floats) -> Floats:
        products = np.empty(self._n_rows)
        self._multiply(ALL, values, products)
        return products

    def _multiply(self, used_rows: Ints, values: Floats, products: Floats) -> None:
        """Write the expected next value of these rows, which may be ALL, into their `products`."""
        count = len(used_rows) or self._n_rows
        arguments = self.pairs.rows, used_rows, self.structure.facts.consecutive, values, products
        self.team.map(multiply_rows, count, count * self._row_work, *arguments)

    def write_action_ids(self, policy: Ints, ids: Ints) -> None:
        if self.work < _WORTH_A_KERNEL:
            ids[:] = self.structure.actions.take(policy)
        else:
            pairs = policy.astype(np.uint32, copy=False)
            self.team.map(look_up_actions, len(ids), LOOK_UP_WORK * len(ids), self.structure.actions, pairs, ids)

    def encode(self, actions: Ints) -> Ints:
        return self.find(np.arange(self.n_states), actions).astype(np.uint32)

    def find(self, states: Ints, actions: Ints) -> Ints:
        found = np.empty(len(states), np.int64)
        arguments = self.structure.first, self.structure.actions, states, actions, found
        self.team.map(find_pairs, len(states), _FIND_WORK * len(states), *arguments)
        return found
