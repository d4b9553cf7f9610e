"""`fastrl bandit`."""

from __future__ import annotations

import time
from typing import Annotated, Any

from typer import Option

from fastrl.cli.agents import AGENTS, read_agents
from fastrl.cli.common import (
    Device,
    Json,
    Out,
    Plot,
    Seed,
    Threads,
    check_destinations,
    numbers,
    print_json,
    print_table,
    with_error,
)
from fastrl.core.errors import ModelError

_AGENT_HELP = f"NAME, NAME:VALUE,... or NAME:KEY=VALUE,...; repeat it to compare. Names: {', '.join(AGENTS)}."
_SWEEP_HELP = "Try each agent with each value, such as c=0.5,1,2; repeat it for every combination."


def bandit(
    agent: Annotated[list[str] | None, Option(help=_AGENT_HELP, metavar="AGENT")] = None,
    sweep: Annotated[list[str] | None, Option(help=_SWEEP_HELP, metavar="KEY=VALUES")] = None,
    arms: Annotated[int | None, Option(help="The number of arms; by default 10.")] = None,
    rewards: Annotated[str, Option(help="gaussian, bernoulli or beta.")] = "gaussian",
    means: Annotated[
        str | None, Option(help="Fixed means, such as 0.1,0.9; by default each run draws its own.")
    ] = None,
    drift: Annotated[float | None, Option(help="The deviation of the means' random walk.")] = None,
    switch_every: Annotated[int | None, Option(help="Change the means abruptly every so many steps.")] = None,
    runs: int = 2000,
    steps: int = 1000,
    every: Annotated[int, Option(help="Record only every so many steps.")] = 1,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "cpu",
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Compare bandit agents over many runs."""
    from fastrl import bandits

    check_destinations(out, plot=plot)
    families = {"gaussian": bandits.Gaussian, "bernoulli": bandits.Bernoulli, "beta": bandits.Beta}
    if rewards not in families:
        raise ModelError(f"--rewards must be one of {', '.join(families)}, not {rewards!r}")
    if drift is not None and switch_every is not None:
        raise ModelError("choose either --drift or --switch-every")
    testbed: Any = families[rewards](arms, means=None if means is None else numbers(means, "--means"))
    testbed = testbed if drift is None else bandits.Drifting(testbed, drift)
    testbed = testbed if switch_every is None else bandits.Switching(testbed, switch_every)
    agents = read_agents(agent or ["epsilon-greedy", "ucb", "thompson"], sweep or [])

    started = time.perf_counter()
    results = bandits.compare(testbed, agents, runs, steps, seed=seed, every=every, threads=threads, device=device)
    seconds, summaries = time.perf_counter() - started, {name: result.summary() for name, result in results.items()}
    if out is not None:
        results.to_csv(out)
    if plot is not None:
        from fastrl.plot import bandits as draw

        draw(results, plot)
    if as_json:
        print_json(
            {
                "arms": testbed.n_arms,
                "runs": runs,
                "steps": steps,
                "seed": seed,
                "seconds": seconds,
                "agents": summaries,
            }
        )
        return
    print(
        f"{testbed.n_arms:,} {rewards} arms, {runs:,} runs of {steps:,} steps, {seconds:.2f} s; ± is a standard error\n"
    )
    columns = {"average_reward": "Average reward", "optimal_fraction": "Optimal at the end", "regret": "Regret"}
    rows = [[name, *(with_error(found[c], found[f"{c}_se"]) for c in columns)] for name, found in summaries.items()]
    print_table([["Agent", *columns.values()], *rows])
