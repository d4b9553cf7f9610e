"""The one loop of experience, in which every learner runs."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.experiments.choosing import greatest
from fastrl.experiments.random import Generators, Stream
from fastrl.learning.memory import Memory
from fastrl.learning.protocols import Clock, CompiledEnvironment, Estimates, Learner, Step

EPISODE_COLUMNS = 4
RETURN, DISCOUNTED_RETURN, LENGTH, TRUNCATED = range(EPISODE_COLUMNS)

_RESETS_PER_STEP = 16  # resetting this many numbers counts as one step of the budget
_LEAST_DISCOUNT = 1e-200  # below it γ^t is taken as 0, before it becomes a slow subnormal number


class Plan(NamedTuple):
    """What is the same for all the runs of a block."""

    key: np.uint64  # from the seed
    first_run: int
    episodes: int  # a run stops after this many episodes or steps, whichever comes first
    steps: int
    episode_steps: int  # the time limit of an episode
    discount: float
    by_episode: bool  # whether `every` counts episodes, or steps
    every: int  # between checkpoints
    exact_values: Floats  # by state, and NaN where they do not count; empty if unknown
    divergence: float  # a weight beyond this × (1 + the sum of |rewards| so far) has diverged


class LoopState(NamedTuple):
    """Where the loop stopped, so that it can return at any step, for Ctrl-C or for more room."""

    run: int = 0  # within the block
    episodes_logged: int = 0
    # Within the run:
    time: int = 0
    episode: int = 0
    checkpoint: int = 0
    checkpoint_time: int = 0  # of the last one
    recent_reward: float = 0.0  # the sum since then
    absolute_reward: float = 0.0  # the sum of |rewards|
    # Within the episode:
    age: int = 0
    state: int = 0
    action: int = 0
    episode_return: float = 0.0
    discounted_return: float = 0.0
    discount_so_far: float = 1.0  # γ^age


class Log(NamedTuple):
    """What a block of runs returns. The first axis is the run, except in `episodes`."""

    episodes: Floats  # a row for each episode of each run in turn
    n_episodes: Ints
    weights: Floats  # at the end of the run
    errors: Floats  # by checkpoint
    rewards: Floats  # by checkpoint: the mean per step since the one before
    diverged: Ints  # the step at which the run was stopped, or 0


@kernel
def experience(
    env: CompiledEnvironment,
    learner: Learner,
    generators: Generators,
    plan: Plan,
    memory: Memory,
    log: Log,
    resume: LoopState,
    budget: int,
) -> LoopState:
    """Go on until the runs are done, about `budget` steps' work is spent, or the log is full."""
    rng = Stream(generators, 0)
    run = resume.run
    episodes_logged = resume.episodes_logged
    time = resume.time
    episode = resume.episode
    checkpoint = resume.checkpoint
    checkpoint_time = resume.checkpoint_time
    recent_reward = resume.recent_reward
    absolute_reward = resume.absolute_reward
    age = resume.age
    state = unsigned(resume.state)
    action = unsigned(resume.action)
    episode_return = resume.episode_return
    discounted_return = resume.discounted_return
    discount_so_far = resume.discount_so_far

    while run < len(log.n_episodes) and budget > 0 and episodes_logged < len(log.episodes):
        if time == 0:
            _start_run(env, rng, plan, memory, run)
            checkpoint = checkpoint_time = 0
            recent_reward = absolute_reward = 0.0
            # One step must be left, or the next call would start this run again.
            budget = max(budget - len(memory.floats) // _RESETS_PER_STEP, 1)
        if age == 0:
            state = env.reset(rng)
            action = learner.begin(state, env.point, Clock(time + 1, episode + 1), rng)
            episode_return = discounted_return = 0.0
            discount_so_far = 1.0

        next_checkpoint = (checkpoint + 1) * plan.every
        stop = min(plan.steps, time + budget)
        if not plan.by_episode:
            stop = min(stop, next_checkpoint)
        started = time
        ended = episode_is_over = False
        while time < stop and not episode_is_over:
            next_state, reward, ended = env.step(state, action, rng)
            time += 1
            episode_is_over = ended or age + 1 == plan.episode_steps or env.is_truncated()
            last = episode_is_over or time == plan.steps
            step = Step(state, action, reward, next_state, env.point, ended, last, age)
            action = learner.learn(step, Clock(time, episode + 1), rng)
            state = next_state
            age += 1
            episode_return += reward
            discounted_return += discount_so_far * reward
            recent_reward += reward
            absolute_reward += abs(reward)
            discount_so_far = discount_so_far * plan.discount if discount_so_far > _LEAST_DISCOUNT else 0.0
        budget -= time - started

        if episode_is_over:
            row = log.episodes[episodes_logged]
            row[RETURN] = episode_return
            row[DISCOUNTED_RETURN] = discounted_return
            row[LENGTH] = age
            row[TRUNCATED] = not ended
            episodes_logged += 1
            episode += 1
            age = 0

        run_is_over = episode == plan.episodes or time == plan.steps
        progress = episode if plan.by_episode else time
        if run_is_over or progress == next_checkpoint:
            log.rewards[run, checkpoint] = recent_reward / (time - checkpoint_time)
            log.errors[run, checkpoint] = _rms_error(learner.estimates, env.point, plan.exact_values)
            budget -= len(plan.exact_values)
            checkpoint += 1
            checkpoint_time = time
            recent_reward = 0.0
            if rarely(_has_diverged(memory, plan.divergence * (1 + absolute_reward))):
                log.diverged[run] = time
                run_is_over = True

        if run_is_over:
            for index in range(memory.n_weights):
                log.weights[run, index] = memory.floats[index]
            log.n_episodes[run] = episode
            run += 1
            time = episode = age = 0

    return LoopState(
        run,
        episodes_logged,
        time,
        episode,
        checkpoint,
        checkpoint_time,
        recent_reward,
        absolute_reward,
        age,
        state,
        action,
        episode_return,
        discounted_return,
        discount_so_far,
    )


@cold
def _start_run(env: CompiledEnvironment, rng: Stream, plan: Plan, memory: Memory, run: int) -> None:
    rng.seed(plan.key, plan.first_run + run, 0)
    first = run * len(memory.floats) if len(memory.initial) > len(memory.floats) else 0
    for index in range(unsigned(len(memory.floats))):
        memory.floats[index] = memory.initial[unsigned(first) + index]
    for index in range(len(memory.integers)):
        memory.integers[index] = 0
    env.rewind(rng)


@cold
def _rms_error(estimates: Estimates, point: Floats, exact_values: Floats) -> float:
    """Of each state's best value, over the states that count."""
    if len(exact_values):
        estimates.prepare()
    total = 0.0
    count = 0
    for state in range(len(exact_values)):
        if not math.isnan(exact_values[state]):
            features = estimates.encode(state, point, estimates.spare_slot())
            total += (greatest(estimates.scores(features).by_action) - exact_values[state]) ** 2
            count += 1
    return math.sqrt(total / count) if count else math.nan


@cold
def _has_diverged(memory: Memory, limit: float) -> bool:
    """Whether a weight is NaN or beyond the limit. Those of unavailable actions start at -inf."""
    count = 0
    for index in range(memory.n_weights):
        # Counted with no branch, so that the loop vectorises.
        count += (not abs(memory.floats[index]) < limit) & (memory.initial[index] > -math.inf)
    return count > 0
