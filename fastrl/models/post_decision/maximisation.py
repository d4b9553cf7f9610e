"""The best action in every state, given the value of every post-decision state.

A state's number is split into an outer and an inner part (see `Decisions`).
The inner states are cut into tiles. A tile meets one action after another, and keeps the best so
far for all its states at once, so that the maximum vectorises over the states.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.rounding import improves
from fastrl.models.operator import NO_RESIDUAL, Residual, accumulate
from fastrl.models.post_decision.sliding_maximum import SlidingMaximum, worthwhile_slides
from fastrl.models.post_decision.tables import Decisions, PostDecisionDynamics

_TILE = 1024  # states that meet every action while they are in the first-level cache
_SHORTEST_RUN = 12  # on average; shorter runs are slower than reading the tables

# Work, in rough nanoseconds.
_STATE_WORK = 4  # to store a best value and add it to the residual
_ACTION_WORK = 0.3  # for a pair in the vectorised maximum

# The kinds of run. The first two are also the step of the post-decision state along the run.
_STILL, _SLIDING, _SCATTERED = range(3)
_BEGIN, _END, _KIND = range(3)


class Runs(NamedTuple):
    """Stretches of a tile over which an action needs no table.

    Along a run the action earns one reward, and its post-decision state stands still or slides
    along with the state. Unavailable stretches are left out. Where runs would be too short, the
    action has one scattered run, which reads the tables.
    """

    actions: Ints  # that are scanned
    first: Ints  # by tile * len(actions) + the action's place there
    table: Ints  # a row for each run: its _BEGIN and _END within the tile, and its _KIND


class Maximisation:
    """It scans the actions that no `SlidingMaximum` covers."""

    def __init__(self, dynamics: PostDecisionDynamics, decisions: Decisions, team: Team) -> None:
        self._team = team
        slides = worthwhile_slides(dynamics, decisions)
        self._sliding = sliding = SlidingMaximum(slides, dynamics, decisions, team) if slides else None
        self.rounding = sliding.widened(dynamics.rounding) if sliding else dynamics.rounding
        self._doubt = sliding.error if sliding else 0.0
        scanned = np.flatnonzero(~sliding.covers) if sliding else np.arange(decisions.n_actions)
        self._scan_work = decisions.n_states * (_STATE_WORK + _ACTION_WORK * len(scanned))
        self.work = self._scan_work + (sliding.work if sliding else 0.0)

        tiles_per_outer = math.ceil(decisions.n_inner / _TILE)
        self._n_tiles = decisions.n_outer * tiles_per_outer
        n_lists = tiles_per_outer * len(scanned)
        longest_list = min(decisions.n_inner, _TILE) // _SHORTEST_RUN + 2
        self._decisions = decisions
        self._runs = Runs(scanned, np.zeros(n_lists + 1, np.int64), np.empty((n_lists * longest_list, 3), np.uint16))
        _find_runs(decisions.inner_index, decisions.inner_reward, self._runs)

    def __call__(self, post_values: Floats, values: Floats, out: Floats, policy: Ints) -> Residual:
        slid = self._sliding(post_values, out) if self._sliding else policy[:0]
        arguments = post_values, values, out, policy, slid
        return Residual.merge(self._team.map(self._scan, self._n_tiles, self._scan_work, *arguments))

    def _scan(
        self, start: int, stop: int, post_values: Floats, values: Floats, out: Floats, policy: Ints, slid: Ints
    ) -> tuple[float, float, float, int]:
        best = np.empty(_TILE)
        best_action = np.empty(_TILE)  # as floats, to fill a vector as `best` does
        tables = self._decisions, self._runs
        return _maximise(start, stop, *tables, post_values, values, out, policy, slid, self._doubt, best, best_action)


@kernel
def _find_runs(inner_index: Ints, inner_reward: Floats, runs: Runs) -> None:
    n_inner = inner_index.shape[1]
    n_runs = 0
    n_lists = 0
    for tile_start in range(0, n_inner, _TILE):
        tile_end = min(tile_start + _TILE, n_inner)
        most_runs = (tile_end - tile_start) // _SHORTEST_RUN + 2
        for action in runs.actions:
            posts = inner_index[action]
            rewards = inner_reward[action]
            begin = tile_start
            while begin < tile_end:
                # Extend a run from `begin` as far as it goes.
                end = begin + 1
                kind = _STILL if end < tile_end and posts[end] == posts[begin] else _SLIDING
                while end < tile_end and rewards[end] == rewards[begin]:
                    if rewards[end] > -np.inf and posts[end] != posts[end - 1] + kind:
                        break
                    end += 1

                if rewards[begin] > -np.inf:
                    if n_runs - runs.first[n_lists] >= most_runs:
                        # Too many: one run replaces them, from the first available state to the last.
                        n_runs = runs.first[n_lists]
                        kind = _SCATTERED
                        begin = tile_start + runs.table[n_runs, _BEGIN]
                        end = tile_end
                        while rewards[end - 1] == -np.inf:
                            end -= 1
                    runs.table[n_runs, _BEGIN] = begin - tile_start
                    runs.table[n_runs, _END] = end - tile_start
                    runs.table[n_runs, _KIND] = kind
                    n_runs += 1
                    if kind == _SCATTERED:
                        break
                begin = end
            n_lists += 1
            runs.first[n_lists] = n_runs


@inline
def _keep_if_better(best: Floats, best_action: Floats, offset: int, value: float, action: int) -> None:
    """With no branch. Adding 0.0 keeps LLVM from making these masked stores, which take twice as long."""
    old_value = best[offset]
    old_action = best_action[offset]
    new_action = float(action)
    kept_value = (value if value > old_value else old_value) + 0.0
    kept_action = (new_action if value > old_value else old_action) + 0.0
    best[offset] = kept_value
    best_action[offset] = kept_action


@kernel
def _maximise(
    start: int,
    stop: int,
    decisions: Decisions,
    runs: Runs,
    post_values: Floats,
    values: Floats,
    out: Floats,
    policy: Ints,
    slid: Ints,
    doubt: float,
    best: Floats,
    best_action: Floats,
) -> tuple[float, float, float, int]:
    """The range counts (outer, tile). The last two arguments are scratch space for one tile.

    Unless `slid` is empty, it holds each state's best action so far, and `out` the value of that, to within `doubt`.
    """
    n_inner = decisions.inner_index.shape[1]
    residual = NO_RESIDUAL
    switched = 0
    for piece in range(start, stop):
        outer, tile = divmod(piece, (n_inner + _TILE - 1) // _TILE)
        first = unsigned(tile * _TILE)
        outer_posts = decisions.outer_index[outer]
        outer_rewards = decisions.outer_reward[outer]
        length = unsigned(min(_TILE, n_inner - tile * _TILE))
        first_state = unsigned(outer * n_inner) + first
        for offset in range(length):
            best[offset] = out[first_state + offset] if len(slid) else -np.inf
            best_action[offset] = slid[first_state + offset] if len(slid) else 0

        for place, action in enumerate(runs.actions):
            outer_post = unsigned(outer_posts[action])
            outer_reward = outer_rewards[action]
            if outer_reward == -np.inf:
                continue
            inner_posts = decisions.inner_index[action]
            inner_rewards = decisions.inner_reward[action]
            run_list = tile * len(runs.actions) + place
            for run in range(runs.first[run_list], runs.first[run_list + 1]):
                begin = unsigned(runs.table[run, _BEGIN])
                end = unsigned(runs.table[run, _END])
                kind = runs.table[run, _KIND]
                first_post = outer_post + unsigned(inner_posts[first + begin])
                run_reward = outer_reward + inner_rewards[first + begin]
                if kind == _SLIDING:
                    for offset in range(begin, end):
                        value = run_reward + post_values[first_post + (offset - begin)]
                        _keep_if_better(best, best_action, offset, value, action)
                elif kind == _STILL:
                    value = run_reward + post_values[first_post]
                    for offset in range(begin, end):
                        _keep_if_better(best, best_action, offset, value, action)
                else:
                    for offset in range(begin, end):
                        reward = outer_reward + inner_rewards[first + offset]
                        value = reward + post_values[outer_post + unsigned(inner_posts[first + offset])]
                        _keep_if_better(best, best_action, offset, value, action)

        for offset in range(length):
            state = first_state + offset
            inner = first + offset
            in_use = policy[state]
            if best_action[offset] != in_use:
                reward_in_use = outer_rewards[in_use] + decisions.inner_reward[in_use, inner]
                post_in_use = outer_posts[in_use] + decisions.inner_index[in_use, inner]
                if improves(best[offset] - doubt, reward_in_use + post_values[post_in_use]):
                    policy[state] = best_action[offset]
                    switched += 1
            out[state] = best[offset]
            residual = accumulate(residual, values[state], best[offset])
    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched
