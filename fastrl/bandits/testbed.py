"""Playing a block of runs side by side.

Each phase of a step is a short loop over the runs. Those with no branch vectorise, and in the rest
the runs hide each other's latency. Statistics are taken a step at a time, so nothing is kept by
run and step.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastrl.bandits.custom import CustomAgent, CustomArms
from fastrl.bandits.protocol import Agent, Arms, Table
from fastrl.compilation.jit import inline, kernel, summing_kernel, uncached
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.core.pacing import Pace
from fastrl.experiments.batches import Pulse
from fastrl.experiments.random import EDGES, Generators, Stream

REWARD, OPTIMAL, REGRET = range(3)
_CALL_WORK = 2**20  # pulls × arms between chances to stop


class Block(NamedTuple):
    """The testbed's own state. Means and rewards have generators of their own, so all agents meet the same ones."""

    for_means: Generators
    for_rewards: Generators
    for_agent: Generators
    bits: Ints  # (2, runs)
    arm: Ints
    best_mean: Floats
    latest: Floats  # (3, runs): the last reward, whether its arm was optimal, and the regret so far
    total_reward: Floats
    pulls: Ints


class Played(NamedTuple):
    moments: Floats  # (2, 3, records), as `Moments` takes them
    final_regret: Floats
    total_reward: Floats
    pulls: Ints


@dataclass(frozen=True)
class Experiment:
    arms: Arms
    agent: Agent
    steps: int
    every: int
    key: np.uint64

    @property
    def records(self) -> int:
        return -(-self.steps // self.every)

    def build(self, table: Table) -> tuple[Any, Any, Block]:
        means, rewards, agent = (Generators(table(4, np.uint64(0)), EDGES) for _ in range(3))
        scratch = table(2, np.uint64(0)), table(None, np.uint64(0)), table(None, 0.0), table(3, 0.0), table(None, 0.0)
        block = Block(means, rewards, agent, *scratch, table(self.arms.n_arms, 0))
        return self.arms.build(table), self.agent.build(self.arms, table), block

    def bytes_per_run(self) -> int:
        sizes = []

        def table(rows: int | None, fill: Any) -> Any:
            sizes.append((rows or 1) * np.asarray(fill).nbytes)
            return np.empty((rows, 0) if rows else 0)

        self.build(table)
        return sum(sizes)

    def play(self, runs: range, pulse: Pulse, estimates: Floats | None = None) -> Played:
        """With `estimates`, of shape (records, arms), the first run's are written there."""
        count = len(runs)
        width = count + 8 * (count % 64 == 0)  # rows a power of two apart would fight over cache lines
        arms, agent, block = self.build(lambda rows, fill: np.full((rows, width) if rows else width, fill))
        foreign = isinstance(self.arms, CustomArms) or isinstance(self.agent, CustomAgent)
        moments, trace = np.empty((2, 3, self.records)), np.empty((0, 0)) if estimates is None else estimates
        stride = max(1, _CALL_WORK // (count * self.arms.n_arms))
        play: Any = uncached(_play) if foreign else _play
        stretches: Iterable[tuple[int, int]] = itertools.pairwise([*range(0, self.steps, stride), self.steps])
        if foreign:  # a step of a user's code may take any time
            stretches = Pace(0).stretches(0, self.steps, stride)
        for done, stop in stretches:
            play(arms, agent, block, self.key, runs.start, count, done, stop, self.steps, self.every, moments, trace)
            pulse(count * (stop - done) / self.steps)
        return Played(moments, block.latest[REGRET, :count], block.total_reward[:count], block.pulls[:, :count].T)


@inline
def begin(arms: Any, agent: Any, block: Block, key: int, number: int, run: int) -> None:
    """Set lane `run` up as run `number` of the experiment."""
    for purpose, generators in enumerate((block.for_means, block.for_rewards, block.for_agent)):
        Stream(generators, signed(run)).seed(key, number, purpose)
    arms.draw(run, Stream(block.for_means, signed(run)))
    _note_best(arms, block, run)
    agent.reset(run, Stream(block.for_agent, signed(run)))


@inline
def _note_best(arms: Any, block: Block, run: int) -> None:
    best = -math.inf
    for arm in range(len(arms.means)):
        best = max(best, arms.means[arm, run])
    block.best_mean[run] = best


@inline
def take_step(arms: Any, agent: Any, block: Block, step: int, first: int, last: int) -> None:
    planned, latest = agent.plan(step, first, last), block.latest
    for run in range(first, last):
        block.bits[0, run] = Stream(block.for_agent, signed(run)).bits()
    for run in range(first, last):
        block.bits[1, run] = Stream(block.for_rewards, signed(run)).bits()
    for run in range(first, last):
        block.arm[run] = agent.choose(run, planned, block.bits[0, run], Stream(block.for_agent, signed(run)))
    for run in range(first, last):
        arm = block.arm[run]
        latest[OPTIMAL, run] = arms.means[arm, run]  # for now
        latest[REWARD, run] = arms.pull(run, arm, block.bits[1, run], Stream(block.for_rewards, signed(run)))
        block.pulls[arm, run] += 1
    for run in range(first, last):
        agent.update(run, step, block.arm[run], latest[REWARD, run], Stream(block.for_agent, signed(run)))
    for run in range(first, last):
        gap = block.best_mean[run] - latest[OPTIMAL, run]
        latest[OPTIMAL, run], latest[REGRET, run] = 1.0 if gap == 0 else 0.0, latest[REGRET, run] + gap
        block.total_reward[run] += latest[REWARD, run]
    for run in range(first, last):
        if arms.advance(run, step, Stream(block.for_means, signed(run))):
            _note_best(arms, block, run)


@kernel
def _play(
    arms: Any,
    agent: Any,
    block: Block,
    key: int,
    first_run: int,
    count: int,
    done: int,
    stop: int,
    steps: int,
    every: int,
    moments: Floats,
    estimates: Floats,
) -> None:
    if done == 0:
        for run in range(unsigned(0), unsigned(count)):
            begin(arms, agent, block, key, first_run + signed(run), run)
    record = done // every
    for step in range(done + 1, stop + 1):
        take_step(arms, agent, block, step, unsigned(0), unsigned(count))
        if step == (record + 1) * every or step == steps:
            _summarize(block.latest, count, moments, record)
            for arm in range(estimates.shape[1]):
                estimates[record, arm] = agent.estimate(unsigned(0), arm)
            record += 1


@summing_kernel
def _summarize(latest: Floats, count: int, moments: Floats, record: int) -> None:
    share = 1 / count
    for kind in range(3):
        origin, total, squares = latest[kind, 0], 0.0, 0.0  # measured from one of them, large means do not cancel
        for run in range(count):
            total += latest[kind, run] - origin
            squares += (latest[kind, run] - origin) ** 2
        moments[0, kind, record], moments[1, kind, record] = (
            origin + total * share,
            max(squares - total * total * share, 0.0),
        )
