"""The best action of each `Slide`, by doubling.

Let M_n(x) be the best of the first n actions of a slide that starts at post-decision state x. Then

    M_(n+m)(x) = max(M_n(x),  gain of m steps + M_n(where they lead))      for any m ≤ n

So a slide of n actions takes log n passes over the post-decision grid, in place of n over the states.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import UNIT, Floats, Ints, unsigned
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding
from fastrl.models.operator import policy_type
from fastrl.models.post_decision.slides import SHORTEST, Jump, Slide, find_slides
from fastrl.models.post_decision.tables import Decisions, PostDecisionDynamics

_PASS_COST = 3  # of a pass for a post-decision state, in pairs of the plain scan
_PASS_WORK = 0.6  # nanoseconds, likewise
_FEWEST_PAIRS = 2**20  # below which the whole scan is quicker than looking for slides
_LARGEST_REWARD = 1e3  # times a typical one; the rounding of a slide with larger ones would show in the bounds
_SCRATCH_BYTES = 40  # for a post-decision state
_TILE = 4096  # inner points, so that threads can share even one row
_SHORTEST_STRETCH = 16
_BEGIN, _END, _IS_CONSECUTIVE = range(3)


class _Pass(NamedTuple):
    distance: int  # m
    outer: Jump
    inner: Jump
    stretches: Ints  # of the inner points: a row for each, with _BEGIN, _END and _IS_CONSECUTIVE


class _Best(NamedTuple):
    """By post-decision state."""

    values: Floats
    steps: Ints  # along the slide, to the action that has that value


class SlidingMaximum:
    """For one or more slides."""

    def __init__(self, slides: list[Slide], dynamics: PostDecisionDynamics, decisions: Decisions, team: Team) -> None:
        self._decisions = decisions
        self._team = team
        self._slides = slides
        self._passes = [_passes(slide) for slide in self._slides]
        self.covers = np.zeros(decisions.n_actions, np.bool_)  # by action
        for slide in self._slides:
            self.covers[slide.actions] = True
        self.work = sum(_PASS_WORK * _points(slide) * (_n_passes(slide) + 1) for slide in self._slides)

        # Each pass rounds a value, and a sum of gains that is at most twice the largest reward.
        self._share = max((2 * UNIT * (_n_passes(slide) + 2) for slide in self._slides), default=0.0)
        errors = (len(slide.actions) * slide.drift + 8 * self._share * slide.largest_reward for slide in self._slides)
        self.error = max(errors, default=0.0)

        n_post_states = len(dynamics.post_rewards.outer) * len(dynamics.post_rewards.inner)
        require_memory(_SCRATCH_BYTES * n_post_states, f"solving {decisions.n_states:,} states")
        action_type = policy_type(decisions.n_actions)
        self._no_steps = np.zeros(n_post_states, action_type)
        self._buffers = [_Best(np.empty(n_post_states), np.empty(n_post_states, action_type)) for _ in range(2)]
        self._chosen = np.empty(decisions.n_states, action_type)

    def widened(self, rounding: Rounding) -> Rounding:
        """With what it adds, twice: an action in use is kept unless another beats it by more than `error`."""
        return rounding._replace(relative=rounding.relative + self._share, absolute=rounding.absolute + 2 * self.error)

    def __call__(self, post_values: Floats, out: Floats) -> Ints:
        """Write each state's best value among the actions that it `covers`, and return those actions."""
        for slide, passes in zip(self._slides, self._passes, strict=True):
            best = _Best(post_values, self._no_steps)
            for count, one in enumerate(passes):
                doubled = self._buffers[count % 2]
                n_pieces = len(one.outer.points) * len(one.stretches)
                self._team.map(_double, n_pieces, _PASS_WORK * _points(slide), one, best, doubled)
                best = doubled
            is_first = slide is self._slides[0]
            arguments = self._decisions, slide.actions.start, slide.actions.step, best, is_first, out, self._chosen
            self._team.map(_keep_best, len(out), 2 * _PASS_WORK * len(out), *arguments)
        return self._chosen


def worthwhile_slides(dynamics: PostDecisionDynamics, decisions: Decisions) -> list[Slide]:
    if decisions.n_actions < SHORTEST or decisions.n_actions * decisions.n_states < _FEWEST_PAIRS:
        return []
    slides = [
        slide
        for slide in find_slides(decisions)
        if _PASS_COST * _points(slide) * (_n_passes(slide) + 1) < len(slide.actions) * decisions.n_states
    ]
    tables = [*decisions.best_entries(), *dynamics.post_rewards] if slides else []
    typical = max((float(np.median(np.abs(table[np.isfinite(table)]))) for table in tables), default=0.0)
    return [slide for slide in slides if slide.largest_reward <= _LARGEST_REWARD * typical]


