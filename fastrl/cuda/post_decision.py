"""Bellman backups of a post-decision model on the card. Dense factors go through cuBLAS."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import Team
from fastrl.cuda.memory import REWARD_COPIES, open_space, shared_copy
from fastrl.cuda.runtime import (
    BLOCK,
    blocks_covering,
    blocks_striding,
    cuda,
    gpu_inline,
    gpu_kernel,
    launch,
    to_card,
)
from fastrl.cuda.space import CardSpace, add_count
from fastrl.linalg.rounding import improves
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual, policy_type
from fastrl.models.post_decision.expectation import Stage, buffer_sizes, plan_stages, stage_outputs
from fastrl.models.post_decision.factors import NEGLIGIBLE, Factor
from fastrl.models.post_decision.model import PostDecisionMDP

_BATCH = 2**27  # entries in one call to cuBLAS, which caps CuPy's temporaries

# Nanoseconds, with the whole card at work: estimates, not measurements.
_ENTRY_WORK = 0.02  # to write one entry of a stage or of the values
_PAIR_WORK = 0.005


class PostDecisionOnCard(BellmanOperator):
    space: CardSpace

    def __init__(self, model: PostDecisionMDP, team: Team) -> None:
        self.n_states = model.n_states
        self.discount = model.discount
        self.rounding = model.rounding
        self.team = team
        self._policy_type = policy_type(model.n_actions)
        decisions = model.dynamics.tabulated_decisions("cuda")
        post_rewards = model.dynamics.post_rewards

        factors = model.dynamics.factors
        reward_bytes = sum(table.nbytes for table in (*decisions, *post_rewards))
        table_bytes = _Expectation.bytes_for(factors) + REWARD_COPIES * reward_bytes
        self.space = open_space(self.n_states, table_bytes, f"solving {self.n_states:,} states")

        self._expectation = shared_copy(factors, lambda: _Expectation(factors, self.space))
        self._post_value_buffer = self._expectation.buffers[0][: math.prod(model.post_shape)]
        self._decisions = tuple(map(to_card, decisions))
        self._post_rewards = tuple(map(to_card, post_rewards))
        self._blocks = decisions.n_outer * blocks_covering(decisions.n_inner)
        self.policy_work = _ENTRY_WORK * (sum(stage.size for stage in plan_stages(factors)) + self.n_states)
        self.work = self.policy_work + _PAIR_WORK * self.n_states * model.n_actions

    def first_policy(self) -> Ints:
        return self.space.xp.zeros(self.n_states, self._policy_type)

    def _post_values(self, values: Floats) -> Floats:
        expected = self._expectation(values)
        out = self._post_value_buffer
        launch(_discount_and_add_rewards, blocks_striding(len(out)), *self._post_rewards, self.discount, expected, out)
        return out

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        post_values = self._post_values(values)
        launch(_greedy_backup, self._blocks, *self._decisions, post_values, out, policy, self.space.counters)
        return self.space.greedy_residual(values, out)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        def backup(values: Floats, out: Floats) -> Residual:
            launch(_policy_backup, self._blocks, *self._decisions, self._post_values(values), out, policy)
            return self.space.residual(values, out)

        return backup


class _Expectation:
    """From values to their expectations by post-decision state, one axis at a time."""

    def __init__(self, factors: Sequence[Factor], space: CardSpace) -> None:
        self._factors = factors  # see `shared_copy`
        self.buffers = [space.xp.empty(size) for size in buffer_sizes(factors)]
        stages = plan_stages(factors)
        outputs = stage_outputs(stages, self.buffers)
        self._products = [_Product(stage, out, space) for stage, out in zip(stages, outputs, strict=True)]

    @staticmethod
    def bytes_for(factors: Sequence[Factor]) -> int:
        sizes = buffer_sizes(factors)
        temporaries = 2 * min(max(sizes), _BATCH)  # that CuPy may make for a product
        matrices = [array for factor in factors for array in (factor.dense, *(factor.rows or ())) if array is not None]
        return 8 * (sum(sizes) + temporaries) + sum(array.nbytes for array in matrices)

    def __call__(self, values: Floats) -> Floats:
        for product in self._products:
            values = product(values)
        return values


class _Product:
    """One stage of the expectation, from a flat vector to another."""

    def __init__(self, stage: Stage, out: Floats, space: CardSpace) -> None:
        self._stage = stage
        self._out = out
        self._matmul = space.xp.matmul
        dense = stage.factor.dense
        self._dense = None if dense is None else to_card(np.where(dense < NEGLIGIBLE, 0.0, dense))
        self._rows = [to_card(part) for part in stage.factor.rows or ()]

    def __call__(self, values: Floats) -> Floats:
        values = values.reshape(self._stage.source_shape)
        if self._dense is None:
            launch(_multiply_middle_axis, blocks_striding(self._out.size), *self._rows, values, self._out)
        else:
            lines_per_batch = max(1, _BATCH // self._out[0].size)
            for first in range(0, len(values), lines_per_batch):
                batch = slice(first, first + lines_per_batch)
                self._multiply_dense(self._dense, values[batch], self._out[batch])
        return self._out.reshape(-1)

    def _multiply_dense(self, matrix: Floats, values: Floats, out: Floats) -> None:
        """out[line] = matrix @ values[line], as one plain product where it can be."""
        if self._stage.inner == 1:
            self._matmul(values[:, :, 0], matrix.T, out=out[:, :, 0])
        elif len(values) == 1:
            self._matmul(matrix, values[0], out=out[0])
        else:
            self._matmul(matrix, values, out=out)


@gpu_kernel
def _multiply_middle_axis(starts: Ints, columns: Ints, weights: Floats, values: Floats, out: Floats) -> None:
    n_rows = out.shape[1]
    n_inner = out.shape[2]
    for index in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        inner = index % n_inner
        row = index // n_inner % n_rows
        outer = index // n_inner // n_rows
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += weights[entry] * values[outer, columns[entry], inner]
        out[outer, row, inner] = total


@gpu_kernel
def _discount_and_add_rewards(
    outer_rewards: Floats, inner_rewards: Floats, discount: float, expected: Floats, post_values: Floats
) -> None:
    n_inner = unsigned(len(inner_rewards))
    for post_state in range(cuda.grid(1), len(post_values), cuda.gridsize(1)):
        reward = outer_rewards[unsigned(post_state) // n_inner] + inner_rewards[unsigned(post_state) % n_inner]
        post_values[post_state] = reward + discount * expected[post_state]


@gpu_inline
def _own_state(n_inner: int) -> tuple[int, int]:
    """This thread's outer and inner index. A block keeps to one outer, so that it skips the same actions."""
    blocks_per_outer = np.uint32((n_inner + BLOCK - 1) // BLOCK)
    block = np.uint32(cuda.blockIdx.x)
    outer = unsigned(block // blocks_per_outer)
    inner = unsigned(block % blocks_per_outer) * unsigned(BLOCK) + unsigned(cuda.threadIdx.x)
    return outer, inner


@gpu_kernel
def _greedy_backup(
    outer_index: Ints,
    outer_reward: Floats,
    inner_index: Ints,
    inner_reward: Floats,
    post_values: Floats,
    out: Floats,
    policy: Ints,
    counters: Ints,
) -> None:
    n_inner = inner_index.shape[1]
    outer, inner = _own_state(n_inner)
    if inner >= n_inner:
        return
    state = outer * unsigned(n_inner) + inner
    in_use = policy[state]
    value_in_use = -math.inf
    best = -math.inf
    best_action = 0
    for action in range(len(inner_index)):
        post_state = unsigned(outer_index[outer, action]) + unsigned(inner_index[action, inner])
        value = (outer_reward[outer, action] + inner_reward[action, inner]) + post_values[post_state]
        if value > best:
            best = value
            best_action = action
        if action == in_use:
            value_in_use = value
    out[state] = best
    if improves(best, value_in_use):
        policy[state] = best_action
        add_count(counters, 1)


@gpu_kernel
def _policy_backup(
    outer_index: Ints,
    outer_reward: Floats,
    inner_index: Ints,
    inner_reward: Floats,
    post_values: Floats,
    out: Floats,
    policy: Ints,
) -> None:
    n_inner = inner_index.shape[1]
    outer, inner = _own_state(n_inner)
    if inner >= n_inner:
        return
    state = outer * unsigned(n_inner) + inner
    action = policy[state]
    post_state = unsigned(outer_index[outer, action]) + unsigned(inner_index[action, inner])
    out[state] = (outer_reward[outer, action] + inner_reward[action, inner]) + post_values[post_state]
