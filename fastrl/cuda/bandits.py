"""Bandit testbeds on the card: the same arms, agents and random numbers, with a thread to each run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastrl.bandits.custom import CustomArms
from fastrl.bandits.greedy import EpsilonGreedy, Greedy
from fastrl.bandits.testbed import REGRET, Block, Experiment, Played, begin, take_step
from fastrl.bandits.thompson import Thompson
from fastrl.bandits.ucb import UCB
from fastrl.core.arrays import Floats, unsigned
from fastrl.core.errors import ModelError
from fastrl.core.progress import progress_bar
from fastrl.cuda.runtime import (
    BLOCK,
    SIMULATED,
    arrays,
    cuda,
    gpu_kernel,
    launch,
    require_card_memory,
    to_card,
    to_host,
)

_BATCH_BYTES = 2**30
_CALL_WORK = 2**34  # pulls × arms between chances to stop
_PARTS = 2 if SIMULATED else 16  # threads that share the sum of one statistic
_MOST_RECORDS = 256  # in one launch


def play(experiment: Experiment, runs: int) -> Iterator[Played]:
    if not isinstance(experiment.agent, EpsilonGreedy | Greedy | UCB | Thompson) or isinstance(
        experiment.arms, CustomArms
    ):
        raise ModelError('device="cuda" plays only greedy, ε-greedy, UCB and Thompson agents, on built-in arms')
    size = experiment.bytes_per_run()
    batch = min(runs, max(BLOCK, _BATCH_BYTES // size))
    require_card_memory(batch * (size + 96 * _MOST_RECORDS // BLOCK), f"a batch of {batch:,} runs")
    with progress_bar(experiment.agent.name) as report:
        for first in range(0, runs, batch):
            yield _play_batch(experiment, range(first, min(first + batch, runs)), lambda done: report(done / runs, ""))


def _play_batch(experiment: Experiment, runs: range, report: Any) -> Played:
    xp, count, steps, every = arrays(), len(runs), experiment.steps, experiment.every
    arms, agent, block = _on_card(experiment.build(lambda rows, fill: xp.full((rows, count) if rows else count, fill)))
    blocks, moments = -(-count // BLOCK), np.empty((2, 3, experiment.records))
    sizes = xp.minimum(BLOCK, count - BLOCK * xp.arange(blocks))
    stride = max(1, min(_CALL_WORK // (count * experiment.arms.n_arms), (_MOST_RECORDS - 2) * every))
    partial = xp.empty((2, 3, min(stride // every + 2, experiment.records), blocks))
    for done in range(0, steps, stride):
        stop = min(done + stride, steps)
        launch(_play, blocks, arms, agent, block, experiment.key, runs.start, count, done, stop, steps, every, partial)
        first, last = done // every, experiment.records if stop == steps else stop // every
        means, squares = partial[:, :, : last - first]
        mean = (means * sizes).sum(axis=-1) / count
        spread = (squares + sizes * (means - mean[..., None]) ** 2).sum(axis=-1)
        moments[:, :, first:last] = to_host(mean), to_host(spread)
        report(runs.start + count * stop / steps)
    return Played(moments, to_host(block.latest[REGRET]), to_host(block.total_reward), to_host(block.pulls.T.copy()))


def _on_card(item: Any) -> Any:
    """The tables are there already; this brings the small constant arrays along."""
    if isinstance(item, tuple):
        return getattr(type(item), "_make", tuple)(map(_on_card, item))
    return to_card(item) if isinstance(item, np.ndarray) and not SIMULATED else item


@gpu_kernel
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
    partial: Floats,
) -> None:
    latest = cuda.shared.array((3, BLOCK), np.float64)
    sums = cuda.shared.array((2, BLOCK), np.float64)
    run, thread = cuda.grid(1), cuda.threadIdx.x
    size, kind, part = min(BLOCK, count - cuda.blockIdx.x * BLOCK), thread // _PARTS, thread % _PARTS
    if done == 0 and run < count:
        begin(arms, agent, block, key, first_run + run, unsigned(run))
    record, due = 0, (done // every + 1) * every
    for step in range(done + 1, stop + 1):
        if run < count:
            take_step(arms, agent, block, step, unsigned(run), unsigned(run + 1))
        if step != due and step != steps:
            continue
        if run < count:
            for row in range(3):
                latest[row, thread] = block.latest[row, run]
        cuda.syncthreads()
        origin, total, squares = 0.0, 0.0, 0.0
        if kind < 3:
            origin = latest[kind, 0]
            for turn in range(BLOCK // _PARTS):
                gap = latest[kind, part + turn * _PARTS] - origin if part + turn * _PARTS < size else 0.0
                total, squares = total + gap, squares + gap * gap
            sums[0, thread], sums[1, thread] = total, squares
        cuda.syncthreads()
        if kind < 3 and part == 0:
            for other in range(1, _PARTS):
                total, squares = total + sums[0, thread + other], squares + sums[1, thread + other]
            partial[0, kind, record, cuda.blockIdx.x] = origin + total / size
            partial[1, kind, record, cuda.blockIdx.x] = max(squares - total * total / size, 0.0)
        record, due = record + 1, due + every