def _points(slide: Slide) -> int:
    return len(slide.outer.points) * len(slide.inner.points)


def _n_passes(slide: Slide) -> int:
    return (len(slide.actions) - 1).bit_length()


def _passes(slide: Slide) -> list[_Pass]:
    """Over 1, 2, 4, ... steps, and then over as many as are left."""
    powers = [(slide.outer, slide.inner)]
    for _ in range(_n_passes(slide) - 1):
        powers.append((powers[-1][0].then(powers[-1][0]), powers[-1][1].then(powers[-1][1])))
    left = len(slide.actions) - 2 ** (len(powers) - 1)
    (outer, inner), *others = [jumps for bit, jumps in enumerate(powers) if left >> bit & 1]
    for more_outer, more_inner in others:
        outer = outer.then(more_outer)
        inner = inner.then(more_inner)
    jumps = [(2**bit, *power) for bit, power in enumerate(powers[:-1])] + [(left, outer, inner)]
    return [_Pass(distance, outer, inner, _stretches(inner)) for distance, outer, inner in jumps]


def _stretches(jump: Jump) -> Ints:
    """Where both the points and their targets are consecutive, the pass vectorises."""
    size = len(jump.points)
    breaks = np.flatnonzero((np.diff(jump.points) != 1) | (np.diff(jump.targets) != 1)) + 1
    edges = np.concatenate([[0], breaks, [size]])
    is_long = np.diff(edges) >= _SHORTEST_STRETCH
    cuts = np.unique(np.concatenate([edges[:-1][is_long], edges[1:][is_long], np.arange(0, size, _TILE), [size]]))
    return np.column_stack([cuts[:-1], cuts[1:], is_long[edges.searchsorted(cuts[:-1], "right") - 1]])


@kernel
def _double(start: int, stop: int, one: _Pass, best: _Best, out: _Best) -> None:
    """The range counts (outer point, stretch)."""
    inner = one.inner
    for piece in range(start, stop):
        row, stretch = divmod(piece, len(one.stretches))
        here = unsigned(one.outer.points[row])
        there = unsigned(one.outer.targets[row])
        gain = one.outer.gains[row]
        begin = unsigned(one.stretches[stretch, _BEGIN])
        end = unsigned(one.stretches[stretch, _END])
        if one.stretches[stretch, _IS_CONSECUTIVE]:
            here += unsigned(inner.points[begin])
            there += unsigned(inner.targets[begin])
            for offset in range(end - begin):
                _keep_better(best, here + offset, there + offset, gain + inner.gains[begin + offset], one.distance, out)
        else:
            for column in range(begin, end):
                near = here + unsigned(inner.points[column])
                far = there + unsigned(inner.targets[column])
                _keep_better(best, near, far, gain + inner.gains[column], one.distance, out)


@inline
def _keep_better(best: _Best, near: int, far: int, gain: float, distance: int, out: _Best) -> None:
    near_value = best.values[near]
    far_value = best.values[far] + gain
    near_steps = best.steps[near] + 0
    far_steps = best.steps[far] + distance
    out.values[near] = far_value if far_value > near_value else near_value
    out.steps[near] = far_steps if far_value > near_value else near_steps


@kernel
def _keep_best(
    start: int,
    stop: int,
    decisions: Decisions,
    first_action: int,
    direction: int,
    best: _Best,
    is_first: bool,
    out: Floats,
    chosen: Ints,
) -> None:
    posts = decisions.inner_index[first_action]
    rewards = decisions.inner_reward[first_action]
    n_inner = len(posts)
    for outer in range(start // n_inner, (stop - 1) // n_inner + 1):
        outer_post = unsigned(decisions.outer_index[outer, first_action])
        outer_reward = decisions.outer_reward[outer, first_action]
        row = outer * n_inner
        for inner in range(unsigned(max(start - row, 0)), unsigned(min(stop - row, n_inner))):
            state = unsigned(row) + inner
            post = outer_post + unsigned(posts[inner])
            value = (outer_reward + rewards[inner]) + best.values[post]
            action = first_action + direction * best.steps[post]
            held_value = out[state]
            held_action = chosen[state] + 0
            is_better = is_first | (value > held_value)
            out[state] = value if is_better else held_value
            chosen[state] = action if is_better else held_action
