"""`fastrl bandit`."""

from __future__ import annotations

import time
from typing import Annotated, Any

import typer
from typer import Option

import fastrl
from fastrl import ModelError, bandits
from fastrl.cli.agents import AGENTS, read_agents
from fastrl.cli.options import Device, Json, Out, Plot, Seed, Threads, check_destinations, read_numbers
from fastrl.cli.printing import print_json, print_table, with_error

_FAMILIES = {"gaussian": bandits.Gaussian, "bernoulli": bandits.Bernoulli, "beta": bandits.Beta}
_DEFAULT_AGENTS = ["epsilon-greedy", "ucb", "thompson"]
_COLUMNS = {"average_reward": "Average reward", "optimal_fraction": "Optimal at the end", "regret": "Regret"}

_AGENT_HELP = f"NAME, NAME:VALUE,... or NAME:KEY=VALUE,...; repeat it to compare. Names: {', '.join(AGENTS)}."
_SWEEP_HELP = "Try each agent with each value, such as c=0.5,1,2; repeat it for every combination."
_MEANS_HELP = "Fixed means, such as 0.1,0.9; by default each run draws its own."


def add_command(app: typer.Typer, arguments: list[str]) -> None:
    app.command("bandit")(_bandit)


def _bandit(
    agent: Annotated[list[str] | None, Option(help=_AGENT_HELP, metavar="AGENT")] = None,
    sweep: Annotated[list[str] | None, Option(help=_SWEEP_HELP, metavar="KEY=VALUES")] = None,
    arms: Annotated[int | None, Option(help="The number of arms; by default 10.")] = None,
    rewards: Annotated[str, Option(help="gaussian, bernoulli or beta.")] = "gaussian",
    means: Annotated[str | None, Option(help=_MEANS_HELP)] = None,
    drift: Annotated[float | None, Option(help="The deviation of the means' random walk.")] = None,
    switch_every: Annotated[int | None, Option(help="Change the means abruptly every so many steps.")] = None,
    runs: int = 2000,
    steps: int = 1000,
    delay: Annotated[int, Option(help="The agent hears each reward this many steps late.")] = 0,
    batch: Annotated[int, Option(help="It hears rewards only after every so many steps.")] = 1,
    every: Annotated[int, Option(help="Record only every so many steps.")] = 1,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "cpu",
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Compare bandit agents over many runs."""
    check_destinations(out, plot=plot)
    testbed = _testbed(rewards, arms, means, drift, switch_every)
    agents = read_agents(agent or _DEFAULT_AGENTS, sweep or [])

    started = time.perf_counter()
    options = {"seed": seed, "delay": delay, "batch": batch, "every": every, "threads": threads, "device": device}
    results = bandits.compare(testbed, agents, runs, steps, **options)
    seconds = time.perf_counter() - started

    summaries = {name: result.summary() for name, result in results.items()}
    if out is not None:
        results.to_csv(out)
    if plot is not None:
        fastrl.plot.bandits(results, plot)
    if as_json:
        experiment = {"arms": testbed.n_arms, "runs": runs, "steps": steps, "seed": seed}
        experiment |= {"delay": delay, "batch": batch}
        print_json(experiment | {"seconds": seconds, "agents": summaries})
    else:
        size = f"{testbed.n_arms:,} {rewards} arms, {runs:,} runs of {steps:,} steps"
        print(f"{size}, {seconds:.2f} s; ± is a standard error\n")
        _print_summaries(summaries)


def _testbed(rewards: str, arms: int | None, means: str | None, drift: float | None, switch_every: int | None) -> Any:
    if rewards not in _FAMILIES:
        raise ModelError(f"--rewards must be one of {', '.join(_FAMILIES)}, not {rewards!r}")
    if drift is not None and switch_every is not None:
        raise ModelError("choose either --drift or --switch-every")
    fixed_means = None if means is None else read_numbers(means, "--means")
    stationary = _FAMILIES[rewards](arms, means=fixed_means)
    if drift is not None:
        return bandits.Drifting(stationary, drift)
    if switch_every is not None:
        return bandits.Switching(stationary, switch_every)
    return stationary


def _print_summaries(summaries: dict[str, dict[str, float]]) -> None:
    rows = [["Agent", *_COLUMNS.values()]]
    for name, summary in summaries.items():
        estimates = [with_error(summary[key], summary[f"{key}_se"]) for key in _COLUMNS]
        rows.append([name, *estimates])
    print_table(rows)
