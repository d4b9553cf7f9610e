"""Drawing the transitions of a post-decision model, one axis at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Ints, signed, unsigned
from fastrl.experiments.random import Stream
from fastrl.linalg.csr import Rows
from fastrl.models.model import Sampler
from fastrl.models.post_decision.budgets import Budgets
from fastrl.models.post_decision.monotone_search import decision
from fastrl.models.post_decision.tables import Decisions, PostDecisionDynamics, PostRewards
from fastrl.models.rows import read_matrix
from fastrl.models.sampling import draw_entry

_FIRST_ROW, _N_ROWS, _N_COLUMNS = range(3)


@compiled
class _ByTables(NamedTuple):
    tables: Decisions

    def decide(self, state: int, action: int) -> tuple[int, float]:
        """The post-decision state and the reward."""
        tables = self.tables
        outer, inner = divmod(signed(state), tables.inner_index.shape[1])
        post_state = tables.outer_index[outer, action] + signed(tables.inner_index[action, inner])
        return post_state, tables.outer_reward[outer, action] + tables.inner_reward[action, inner]


@compiled
class _ByBudgets(NamedTuple):
    budgets: Budgets

    def decide(self, state: int, action: int) -> tuple[int, float]:
        post_state, reward = decision(self.budgets, unsigned(state), unsigned(action))
        return signed(post_state), reward


@compiled
class _FactorSampler(NamedTuple):
    decisions: _ByTables | _ByBudgets
    post_rewards: PostRewards
    factors: Rows  # one below the other
    layout: Ints  # by factor: its _FIRST_ROW there, its _N_ROWS and its _N_COLUMNS

    def sample(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        post_state, reward = self.decisions.decide(state, action)
        post_outer, post_inner = divmod(post_state, len(self.post_rewards.inner))
        reward += self.post_rewards.outer[post_outer] + self.post_rewards.inner[post_inner]

        next_state = 0
        stride = 1
        for axis in range(len(self.layout) - 1, -1, -1):  # the last axis is the lowest digit
            post_state, row = divmod(post_state, self.layout[axis, _N_ROWS])
            entry = draw_entry(self.factors, self.layout[axis, _FIRST_ROW] + row, rng)
            next_state += stride * signed(self.factors.columns[entry])
            stride *= self.layout[axis, _N_COLUMNS]
        return unsigned(next_state), reward


def post_decision_sampler(dynamics: PostDecisionDynamics) -> Sampler:
    from scipy import sparse

    heights = np.array([factor.n_rows for factor in dynamics.factors])
    widths = np.array([factor.n_columns for factor in dynamics.factors])
    diagonal = sparse.block_diag([factor.to_scipy() for factor in dynamics.factors], format="csr")
    rows, _ = read_matrix(diagonal, "chance")
    # Move each block back to the left edge, so that a column is a coordinate.
    shift_by_row = np.repeat(np.cumsum(widths) - widths, heights)
    columns = rows.columns - np.repeat(shift_by_row, np.diff(rows.starts))
    stacked = rows._replace(columns=columns.astype(np.uint32))
    layout = np.column_stack([np.cumsum(heights) - heights, heights, widths])
    decisions = dynamics.decisions
    deciding = _ByBudgets(decisions) if isinstance(decisions, Budgets) else _ByTables(decisions)
    return _FactorSampler(deciding, dynamics.post_rewards, stacked, layout)
