"""Bandit testbeds on the card: the same arms, agents and random numbers, with a thread to each run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastrl.bandits.custom import CustomArms
from fastrl.bandits.greedy import EpsilonGreedy, Greedy
from fastrl.bandits.testbed import REGRET, Experiment, Ledger, Played, begin, take_step
from fastrl.bandits.thompson import Thompson
from fastrl.bandits.ucb import UCB, with_host_logarithms
from fastrl.core.arrays import Floats, unsigned
from fastrl.core.errors import ModelError
from fastrl.core.progress import progress_bar
from fastrl.cuda.memory import require_card_memory
from fastrl.cuda.runtime import (
    BLOCK,
    SIMULATED,
    arrays,
    arrays_to_card,
    blocks_covering,
    cuda,
    gpu_kernel,
    launch,
    to_host,
)

_BATCH_BYTES = 2**30  # of the runs that are on the card together
_CALL_WORK = 2**34  # pulls × arms between chances to stop
_MOST_RECORDS = 256  # in one launch
_STATISTICS = 3  # in a record: the rows of `Ledger.latest`
_MEAN, _SQUARES = range(2)  # the moments of each; the squares are of deviations from the mean
_RECORD_BYTES = 96  # for a block: its six moments, with the temporaries that combine them
_SUMMERS = 2 if SIMULATED else 16  # threads that share the sum of one statistic


def play(experiment: Experiment, runs: int) -> Iterator[Played]:
    """The results of each batch of runs, in order."""
    is_known_agent = isinstance(experiment.agent, EpsilonGreedy | Greedy | UCB | Thompson)
    if not is_known_agent or isinstance(experiment.arms, CustomArms):
        unknown = "arms of your own" if is_known_agent else experiment.agent.name
        known = "greedy, ε-greedy, UCB and Thompson agents on built-in arms"
        raise ModelError(f'device="cuda" plays only {known}, and not {unknown}')
    if experiment.keeps_regrets or experiment.arms.dimensions:
        raise ModelError('device="cuda" takes neither quantiles nor contexts')
    run_bytes = experiment.bytes_per_run()
    batch = min(runs, max(BLOCK, _BATCH_BYTES // run_bytes))
    copied_pulls = 8 * experiment.arms.n_arms
    needed = batch * (run_bytes + copied_pulls + _RECORD_BYTES * _MOST_RECORDS // BLOCK) + 8 * experiment.steps
    require_card_memory(needed, f"a batch of {batch:,} runs")
    with progress_bar(experiment.agent.name) as report:
        for first in range(0, runs, batch):
            own_runs = range(first, min(first + batch, runs))
            yield _play_batch(experiment, own_runs, lambda runs_done: report(runs_done / runs, ""))


def _play_batch(experiment: Experiment, runs: range, report: Callable[[float], object]) -> Played:
    xp = arrays()
    n_runs = len(runs)
    steps = experiment.steps
    every = experiment.every

    def table_on_card(rows: int | None, fill: Any) -> Any:
        return xp.full(n_runs if rows is None else (rows, n_runs), fill)

    arms, agent, block = experiment.build(table_on_card)
    if isinstance(experiment.agent, UCB):
        agent = with_host_logarithms(agent, steps)
    arms, agent, block = arrays_to_card((arms, agent, block))  # the constant ones; the tables are there already
    n_blocks = blocks_covering(n_runs)
    runs_by_block = xp.minimum(BLOCK, n_runs - BLOCK * xp.arange(n_blocks))
    # A launch can hold two records more than its whole intervals: one in progress, and the last.
    steps_per_launch = min(_CALL_WORK // (n_runs * experiment.arms.n_arms), (_MOST_RECORDS - 2) * every)
    steps_per_launch = max(1, steps_per_launch)
    records_per_launch = min(steps_per_launch // every + 2, experiment.records)
    by_block = xp.empty((2, _STATISTICS, records_per_launch, n_blocks))

    moments = np.empty((2, _STATISTICS, experiment.records))
    for done in range(0, steps, steps_per_launch):
        stop = min(done + steps_per_launch, steps)
        schedule = done, stop, steps, every
        launch(_play, n_blocks, arms, agent, block, experiment.key, runs.start, n_runs, *schedule, by_block)
        first = done // every
        end = experiment.records if stop == steps else stop // every
        moments[:, :, first:end] = _pooled(by_block[:, :, : end - first], runs_by_block, n_runs)
        report(runs.start + n_runs * stop / steps)
    return Played(moments, to_host(block.latest[REGRET]), to_host(block.total_reward), to_host(block.pulls.T.copy()))


def _pooled(by_block: Floats, runs_by_block: Floats, n_runs: int) -> tuple[Floats, Floats]:
    """The moments of all the runs, on the host, from those of each block on the last axis."""
    means, squares = by_block
    mean = (means * runs_by_block).sum(axis=-1) / n_runs
    between_blocks = runs_by_block * (means - mean[..., None]) ** 2
    return to_host(mean), to_host((squares + between_blocks).sum(axis=-1))


@gpu_kernel
def _play(
    arms: Any,
    agent: Any,
    block: Ledger,
    key: int,
    first_run: int,
    n_runs: int,
    done: int,
    stop: int,
    steps: int,
    every: int,
    by_block: Floats,
) -> None:
    """Play the steps after `done`, up to `stop`, and write this block's moments at each record.

    Besides playing a run, a thread may be one of the summers of a statistic. A thread with no run
    must still reach every `syncthreads`.
    """
    latest = cuda.shared.array((_STATISTICS, BLOCK), np.float64)
    sums = cuda.shared.array((2, BLOCK), np.float64)
    run = cuda.grid(1)
    has_run = run < n_runs
    thread = cuda.threadIdx.x
    runs_in_block = min(BLOCK, n_runs - cuda.blockIdx.x * BLOCK)
    statistic = thread // _SUMMERS
    summer = thread % _SUMMERS

    if done == 0 and has_run:
        begin(arms, agent, block, key, first_run + run, unsigned(run))
    record = 0
    record_step = (done // every + 1) * every
    for step in range(done + 1, stop + 1):
        if has_run:
            take_step(arms, agent, block, step, unsigned(run), unsigned(run + 1))
        if step != record_step and step != steps:
            continue

        if has_run:
            for row in range(_STATISTICS):
                latest[row, thread] = block.latest[row, run]
        cuda.syncthreads()

        origin = 0.0  # measured from one of the runs, large means do not cancel
        total = 0.0
        squares = 0.0
        if statistic < _STATISTICS:
            origin = latest[statistic, 0]
            for turn in range(BLOCK // _SUMMERS):
                other = summer + turn * _SUMMERS
                gap = latest[statistic, other] - origin if other < runs_in_block else 0.0
                total += gap
                squares += gap * gap
            sums[_MEAN, thread] = total
            sums[_SQUARES, thread] = squares
        cuda.syncthreads()

        if statistic < _STATISTICS and summer == 0:
            for other in range(1, _SUMMERS):
                total += sums[_MEAN, thread + other]
                squares += sums[_SQUARES, thread + other]
            deviations = max(squares - total * total / runs_in_block, 0.0)
            by_block[_MEAN, statistic, record, cuda.blockIdx.x] = origin + total / runs_in_block
            by_block[_SQUARES, statistic, record, cuda.blockIdx.x] = deviations
        record += 1
        record_step += every
