"""Planning with a learned model, by expected updates over the outcomes seen (Sutton and Barto, chapter 8)."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias, Unpack

import numpy as np

from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats, Ints, real_number, signed, unsigned, whole_number
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Options, Workshop
from fastrl.learning.estimates import Table, move_towards
from fastrl.learning.loop import Step
from fastrl.learning.methods.learned_model import NEXT_INTO_STATE, PAIR, LearnedModel, new_model, with_room
from fastrl.learning.methods.temporal_difference import first_action
from fastrl.learning.policies import Exploring
from fastrl.learning.results import ACTION_VALUES, Fit
from fastrl.learning.training import train
from fastrl.linalg.heap import Heap, pop, raise_key

_BONUS = 1e-3  # beside rewards of about 1, it takes thousands of steps to make a pair worth another try
_PREDECESSORS = 10  # a rough count for one state, by which to judge the work of a step


@inline
def _update(planner: Any, state: int, action: int, target: float, clock: tuple[int, int]) -> None:
    move_towards(planner.estimates, unsigned(state), unsigned(action), target, clock, 1.0)
    planner.values[unsigned(state)] = planner.estimates.best(unsigned(state))


@compiled
class _Dyna(NamedTuple):
    estimates: Table
    values: Floats  # by state: its best action's
    actor: Exploring
    discount: float
    model: LearnedModel
    planning_steps: int
    bonus: float
    largest: Floats  # the largest |reward| so far, if the bonus is to shrink with small rewards; otherwise empty
    tried: Floats  # by pair: when last
    known: Ints  # the (state, action) to plan with. Row 0 holds their number.

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return first_action(self, state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        pair = signed(now.state) * self.estimates.weights.shape[1] + signed(now.action)
        if self.tried[pair] == 0:
            self.meet(signed(now.state), signed(now.action))
        self.model.record(pair, now)
        self.tried[pair] = clock[0]
        if len(self.largest):
            self.largest[0] = max(self.largest[0], abs(now.reward))
        if self.planning_steps:  # the model now holds this step, and its target has less noise than the step's own
            target = self.model.target(pair, self.values, self.discount)
        else:
            target = now.reward + self.discount * (0.0 if now.ended else self.values[now.after])
        _update(self, now.state, now.action, target, clock)
        for _ in range(self.planning_steps):
            drawn = unsigned(1 + rng.integers(self.known[0, 0]))
            self.plan(self.known[drawn, 0], self.known[drawn, 1], clock)
        return unsigned(0) if now.last else self.actor.act(self.estimates, now.after, now.after, clock, rng)

    def meet(self, state: int, action: int) -> None:
        """At a pair's first try. With a bonus, all of a state's actions are planned with from its first visit."""
        width = self.estimates.weights.shape[1]
        if not self.bonus:
            self.add_known(state, action)
            return
        for other in range(width):
            if self.tried[state * width + other]:
                return
        for other in range(width):
            if self.estimates.value(state, other) > -math.inf:
                self.add_known(state, other)

    def add_known(self, state: int, action: int) -> None:
        self.known[0, 0] += 1
        self.known[self.known[0, 0], 0] = state
        self.known[self.known[0, 0], 1] = action

    def plan(self, state: int, action: int, clock: tuple[int, int]) -> None:
        pair = unsigned(state * self.estimates.weights.shape[1] + action)
        target = self.model.target(pair, self.values, self.discount)
        if self.bonus:
            if self.tried[pair] == 0:  # it is imagined to stay put, for nothing
                target = self.discount * self.values[state]
            unit = self.largest[0] if len(self.largest) and 0 < self.largest[0] < 1 else 1.0
            target += self.bonus * unit * math.sqrt(clock[0] - self.tried[pair])
        _update(self, state, action, target, clock)


@compiled
class _Sweeping(NamedTuple):
    estimates: Table
    values: Floats  # by state: its best action's
    actor: Exploring
    discount: float
    model: LearnedModel
    planning_steps: int
    threshold: float
    errors: Floats  # by pair: its target less its value
    queue: Heap

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return first_action(self, state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        q = self.estimates
        pair = signed(now.state) * q.weights.shape[1] + signed(now.action)
        self.model.record(pair, now)
        self.errors[pair] = self.model.target(pair, self.values, self.discount) - q.value(now.state, now.action)
        self.consider(pair)
        for _ in range(self.planning_steps):
            if self.queue.states[0] == 0:
                break
            self.plan(signed(pop(self.queue)), clock)
        return unsigned(0) if now.last else self.actor.act(q, now.after, now.after, clock, rng)

    def plan(self, pair: int, clock: tuple[int, int]) -> None:
        """Update a pair, and pass the change in its state's value on to the errors of the pairs that lead there."""
        model = self.model
        state, action = divmod(pair, self.estimates.weights.shape[1])
        before = self.values[state]
        target = model.target(pair, self.values, self.discount)
        _update(self, state, action, target, clock)
        self.errors[pair] = target - self.estimates.value(state, action)
        change = self.discount * (self.values[state] - before)
        row = model.first_into_state[state]
        while row:
            source = model.transitions[row, PAIR]
            self.errors[source] += model.probability(row, source) * change
            self.consider(source)
            row = model.transitions[row, NEXT_INTO_STATE]

    def consider(self, pair: int) -> None:
        error = abs(self.errors[pair])
        if self.threshold < error < math.inf:
            raise_key(self.queue, pair, error)


