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
from fastrl.compilation.jit import inline, kernel, summing_kernel
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.core.pacing import Pace
from fastrl.experiments.adapter import Adapter
from fastrl.experiments.batches import Pulse
from fastrl.experiments.moments import MEAN, SQUARES
from fastrl.experiments.random import EDGES, STATE_WORDS, Generators, Key, Stream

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
    bits: Ints  # for this step's reward
    feedback: Feedback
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
        pulls = allocate(ring, np.uint64(0)), allocate(ring, 0.0), allocate(ring * dimensions, 0.0)
        feedback = Feedback(self.delay, self.batch, *pulls, dimensions)
        ledger = Ledger(
            for_means=new_generators(),
            for_rewards=new_generators(),
            for_agent=new_generators(),
            bits=allocate(PER_RUN, np.uint64(0)),
            feedback=feedback,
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
            return allocator(runs=0)(rows, fill)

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
            arms, agent, ledger = replace(self, arms=own_arms, agent=own_agent).build(allocator(_padded(count)))
            for done, stop in self._stretches(count):
                _play(arms, agent, ledger, self.key, runs.start, count, done, stop, self.steps, records)
                pulse(count * (stop - done) / self.steps)
        by_run = ledger.latest[REGRET, :count], ledger.total_reward[:count], ledger.pulls[:, :count].T
        return Played(records.moments, *by_run, records.regrets)

    def _stretches(self, count: int) -> Iterable[tuple[int, int]]:
        """The steps, cut into kernel calls short enough that Ctrl-C is heard."""
        longest = max(1, _CALL_WORK // (count * self.arms.n_arms * (1 + self.arms.dimensions**2)))
        if self.adapters:  # whose steps may take any time
            return Pace(0).stretches(0, self.steps, longest)
        return itertools.pairwise([*range(0, self.steps, longest), self.steps])


def _padded(count: int) -> int:
    """Rows a large power of two apart would fight over cache lines, so such rows get one more line."""
    return count + 8 if count % 64 == 0 else count


@inline
def begin(arms: ArmsState, agent: AgentState, ledger: Ledger, key: Key, number: int, run: int) -> None:
    """Set up position `run` of the block as run `number` of the experiment."""
    for purpose, generators in enumerate((ledger.for_means, ledger.for_rewards, ledger.for_agent)):
        Stream(generators, signed(run)).seed(key, number, purpose)
    arms.draw(run, Stream(ledger.for_means, signed(run)))
    _note_best_mean(arms, ledger, run)
    agent.reset(run, Stream(ledger.for_agent, signed(run)))


@inline
def _note_best_mean(arms: ArmsState, ledger: Ledger, run: int) -> None:
    best = -math.inf
    for arm in range(len(arms.means)):
        best = max(best, arms.means[arm, run])
    ledger.best_mean[run] = best


@inline
def take_step(arms: ArmsState, agent: AgentState, ledger: Ledger, step: int, first: int, last: int) -> None:
    """Choose, pull, learn and keep score, for each run in `range(first, last)`."""
    feedback = ledger.feedback
    row = feedback.row(step)
    pulled = feedback.arms[row]
    rewards = feedback.rewards[row]
    latest = ledger.latest
    for axis in range(feedback.dimensions):
        for run in range(first, last):
            feedback.contexts[row * feedback.dimensions + axis, run] = arms.contexts[axis, run]

    planned = agent.plan(step, first, last, ledger.for_agent)
    for run in range(first, last):
        pulled[run] = agent.choose(run, planned, Stream(ledger.for_agent, signed(run)))

    for run in range(first, last):
        ledger.bits[run] = Stream(ledger.for_rewards, signed(run)).bits()
    for run in range(first, last):
        arm = pulled[run]
        latest[OPTIMAL, run] = arms.means[arm, run]  # kept here for the scoring, which then needs no gather
        rewards[run] = arms.pull(run, arm, ledger.bits[run], Stream(ledger.for_rewards, signed(run)))
        ledger.pulls[arm, run] += 1

    for heard in range(feedback.heard(step - 1) + 1, feedback.heard(step) + 1):
        heard_arms = feedback.arms[feedback.row(heard)]
        heard_rewards = feedback.rewards[feedback.row(heard)]
        for run in range(first, last):
            agent.update(run, heard, heard_arms[run], heard_rewards[run], Stream(ledger.for_agent, signed(run)))

    for run in range(first, last):
        reward = rewards[run]
        gap = ledger.best_mean[run] - latest[OPTIMAL, run]
        regret = latest[REGRET, run] + gap
        latest[REWARD, run] = reward
        latest[OPTIMAL, run] = 1.0 if gap == 0 else 0.0
        latest[REGRET, run] = regret
        ledger.total_reward[run] += reward

    for run in range(first, last):
        if arms.advance(run, step, Stream(ledger.for_means, signed(run))):
            _note_best_mean(arms, ledger, run)


@kernel
def _play(
    arms: ArmsState,
    agent: AgentState,
    ledger: Ledger,
    key: Key,
    first_run: int,
    count: int,
    done: int,
    stop: int,
    steps: int,
    records: _Records,
) -> None:
    """Take the steps after `done`, up to `stop`, of `count` runs that each have `steps` in all."""
    if done == 0:
        for run in range(unsigned(0), unsigned(count)):
            begin(arms, agent, ledger, key, first_run + signed(run), run)
    every, moments, estimates, regrets = records
    record = done // every
    for step in range(done + 1, stop + 1):
        take_step(arms, agent, ledger, step, unsigned(0), unsigned(count))
        if step == (record + 1) * every or step == steps:
            _summarize(ledger.latest, count, moments, record)
            for arm in range(estimates.shape[1]):
                estimates[record, arm] = agent.estimate(unsigned(0), arm)
            for lane in range(regrets.shape[1]):
                regrets[record, lane] = ledger.latest[REGRET, lane]
            record += 1


@summing_kernel
def _summarize(latest: Floats, count: int, moments: Floats, record: int) -> None:
    """Record each curve's moments over the runs."""
    share = 1 / count
    for curve in range(N_CURVES):
        origin = latest[curve, 0]  # measured from one of the runs, large means do not cancel
        total = 0.0
        squares = 0.0
        for run in range(count):
            total += latest[curve, run] - origin
            squares += (latest[curve, run] - origin) ** 2
        moments[MEAN, curve, record] = origin + total * share
        moments[SQUARES, curve, record] = max(squares - total * total * share, 0.0)
