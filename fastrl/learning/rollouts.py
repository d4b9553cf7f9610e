"""Simulating a fixed policy."""

from __future__ import annotations

import dataclasses
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Bools, Floats, Ints, unsigned, whole_number
from fastrl.experiments.moments import mean_and_error
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import as_step_size
from fastrl.learning.builder import EPISODE_STEPS, Workshop
from fastrl.learning.estimates import Table
from fastrl.learning.loop import Step
from fastrl.learning.policies import Following
from fastrl.learning.results import RECORD
from fastrl.learning.task import Task
from fastrl.learning.training import train

_OPTIONS = ("seed", "start", "discount", "max_episode_steps", "threads", "executor")
_NEGLIGIBLE = 1e-9  # a discount factor far below any simulation's standard error


class Trajectory(NamedTuple):
    states: Any  # one more than there are steps
    actions: Ints
    rewards: Floats


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """Arrays are by episode. `mean` and `standard_error` are of the discounted returns.

    They estimate the policy's value, but for what it would have earned after the episodes that were `truncated`.
    """

    mean: float
    standard_error: float
    returns: Floats
    discounted_returns: Floats
    lengths: Ints
    truncated: Bools
    trajectories: list[Trajectory]

    def __repr__(self) -> str:
        cut = f", {self.truncated.sum():,} of {len(self.truncated):,} episodes cut short" * bool(self.truncated.any())
        return f"Rollouts(mean={self.mean}, standard_error={self.standard_error}{cut})"


@compiled
class _Walker(NamedTuple):
    estimates: Table  # its "weights" are the record: a row of (action, reward, state...) per step, or none
    actor: Following

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        self.record(0, unsigned(0), 0.0, state, point)
        return self.actor.act(self.estimates, state, state, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        self.record(now.age + 1, now.action, now.reward, now.after, now.point)
        return self.actor.act(self.estimates, now.after, now.after, clock, rng)

    def record(self, row: int, action: int, reward: float, state: int, point: Floats) -> None:
        log = self.estimates.weights
        if row < len(log):
            log[row, 0], log[row, 1], log[row, 2] = action, reward, state
            for axis in range(len(point)):
                log[row, 2 + axis] = point[axis]


def _recipe(actor: Following, rows: int, shop: Workshop) -> _Walker:
    return _Walker(
        Table(
            shop.output(rows, 2 + max(shop.task.dimensions, 1)), np.empty((0, 0)), as_step_size(1.0), np.empty((0, 0))
        ),
        actor,
    )


def _time_limit(task: Task) -> int | None:
    if task.discount == 1:
        return None
    steps = math.ceil(-math.log(_NEGLIGIBLE) / (1 - task.discount))
    return steps if task.never_ends() else max(steps, EPISODE_STEPS)


def simulate(env: Any, policy: Any = None, episodes: int = 1000, *, trajectories: int = 1, **options: Any) -> Rollouts:
    """Follow `policy`, by default uniform, and keep the first few episodes whole.

    It takes the learners' `seed`, `start`, `discount`, `max_episode_steps`, `threads` and `executor`.
    With a discount and no time limit, an episode that does not end goes on until its rewards no longer count.
    """
    unknown = sorted(options.keys() - _OPTIONS)
    if unknown:
        raise TypeError(f"unknown option {unknown[0]!r}; simulate takes episodes, trajectories, {', '.join(_OPTIONS)}")
    given: Any = options | {"episodes": 1, "runs": whole_number(episodes, "episodes")}
    shop = Workshop(env, given, valued=False, time_limit=_time_limit)
    actor, sign = shop.following(policy), shop.task.sign
    fit = train("simulate", shop, partial(_recipe, actor, 0), RECORD, compared=False, bounded=False)
    lengths, kept = fit.lengths[:, 0].astype(np.int64), []
    if count := min(
        whole_number(trajectories, "trajectories", 0), len(lengths)
    ):  # the same runs again, now that their lengths are known
        shop.settings = dataclasses.replace(shop.settings, runs=count)
        shop.open()
        logs = train(
            "simulate",
            shop,
            partial(_recipe, actor, 1 + int(lengths[:count].max())),
            RECORD,
            compared=False,
            bounded=False,
        )
        for log in (log[: length + 1] for log, length in zip(logs.tables[0], lengths, strict=False)):
            states = log[:, 2:] if shop.task.dimensions else log[:, 2].astype(np.int64)
            kept.append(Trajectory(states, log[1:, 0].astype(np.int64), sign * log[1:, 1]))
    mean, error = mean_and_error(fit.discounted_returns[:, 0])
    return Rollouts(
        float(mean), float(error), fit.returns[:, 0], fit.discounted_returns[:, 0], lengths, fit.truncated[:, 0], kept
    )