_Shared: TypeAlias = tuple[Table, Floats, Exploring, float, LearnedModel, int]
_Parts: TypeAlias = Callable[[Workshop], _Shared]


def _parts(step_size: Any, epsilon: Schedule, planning_steps: int, last_outcome: bool, shop: Workshop) -> _Shared:
    """The fields that both planners begin with."""
    shop.require_table("planning with a learned model")
    q = shop.action_values(step_size)
    values = shop.floats(shop.task.n_states, fill=shop.last_fill.max(axis=1))
    return q, values, shop.exploring(epsilon), shop.discount, new_model(shop, last_outcome), planning_steps


def _dyna(parts: _Parts, bonus: float | None, shop: Workshop) -> _Dyna:
    shared = parts(shop)
    pairs = shop.n_weights
    largest = shop.floats(1 if bonus is None else 0)
    bonus = _BONUS if bonus is None else real_number(bonus, "bonus", 0)
    return _Dyna(*shared, bonus, largest, shop.floats(pairs), shop.integers(pairs + 1, 2))


def _sweeping(parts: _Parts, threshold: float, shop: Workshop) -> _Sweeping:
    shared = parts(shop)
    pairs = shop.n_weights
    queue = Heap(shop.floats(pairs + 2, fill=np.inf), shop.integers(pairs + 2), shop.integers(pairs))
    return _Sweeping(*shared, threshold, shop.floats(pairs), queue)


def dyna_q(
    env: Any,
    *,
    planning_steps: int = 5,
    last_outcome: bool = False,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """After each step, an expected update of the pair just tried and of remembered pairs, drawn uniformly.

    Args:
        planning_steps: How many are drawn. With 0 it is Q-learning.
        last_outcome: Remember only each pair's last outcome, as the book does. That follows a maze that
            changes, and is wrong wherever moves or rewards are random.
    """
    planning_steps = whole_number(planning_steps, "planning_steps", 0)
    recipe = partial(_dyna, partial(_parts, step_size, epsilon, planning_steps, last_outcome), 0.0)
    return train("dyna_q", Workshop(env, options), recipe, ACTION_VALUES, 1 + planning_steps, grow=with_room)


def dyna_q_plus(
    env: Any,
    *,
    planning_steps: int = 5,
    bonus: float | None = None,
    last_outcome: bool = False,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """`dyna_q` that plans with an extra reward of `bonus` × √(steps since the pair was tried).

    Its values include that reward. By default `bonus` is 0.001, times the largest |reward| seen if that is below 1.
    """
    planning_steps = whole_number(planning_steps, "planning_steps", 0)
    parts = partial(_parts, step_size, epsilon, planning_steps, last_outcome)
    recipe = partial(_dyna, parts, bonus)
    shop = Workshop(env, options)
    return train("dyna_q_plus", shop, recipe, ACTION_VALUES, 1 + planning_steps, bounded=False, grow=with_room)


def prioritized_sweeping(
    env: Any,
    *,
    planning_steps: int = 5,
    threshold: float = 0.0,
    last_outcome: bool = False,
    step_size: Schedule | None = 0.5,
    epsilon: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """After each step, update the remembered pairs with the largest errors above `threshold`, working backwards.

    `last_outcome` is as for `dyna_q`.
    """
    planning_steps = whole_number(planning_steps, "planning_steps")
    parts = partial(_parts, step_size, epsilon, planning_steps, last_outcome)
    recipe = partial(_sweeping, parts, real_number(threshold, "threshold", 0))
    effort = _PREDECESSORS * planning_steps
    return train("prioritized_sweeping", Workshop(env, options), recipe, ACTION_VALUES, effort, grow=with_room)
