"""Running agents on arms."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from fastrl.bandits.custom import CustomAgent, CustomArms
from fastrl.bandits.protocol import Agent, Arms
from fastrl.bandits.results import Comparison, Result
from fastrl.bandits.subclasses import refuse_overrides
from fastrl.bandits.testbed import Experiment
from fastrl.compilation.user_code import explained
from fastrl.core.arrays import whole_number
from fastrl.core.devices import back_end
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.experiments.batches import run_blocks
from fastrl.experiments.moments import Moments
from fastrl.experiments.random import seed_key


def simulate(
    arms: Any,
    agent: Any,
    runs: int = 2000,
    steps: int = 1000,
    *,
    seed: int = 0,
    every: int = 1,
    trace_run: int | None = None,
    threads: int | None = None,
    device: str = "cpu",
    executor: Executor | None = None,
) -> Result:
    """Play `runs` independent runs of one agent.

    Args:
        arms, agent: Built-in ones, or instances of plain classes of your own.
        seed: Run i depends only on this and i, whatever the threads or the number of runs.
        every: Record only every so many steps, and the last.
        trace_run: The run whose estimates to record.
        device: "cuda" plays on a GPU.
        executor: Any `concurrent.futures.Executor`, to play blocks of runs on. The result is the same.
    """
    arms, agent = _fitted(arms, agent)
    runs, steps, every = whole_number(runs, "runs"), whole_number(steps, "steps"), whole_number(every, "every")
    if trace_run is not None and whole_number(trace_run, "trace_run", 0) >= runs:
        raise ModelError(f"trace_run is {trace_run}, but the runs are 0 to {runs - 1}")
    experiment = Experiment(arms, agent, steps, every, seed_key(whole_number(seed, "seed", 0)))
    size, recorded = experiment.bytes_per_run(), 48 * experiment.records
    lanes = _lanes(runs, arms.n_arms, size)
    workers, traced = (
        min(Team(threads).threads, -(-runs // lanes)),
        8 * arms.n_arms * experiment.records * (trace_run is not None),
    )
    needed = runs * (16 + 8 * arms.n_arms) + (2 + workers) * recorded + workers * lanes * size + traced
    require_memory(
        needed, f"an experiment of {runs:,} runs and {experiment.records:,} recorded steps", "use fewer runs, or every="
    )
    if device == "cpu":
        blocks = run_blocks(experiment.play, runs, lanes, recorded + lanes * size, agent.name, threads, executor)
    elif executor is not None:
        raise ModelError("choose either a device or an executor")
    else:
        blocks = back_end(device, ".bandits").play(experiment, runs)

    moments, (regret, reward), pulls = Moments(), np.empty((2, runs)), np.empty((runs, arms.n_arms), np.int64)
    estimates = None
    foreign = isinstance(arms, CustomArms) or isinstance(agent, CustomAgent)
    with explained("the agent or the arms") if foreign else contextlib.nullcontext():
        for played in blocks:
            part = slice(moments.count, moments.count + len(played.pulls))
            regret[part], reward[part], pulls[part] = played.final_regret, played.total_reward / steps, played.pulls
            moments.add(len(played.pulls), played.moments)
        if trace_run is not None:
            estimates = np.empty((experiment.records, arms.n_arms))
            experiment.play(range(int(trace_run), int(trace_run) + 1), lambda _: None, estimates)
    recorded_steps = np.arange(every, steps + every, every)
    recorded_steps[-1] = steps
    (mean_reward, optimal, mean_regret), errors = moments.mean, moments.standard_error
    return Result(
        agent.name,
        recorded_steps,
        mean_reward,
        optimal,
        mean_regret,
        errors[0],
        errors[1],
        errors[2],
        regret,
        reward,
        pulls,
        estimates,
    )


def compare(arms: Any, agents: Iterable[Any] | Mapping[str, Any], *arguments: Any, **options: Any) -> Comparison:
    """Play several agents on the same problems. `agents` may map names to agents. The rest is as for `simulate`."""
    given = list(agents.values() if isinstance(agents, Mapping) else agents)
    if not given:
        raise ModelError("there are no agents to compare")
    arms = _as_arms(arms)
    fitted = [_fitted(arms, agent)[1] for agent in given]  # so that a fault in the last stops the first
    names = list(map(str, agents)) if isinstance(agents, Mapping) else [agent.name for agent in fitted]
    names = [f"{name} #{index + 1}" if names.count(name) > 1 else name for index, name in enumerate(names)]
    return Comparison(
        {name: simulate(arms, agent, *arguments, **options) for name, agent in zip(names, fitted, strict=True)}
    )


def sweep(
    arms: Any, agent: Callable[..., Any], parameters: Mapping[str, Iterable[Any]], *arguments: Any, **options: Any
) -> Comparison:
    """`compare` over every combination of parameters, such as `sweep(arms, UCB, {"c": [0.5, 1, 2]})`."""
    settings = [dict(zip(parameters, values, strict=True)) for values in itertools.product(*parameters.values())]
    agents = [agent(**setting) for setting in settings]
    named = (
        agents if all(isinstance(one, Agent) for one in agents) else dict(zip(map(str, settings), agents, strict=True))
    )
    results = compare(arms, named, *arguments, **options)
    return Comparison(results, dict(zip(results, settings, strict=True)))


def _lanes(runs: int, n_arms: int, bytes_per_run: int) -> int:
    """Runs to a block. It cannot depend on the threads, or sums over runs would."""
    if n_arms > 200:  # a run's own arms fill the vector units and the cache
        return 1
    return max(1, min(256, 2**23 // bytes_per_run, max(-(-runs // 16), min(-(-runs // 2), 32))))


def _as_arms(arms: Any) -> Arms:
    if not isinstance(arms, Arms):
        return CustomArms(arms)
    refuse_overrides(arms)
    return arms


def _fitted(arms: Any, agent: Any) -> tuple[Arms, Agent]:
    if isinstance(agent, list | tuple | dict):
        raise ModelError("simulate takes one agent; use bandits.compare for several")
    arms = _as_arms(arms)
    if isinstance(agent, Agent):
        refuse_overrides(agent)
    else:
        agent = CustomAgent(agent, arms)
    agent.check(arms)
    return arms, agent
