"""Bellman backups of a post-decision model on the card. Dense factors go through cuBLAS."""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import Team
from fastrl.cuda.runtime import BLOCK, blocks_for, cuda, gpu_inline, gpu_kernel, launch, require_card_memory, to_card
from fastrl.cuda.space import CardSpace, add_count
from fastrl.linalg.rounding import improves
from fastrl.models.factors import NEGLIGIBLE
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual, policy_type
from fastrl.models.post_decision.expectation import Stage, buffer_sizes, plan_stages
from fastrl.models.post_decision.model import PostDecisionMDP

_BATCH = 2**27  # entries in one call to cuBLAS, which caps CuPy's temporaries


class PostDecisionOnCard(BellmanOperator):
    space: CardSpace

    def __init__(self, model: PostDecisionMDP, team: Team) -> None:
        self.n_states, self.discount, self.rounding, self.team = model.n_states, model.discount, model.rounding, team
        self._stages, self._n_post = plan_stages(model.factors), math.prod(model.post_shape)
        sizes, self._policy_type = buffer_sizes(self._stages, self._n_post), policy_type(model.n_actions)
        tables = sum(table.nbytes for table in (*model.decisions, *model.bonus))
        needed = 8 * sum(sizes) + (16 + np.dtype(self._policy_type).itemsize) * self.n_states + tables
        require_card_memory(needed, f"solving {self.n_states:,} states")
        self.space = CardSpace(self.n_states)
        self._buffers = [self.space.xp.empty(size) for size in sizes]
        self._tables, self._bonus = tuple(map(to_card, model.decisions)), tuple(map(to_card, model.bonus))
        self._factors = [_factor_on_card(stage) for stage in self._stages]
        self.policy_work = 0.02 * (sum(stage.size for stage in self._stages) + self.n_states)
        self.work = self.policy_work + 0.005 * self.n_states * model.n_actions
        n_outer, n_inner = len(model.decisions.outer_index), model.decisions.inner_index.shape[1]
        self._blocks = n_outer * -(-n_inner // BLOCK)

    def first_policy(self) -> Ints:
        return self.space.xp.zeros(self.n_states, self._policy_type)

    def _post_values(self, values: Floats) -> Floats:
        for index, ((factor, outer, inner), matrix) in enumerate(zip(self._stages, self._factors, strict=True)):
            out = self._buffers[(len(self._stages) - 1 - index) % 2][: outer * factor.n_rows * inner]
            source, target = values.reshape(outer, factor.n_columns, inner), out.reshape(outer, factor.n_rows, inner)
            if factor.dense is None:
                launch(_combine, blocks_for(len(out)), *matrix, source, target)
            else:
                self._multiply(matrix[0], source, target)
            values = out
        after = self._buffers[0][: self._n_post]
        launch(_settle, blocks_for(self._n_post), *self._bonus, self.discount, values, after)
        return after

    def _multiply(self, matrix: Floats, source: Floats, target: Floats) -> None:
        matmul, step = self.space.xp.matmul, max(1, _BATCH // target[0].size)
        for part in (slice(first, first + step) for first in range(0, len(source), step)):
            if source.shape[2] == 1:
                matmul(source[part, :, 0], matrix.T, out=target[part, :, 0])
            elif len(source[part]) == 1:
                matmul(matrix, source[part.start], out=target[part.start])
            else:
                matmul(matrix, source[part], out=target[part])

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        launch(_choose, self._blocks, *self._tables, self._post_values(values), out, policy, self.space.counters)
        return self.space.change(values, out, greedy=True)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        def chain(values: Floats, out: Floats) -> Residual:
            launch(_look_up, self._blocks, *self._tables, self._post_values(values), out, policy)
            return self.space.change(values, out)

        return chain


def _factor_on_card(stage: Stage) -> tuple[Floats, ...]:
    dense, rows = stage.factor.dense, stage.factor.rows
    return tuple(map(to_card, rows or ())) if dense is None else (to_card(np.where(dense < NEGLIGIBLE, 0.0, dense)),)


@gpu_kernel
def _combine(starts: Ints, columns: Ints, weights: Floats, values: Floats, out: Floats) -> None:
    for index in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        line, inner = index // out.shape[2], index % out.shape[2]
        outer, row, total = line // out.shape[1], line % out.shape[1], 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += weights[entry] * values[outer, columns[entry], inner]
        out[outer, row, inner] = total


@gpu_kernel
def _settle(outer: Floats, inner: Floats, discount: float, expected: Floats, after: Floats) -> None:
    width = np.uint64(len(inner))
    for post in range(cuda.grid(1), len(after), cuda.gridsize(1)):
        after[post] = (outer[np.uint64(post) // width] + inner[np.uint64(post) % width]) + discount * expected[post]


@gpu_inline
def _locate(n_inner: int) -> tuple[np.uint64, np.uint64]:
    """A block keeps to one outer index, so that its threads skip the same actions."""
    tiles, block = np.uint32((n_inner + BLOCK - 1) // BLOCK), np.uint32(cuda.blockIdx.x)
    return np.uint64(block // tiles), np.uint64(block % tiles) * np.uint64(BLOCK) + np.uint64(cuda.threadIdx.x)


@gpu_kernel
def _choose(
    bases: Ints,
    base_rewards: Floats,
    posts: Ints,
    rewards: Floats,
    after: Floats,
    out: Floats,
    policy: Ints,
    counters: Ints,
) -> None:
    outer, inner = _locate(posts.shape[1])
    if inner < posts.shape[1]:
        state = outer * np.uint64(posts.shape[1]) + inner
        best, held, kept, choice = -math.inf, -math.inf, policy[state], 0
        for action in range(len(posts)):
            post = np.uint64(bases[outer, action]) + np.uint64(posts[action, inner])
            value = (base_rewards[outer, action] + rewards[action, inner]) + after[post]
            if value > best:
                best, choice = value, action
            if action == kept:
                held = value
        out[state] = best
        if improves(best, held):
            policy[state] = choice
            add_count(counters, 1)


@gpu_kernel
def _look_up(
    bases: Ints, base_rewards: Floats, posts: Ints, rewards: Floats, after: Floats, out: Floats, policy: Ints
) -> None:
    outer, inner = _locate(posts.shape[1])
    if inner < posts.shape[1]:
        state = outer * np.uint64(posts.shape[1]) + inner
        action = policy[state]
        post = np.uint64(bases[outer, action]) + np.uint64(posts[action, inner])
        out[state] = (base_rewards[outer, action] + rewards[action, inner]) + after[post]
