"""Bellman backups of a sparse model."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from fastrl.compilation.jit import inline, kernel, summing_kernel
from fastrl.core.arrays import Floats, Ints, index_type
from fastrl.core.threads import Team
from fastrl.linalg.csr import (
    ALL,
    Rows,
    expectation,
    look_ahead,
    opaque_one,
    steady_expectation,
    steady_length,
    take_rows,
)
from fastrl.linalg.rounding import Rounding, improves
from fastrl.linalg.space import Space
from fastrl.models.operator import NO_RESIDUAL, ExplicitOperator, PolicyOperator, Residual, accumulate
from fastrl.models.reward_sums import EXACT, RewardErrors
from fastrl.models.sparse.action_elimination import PrunedBackup
from fastrl.models.structure import Pairs, Structure

_LONG_ROW = 12  # entries, from which a row's sum is worth vectorising


class SparseOperator(ExplicitOperator):
    """The operator of a sparse model.

    Short rows of their own are multiplied inside the maximisation. Shared or long rows are
    multiplied first, and the maximisation looks the products up.
    """

    def __init__(
        self, structure: Structure, rewards: Floats, discount: float, team: Team, errors: RewardErrors = EXACT
    ) -> None:
        self.structure = structure
        self.pairs = pairs = structure.with_rewards(rewards)
        self.discount = discount
        self.team = team
        facts, actions = structure.facts, structure.actions
        self.n_states = len(pairs.first) - 1
        self.space = Space(self.n_states)
        self.reward_errors = errors
        self.rounding = Rounding.of_sums(facts.longest, absolute=errors.absolute)
        n_rows = len(pairs.rows.starts) - 1
        row_length = len(pairs.rows.columns) / n_rows
        self._row_work = 2.0 + row_length * (0.4 if facts.consecutive and row_length > _LONG_ROW else 1.0)
        self._fused = len(pairs.row) == 0 and row_length < 4 * _LONG_ROW
        self._products = np.empty(0 if self._fused else n_rows)
        self._padded: tuple[Rows, Floats, Ints] | None = None
        self._fresh = True
        self._choice_work = 1.0 * len(actions) + 3.0 * self.n_states
        self.work = n_rows * self._row_work + self._choice_work
        self.policy_work = min(n_rows, self.n_states) * self._row_work + self.n_states

    def variant(self, structure: Structure, rewards: Floats, errors: RewardErrors = EXACT) -> SparseOperator:
        return SparseOperator(structure, rewards, self.discount, self.team, errors)

    def first_policy(self) -> Ints:
        return self.pairs.first[:-1].copy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        fresh, self._fresh = self._fresh, False
        if fresh and not values.any():  # the usual start, where every product is 0
            return self._choose(values, out, policy, np.zeros(len(self.pairs.rows.starts) - 1))
        if self._pruned is not None:
            return self._pruned(values, out, policy)
        return self.full_backup(values, out, policy)

    @cached_property
    def _pruned(self) -> PrunedBackup | None:
        """It pays where reading a row costs far more than keeping its ceiling."""
        n_pairs = len(self.structure.actions)
        scattered = not self.structure.facts.consecutive and len(self.pairs.row) == 0
        if scattered and n_pairs >= 3 * self.n_states and len(self.pairs.rows.columns) >= 6 * n_pairs:
            return PrunedBackup(self.pairs, self.discount, self.rounding, self.team, self.work)
        return None

    def full_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        """As `greedy_backup`, reading every row."""
        if self._fused:
            arguments = self.pairs, self.discount, values, out, policy, steady_length(self.pairs.rows)
            return Residual.merge(self.team.map(_improve, self.n_states, self.work, *arguments))
        self._multiply(ALL, values, self._products)
        return self._choose(values, out, policy, self._products)

    def _choose(self, values: Floats, out: Floats, policy: Ints, products: Floats) -> Residual:
        arguments = self.pairs, self.discount, values, out, policy, products
        return Residual.merge(self.team.map(_choose, self.n_states, self._choice_work, *arguments))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        size = self.n_states
        if self._fused:
            rows, rewards = self.policy_rows(policy)
            work = len(rows.columns) + 3.0 * size
            return lambda values, out: Residual.merge(
                self.team.map(_follow, size, work, rows, rewards, self.discount, values, out)
            )
        rewards = self.pairs.rewards.take(policy)
        row = self.pairs.rows_of(policy)
        needed = np.zeros(len(self._products), np.bool_)
        needed[row] = True
        used = np.flatnonzero(needed).astype(np.uint32)

        def chain(values: Floats, out: Floats) -> Residual:
            self._multiply(used, values, self._products)
            arguments = row, rewards, self.discount, self._products, values, out
            return Residual.merge(self.team.map(look_up, size, 2.0 * size, *arguments))

        return chain

    def policy_rows(self, policy: Ints) -> tuple[Rows, Floats]:
        """The policy's rows side by side, so that they stream from the cache.

        Rows of nearly equal length are padded to one width, and then only those that change are copied.
        """
        pairs, size, width = self.pairs, self.n_states, self.structure.facts.longest
        if len(pairs.row):
            return take_rows(pairs.rows, pairs.rows_of(policy), self.team), pairs.rewards.take(policy)
        if len(pairs.rewards) == size:
            return pairs.rows, pairs.rewards
        if width * len(pairs.rewards) > 1.4 * len(pairs.rows.columns):
            return take_rows(pairs.rows, policy, self.team), pairs.rewards.take(policy)
        if self._padded is None:
            starts = np.arange(0, width * (size + 1), width, dtype=index_type(width * size))
            rows = Rows(starts, np.empty(width * size, np.uint32), np.empty(width * size))
            self._padded = rows, np.empty(size), np.full(size, len(pairs.rewards), np.uint32)
        rows, rewards, held = self._padded
        changed = np.flatnonzero(policy != held)
        held[changed] = chosen = policy.take(changed)
        self.team.map(_patch, len(changed), 5.0 * width * len(changed), pairs, changed, chosen, rows, rewards)
        return rows, rewards

    def expectations(self, values: Floats) -> Floats:
        """The expected next value of every pair."""
        products = np.empty(len(self.pairs.rows.starts) - 1)
        self._multiply(ALL, values, products)
        return products.take(self.pairs.row) if len(self.pairs.row) else products

    def action_ids(self, policy: Ints) -> Ints:
        return self.structure.actions.take(policy).astype(np.int64)

    def encode(self, actions: Ints) -> Ints:
        return self.find(np.arange(self.n_states), actions).astype(np.uint32)

    def find(self, states: Ints, actions: Ints) -> Ints:
        """The index of each pair, or -1 where the state lacks the action."""
        found = np.empty(len(states), np.int64)
        self.team.map(
            _find, len(states), 10.0 * len(states), self.pairs.first, self.structure.actions, states, actions, found
        )
        return found

    def _multiply(self, used: Ints, values: Floats, products: Floats) -> None:
        count = len(used) or len(products)
        arguments = self.pairs.rows, used, self.structure.facts.consecutive, values, products
        self.team.map(_multiply, count, count * self._row_work, *arguments)


@kernel
def _improve(
    start: int, stop: int, pairs: Pairs, discount: float, values: Floats, out: Floats, policy: Ints, turns: int
) -> tuple[float, float, float, int]:
    change, switched = NO_RESIDUAL, 0
    for state in range(np.uint64(start), np.uint64(stop)):
        best = -np.inf
        choice = kept = policy[state]
        for pair in range(pairs.first[state], pairs.first[state + np.uint64(1)]):
            mean = (
                steady_expectation(pairs.rows, pair, values, turns) if turns else expectation(pairs.rows, pair, values)
            )
            value = pairs.rewards[pair] + discount * mean
            choice = pair if value > best else choice
            best = value if value > best else best
        if choice != kept and improves(best, pairs.rewards[kept] + discount * expectation(pairs.rows, kept, values)):
            policy[state] = choice
            switched += 1
        out[state] = best
        change = accumulate(change, values[state], best)
    return change[0], change[1], change[2], switched


@inline
def _looked_up(pairs: Pairs, pair: int, discount: float, products: Floats) -> float:
    row = pairs.row[pair] if len(pairs.row) else np.uint32(pair)
    value: float = pairs.rewards[pair] + discount * products[row]
    return value


@kernel
def _choose(
    start: int, stop: int, pairs: Pairs, discount: float, values: Floats, out: Floats, policy: Ints, products: Floats
) -> tuple[float, float, float, int]:
    change, switched = NO_RESIDUAL, 0
    for state in range(start, stop):
        choice = policy[state]
        best = held = _looked_up(pairs, choice, discount, products)
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            value = _looked_up(pairs, pair, discount, products)
            if value > best:  # rare, starting from the action in use
                best, choice = value, pair
        if improves(best, held):
            policy[state] = choice
            switched += 1
        out[state] = best
        change = accumulate(change, values[state], best)
    return change[0], change[1], change[2], switched


@summing_kernel
def _multiply(start: int, stop: int, rows: Rows, used: Ints, consecutive: bool, values: Floats, out: Floats) -> None:
    for index in range(start, stop):
        row = used[index] if len(used) else index
        first, total = np.uint64(rows.starts[row]), 0.0
        length = np.uint64(rows.starts[row + 1]) - first
        if consecutive:
            column = np.uint64(rows.columns[first])
            for offset in range(length):
                total += rows.weights[first + offset] * values[column + offset]
        else:
            for offset in range(length):
                total += rows.weights[first + offset] * values[rows.columns[first + offset]]
        out[row] = total


@kernel
def _patch(start: int, stop: int, pairs: Pairs, states: Ints, chosen: Ints, rows: Rows, rewards: Floats) -> None:
    source, step = pairs.rows, opaque_one(rows)
    for index in range(start, stop):
        look_ahead(source, chosen, index, stop)
        state, pair = states[index], chosen[index]
        at, entry, last = np.uint64(rows.starts[state]), np.uint64(source.starts[pair]), source.starts[pair + 1]
        rewards[state] = pairs.rewards[pair]
        while at < rows.starts[state + 1]:
            padding = entry >= last
            rows.columns[at] = np.uint32(state) if padding else source.columns[entry]
            rows.weights[at] = 0.0 if padding else source.weights[entry]
            at, entry = at + step, entry + step


@kernel
def _follow(
    start: int, stop: int, rows: Rows, rewards: Floats, discount: float, values: Floats, out: Floats
) -> tuple[float, float]:
    least, greatest = np.inf, -np.inf
    for state in range(np.uint64(start), np.uint64(stop)):
        out[state] = value = rewards[state] + discount * expectation(rows, state, values)
        least, greatest = min(least, value - values[state]), max(greatest, value - values[state])
    return least, greatest


@kernel
def look_up(
    start: int, stop: int, row: Ints, rewards: Floats, discount: float, products: Floats, values: Floats, out: Floats
) -> tuple[float, float]:
    """A fixed-policy backup, given the expected next value of every row."""
    least, greatest = np.inf, -np.inf
    for state in range(np.uint64(start), np.uint64(stop)):
        out[state] = value = rewards[state] + discount * products[row[state]]
        least, greatest = min(least, value - values[state]), max(greatest, value - values[state])
    return least, greatest


@kernel
def _find(start: int, stop: int, first: Ints, offered: Ints, states: Ints, actions: Ints, found: Ints) -> None:
    for index in range(start, stop):
        low, high = np.int64(first[states[index]]), np.int64(first[states[index] + 1]) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if offered[middle] < actions[index] else (low, middle)
        found[index] = low if offered[low] == actions[index] else -1
