"""Driving the compiled loop through one block of runs, on one thread or in another process."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fastrl.compilation.jit import uncached
from fastrl.core.memory import require_memory
from fastrl.core.pacing import Pace
from fastrl.experiments.batches import Pulse
from fastrl.experiments.random import new_generators
from fastrl.learning.environment import Environment
from fastrl.learning.loop import EPISODE_COLUMNS, Log, LoopState, Plan, experience
from fastrl.learning.memory import Layout
from fastrl.learning.protocols import Learner

Grow: TypeAlias = Callable[[Any, int], Any]  # (learner, steps) -> the learner with room for them

_FIRST_EPISODES = 1024  # the room for each run of `steps=` in the log, which doubles when it is full


@dataclass(frozen=True)
class BlockRunner:
    """It pickles, and holds nothing that the runs change."""

    environment: Environment
    learner: Learner  # with its arrays only reserved
    layout: Layout
    plan: Plan
    n_checkpoints: int
    budget: int  # the most steps in one call of the loop
    grow: Grow | None

    def __call__(self, runs: range, pulse: Pulse) -> Log:
        env = self.environment.compiled()
        learner, memory = self.layout.allocate(self.learner)
        generators = new_generators(1)
        plan = self.plan._replace(first_run=runs.start)
        log = self._new_log(len(runs))
        loop = uncached(experience) if self.environment.has_user_code else experience

        state = LoopState()
        budgets = self._budgets()
        reported = 0.0
        while state.run < len(runs):
            if state.episodes_logged == len(log.episodes):
                log = _with_more_room(log)
            if self.grow is not None:
                learner = self.grow(learner, self.budget)
            state = loop(env, learner, generators, plan, memory, log, state, next(budgets))
            runs_done = state.run + max(state.time / plan.steps, state.episode / plan.episodes)
            pulse(runs_done - reported)
            reported = runs_done
        return log._replace(episodes=log.episodes[: state.episodes_logged])

    def _new_log(self, runs: int) -> Log:
        episodes = self.plan.episodes if self.plan.by_episode else _FIRST_EPISODES
        return Log(
            episodes=np.empty((runs * episodes, EPISODE_COLUMNS)),
            n_episodes=np.zeros(runs, np.int64),
            weights=np.empty((runs, self.layout.n_weights)),
            errors=np.full((runs, self.n_checkpoints), np.nan),
            rewards=np.full((runs, self.n_checkpoints), np.nan),
            diverged=np.zeros(runs, np.int64),
        )

    def _budgets(self) -> Iterator[int]:
        if not self.environment.has_user_code:
            return itertools.repeat(self.budget)
        # What a step of the user's code costs is known only by timing it.
        stretches = Pace(0.0).stretches(0, sys.maxsize, self.budget)
        return (stop - start for start, stop in stretches)


def _with_more_room(log: Log) -> Log:
    require_memory(2 * log.episodes.nbytes, "the record of episodes", "use fewer runs or steps")
    return log._replace(episodes=np.concatenate([log.episodes, log.episodes]))
