"""Bellman backups of a sparse model on the card."""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.cuda.runtime import BLOCK, cuda, gpu_kernel, launch, require_card_memory, to_card
from fastrl.cuda.space import CardSpace, add_count
from fastrl.linalg.csr import Rows
from fastrl.linalg.rounding import improves
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual
from fastrl.models.sparse.operator import SparseOperator

_DEPTH = 10  # entries that a thread has in flight at once
_STAGE = _DEPTH * BLOCK


class _Matrix:
    def __init__(self, rows: Rows) -> None:
        self.n_rows = len(rows.starts) - 1
        self.arrays = tuple(map(to_card, rows))
        self.length = len(rows.columns) / self.n_rows

    def lanes(self, share: int) -> int:
        """Threads to a row, as a power of two, so that each takes about `share` entries."""
        return min(math.ceil(math.log2(max(self.length / share, 1))), BLOCK.bit_length() - 1)

    def follow(self, chosen: Ints, rewards: Floats, discount: float, values: Floats, out: Floats) -> None:
        lanes = self.lanes(3)
        launch(_follow, -(-(len(out) << lanes) // BLOCK), lanes, *self.arrays, chosen, rewards, discount, values, out)


class SparseOnCard(BellmanOperator):
    """Shared rows are multiplied first. Each pair is then a row with one entry: its product."""

    space: CardSpace

    def __init__(self, host: SparseOperator) -> None:
        self.host, pairs = host, host.pairs
        self.n_states, self.discount, self.rounding, self.team = host.n_states, host.discount, host.rounding, host.team
        self.work, self.policy_work = host.work / 50, host.policy_work / 25
        size = sum(part.nbytes for part in (*pairs.rows, pairs.rewards)) + 16 * len(pairs.row) + 32 * self.n_states
        require_card_memory(size, f"a model of {len(pairs.rows.columns):,} transitions")
        self.space = CardSpace(self.n_states)
        self._first, self._rewards, self._rows = to_card(pairs.first), to_card(pairs.rewards), _Matrix(pairs.rows)
        self._shared = None
        if count := len(pairs.row):
            self._shared, xp = self._rows, self.space.xp
            self._rows = _Matrix(Rows(np.arange(count + 1, dtype=np.uint32), pairs.row, np.ones(count)))
            self._every = xp.arange(self._shared.n_rows, dtype=np.uint32)
            self._products, self._nothing = xp.zeros((2, self._shared.n_rows))
        self._lanes = self._rows.lanes(_DEPTH)
        self._group = max(1, (BLOCK >> self._lanes) * self.n_states // len(pairs.rewards))  # states to a block

    def first_policy(self) -> Ints:
        return self._first[:-1].copy()

    def _operand(self, values: Floats) -> Floats:
        if self._shared is None:
            return values
        self._shared.follow(self._every, self._nothing, 1.0, values, self._products)
        return self._products

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        model = self._first, self._rewards, *self._rows.arrays, self.discount
        vectors = self._operand(values), out, policy, self.space.counters
        launch(_improve, -(-self.n_states // self._group), self._group, self._lanes, *model, *vectors)
        return self.space.change(values, out, greedy=True)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        chosen = policy.copy()

        def chain(values: Floats, out: Floats) -> Residual:
            self._rows.follow(chosen, self._rewards, self.discount, self._operand(values), out)
            return self.space.change(values, out)

        return chain

    def action_ids(self, policy: Ints) -> Ints:
        return self.host.action_ids(policy)

    def encode(self, actions: Ints) -> Ints:
        return to_card(self.host.encode(actions))


@gpu_kernel
def _improve(
    group: int,
    lanes: int,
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
    """A block takes `group` states. It streams their entries, in order and whatever the row lengths,
    into shared memory as products. Then 2**lanes threads add up each row, and one maximises for each state."""
    products = cuda.shared.array(_STAGE, np.float64)
    sums = cuda.shared.array(BLOCK, np.float64)  # the simulator tells shared arrays apart by their line
    thread, width = cuda.threadIdx.x, 1 << lanes
    first_state = cuda.blockIdx.x * group
    last_state = min(first_state + group, len(out))
    state, own_first, own_last, kept = first_state + thread, 0, 0, 0
    if state < last_state:
        own_first, own_last, kept = signed(first[state]), signed(first[state + 1]), signed(policy[state])
    best, held, choice, last_pair = -math.inf, -math.inf, kept, signed(first[last_state])
    for window in range(signed(first[first_state]), last_pair, BLOCK >> lanes):
        window_end, pair = min(window + (BLOCK >> lanes), last_pair), window + (thread >> lanes)
        begin, end, total, reward = 0, 0, 0.0, 0.0
        if pair < window_end:
            begin, end, reward = signed(starts[pair]), signed(starts[pair + 1]), rewards[pair]
        last_entry = signed(starts[window_end])
        for stage in range(signed(starts[window]), last_entry, _STAGE):
            for step in range(_DEPTH):  # no branch, so that the loads overlap
                entry = unsigned(min(stage + step * BLOCK + thread, last_entry - 1))
                products[step * BLOCK + thread] = weights[entry] * values[columns[entry]]
            cuda.syncthreads()
            at, stop = max(begin - stage, 0) + (thread & (width - 1)), min(end - stage, _STAGE)
            while at < stop:
                total, at = total + products[np.uint32(at)], at + width
            cuda.syncthreads()
        if lanes:
            products[thread] = total
            cuda.syncthreads()
            if thread & (width - 1) == 0:
                for lane in range(1, width):
                    total += products[thread + lane]
        sums[thread] = reward + discount * total
        cuda.syncthreads()
        for own in range(max(own_first, window), min(own_last, window_end)):
            value = sums[np.uint32((own - window) << lanes)]
            if value > best:
                best, choice = value, own
            if own == kept:
                held = value
    if state < last_state:
        out[state] = best
        if improves(best, held):
            policy[state] = choice
            add_count(counters, 1)


@gpu_kernel
def _follow(
    lanes: int,
    starts: Ints,
    columns: Ints,
    weights: Floats,
    chosen: Ints,
    rewards: Floats,
    discount: float,
    values: Floats,
    out: Floats,
) -> None:
    sums, thread, width = cuda.shared.array(BLOCK, np.float64), cuda.threadIdx.x, 1 << lanes
    state, lane, total = cuda.grid(1) >> lanes, thread & (width - 1), 0.0
    if state < len(out):
        entry, stop = signed(starts[chosen[state]]) + lane, signed(starts[chosen[state] + 1])
        while entry < stop:
            total, entry = total + weights[entry] * values[columns[entry]], entry + width
    sums[thread] = total
    cuda.syncthreads()
    if state < len(out) and lane == 0:
        for other in range(1, width):
            total += sums[thread + other]
        out[state] = rewards[chosen[state]] + discount * total
