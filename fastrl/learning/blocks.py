"""Driving the compiled loop through one block of runs, on one thread or in another process."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fastrl.compilation.jit import uncached
from fastrl.compilation.user_code.unseeded import is_generator
from fastrl.core.memory import require_memory
from fastrl.core.pacing import Pace
from fastrl.experiments.adapter import Adapter
from fastrl.experiments.batches import Pulse
from fastrl.experiments.calls import Calls
from fastrl.experiments.random import new_generators
from fastrl.learning.environment import Environment
from fastrl.learning.loop import EPISODE_COLUMNS, Log, LoopState, Plan, experience
from fastrl.learning.memory import Layout
from fastrl.learning.protocols import CompiledEnvironment, Learner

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
    adapter: Adapter | None  # of a user's learner

    def __call__(self, runs: range, pulse: Pulse) -> tuple[Log, list[dict[str, Any]]]:
        """The log, and for a user's learner each run's attributes."""
        with self.environment.opened() as env:
            if self.adapter is None:
                return self._run(env, None, runs, pulse), []
            with self.adapter.opened(len(runs)) as block:
                log = self._run(env, block.calls, runs, pulse)
                return log, [_data(block.attributes(slot)) for slot in range(len(runs))]

    @property
    def adapters(self) -> list[Adapter]:
        return [adapter for adapter in (self.environment.adapter, self.adapter) if adapter]

    @property
    def model_is_code(self) -> bool:
        """Such code is compiled into the loop."""
        return self.environment.model is not None and self.environment.model.runs_user_code

    def _run(self, env: CompiledEnvironment, calls: Calls | None, runs: range, pulse: Pulse) -> Log:
        learner, memory = self.layout.allocate(self.learner, runs, calls)
        generators = new_generators(1)
        plan = self.plan._replace(first_run=runs.start)
        log = self._new_log(len(runs))
        loop = uncached(experience) if self.model_is_code else experience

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
        if not (self.adapters or self.model_is_code):
            return itertools.repeat(self.budget)
        # What a step of the user's code costs is known only by timing it.
        stretches = Pace(0.0).stretches(0, sys.maxsize, self.budget)
        return (stop - start for start, stop in stretches)


def _data(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not (callable(value) or is_generator(value))}


def _with_more_room(log: Log) -> Log:
    require_memory(2 * log.episodes.nbytes, "the record of episodes", "use fewer runs or steps")
    return log._replace(episodes=np.concatenate([log.episodes, log.episodes]))
