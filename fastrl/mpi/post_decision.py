"""Post-decision models, with the grid of values cut into slabs along its first axis.

Chance on the other axes acts within a slab. For the first axis, the ranks trade rows for columns a
cache-sized strip at a time, multiply, and send each rank the rows that its decisions can reach.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, index_type
from fastrl.core.threads import Team
from fastrl.linalg.space import Space
from fastrl.models.factors import Factor
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual
from fastrl.models.post_decision.decisions import Bonus, Decisions
from fastrl.models.post_decision.expectation import Expectation
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.post_decision.operator import PostDecisionOperator
from fastrl.mpi.space import RankSpace
from fastrl.mpi.world import RANK, RANKS, WORLD, edges

_STRIP = 2**17  # entries


class _SharedExpectation(Expectation):
    _within: Expectation
    _across: Expectation

    def __init__(
        self, factors: Sequence[Factor], slabs: Ints, reach: Ints, team: Team, exact: _SharedExpectation | None = None
    ) -> None:
        first, height, self._reach = factors[0], int(slabs[RANK + 1] - slabs[RANK]), reach
        self._columns, self._heights = math.prod(factor.n_rows for factor in factors[1:]), np.diff(slabs)
        self._width = width = min(-(-self._columns // RANKS), max(64, _STRIP // max(first.n_rows, first.n_columns)))
        self._within = Expectation([Factor(height, height), *factors[1:]], team, exact and exact._within)
        self._across = Expectation([first, Factor(width, width)], team, exact and exact._across)
        self.is_dense, dtype = all(factor.rows is None for factor in factors), np.float32 if exact else np.float64
        self.work = max(WORLD.allgather(self._within.work)) + self._across.work * self._columns / width / RANKS
        rows = int(reach[RANK, 1] - reach[RANK, 0])
        self._packed, self._strip = np.zeros((RANKS, height, width), dtype), np.empty(first.n_columns * width, dtype)
        self._returned = np.empty((RANKS, rows, width), dtype)
        self._out: Floats = exact._out.view(dtype)[: rows * self._columns] if exact else np.empty(rows * self._columns)

    def __call__(self, values: Floats) -> Floats:
        width, reach = self._width, self._reach
        partial, out = self._within(values).reshape(-1, self._columns), self._out.reshape(-1, self._columns)
        for start in range(0, self._columns, RANKS * width):
            strips = [slice(start + rank * width, start + (rank + 1) * width) for rank in range(RANKS)]
            for packed, strip in zip(self._packed, strips, strict=True):
                packed[:, : partial[:, strip].shape[1]] = partial[:, strip]
            WORLD.Alltoallv(self._packed, [self._strip, width * self._heights])
            WORLD.Alltoallv(
                [self._across(self._strip), (width * (reach[:, 1] - reach[:, 0]), width * reach[:, 0])], self._returned
            )
            for returned, strip in zip(self._returned, strips, strict=True):
                out[:, strip] = returned[:, : out[:, strip].shape[1]]
        return self._out


class _Slab(PostDecisionOperator):
    """One rank's states, whose expectation is a collective."""

    def __init__(self, model: PostDecisionMDP, slabs: Ints, space: RankSpace, team: Team) -> None:
        row = math.prod(model.post_shape[1:])
        decisions, first, last = _own_decisions(model.decisions, space.own, row)
        self._slabs, self._reach = slabs, np.array(WORLD.allgather((first, last)))
        bonus, width = model.bonus, len(model.bonus.inner)
        if row % width == 0:
            bonus = bonus._replace(outer=bonus.outer[first * row // width : last * row // width])
        else:
            bonus = Bonus(np.zeros(1), bonus.of(np.arange(first * row, last * row)))
        super().__init__(decisions, bonus, model.factors, model.discount, model.rounding, team)

    def _new_expectation(self, exact: Any = None) -> Expectation:
        return _SharedExpectation(self._factors, self._slabs, self._reach, self.team, exact)

    def _agree(self, change: Residual) -> Residual:
        return Residual.merge(WORLD.allgather(tuple(change)))


def _own_decisions(whole: Decisions, own: slice, row: int) -> tuple[Decisions, int, int]:
    """The tables of some states, pointing into the post-decision rows that they reach: `first` to `last` - 1."""
    n_actions, width = whole.inner_index.shape
    if own.start % width == own.stop % width == 0:
        outer, inner = (table[own.start // width : own.stop // width] for table in whole[:2]), whole[2:]
        bases, base_rewards, posts, rewards = *outer, *inner
    else:
        posts, rewards = whole.of(np.arange(own.start, own.stop), np.arange(n_actions)[:, None])
        bases, base_rewards = np.zeros((1, n_actions), np.int64), np.zeros((1, n_actions))
    offered = (base_rewards > -np.inf) & (rewards > -np.inf).any(axis=1)
    usable = (rewards > -np.inf) & offered.any(axis=0, keepdims=True).T
    least = np.where(usable, posts, posts.max()).min(axis=1).astype(np.int64)
    posts, bases = np.where(usable, posts - least[:, None], 0), bases + least
    first, last = int(bases[offered].min()) // row, int((bases + posts.max(axis=1))[offered].max()) // row + 1
    posts = np.ascontiguousarray(posts, index_type((last - first) * row))
    return (
        Decisions(
            np.where(offered, bases - first * row, 0),
            np.where(offered, base_rewards, -np.inf),
            posts,
            np.ascontiguousarray(rewards),
        ),
        first,
        last,
    )


class PostDecisionOnRanks(BellmanOperator):
    def __init__(self, model: PostDecisionMDP, team: Team) -> None:
        self.n_states, self.discount, self.rounding, self.team = model.n_states, model.discount, model.rounding, team
        slabs = edges(model.factors[0].n_columns, "points on the first axis")
        self.space: Space = RankSpace(slabs * (model.n_states // slabs[-1]))
        self._slab = _Slab(model, slabs, self.space, team)
        self.work, self.policy_work = self.space.max(self._slab.work), self.space.max(self._slab.policy_work)

    def first_policy(self) -> Ints:
        return self._slab.first_policy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        return self._slab.greedy_backup(values, out, policy)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        return self._slab.policy_operator(policy)

    def approximate(self, chain: PolicyOperator) -> PolicyOperator:
        return self._slab.approximate(chain)
