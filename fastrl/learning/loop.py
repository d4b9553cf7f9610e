"""The one loop of experience, in which every learner runs.

A learner is a `compiled` NamedTuple with `estimates`, on which its error is measured, and:

    begin(state, point, clock, rng) -> action      at the start of an episode
    learn(now, clock, rng) -> the next action      after each step; `now` is a `Step`

`clock` is (step of the run, episode), both from 1.
The loop keeps its place in a `Cursor`, so that it can return for Ctrl-C, or for more room, at any step.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.experiments.random import Generators, Stream, greatest

RETURN, DISCOUNTED_RETURN, LENGTH, CUT = range(4)


class Step(NamedTuple):
    state: int
    action: int
    reward: float
    after: int
    point: Floats
    ended: bool
    last: bool  # ended, or out of time
    age: int  # steps of the episode before this one


class Plan(NamedTuple):
    key: int
    first_run: int
    episodes: int
    steps: int
    episode_steps: int
    discount: float
    by_episode: bool  # what `every` counts
    every: int
    truth: Floats
    blow_up: float  # weights beyond this × (1 + all rewards so far) have diverged


class Memory(NamedTuple):
    """All that a learner keeps within a run. `floats`, weights first, start as `fresh`, and `integers` as 0."""

    floats: Floats
    fresh: Floats
    integers: Ints
    n_weights: int


class Cursor(NamedTuple):
    counts: Ints  # run, time, episode, age, state, action, checkpoint, episodes logged, time of the last checkpoint
    sums: Floats  # the return, discounted, the discount so far, since the last checkpoint, of all |rewards|


class Log(NamedTuple):
    """By run, except for `episodes`, which has a row for each in turn."""

    episodes: Floats
    counts: Ints
    weights: Floats
    errors: Floats
    rewards: Floats
    diverged: Ints  # the step at which, or 0


@kernel
def experience(
    env: Any, learner: Any, generators: Generators, plan: Plan, memory: Memory, cursor: Cursor, log: Log, budget: int
) -> None:
    rng, counts, sums = Stream(generators, 0), cursor.counts, cursor.sums
    run, time, episode, age, state, action = (
        counts[0],
        counts[1],
        counts[2],
        counts[3],
        unsigned(counts[4]),
        unsigned(counts[5]),
    )
    total, discounted, weight, recent, felt = sums[0], sums[1], sums[2], sums[3], sums[4]
    while run < len(log.counts) and budget > 0 and counts[7] < len(log.episodes):
        if time == 0:
            _start_run(env, rng, plan, memory, run)
            counts[6], counts[8], recent, felt = 0, 0, 0.0, 0.0
            budget = max(budget - len(memory.floats) // 16, 1)  # with no step left, the run would start again
        if age == 0:
            state, total, discounted, weight = env.reset(rng), 0.0, 0.0, 1.0
            action = learner.begin(state, env.point, (time + 1, episode + 1), rng)
        stop = min(plan.steps, time + budget, plan.steps if plan.by_episode else (counts[6] + 1) * plan.every)
        budget, ended, last = budget + time, False, False
        while time < stop and not last:
            after, reward, ended = env.step(state, action, rng)
            time, last = time + 1, ended or age + 1 == plan.episode_steps
            now = Step(state, action, reward, after, env.point, ended, last or time == plan.steps, age)
            state, action, age = after, learner.learn(now, (time, episode + 1), rng), age + 1
            total, discounted, recent, felt = (
                total + reward,
                discounted + weight * reward,
                recent + reward,
                felt + abs(reward),
            )
            weight = weight * plan.discount if weight > 1e-200 else 0.0
        budget -= time
        if last:
            row = log.episodes[counts[7]]
            row[RETURN], row[DISCOUNTED_RETURN], row[LENGTH], row[CUT] = total, discounted, age, not ended
            counts[7], episode, age = counts[7] + 1, episode + 1, 0
        finished = episode == plan.episodes or time == plan.steps
        if finished or (episode if plan.by_episode else time) == (counts[6] + 1) * plan.every:
            log.rewards[run, counts[6]], log.errors[run, counts[6]] = (
                recent / (time - counts[8]),
                _error(learner.estimates, env.point, plan.truth),
            )
            counts[6], counts[8], recent, budget = counts[6] + 1, time, 0.0, budget - len(plan.truth)
            if rarely(_blown_up(memory, plan.blow_up * (1 + felt))):
                log.diverged[run], finished = time, True
        if finished:
            for index in range(memory.n_weights):
                log.weights[run, index] = memory.floats[index]
            log.counts[run], run, time, episode, age = episode, run + 1, 0, 0, 0
    counts[0], counts[1], counts[2], counts[3], counts[4], counts[5] = run, time, episode, age, state, action
    sums[0], sums[1], sums[2], sums[3], sums[4] = total, discounted, weight, recent, felt


@cold
def _start_run(env: Any, rng: Stream, plan: Plan, memory: Memory, run: int) -> None:
    rng.seed(plan.key, plan.first_run + run, 0)
    for index in range(len(memory.floats)):
        memory.floats[index] = memory.fresh[index]
    for index in range(len(memory.integers)):
        memory.integers[index] = 0
    env.rewind()


@cold
def _error(estimates: Any, point: Floats, truth: Floats) -> float:
    """The root mean square over the states that count. The last slot is kept for this."""
    total, count = 0.0, 0
    for state in range(len(truth)):
        if not math.isnan(truth[state]):
            total += (
                greatest(estimates.scores(estimates.see(state, point, estimates.spare_slot())).by_action) - truth[state]
            ) ** 2
            count += 1
    return math.sqrt(total / count) if count else math.nan


@cold
def _blown_up(memory: Memory, limit: float) -> bool:
    count = 0
    for index in range(memory.n_weights):
        count += (not abs(memory.floats[index]) < limit) & (memory.fresh[index] > -math.inf)
    return count > 0
