"""Finding the runs of actions that slide along the post-decision grid, such as orders of 1, 2, 3 units.

In a *slide*, the step from one action to the next depends only on the post-decision state that it starts from:
where it leads, whether it is allowed, and what it adds to the reward. A cost that is linear has that form,
and so has a move that is clipped at a capacity. A fixed cost, or a change of slope, starts another slide.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import cold, kernel
from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.models.post_decision.tables import Decisions

SHORTEST = 16  # actions; a scan of fewer is always quicker
_LEVEL = 8 * UNIT  # of the rewards, within which two steps count as adding the same


class Jump(NamedTuple):
    """Some steps along a slide, for the outer or the inner part of the post-decision state's number."""

    points: Ints  # the parts that occur, in order
    targets: Ints
    gains: Floats  # -inf where the jump is not allowed

    def then(self, second: Jump) -> Jump:
        reached = self.points.searchsorted(self.targets)
        return Jump(self.points, second.targets[reached], self.gains + second.gains[reached])


class Slide(NamedTuple):
    actions: range  # which may count down
    outer: Jump  # of one step
    inner: Jump
    drift: float  # the most that the gain of a step differs from the tables'
    largest_reward: float


class _Table(NamedTuple):
    """One of the two tables by action, and what is known of the step from each part of a post-decision state."""

    posts: Ints
    reward: Floats
    seen_in: Ints  # the latest attempt that met this part
    targets: Ints
    gains: Floats
    measures: Floats  # of the latest attempt: its drift and its largest reward

    @staticmethod
    def of(posts: Ints, reward: Floats) -> _Table:
        size = int(posts.max()) + 1
        return _Table(posts, reward, np.zeros(size, np.int64), np.empty(size, np.int64), np.empty(size), np.empty(2))


def find_slides(decisions: Decisions) -> list[Slide]:
    """The longest first. They may overlap a little, and need not cover all the actions."""
    n_actions = decisions.n_actions
    if n_actions < SHORTEST:
        return []
    outer_index = decisions.outer_index.T.astype(decisions.inner_index.dtype, order="C")
    outer = _Table.of(outer_index, decisions.outer_reward.T.copy())
    inner = _Table.of(decisions.inner_index, decisions.inner_reward)
    candidates = []
    for direction in 1, -1:
        lengths = np.zeros(n_actions, np.int64)
        _measure_slides(outer, inner, direction, lengths)
        for first in np.flatnonzero(lengths >= SHORTEST).tolist():
            candidates.append(range(first, first + direction * lengths[first], direction))

    slides = []
    is_covered = np.zeros(n_actions, np.bool_)
    for attempt, actions in enumerate(sorted(candidates, key=len, reverse=True), start=2 * n_actions + 1):
        if 2 * np.count_nonzero(is_covered[actions]) < len(actions):
            is_covered[actions] = True
            jumps = _one_step(outer, actions, attempt), _one_step(inner, actions, attempt)
            slides.append(Slide(actions, *jumps, *(outer.measures + inner.measures).tolist()))
    return slides


def _one_step(table: _Table, actions: range, attempt: int) -> Jump:
    _follow_slide(table, actions.start, actions.step, len(actions), attempt)
    has_step = table.seen_in == attempt
    occurs = has_step.copy()
    occurs[table.targets[has_step]] = True
    occurs[table.posts[actions.start]] = True
    points = np.flatnonzero(occurs)
    has_step = has_step[points]
    return Jump(
        points, np.where(has_step, table.targets[points], points), np.where(has_step, table.gains[points], -np.inf)
    )


@kernel
def _measure_slides(outer: _Table, inner: _Table, direction: int, lengths: Ints) -> None:
    """Cut the actions into slides, each as long as it can be. `lengths` is filled at their first actions."""
    n_actions = len(lengths)
    left = n_actions
    while left:
        first = n_actions - left if direction == 1 else left - 1
        attempt = left if direction == 1 else n_actions + left
        length = 0
        for most in min(SHORTEST, left), left:  # most attempts fail soon in one table or the other
            length = _length(inner, first, direction, _length(outer, first, direction, most, attempt), attempt)
            if length < SHORTEST:
                break
        lengths[first] = length
        left -= length if length >= SHORTEST else 1


@kernel
def _follow_slide(table: _Table, first: int, direction: int, length: int, attempt: int) -> None:
    _length(table, first, direction, length, attempt)


@cold
def _length(table: _Table, first: int, direction: int, most: int, attempt: int) -> int:
    """How many actions slide, from `first` on. It notes their steps in the table."""
    drift = 0.0
    largest = 0.0
    for length in range(1, most):
        action = first + direction * (length - 1)
        for column in range(table.posts.shape[1]):
            reward = table.reward[action, column]
            next_reward = table.reward[action + direction, column]
            if reward == -np.inf:
                if next_reward > -np.inf:
                    return length
                continue
            point = table.posts[action, column]
            is_allowed = next_reward > -np.inf
            target = table.posts[action + direction, column] if is_allowed else point
            gain = next_reward - reward
            size = max(abs(reward), abs(next_reward) if is_allowed else 0.0)
            largest = max(largest, size)
            if table.seen_in[point] != attempt:
                table.seen_in[point] = attempt
                table.targets[point] = target
                table.gains[point] = gain
            elif table.targets[point] != target:
                return length
            elif gain != table.gains[point]:
                difference = abs(gain - table.gains[point])
                if difference > _LEVEL * largest:
                    return length
                drift = max(drift, difference)
    table.measures[0] = drift + 2 * UNIT * largest  # the subtraction rounds too
    table.measures[1] = largest
    return most
