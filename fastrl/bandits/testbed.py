"""Playing a block of runs side by side.

Each phase of a step is a short loop over the runs. Those with no branch vectorise, and in the rest
the runs hide each other's latency. Statistics are taken a step at a time, so nothing is kept by
run and step.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastrl.bandits.protocol import PER_RUN, Agent, AgentState, Allocator, Arms, ArmsState, Feedback, allocator
from fastrl.compilation.jit import cold, inline, kernel, summing_kernel
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.core.pacing import Pace
from fastrl.experiments.adapter import Adapter
from fastrl.experiments.batches import Pulse
from fastrl.experiments.moments import MEAN, SQUARES
from fastrl.experiments.random import EDGES, STATE_WORDS, Generators, Key, Runs, Stream

N_CURVES = 3
REWARD, OPTIMAL, REGRET = range(N_CURVES)
_CALL_WORK = 2**22  # pulls × arms between chances to stop


class Ledger(NamedTuple):
    """What the testbed itself keeps for a block of runs.

    Means and rewards have generators of their own, so that all agents meet the same problems.
    """

    for_means: Generators
    for_rewards: Generators
    for_agent: Generators
    bits: Ints  # these two are scratch space for `Runs`
    scratch: Floats
    feedback: Feedback
    pulled_mean: Floats  # this step's
    best_mean: Floats
    latest: Floats  # by curve: this step's reward, 1 if its arm was optimal, and the regret so far
    total_reward: Floats
    pulls: Ints  # by arm


class _Records(NamedTuple):
    """What is written at each `every`th step, and at the last."""

    every: int
    moments: Floats
    estimates: Floats  # by record and arm, or empty
    regrets: Floats  # by record and run, or empty


class Played(NamedTuple):
    """The results of a block of runs."""

    moments: Floats  # (2, N_CURVES, records), as `Moments` takes them
    final_regret: Floats
    total_reward: Floats
    pulls: Ints  # by run and arm
    regrets: Floats | None = None  # by record and run, if they are kept


@dataclass(frozen=True)
class Experiment:
    """One agent on some arms. Any block of its runs can be played apart, in any process."""

    arms: Arms
    agent: Agent
    steps: int
    every: int
    key: Key
    delay: int = 0
    batch: int = 1
    keeps_regrets: bool = False

    @property
    def records(self) -> int:
        """How many steps are recorded: each `every`th, and the last."""
        return (self.steps + self.every - 1) // self.every

    @property
    def adapters(self) -> list[Adapter]:
        """Of the user's own arms and agent."""
        return [part.adapter for part in (self.arms, self.agent) if part.adapter]

    @property
    def is_compiled(self) -> bool:
        return all(adapter.is_compiled for adapter in self.adapters)

    def build(self, allocate: Allocator) -> tuple[ArmsState, AgentState, Ledger]:
        def new_generators() -> Generators:
            return Generators(allocate(STATE_WORDS, np.uint64(0)), EDGES)

        longest_wait = min(self.delay + self.batch, self.steps)
        ring = 1 << (longest_wait - 1).bit_length()
        dimensions = self.arms.dimensions
        pulls = allocate(ring, np.uint64(0)), allocate(ring, np.uint64(0)), allocate(ring, 0.0)
        feedback = Feedback(self.delay, self.batch, *pulls, allocate(ring * dimensions, 0.0), dimensions)
        ledger = Ledger(
            for_means=new_generators(),
            for_rewards=new_generators(),
            for_agent=new_generators(),
            bits=allocate(PER_RUN, np.uint64(0)),
            scratch=allocate(2, 0.0),
            feedback=feedback,
            pulled_mean=allocate(PER_RUN, 0.0),
            best_mean=allocate(PER_RUN, 0.0),
            latest=allocate(N_CURVES, 0.0),
            total_reward=allocate(PER_RUN, 0.0),
            pulls=allocate(self.arms.n_arms, 0),
        )
        return self.arms.build(allocate), self.agent.build(self.arms, allocate, feedback), ledger

    def bytes_per_run(self) -> int:
        sizes = [adapter.bytes_per_run for adapter in self.adapters]

        def measure(rows: int | None, fill: Any) -> Any:
            sizes.append((1 if rows is PER_RUN else rows) * np.asarray(fill).nbytes)
            return np.full(0 if rows is PER_RUN else (rows, 0), fill)

        self.build(measure)
        return sum(sizes)

    def play(self, runs: range, pulse: Pulse, estimates: Floats | None = None) -> Played:
        """With `estimates`, of shape (records, arms), the first run's are written there."""
        count = len(runs)
        records = _Records(
            every=self.every,
            moments=np.empty((2, N_CURVES, self.records)),
            estimates=np.empty((0, 0)) if estimates is None else estimates,
            regrets=np.empty((self.records, count * self.keeps_regrets)),
        )
        with self.arms.opened(count) as own_arms, self.agent.opened(count) as own_agent:
            arms, agent, ledger = replace(self, arms=own_arms, agent=own_agent).build(allocator(count))
            for done, stop in self._stretches(count):
                _play(
                    arms, agent, ledger, self.key, runs.start, count, self.agent.strip, done, stop, self.steps, records
                )
                pulse(count * (stop - done) / self.steps)
        by_run = ledger.latest[REGRET, :count], ledger.total_reward[:count], ledger.pulls[:, :count].T
        return Played(records.moments, *by_run, records.regrets)

    def _stretches(self, count: int) -> Iterable[tuple[int, int]]:
        """The steps, cut into kernel calls short enough that Ctrl-C is heard."""
        longest = max(1, _CALL_WORK // (count * self.arms.n_arms * (1 + self.arms.dimensions**2)))
        if self.adapters:  # whose steps may take any time
            return Pace(0).stretches(0, self.steps, longest)
        return itertools.pairwise([*range(0, self.steps, longest), self.steps])


@inline
def begin(arms: ArmsState, agent: AgentState, ledger: Ledger, key: Key, number: int, run: int) -> None:
    """Set up position `run` of the block as run `number` of the experiment."""
    for purpose, generators in enumerate((ledger.for_means, ledger.for_rewards, ledger.for_agent)):
        Stream(generators, signed(run)).seed(key, number, purpose)
    arms.draw(run, Stream(ledger.for_means, signed(run)))
    _note_best_means(arms.means, ledger.best_mean, run, run + unsigned(1))
    agent.reset(run, Stream(ledger.for_agent, signed(run)))


@cold
def _note_best_means(means: Floats, best: Floats, first: int, last: int) -> None:
    for run in range(first, last):
        best[run] = -math.inf
    for arm in range(len(means)):
        for run in range(first, last):
            best[run] = max(best[run], means[arm, run]) + 0.0


@inline
def take_step(arms: ArmsState, agent: AgentState, ledger: Ledger, step: int, first: int, last: int) -> None:
    """Choose, pull, learn and keep score, for each run in `range(first, last)`."""
    feedback = ledger.feedback
    pulls = feedback.pulls(step)
    agents_runs = Runs(first, last, ledger.for_agent, ledger.bits, ledger.scratch)
    for axis in range(feedback.dimensions):
        for run in range(first, last):
            feedback.contexts[feedback.row(step) * feedback.dimensions + axis, run] = arms.contexts[axis, run]
    agent.choose(step, pulls.arms, agents_runs)

    width = unsigned(ledger.pulls.shape[1])
    for run in range(first, last):
        cell = pulls.arms[run] * width + run
        pulls.cells[run] = cell
        ledger.pulled_mean[run] = arms.means.flat[cell]
        ledger.pulls.flat[cell] += 1
    arms.pull(pulls, ledger.pulled_mean, Runs(first, last, ledger.for_rewards, ledger.bits, ledger.scratch))

    for heard in range(feedback.heard(step - 1) + 1, feedback.heard(step) + 1):
        agent.update(feedback.pulls(heard), agents_runs)

    latest = ledger.latest
    for run in range(first, last):
        reward = pulls.rewards[run]
        gap = ledger.best_mean[run] - ledger.pulled_mean[run]
        regret = latest[REGRET, run] + gap
        latest[REWARD, run] = reward
        latest[OPTIMAL, run] = 1.0 if gap == 0 else 0.0
        latest[REGRET, run] = regret
        ledger.total_reward[run] += reward

    if arms.advance(step, Runs(first, last, ledger.for_means, ledger.bits, ledger.scratch)):
        _note_best_means(arms.means, ledger.best_mean, first, last)


@kernel
def _play(
    arms: ArmsState,
    agent: AgentState,
    ledger: Ledger,
    key: Key,
    first_run: int,
    count: int,
    strip: int,
    done: int,
    stop: int,
    steps: int,
    records: _Records,
) -> None:
    """Take the steps after `done`, up to `stop`, of `count` runs that each have `steps` in all.

    The runs take them a `strip` at a time.
    """
    every, moments, estimates, regrets = records
    for start in range(0, count, strip):
        first = unsigned(start)
        last = unsigned(min(start + strip, count))
        for run in range(first, last if done == 0 else first):
            begin(arms, agent, ledger, key, first_run + signed(run), run)
        record = done // every
        for step in range(done + 1, stop + 1):
            take_step(arms, agent, ledger, step, first, last)
            if step != (record + 1) * every and step != steps:
                continue
            _summarize(ledger.latest, first, last, moments, record)
            for arm in range(estimates.shape[1]):
                estimates[record, arm] = agent.estimate(first, arm)
            for run in range(first, last if regrets.shape[1] else first):
                regrets[record, run] = ledger.latest[REGRET, run]
            record += 1


@summing_kernel
def _summarize(latest: Floats, first: int, last: int, moments: Floats, record: int) -> None:
    """Merge these runs into each curve's moments, which cover the runs before them."""
    for curve in range(N_CURVES):
        # Measured from one of the runs, or from their mean, large numbers do not cancel.
        origin = moments[MEAN, curve, record] if first else latest[curve, 0]
        squares = moments[SQUARES, curve, record] if first else 0.0
        total = 0.0
        for run in range(first, last):
            total += latest[curve, run] - origin
            squares += (latest[curve, run] - origin) ** 2
        shift = total * (1 / signed(last))
        moments[MEAN, curve, record] = origin + shift
        moments[SQUARES, curve, record] = max(squares - total * shift, 0.0)
