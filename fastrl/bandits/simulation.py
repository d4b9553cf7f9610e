"""Running agents on arms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from fastrl.bandits.custom import CustomAgent, CustomArms
from fastrl.bandits.protocol import Agent, Arms
from fastrl.bandits.results import Comparison, Result
from fastrl.bandits.subclasses import refuse_overrides
from fastrl.bandits.testbed import N_CURVES, OPTIMAL, REGRET, REWARD, Experiment, Played
from fastrl.core.arrays import Floats, real_number, whole_number
from fastrl.core.devices import back_end
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.signatures import shows_options
from fastrl.core.threads import Team
from fastrl.experiments.adapter import REHEARSED_STEPS, run_with
from fastrl.experiments.batches import ignore_pulse, run_blocks
from fastrl.experiments.moments import Moments
from fastrl.experiments.random import seed_key
from fastrl.experiments.studies import contestants, named, settings_of, with_keywords

# The size of a block of runs. Changing these changes the last bits of the curves.
_MOST_ARMS_IN_BLOCKS = 200  # beyond this, one run's own arms fill the vector units and the cache
_MOST_LANES = 1024
_MOST_BLOCK_BYTES = 2**23
_WANTED_BLOCKS = 16  # so that threads can share the work,
_WANTED_LANES = 32  # unless the blocks would then be too narrow for vectors


def simulate(
    arms: object,
    agent: object,
    runs: int = 2000,
    steps: int = 1000,
    *,
    seed: int = 0,
    delay: int = 0,
    batch: int = 1,
    every: int = 1,
    quantiles: Iterable[float] = (),
    trace_run: int | None = None,
    threads: int | None = None,
    device: str = "cpu",
    executor: Executor | None = None,
) -> Result:
    """Play independent runs of one agent, and return its learning curves.

    `arms` and `agent` are built-in ones, or instances of plain classes of your own.

    >>> from fastrl import bandits
    >>> bandits.simulate(bandits.Gaussian(10), bandits.UCB(c=2), runs=200, steps=100)
    <Result: UCB(c=2), 200 runs of 100 steps, regret 57.12 ± 0.81>

    Options:
        runs: How many. Each has its own draw of the arms' means, unless those are given.
        steps: The pulls in each run.
        seed: Run i depends only on this and i, whatever the threads or the number of runs.
        delay: The agent hears each reward this many steps late.
        batch: It hears rewards only after each step whose number is a multiple of this.
        every: Record only every so many steps, and the last.
        quantiles: Of the regret over runs, to record too, such as (0.05, 0.5, 0.95). They take memory
            for each run and recorded step.
        trace_run: The run whose estimates to record.
        threads: The most to use; by default, one for each core.
        device: "cuda" plays on a GPU.
        executor: Any `concurrent.futures.Executor`, to play blocks of runs on. The result is the same.
    """
    arms = _as_arms(arms)
    agent = _as_agent(agent, arms)
    runs = whole_number(runs, "runs")
    steps = whole_number(steps, "steps")
    every = whole_number(every, "every")
    if trace_run is not None and whole_number(trace_run, "trace_run", 0) >= runs:
        raise ModelError(f"trace_run is {trace_run}, but the runs are 0 to {runs - 1}")
    if device != "cpu" and executor is not None:
        raise ModelError("choose either a device or an executor")
    levels = [real_number(level, "a quantile", 0, 1) for level in np.ravel(np.array(quantiles, object))]
    timing = min(whole_number(delay, "delay", 0), steps), min(whole_number(batch, "batch"), steps + 1)
    experiment = Experiment(arms, agent, steps, every, seed_key(whole_number(seed, "seed", 0)), *timing, bool(levels))

    def rehearse(seed: int) -> None:
        length = min(steps, REHEARSED_STEPS)
        wait = length // 4  # at most, so that it hears something
        short = replace(experiment, steps=length, delay=min(delay, wait), batch=min(batch, wait + 1))
        replace(short, key=seed_key(seed)).play(range(1), ignore_pulse)

    def play() -> Result:
        run_bytes = experiment.bytes_per_run()
        lanes = _lanes(runs, arms.n_arms, run_bytes) if experiment.is_compiled else 1
        team = Team(threads if experiment.is_compiled else 1)
        block_bytes = _moments_bytes(experiment) + lanes * (run_bytes + 8 * experiment.records * bool(levels))
        blocks_at_once = min(team.threads, _ceiling(runs, lanes))
        _require_room(experiment, runs, blocks_at_once * block_bytes, is_traced=trace_run is not None)
        if device == "cpu":
            blocks = run_blocks(experiment.play, runs, lanes, block_bytes, agent.name, team.threads, executor)
        else:
            blocks = back_end(device, ".bandits").play(experiment, runs)
        return _collect(experiment, blocks, runs, trace_run, levels)

    return run_with(experiment.adapters, rehearse, play)


_shows_simulate_options = shows_options(simulate, without=("arms", "agent"))


@_shows_simulate_options
def compare(
    arms: object, agents: Iterable[object] | Mapping[str, object], runs: int = 2000, steps: int = 1000, **options: Any
) -> Comparison:
    """Play several agents on the same problems. `agents` is a list, or maps names to agents.

    >>> from fastrl import bandits
    >>> agents = [bandits.EpsilonGreedy(0.1), bandits.UCB(c=2)]
    >>> comparison = bandits.compare(bandits.Gaussian(10), agents, runs=200)
    >>> {name: round(result.regret[-1]) for name, result in comparison.items()}
    {'EpsilonGreedy(epsilon=0.1)': 250, 'UCB(c=2)': 148}
    """
    given = contestants(agents, "agents")
    arms = _as_arms(arms)
    fitted = [_as_agent(agent, arms) for agent in given]  # all now, so that a fault in the last stops the first
    by_name = named(agents if isinstance(agents, Mapping) else [agent.name for agent in fitted], fitted)
    return Comparison({name: simulate(arms, agent, runs, steps, **options) for name, agent in by_name.items()})


@_shows_simulate_options
def sweep(
    arms: object,
    agent: Callable[..., object],
    parameters: Mapping[str, Iterable[Any]],
    runs: int = 2000,
    steps: int = 1000,
    **options: Any,
) -> Comparison:
    """`compare` the agents `agent(**setting)`, for every combination of the values in `parameters`.

    >>> from fastrl import bandits
    >>> study = bandits.sweep(bandits.Gaussian(10), bandits.UCB, {"c": [1, 4]}, runs=200)
    >>> study.summary()[["c", "average_reward"]].round(1)
       c  average_reward
    0  1             1.5
    1  4             1.1
    """
    settings = settings_of(parameters)
    agents = [agent(**setting) for setting in settings]
    if all(isinstance(one, Agent) for one in agents):
        results = compare(arms, agents, runs, steps, **options)
    else:  # the name of a user's agent does not show its parameters
        by_setting = named([with_keywords(type(agents[0]).__name__, setting) for setting in settings], agents)
        results = compare(arms, by_setting, runs, steps, **options)
    return Comparison(results, dict(zip(results, settings, strict=True)))


def _as_arms(arms: object) -> Arms:
    if not isinstance(arms, Arms):
        return CustomArms(arms)
    refuse_overrides(arms)
    return arms


def _as_agent(agent: object, arms: Arms) -> Agent:
    if isinstance(agent, list | tuple | dict):
        raise ModelError("simulate takes one agent; use bandits.compare for several")
    if not isinstance(agent, Agent):
        return CustomAgent(agent, arms)
    refuse_overrides(agent)
    agent.check(arms)
    return agent


def _lanes(runs: int, n_arms: int, run_bytes: int) -> int:
    """Runs to a block. It cannot depend on the threads, or sums over runs would."""
    if n_arms > _MOST_ARMS_IN_BLOCKS:
        return 1
    fewest = min(_WANTED_LANES, _ceiling(runs, 2))
    lanes = max(fewest, _ceiling(runs, _WANTED_BLOCKS))
    if lanes > _WANTED_LANES:
        lanes = _WANTED_LANES * _ceiling(lanes, _WANTED_LANES)
    return max(1, min(lanes, _MOST_LANES, _MOST_BLOCK_BYTES // run_bytes))


def _ceiling(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def _moments_bytes(experiment: Experiment) -> int:
    return 8 * 2 * N_CURVES * experiment.records


def _require_room(experiment: Experiment, runs: int, working_bytes: int, is_traced: bool) -> None:
    n_arms = experiment.arms.n_arms
    by_run = 8 * runs * (2 + n_arms)  # regret, reward and pulls
    by_step = 2 * _moments_bytes(experiment)  # the merged moments, and the curves made from them
    trace = 8 * n_arms * experiment.records if is_traced else 0
    regrets = 16 * runs * experiment.records if experiment.keeps_regrets else 0
    what = f"an experiment of {runs:,} runs and {experiment.records:,} recorded steps"
    require_memory(working_bytes + by_run + by_step + trace + regrets, what, "use fewer runs, or every=")


def _collect(
    experiment: Experiment, blocks: Iterable[Played], runs: int, trace_run: int | None, levels: list[float]
) -> Result:
    """Play the blocks, and merge them as they come."""
    moments = Moments()
    final_regret = np.empty(runs)
    average_reward = np.empty(runs)
    pulls = np.empty((runs, experiment.arms.n_arms), np.int64)
    regrets = np.empty((experiment.records, runs if levels else 0))
    for played in blocks:
        count = len(played.pulls)
        these_runs = slice(moments.count, moments.count + count)
        final_regret[these_runs] = played.final_regret
        average_reward[these_runs] = played.total_reward / experiment.steps
        pulls[these_runs] = played.pulls
        if levels:
            regrets[:, these_runs] = played.regrets
        moments.add(count, played.moments)

    recorded_steps = np.arange(experiment.every, experiment.steps + experiment.every, experiment.every)
    recorded_steps[-1] = experiment.steps
    means = moments.mean
    errors = moments.standard_error
    return Result(
        agent=experiment.agent.name,
        steps=recorded_steps,
        mean_reward=means[REWARD],
        optimal_fraction=means[OPTIMAL],
        regret=means[REGRET],
        mean_reward_se=errors[REWARD],
        optimal_fraction_se=errors[OPTIMAL],
        regret_se=errors[REGRET],
        final_regret=final_regret,
        average_reward=average_reward,
        pulls=pulls,
        estimates=None if trace_run is None else _trace(experiment, int(trace_run)),
        regret_quantiles=dict(zip(levels, np.quantile(regrets, levels, axis=1), strict=True)) if levels else {},
        compiled=experiment.is_compiled,
    )


def _trace(experiment: Experiment, run: int) -> Floats:
    """Play one run again, alone, to record its estimates."""
    estimates = np.empty((experiment.records, experiment.arms.n_arms))
    experiment.play(range(run, run + 1), ignore_pulse, estimates)
    return estimates
