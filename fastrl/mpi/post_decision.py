"""Post-decision models, with the grid of values cut into slabs along its first axis.

See the grid as a matrix, with a row for each point of the first axis. Chance on the other axes acts
within a slab. For the first axis, the ranks trade rows for columns a cache-sized strip at a time,
multiply, and send each rank the post-decision rows that its decisions can reach.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fastrl.core.arrays import Floats, Ints, index_type
from fastrl.core.threads import Team
from fastrl.models.operator import Residual
from fastrl.models.post_decision.expectation import AxisByAxis, Expectation
from fastrl.models.post_decision.factors import Factor
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.post_decision.operator import PostDecisionOperator
from fastrl.models.post_decision.tables import Decisions, PostRewards
from fastrl.mpi.agreement import require_same_model
from fastrl.mpi.space import RankSpace
from fastrl.mpi.world import RANK, RANKS, WORLD, over_all_ranks, split_evenly

_STRIP = 2**17  # entries
_NARROWEST_STRIP = 64  # columns, where there are so many for each rank


class PostDecisionOnRanks(PostDecisionOperator):
    """The usual operator on the tables of one slab, with an expectation that all ranks take together."""

    def __init__(self, model: PostDecisionMDP, team: Team) -> None:
        require_same_model(model)
        whole = model.dynamics
        n_rows = whole.factors[0].n_columns
        self._slab_edges = split_evenly(n_rows, "points on the first axis")
        space = RankSpace(self._slab_edges * (model.n_states // n_rows))

        row_size = math.prod(model.post_shape[1:])
        decisions, reach = _within_reach(_tables_of(whole.tabulated_decisions("mpi"), space.states), row_size)
        post_rewards = _post_rewards_of(whole.post_rewards, reach, row_size)
        self._reaches: list[range] = WORLD.allgather(reach)
        super().__init__(whole._replace(decisions=decisions, post_rewards=post_rewards), model.discount, team)

        # Solvers see the whole model, and must plan alike on every rank.
        self.n_states = model.n_states
        self.space = space
        self.policy_row_length = 0
        self.work = space.max(self.work)
        self.policy_work = space.max(self.policy_work)

    def _new_expectation(self) -> Expectation:
        return _ExpectationOnRanks(self._factors, self._slab_edges, self._reaches, self.team)

    def _over_all_states(self, residual: Residual) -> Residual:
        return over_all_ranks(residual)


class _ExpectationOnRanks:
    """From the values of this rank's slab to the expectations of the post-decision rows that it reaches.

    Given the `exact` one, it is its single-precision twin.
    """

    last_axis_factor: Factor | None = None

    def __init__(
        self,
        factors: Sequence[Factor],
        slab_edges: Ints,
        reaches: list[range],
        team: Team,
        exact: _ExpectationOnRanks | None = None,
    ) -> None:
        self._arguments = factors, slab_edges, reaches, team
        first_factor, *other_factors = factors
        heights = np.diff(slab_edges)
        height = int(heights[RANK])
        self._n_columns = math.prod(factor.n_rows for factor in other_factors)
        cache_sized = max(_NARROWEST_STRIP, _STRIP // max(first_factor.n_rows, first_factor.n_columns))
        width = min(math.ceil(self._n_columns / RANKS), cache_sized)
        self._width = width

        # The counts and offsets of the two exchanges, by rank.
        self._slab_counts = width * heights
        self._reach_layout = [width * len(reach) for reach in reaches], [width * reach.start for reach in reaches]

        n_reached = len(reaches[RANK])
        size = n_reached * self._n_columns
        self._within_slab: AxisByAxis
        self._across_slabs: AxisByAxis
        self._out: Floats
        if exact is None:
            self._within_slab = AxisByAxis([Factor.identity(height), *other_factors], team)
            self._across_slabs = AxisByAxis([first_factor, Factor.identity(width)], team)
            self._out = np.empty(size)
        else:
            self._within_slab = exact._within_slab.in_single_precision()
            self._across_slabs = exact._across_slabs.in_single_precision()
            self._out = exact._out.view(np.float32)[:size]
        self._sent = np.zeros((RANKS, height, width), self._out.dtype)
        self._strip = np.empty(first_factor.n_columns * width, self._out.dtype)
        self._returned = np.empty((RANKS, n_reached, width), self._out.dtype)

        self.is_dense = all(factor.rows is None for factor in factors)
        strips_work = self._across_slabs.work * self._n_columns / width / RANKS
        self.work: float = max(WORLD.allgather(self._within_slab.work)) + strips_work

    def spare_vectors(self, size: int) -> list[Floats]:
        return list(np.empty((2, size), np.float32))

    def in_single_precision(self) -> _ExpectationOnRanks:
        return _ExpectationOnRanks(*self._arguments, exact=self)

    def __call__(self, values: Floats) -> Floats:
        width = self._width
        slab = self._within_slab(values).reshape(-1, self._n_columns)
        out = self._out.reshape(-1, self._n_columns)
        for start in range(0, self._n_columns, RANKS * width):
            # Each rank takes one strip of columns. The last strips may be narrower, or empty.
            strips = [slice(start + rank * width, start + (rank + 1) * width) for rank in range(RANKS)]
            for sent, strip in zip(self._sent, strips, strict=True):
                part = slab[:, strip]
                sent[:, : part.shape[1]] = part
            WORLD.Alltoallv(self._sent, [self._strip, self._slab_counts])
            WORLD.Alltoallv([self._across_slabs(self._strip), self._reach_layout], self._returned)
            for returned, strip in zip(self._returned, strips, strict=True):
                part = out[:, strip]
                part[:] = returned[:, : part.shape[1]]
        return self._out


def _tables_of(whole: Decisions, states: range) -> Decisions:
    """The decisions of a range of states. If it does not consist of whole outer indices, it becomes one."""
    n_inner = whole.n_inner
    if states.start % n_inner == 0 and states.stop % n_inner == 0:
        own = slice(states.start // n_inner, states.stop // n_inner)
        return whole._replace(outer_index=whole.outer_index[own], outer_reward=whole.outer_reward[own])
    actions = np.arange(whole.n_actions)[:, None]
    post_states, rewards = whole.of(np.arange(states.start, states.stop), actions)
    one_outer = (1, whole.n_actions)
    return Decisions(np.zeros(one_outer, np.int64), np.zeros(one_outer), post_states, rewards)


def _within_reach(tables: Decisions, row_size: int) -> tuple[Decisions, range]:
    """The same decisions, numbered from the first post-decision row that they reach, and those rows.

    An unavailable decision gets index 0, so that kernels can still read every entry safely.
    """
    is_inner_offered = tables.inner_reward > -np.inf
    is_outer_offered = (tables.outer_reward > -np.inf) & is_inner_offered.any(axis=1)
    is_inner_offered &= is_outer_offered.any(axis=0, keepdims=True).T

    # Move each action's least inner index into the outer ones, so that none falls below 0 later.
    inner = tables.inner_index
    least = np.where(is_inner_offered, inner, inner.max()).min(axis=1).astype(np.int64)
    inner = np.where(is_inner_offered, inner - least[:, None], 0)
    outer = tables.outer_index + least

    lowest = int(outer[is_outer_offered].min())
    highest = int((outer + inner.max(axis=1))[is_outer_offered].max())
    reach = range(lowest // row_size, highest // row_size + 1)
    renumbered = Decisions(
        outer_index=np.where(is_outer_offered, outer - reach.start * row_size, 0),
        outer_reward=np.where(is_outer_offered, tables.outer_reward, -np.inf),
        inner_index=np.ascontiguousarray(inner, index_type(len(reach) * row_size)),
        inner_reward=np.ascontiguousarray(tables.inner_reward),
    )
    return renumbered, reach


def _post_rewards_of(whole: PostRewards, rows: range, row_size: int) -> PostRewards:
    start = rows.start * row_size
    stop = rows.stop * row_size
    n_inner = len(whole.inner)
    if row_size % n_inner == 0:
        return whole._replace(outer=whole.outer[start // n_inner : stop // n_inner])
    return PostRewards(np.zeros(1), whole.of(np.arange(start, stop)))
