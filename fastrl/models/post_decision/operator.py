"""Bellman backups of a post-decision model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Floats, Ints, index_type
from fastrl.core.memory import require_memory
from fastrl.core.threads import SERIAL_WORK, Team
from fastrl.linalg.csr import Rows, expectation
from fastrl.linalg.rounding import Rounding, improves
from fastrl.linalg.space import Space
from fastrl.models.factors import Factor
from fastrl.models.operator import NO_RESIDUAL, BellmanOperator, PolicyOperator, Residual, accumulate, policy_type
from fastrl.models.post_decision.decisions import Bonus, Decisions
from fastrl.models.post_decision.expectation import Expectation, buffer_sizes, plan_stages
from fastrl.models.sparse.operator import look_up

_TILE = 1024  # states that meet every action while they are in the first-level cache
_SHORTEST_RUN = 12  # on average; shorter runs are slower than reading the tables
_STILL, _SLIDING, _SCATTERED = 0, 1, 2


class Runs(NamedTuple):
    """Stretches of a tile over which an action earns one reward and its post-decision state stands
    still or slides along with the state, so that the maximum vectorises. Unavailable ones are left out."""

    first: Ints  # by tile * actions + action
    table: Ints  # rows of (start, stop, kind), within the tile


class PostDecisionOperator(BellmanOperator):
    """A policy is each state's action id."""

    def __init__(
        self,
        decisions: Decisions,
        bonus: Bonus,
        factors: Sequence[Factor],
        discount: float,
        rounding: Rounding,
        team: Team,
    ) -> None:
        self.decisions, self.bonus, self.discount, self.rounding, self.team = decisions, bonus, discount, rounding, team
        (n_outer, self._n_actions), n_inner = decisions.outer_index.shape, decisions.inner_index.shape[1]
        self.n_states, self._n_post = n_outer * n_inner, len(bonus.outer) * len(bonus.inner)
        share = self.n_states / math.prod(factor.n_columns for factor in factors)
        scratch = 8 * share * sum(buffer_sizes(plan_stages(factors), math.prod(factor.n_rows for factor in factors)))
        require_memory(66 * self.n_states + scratch, f"solving {self.n_states:,} states")
        self.space = Space(self.n_states)
        self._factors = factors
        self._expect = self._new_expectation()
        self._runs = _find_runs(decisions)
        self._n_tiles = n_outer * math.ceil(n_inner / _TILE)
        self._choice_work = self.n_states * (4 + 0.3 * self._n_actions)
        self.work = self._expect.work + self._n_post + self._choice_work
        # A policy reaches few of the post-decision states if there are many. Then only theirs are computed.
        self._picked = self._expect.lone_rows if self._n_post > 4 * self.n_states else None
        share = 1.0 if self._picked is None else 3 * self.n_states / self._n_post
        self.policy_work = share * self._expect.work + 2.0 * self.n_states
        self._fixed: tuple[Ints, Floats] | None = None

    def _new_expectation(self, exact: Expectation | None = None) -> Expectation:
        return Expectation(self._factors, self.team, exact)

    def _agree(self, change: Residual) -> Residual:
        """The change over all states, where these are only some."""
        return change

    def _merged(self, pieces: list[Any]) -> Residual:
        return self._agree(Residual.merge(pieces))

    def first_policy(self) -> Ints:
        return np.zeros(self.n_states, policy_type(self._n_actions))

    def post_values(self, values: Floats) -> Floats:
        """The value of each post-decision state, its own reward included."""
        after = self._expect(values)
        self.team.map(_settle, len(after), len(after), self.bonus, self.discount, after)
        return after

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        def choose(start: int, stop: int, after: Floats) -> tuple[float, float, float, int]:
            best, choice = np.empty(_TILE), np.empty(_TILE)
            return _choose(start, stop, self.decisions, self._runs, after, values, out, policy, best, choice)

        return self._merged(self.team.map(choose, self._n_tiles, self._choice_work, self.post_values(values)))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        size = self.n_states
        index, rewards = self._fixed = self._fixed or (np.empty(size, index_type(self._n_post)), np.empty(size))
        self.team.map(_fix, size, 5.0 * size, self.decisions, self.bonus, policy, index, rewards)
        if self._picked is not None:
            model = (
                self._picked,
                next(f.n_columns for f in self._factors if f.rows is not None),
                index,
                rewards,
                self.discount,
            )
            return lambda values, out: self._merged(self.team.map(_follow, size, self.policy_work, *model, values, out))
        return lambda values, out: self._merged(
            self.team.map(look_up, size, 2.0 * size, index, rewards, self.discount, self._expect(values), values, out)
        )

    def approximate(self, chain: PolicyOperator) -> PolicyOperator:
        """After one exact backup, each change is discount * P times the one before. Only the changes
        are carried on, less a constant and in single precision, so the error is small beside them."""
        if not self._expect.is_dense or self._expect.work < SERIAL_WORK or self._fixed is None:
            return chain
        (expect, steps), index, size = self._rough, self._fixed[0], self.n_states
        level = scale = 0.0  # the last change was level + scale * steps

        def rough(values: Floats, out: Floats) -> Residual:
            nonlocal level, scale
            if scale == 0:
                change = chain(values, out)
                level, scale = change.least, change.span
                self.team.map(_start_steps, size, size, values, out, level, scale, steps)
                return change
            expected = expect(steps)
            centre = np.float32(self._agree(Residual(float(expected[index[size // 2]]), 0.0)).least)
            level, scale = self.discount * (level + scale * float(centre)), self.discount * scale
            arguments = index, expected, centre, level, scale, steps, values, out
            least, greatest, *_ = self._merged(self.team.map(_next_steps, size, 2.0 * size, *arguments))
            return Residual(level + scale * least, level + scale * greatest)

        return rough

    @cached_property
    def _rough(self) -> tuple[Expectation, Floats]:
        return self._new_expectation(self._expect), np.empty(self.n_states, np.float32)


def _find_runs(decisions: Decisions) -> Runs:
    n_actions, n_inner = decisions.inner_index.shape
    groups = n_actions * math.ceil(n_inner / _TILE)
    room = groups * (min(n_inner, _TILE) // _SHORTEST_RUN + 2)
    runs = Runs(np.zeros(groups + 1, np.int64), np.empty((room, 3), np.uint16))
    _fill_runs(decisions.inner_index, decisions.inner_reward, runs)
    return runs


@kernel
def _fill_runs(index: Ints, reward: Floats, runs: Runs) -> None:
    count = group = 0
    for first in range(0, index.shape[1], _TILE):
        last = min(first + _TILE, index.shape[1])
        for action in range(len(index)):
            posts, rewards, start = index[action], reward[action], first
            while start < last:
                stop = start + 1
                step = _STILL if stop < last and posts[stop] == posts[start] else _SLIDING
                while stop < last and rewards[stop] == rewards[start]:
                    if rewards[stop] > -np.inf and posts[stop] != posts[stop - 1] + step:
                        break
                    stop += 1
                if rewards[start] > -np.inf:
                    if count - runs.first[group] > (last - first) // _SHORTEST_RUN + 1:
                        count = runs.first[group]
                        start, stop, step = first + runs.table[count, 0], last, _SCATTERED
                        while rewards[stop - 1] == -np.inf:
                            stop -= 1
                    runs.table[count, 0], runs.table[count, 1], runs.table[count, 2] = start - first, stop - first, step
                    count += 1
                    if step == _SCATTERED:
                        break
                start = stop
            group += 1
            runs.first[group] = count


@kernel
def _settle(start: int, stop: int, bonus: Bonus, discount: float, after: Floats) -> None:
    while start < stop:
        outer, inner = divmod(start, len(bonus.inner))
        length, reward = min(stop - start, len(bonus.inner) - inner), bonus.outer[outer]
        target, rewards = after[start:], bonus.inner[inner:]
        for offset in range(length):
            target[offset] = (reward + rewards[offset]) + discount * target[offset]
        start += length


@inline
def _offer(best: Floats, choice: Floats, at: int, value: float, action: int) -> None:
    """Adding 0.0 keeps LLVM from making these masked stores, which take twice as long."""
    held, chosen, label = best[at], choice[at], float(action)
    best[at], choice[at] = (value if value > held else held) + 0.0, (label if value > held else chosen) + 0.0


@kernel
def _choose(
    start: int,
    stop: int,
    tables: Decisions,
    runs: Runs,
    after: Floats,
    values: Floats,
    out: Floats,
    policy: Ints,
    best: Floats,
    choice: Floats,
) -> tuple[float, float, float, int]:
    n_actions, n_inner = tables.inner_index.shape
    change, switched = NO_RESIDUAL, 0
    for piece in range(start, stop):
        outer, tile = divmod(piece, (n_inner + _TILE - 1) // _TILE)
        first, bases, base_rewards = np.uint64(tile * _TILE), tables.outer_index[outer], tables.outer_reward[outer]
        length = np.uint64(min(_TILE, n_inner - tile * _TILE))
        for at in range(length):
            best[at], choice[at] = -np.inf, 0
        for action in range(n_actions):
            base, base_reward = np.uint64(bases[action]), base_rewards[action]
            if base_reward == -np.inf:
                continue
            posts, rewards = tables.inner_index[action], tables.inner_reward[action]
            for run in range(runs.first[tile * n_actions + action], runs.first[tile * n_actions + action + 1]):
                begin, end, kind = np.uint64(runs.table[run, 0]), np.uint64(runs.table[run, 1]), runs.table[run, 2]
                post, reward = base + np.uint64(posts[first + begin]), base_reward + rewards[first + begin]
                if kind == _SLIDING:
                    for at in range(begin, end):
                        _offer(best, choice, at, reward + after[post + (at - begin)], action)
                elif kind == _STILL:
                    value = reward + after[post]
                    for at in range(begin, end):
                        _offer(best, choice, at, value, action)
                else:
                    for at in range(begin, end):
                        value = (base_reward + rewards[first + at]) + after[base + np.uint64(posts[first + at])]
                        _offer(best, choice, at, value, action)
        for at in range(length):
            state, inner = np.uint64(outer * n_inner) + first + at, first + at
            kept = policy[state]
            if choice[at] != kept:
                held = base_rewards[kept] + tables.inner_reward[kept, inner]
                if improves(best[at], held + after[bases[kept] + tables.inner_index[kept, inner]]):
                    policy[state] = choice[at]
                    switched += 1
            out[state] = best[at]
            change = accumulate(change, values[state], best[at])
    return change[0], change[1], change[2], switched


@kernel
def _fix(start: int, stop: int, tables: Decisions, bonus: Bonus, policy: Ints, index: Ints, rewards: Floats) -> None:
    n_inner, width = tables.inner_index.shape[1], np.uint64(len(bonus.inner))
    outer, inner = divmod(start, n_inner)
    for state in range(start, stop):
        action = policy[state]
        index[state] = post = np.uint64(tables.outer_index[outer, action] + tables.inner_index[action, inner])
        reward = tables.outer_reward[outer, action] + tables.inner_reward[action, inner]
        rewards[state] = reward + (bonus.outer[post // width] + bonus.inner[post % width])
        outer, inner = (outer + 1, 0) if inner + 1 == n_inner else (outer, inner + 1)


@kernel
def _follow(
    start: int,
    stop: int,
    rows: Rows,
    width: int,
    index: Ints,
    rewards: Floats,
    discount: float,
    values: Floats,
    out: Floats,
) -> tuple[float, float]:
    change, height = NO_RESIDUAL, len(rows.starts) - 1
    for state in range(start, stop):
        outer, row = divmod(index[state], height)
        out[state] = rewards[state] + discount * expectation(rows, row, values[outer * width :])
        change = accumulate(change, values[state], out[state])
    return change[0], change[1]


@kernel
def _start_steps(start: int, stop: int, values: Floats, out: Floats, level: float, scale: float, steps: Floats) -> None:
    for state in range(np.uint64(start), np.uint64(stop)):
        steps[state] = (out[state] - values[state] - level) / scale


@kernel
def _next_steps(
    start: int,
    stop: int,
    index: Ints,
    expected: Floats,
    centre: float,
    level: float,
    scale: float,
    steps: Floats,
    values: Floats,
    out: Floats,
) -> tuple[float, float]:
    least = greatest = expected[index[start]] - centre
    for state in range(np.uint64(start), np.uint64(stop)):
        step = expected[index[state]] - centre
        steps[state], out[state] = step, values[state] + (level + scale * step)
        least, greatest = min(least, step), max(greatest, step)
    return least, greatest
