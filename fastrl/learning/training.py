"""Running a learner many times."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from fastrl.compilation.jit import uncached
from fastrl.compilation.user_code import explained
from fastrl.core.arrays import Floats, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.experiments.batches import Pulse, run_blocks
from fastrl.experiments.random import new_generators, seed_key
from fastrl.learning.builder import EPISODE_STEPS, NO_ENDING, Workshop
from fastrl.learning.loop import CUT, DISCOUNTED_RETURN, LENGTH, RETURN, Cursor, Log, Memory, Plan, experience
from fastrl.learning.results import PREFERENCES, RECORD, Fit

Recipe: TypeAlias = Callable[[Workshop], Any]
Grow: TypeAlias = Callable[[Any, int], Any]
_CALL_STEPS = 2**19
_ENDLESS_ADVICE = (
    "If episodes should end, check that they can. If the task goes on for ever, it needs a discount below 1: "
    "max_episode_steps alone only interrupts it"
)


def train(
    method: str,
    shop: Workshop,
    recipe: Recipe,
    kind: str,
    effort: int = 1,
    compared: bool = True,
    bounded: bool = True,
    waits: bool = False,
    grow: Grow | None = None,
) -> Fit:
    """Run the learner that `recipe` makes.

    Args:
        kind: What the weights are, as `Fit` reads them.
        effort: Roughly the updates in one step.
        compared: Whether to measure its errors against the exact values.
        bounded: Whether the rewards bound the weights. If not, they diverge only by overflowing.
        waits: Whether it learns from whole returns.
        grow: For a learner whose memory grows: `grow(learner, steps)` returns it with room for that many more steps.
    """
    settings, task = shop.settings, shop.task
    runs, key = whole_number(settings.runs, "runs"), seed_key(whole_number(settings.seed, "seed", 0))
    recipe(shop)
    by_episode, length = settings.steps is None, min(shop.episodes, shop.steps)
    cost = max(
        shop.n_weights, task.n_states * compared
    )  # of a checkpoint, which should be small beside the steps between two
    every = (
        whole_number(settings.every, "every")
        if settings.every is not None
        else -(-cost // 1000)
        if by_episode
        else max(length // 100, cost)
    )
    checkpoints, threads = -(-length // max(every, 1)), Team(settings.threads).threads
    size = 8 * shop.n_weights + 16 * checkpoints + 64 * (length if by_episode else 1)
    advice = "use fewer runs, or features="
    require_memory(
        2 * runs * size + 16 * min(threads, runs) * sum(shop.used),
        f"{runs:,} runs with {shop.n_weights:,} weights each",
        advice,
    )
    start = 1 + float(np.abs(shop.initial).max())
    blow_up = 1e6 * start / min(1.0, shop.features.largest if shop.features else 1.0) if bounded else 1e280
    truth = task.exact_values(shop.target) if compared else np.empty(0)
    if kind != RECORD and shop.discount == 1:
        _require_finite_values(method, shop, kind, truth if compared else task.exact_values(shop.target))
    plan = Plan(
        key, 0, shop.episodes, shop.steps, shop.episode_steps, shop.discount, by_episode, max(every, 1), truth, blow_up
    )
    job = functools.partial(
        _train_block, shop, recipe, grow, plan, checkpoints, max(1, _CALL_STEPS // effort // (1 + task.n_actions // 8))
    )
    lanes = max(1, min(-(-runs // (8 * threads)), 2**26 // size))
    with explained("the simulator") if task.foreign else contextlib.nullcontext():
        logs = list(run_blocks(job, runs, lanes, lanes * size, method, settings.threads, shop.executor))
    log = Log(*map(np.concatenate, zip(*logs, strict=True)))
    held = np.arange(log.counts.max()) < log.counts[:, None]

    def by_run(column: int) -> Floats:
        table = np.full(held.shape, np.nan)
        table[held] = log.episodes[:, column]
        return table

    tables = np.split(log.weights, np.cumsum([rows * columns for rows, columns in shop.layout])[:-1], axis=1)
    fit = Fit(
        method=method,
        returns=task.sign * by_run(RETURN),
        discounted_returns=task.sign * by_run(DISCOUNTED_RETURN),
        lengths=by_run(LENGTH),
        truncated=by_run(CUT) == 1,
        unit="episode" if by_episode else "step",
        checkpoints=np.minimum(plan.every * np.arange(1, checkpoints + 1), length),
        rewards=task.sign * log.rewards,
        errors=log.errors if len(truth) else None,
        diverged=log.diverged,
        kind=kind,
        tables=[table.reshape(runs, *shape) for table, shape in zip(tables, shop.layout, strict=False)],
        shop=shop,
    )
    if count := np.count_nonzero(log.diverged):
        cause = (
            "the steps may be too large for the size or number of the features, or for the traces; and off-policy "
            "bootstrapping on features can diverge at any step size, as in Baird's counterexample"
        )
        raise ConvergenceError(
            f"{method} diverged in {count:,} of {runs:,} runs, by step {log.diverged.max():,}; {cause}", fit
        )
    if kind != RECORD and shop.discount == 1:
        _require_an_end(fit, waits)
    return fit


def _require_finite_values(method: str, shop: Workshop, kind: str, truth: Floats) -> None:
    """Undiscounted estimates of a model that pays for ever only grow, and favour whatever was updated most."""
    if not shop.task.has_no_finite_start(truth):
        return
    # A single episode rests on no estimate of its own making, and a policy gradient needs only differences.
    if shop.time_limited and (shop.episodes == 1 or kind == PREFERENCES):
        return
    cause = "the discount is 1, and rewards can go on for ever"
    if shop.task.never_ends():
        cause = f"the discount is 1, and {NO_ENDING}"
    elif shop.target:
        cause = "the discount is 1, and this policy may never end an episode"
    raise ModelError(f"{method} has no finite values to learn: {cause}. {_ENDLESS_ADVICE}")


def _require_an_end(fit: Fit, waits: bool) -> None:
    """The same, where only experience can tell. A short run may just have had no time to end an episode."""
    shop = fit.shop
    ended = ~fit.truncated & ~np.isnan(fit.lengths)
    if ended.any() or (shop.time_limited and fit.kind == PREFERENCES):
        return
    steps = shop.steps if fit.unit == "step" else int(fit.lengths[0].sum())
    had_no_return = waits and not shop.time_limited
    seems_endless = shop.task.model is None and steps >= EPISODE_STEPS
    if had_no_return or seems_endless:
        cause = f"the discount is 1, and no episode ended in a run of {steps:,} steps, which may be too short"
        raise ModelError(f"{fit.method} has no finite return to learn from: {cause}. {_ENDLESS_ADVICE}")


def _train_block(
    shop: Workshop,
    recipe: Recipe,
    grow: Grow | None,
    plan: Plan,
    checkpoints: int,
    budget: int,
    runs: range,
    pulse: Pulse,
) -> Log:
    memory = Memory(np.empty(shop.used[0]), np.empty(shop.used[0]), np.zeros(shop.used[1], np.int64), shop.n_weights)
    (shop := copy.copy(shop)).open(memory)
    count, plan = len(runs), plan._replace(first_run=runs.start)
    curves, tallies = np.full((2, count, checkpoints), np.nan), np.zeros((2, count), np.int64)
    room = count * plan.episodes if plan.by_episode else 1024 * count
    log = Log(
        np.empty((room + 1, 4)), tallies[0], np.empty((count, memory.n_weights)), curves[0], curves[1], tallies[1]
    )
    cursor, done = Cursor(np.zeros(9, np.int64), np.zeros(5)), 0.0
    env = shop.task.environment()
    learner = recipe(shop)
    generators = new_generators(1)
    loop = uncached(experience) if shop.task.foreign else experience
    budgets: Iterator[int] = itertools.repeat(budget)
    if shop.task.foreign:  # what a step of the user's code costs is known only by timing it
        budgets = (stop - start for start, stop in Pace(0.0).stretches(0, sys.maxsize, budget))
    while cursor.counts[0] < count:
        if cursor.counts[7] == len(log.episodes):
            require_memory(2 * log.episodes.nbytes, "the record of episodes", "use fewer runs or steps")
            log = log._replace(episodes=np.concatenate([log.episodes, log.episodes]))
        if grow:
            learner = grow(learner, budget)
        loop(env, learner, generators, plan, memory, cursor, log, next(budgets))
        run, time, episode = cursor.counts[:3].tolist()
        done, before = run + max(time / plan.steps, episode / plan.episodes), done
        pulse(done - before)
    return log._replace(episodes=log.episodes[: cursor.counts[7]])
