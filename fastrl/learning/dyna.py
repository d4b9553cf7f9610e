"""Planning with a learned model, which remembers each pair's last outcome."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.core.arrays import Floats, Ints, real_number, signed, unsigned, whole_number
from fastrl.core.jit import compiled
from fastrl.core.random import Stream
from fastrl.core.schedules import Schedule
from fastrl.learning.estimates import Table, move_towards
from fastrl.learning.loop import Step
from fastrl.learning.results import ACTION_VALUES, Fit
from fastrl.learning.temporal_difference import GREEDY, OneStep, control
from fastrl.learning.training import train
from fastrl.learning.workshop import Options, Workshop
from fastrl.planning.heap import Heap, pop, raise_key


@compiled
class _Remembered(NamedTuple):
    """Pair p is action p % actions in state p // actions."""

    known: Ints  # the pairs seen, after their number
    after: Ints  # by pair: 0 if unseen, 1 if it ended, or else the next state + 2
    rewards: Floats

    def store(self, pair: int, after: int, ended: bool, reward: float) -> None:
        if self.after[pair] == 0:
            self.known[0] += 1
            self.known[self.known[0]] = pair
        self.after[pair], self.rewards[pair] = 1 if ended else signed(after) + 2, reward

    def target(self, pair: int, q: Table, discount: float) -> float:
        return self.rewards[pair] + (discount * q.best(self.after[pair] - 2) if self.after[pair] > 1 else 0.0)


@compiled
class _Dyna(NamedTuple):
    estimates: Table
    direct: OneStep
    model: _Remembered
    planning_steps: int
    bonus: float
    tried: Floats  # by pair: when last

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return self.direct.begin(state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        q, model, discount, width = self.estimates, self.model, self.direct.discount, self.estimates.weights.shape[1]
        first = signed(now.state) * width
        if (
            self.bonus and not model.after[first + signed(now.action)]
        ):  # untried actions are imagined to stay put, for nothing
            for action in range(width):
                if q.value(now.state, action) > -math.inf:
                    model.store(first + action, now.state, False, 0.0)
        pair = first + signed(now.action)
        model.store(pair, now.after, now.ended, now.reward)
        self.tried[pair] = clock[0]
        move_towards(q, now.state, now.action, model.target(pair, q, discount), clock, 1.0)
        for _ in range(self.planning_steps):
            pair = model.known[1 + rng.integers(model.known[0])]
            target = model.target(pair, q, discount) + self.bonus * math.sqrt(clock[0] - self.tried[pair])
            move_towards(q, pair // width, pair % width, target, clock, 1.0)
        return unsigned(0) if now.last else self.direct.actor.act(q, now.after, now.after, clock, rng)


@compiled
class _Sweeping(NamedTuple):
    estimates: Table
    direct: OneStep
    model: _Remembered
    planning_steps: int
    threshold: float
    queue: Heap
    links: Ints  # circular lists of the pairs that lead to each state: (next, previous), with heads after the pairs

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return self.direct.begin(state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        q, model, links, (_, width) = self.estimates, self.model, self.links, self.estimates.weights.shape
        pair, heads = signed(now.state) * width + signed(now.action), len(model.after)
        if model.after[pair] > 1:
            links[links[pair, 1], 0], links[links[pair, 0], 1] = links[pair, 0], links[pair, 1]
        model.store(pair, now.after, now.ended, now.reward)
        if not now.ended:
            head = heads + signed(now.after)
            links[pair, 0], links[pair, 1] = links[head, 0], head
            links[links[head, 0], 1], links[head, 0] = pair, pair
        self.consider(pair)
        for _ in range(self.planning_steps):
            if self.queue.states[0] == 0:
                break
            pair = signed(pop(self.queue))
            move_towards(q, pair // width, pair % width, model.target(pair, q, self.direct.discount), clock, 1.0)
            source = links[heads + pair // width, 0]
            while source < heads:
                self.consider(source)
                source = links[source, 0]
        return unsigned(0) if now.last else self.direct.actor.act(q, now.after, now.after, clock, rng)

    def consider(self, pair: int) -> None:
        q, width = self.estimates, self.estimates.weights.shape[1]
        error = abs(self.model.target(pair, q, self.direct.discount) - q.value(pair // width, pair % width))
        if self.threshold < error < math.inf:
            raise_key(self.queue, pair, error)


def _parts(
    step_size: Any, epsilon: Schedule, planning_steps: int, shop: Workshop
) -> tuple[Table, OneStep, _Remembered, int]:
    shop.require_table("planning with a learned model")
    direct, size = control(GREEDY, step_size, epsilon, shop), shop.task.n_states * shop.task.n_actions
    model = _Remembered(shop.integers(size + 1), shop.integers(size), shop.floats(size))
    return direct.estimates, direct, model, whole_number(planning_steps, "planning_steps", 0)


def _dyna(step_size: Any, epsilon: Schedule, planning_steps: int, bonus: float, shop: Workshop) -> _Dyna:
    return _Dyna(
        *_parts(step_size, epsilon, planning_steps, shop), real_number(bonus, "bonus", 0), shop.floats(shop.n_weights)
    )


def _sweeping(step_size: Any, epsilon: Schedule, planning_steps: int, threshold: float, shop: Workshop) -> _Sweeping:
    parts, size = _parts(step_size, epsilon, planning_steps, shop), shop.n_weights
    queue = Heap(shop.floats(size + 2, fill=np.inf), shop.integers(size + 2), shop.integers(size))
    nodes = size + shop.task.n_states
    links = shop.floats(nodes, 2, fill=np.arange(nodes)[:, None].view(np.float64)).view(
        np.int64
    )  # each starts linked to itself
    return _Sweeping(*parts, real_number(threshold, "threshold", 0), queue, links)


def dyna_q(
    env: Any,
    *,
    planning_steps: int = 5,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """Q-learning, and after each step the same update on `planning_steps` remembered pairs, drawn uniformly."""
    recipe = partial(_dyna, step_size, epsilon, planning_steps, 0.0)
    return train(
        "dyna_q", Workshop(env, options), recipe, ACTION_VALUES, 1 + whole_number(planning_steps, "planning_steps", 0)
    )


def dyna_q_plus(
    env: Any,
    *,
    planning_steps: int = 5,
    bonus: float = 1e-3,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """`dyna_q` that plans with an extra reward of `bonus` × √(steps since the pair was tried)."""
    recipe = partial(_dyna, step_size, epsilon, planning_steps, bonus)
    return train(
        "dyna_q_plus",
        Workshop(env, options),
        recipe,
        ACTION_VALUES,
        1 + whole_number(planning_steps, "planning_steps", 0),
        bounded=False,
    )


def prioritized_sweeping(
    env: Any,
    *,
    planning_steps: int = 5,
    threshold: float = 1e-4,
    step_size: Schedule | None = 0.5,
    epsilon: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """After each step, update the remembered pairs with the largest errors above `threshold`, working backwards."""
    recipe = partial(_sweeping, step_size, epsilon, planning_steps, threshold)
    return train(
        "prioritized_sweeping",
        Workshop(env, options),
        recipe,
        ACTION_VALUES,
        10 * whole_number(planning_steps, "planning_steps"),
    )
