"""Bellman backups of a sparse model on the card.

Several neighbouring threads, its lanes, add up each row. Their number is a power of two, which
kernels take as its exponent `lane_bits`.
"""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.core.threads import Team
from fastrl.cuda.memory import REWARD_COPIES, open_space, shared_copy
from fastrl.cuda.runtime import BLOCK, blocks_covering, cuda, gpu_kernel, launch, to_card
from fastrl.cuda.space import CardSpace, add_count
from fastrl.linalg.csr import Rows
from fastrl.linalg.rounding import improves
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual
from fastrl.models.sparse.model import SparseMDP
from fastrl.models.structure import Structure

_DEPTH = 10  # entries that a thread has in flight at once in a greedy backup
_CHUNK = _DEPTH * BLOCK  # entries that a block has
_POLICY_DEPTH = 3  # entries for each thread in a policy's backup
_SHARING_BYTES = 20  # for each pair and each row, where rows are shared

# Over the work on one core: estimates, not measurements.
_GREEDY_SPEEDUP = 50
_POLICY_SPEEDUP = 25


class _Matrix:
    """`Rows` on the card."""

    def __init__(self, rows: Rows) -> None:
        self.n_rows = len(rows.starts) - 1
        self.arrays = tuple(map(to_card, rows))
        self._mean_length = len(rows.columns) / self.n_rows

    def lane_bits(self, depth: int) -> int:
        """For lanes that take about `depth` entries each, and fit in a block."""
        lanes = max(self._mean_length / depth, 1)
        return min(math.ceil(math.log2(lanes)), BLOCK.bit_length() - 1)

    def backup(self, chosen: Ints, rewards: Floats, discount: float, values: Floats, out: Floats) -> None:
        """out[i] = rewards[row] + discount * self[row] @ values, for row = chosen[i]."""
        lane_bits = self.lane_bits(_POLICY_DEPTH)
        blocks = blocks_covering(len(out) << lane_bits)
        launch(_policy_backup, blocks, lane_bits, *self.arrays, chosen, rewards, discount, values, out)


class _SharedRows:
    """Multiplies the distinct rows of a model, once each."""

    def __init__(self, rows: Rows, space: CardSpace) -> None:
        self._matrix = _Matrix(rows)
        self._every_row = space.xp.arange(self._matrix.n_rows, dtype=np.uint32)
        self._products, self._no_rewards = space.xp.zeros((2, self._matrix.n_rows))

    def products(self, values: Floats) -> Floats:
        self._matrix.backup(self._every_row, self._no_rewards, 1.0, values, self._products)
        return self._products


class _Transitions:
    """A model's pairs, without their rewards.

    Shared rows are multiplied first. Each pair is then a row with one entry: its product.
    """

    def __init__(self, structure: Structure, space: CardSpace) -> None:
        self._structure = structure  # see `shared_copy`
        pairs = structure.pairs
        self.first = to_card(pairs.first)
        self._shared_rows = None
        pair_rows = pairs.rows
        if len(pairs.row):
            self._shared_rows = _SharedRows(pairs.rows, space)
            n_pairs = structure.n_pairs
            pair_rows = Rows(np.arange(n_pairs + 1, dtype=np.uint32), pairs.row, np.ones(n_pairs))
        self.pair_rows = _Matrix(pair_rows)

    @staticmethod
    def bytes_for(structure: Structure) -> int:
        pairs = structure.pairs
        sharing = _SHARING_BYTES * (len(pairs.row) + structure.n_rows) if len(pairs.row) else 0
        return sharing + sum(array.nbytes for array in (*pairs.rows, pairs.first))

    def operand(self, values: Floats) -> Floats:
        """What the pairs' rows multiply."""
        return values if self._shared_rows is None else self._shared_rows.products(values)


