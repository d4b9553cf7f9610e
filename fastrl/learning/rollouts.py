"""Simulating a fixed policy."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, unsigned, whole_number
from fastrl.core.jit import compiled
from fastrl.core.moments import mean_and_error
from fastrl.core.random import Stream
from fastrl.core.schedules import as_step_size
from fastrl.learning.actors import Following
from fastrl.learning.estimates import Table
from fastrl.learning.loop import Step
from fastrl.learning.results import STATE_VALUES
from fastrl.learning.training import train
from fastrl.learning.workshop import Workshop


class Trajectory(NamedTuple):
    states: Any  # one more than there are steps
    actions: Ints
    rewards: Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Rollouts:
    """Arrays are by episode. `mean` and `standard_error` are of the discounted returns, which estimate the value."""

    mean: float
    standard_error: float
    returns: Floats = dataclasses.field(repr=False)
    discounted_returns: Floats = dataclasses.field(repr=False)
    lengths: Ints = dataclasses.field(repr=False)
    truncated: Bools = dataclasses.field(repr=False)
    trajectories: list[Trajectory] = dataclasses.field(repr=False)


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


def simulate(env: Any, policy: Any = None, episodes: int = 1000, *, trajectories: int = 1, **options: Any) -> Rollouts:
    """Follow `policy`, by default uniform, and keep the first few episodes whole.

    It takes the learners' `seed`, `start`, `discount`, `max_episode_steps`, `threads` and `executor`.
    """
    given: Any = options | {"episodes": 1, "runs": whole_number(episodes, "episodes")}
    shop = Workshop(env, given, valued=False)
    actor, sign = shop.following(policy), shop.task.sign
    fit = train("simulate", shop, partial(_recipe, actor, 0), STATE_VALUES, compared=False, bounded=False)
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
            STATE_VALUES,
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