class SparseOnCard(BellmanOperator):
    space: CardSpace

    def __init__(self, model: SparseMDP, team: Team) -> None:
        self._on_host = model.operator(team)
        self.n_states = model.n_states
        self.discount = model.discount
        self.rounding = self._on_host.rounding
        self.team = team
        self.work = self._on_host.work / _GREEDY_SPEEDUP
        self.policy_work = self._on_host.policy_work / _POLICY_SPEEDUP

        structure = model.structure
        table_bytes = _Transitions.bytes_for(structure) + REWARD_COPIES * model.pair_rewards.nbytes
        self.space = open_space(self.n_states, table_bytes, f"a model of {structure.n_entries:,} transitions")
        self._transitions = shared_copy(structure, lambda: _Transitions(structure, self.space))
        self._first = self._transitions.first
        self._pair_rows = self._transitions.pair_rows
        self._rewards = to_card(model.pair_rewards)
        self._lane_bits = self._pair_rows.lane_bits(_DEPTH)
        pairs_per_block = BLOCK >> self._lane_bits
        self._states_per_block = max(1, pairs_per_block * self.n_states // model.n_pairs)

    def first_policy(self) -> Ints:
        return self._first[:-1].copy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        blocks = math.ceil(self.n_states / self._states_per_block)
        model = self._first, self._rewards, *self._pair_rows.arrays, self.discount
        vectors = self._transitions.operand(values), out, policy, self.space.counters
        launch(_greedy_backup, blocks, self._states_per_block, self._lane_bits, *model, *vectors)
        return self.space.greedy_residual(values, out)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        chosen = policy.copy()

        def backup(values: Floats, out: Floats) -> Residual:
            self._pair_rows.backup(chosen, self._rewards, self.discount, self._transitions.operand(values), out)
            return self.space.residual(values, out)

        return backup

    def write_action_ids(self, policy: Ints, ids: Ints) -> None:
        ids[:] = self._on_host.action_ids(policy)

    def encode(self, actions: Ints) -> Ints:
        return to_card(self._on_host.encode(actions))


@gpu_kernel
def _greedy_backup(
    states_per_block: int,
    lane_bits: int,
    first: Ints,
    rewards: Floats,
    starts: Ints,
    columns: Ints,
    weights: Floats,
    discount: float,
    values: Floats,
    out: Floats,
    policy: Ints,
    counters: Ints,
) -> None:
    """A block takes some consecutive states, and goes through their pairs a window at a time.

    Each thread has three roles. It streams entries into shared memory as products, in order and
    whatever the row lengths. It is a lane that adds up part of one pair's row. And it may own a
    state, for which it keeps the best pair.
    """
    # The simulator tells shared arrays apart by their line.
    products = cuda.shared.array(_CHUNK, np.float64)
    pair_values = cuda.shared.array(BLOCK, np.float64)  # at each pair's first lane
    thread = cuda.threadIdx.x
    n_lanes = 1 << lane_bits
    lane = thread & (n_lanes - 1)
    window_size = BLOCK >> lane_bits

    block_start = cuda.blockIdx.x * states_per_block
    block_end = min(block_start + states_per_block, len(out))
    state = block_start + thread
    own_start = 0  # with `own_end`, the pairs of this thread's state
    own_end = 0
    in_use = 0
    if state < block_end:
        own_start = signed(first[state])
        own_end = signed(first[state + 1])
        in_use = signed(policy[state])
    best = -math.inf
    best_pair = in_use
    value_in_use = -math.inf

    pairs_end = signed(first[block_end])
    for window_start in range(signed(first[block_start]), pairs_end, window_size):
        window_end = min(window_start + window_size, pairs_end)
        pair = window_start + (thread >> lane_bits)
        row_start = 0
        row_end = 0
        reward = 0.0
        if pair < window_end:
            row_start = signed(starts[pair])
            row_end = signed(starts[pair + 1])
            reward = rewards[pair]

        total = 0.0
        entries_end = signed(starts[window_end])
        for chunk_start in range(signed(starts[window_start]), entries_end, _CHUNK):
            for step in range(_DEPTH):  # no branch, so that the loads overlap
                entry = unsigned(min(chunk_start + step * BLOCK + thread, entries_end - 1))
                products[step * BLOCK + thread] = weights[entry] * values[columns[entry]]
            cuda.syncthreads()
            slot = max(row_start - chunk_start, 0) + lane
            slots_end = min(row_end - chunk_start, _CHUNK)
            while slot < slots_end:
                total += products[np.uint32(slot)]
                slot += n_lanes
            cuda.syncthreads()

        if lane_bits:  # the first lane collects the others' sums
            products[thread] = total
            cuda.syncthreads()
            if lane == 0:
                for other in range(1, n_lanes):
                    total += products[thread + other]
        pair_values[thread] = reward + discount * total
        cuda.syncthreads()

        for own_pair in range(max(own_start, window_start), min(own_end, window_end)):
            value = pair_values[np.uint32((own_pair - window_start) << lane_bits)]
            if value > best:
                best = value
                best_pair = own_pair
            if own_pair == in_use:
                value_in_use = value

    if state < block_end:
        out[state] = best
        if improves(best, value_in_use):
            policy[state] = best_pair
            add_count(counters, 1)


@gpu_kernel
def _policy_backup(
    lane_bits: int,
    starts: Ints,
    columns: Ints,
    weights: Floats,
    chosen: Ints,
    rewards: Floats,
    discount: float,
    values: Floats,
    out: Floats,
) -> None:
    lane_sums = cuda.shared.array(BLOCK, np.float64)
    thread = cuda.threadIdx.x
    n_lanes = 1 << lane_bits
    lane = thread & (n_lanes - 1)
    state = cuda.grid(1) >> lane_bits

    total = 0.0
    if state < len(out):
        entry = signed(starts[chosen[state]]) + lane
        row_end = signed(starts[chosen[state] + 1])
        while entry < row_end:
            total += weights[entry] * values[columns[entry]]
            entry += n_lanes
    lane_sums[thread] = total
    cuda.syncthreads()

    if state < len(out) and lane == 0:
        for other in range(1, n_lanes):
            total += lane_sums[thread + other]
        out[state] = rewards[chosen[state]] + discount * total
