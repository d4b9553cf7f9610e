"""`fastrl learn PROBLEM`."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from typer import Option

import fastrl
from fastrl import ModelError, learning
from fastrl.cli.options import Json, Out, Plot, Seed, Threads, check_destinations
from fastrl.cli.printing import print_json, print_table, with_error
from fastrl.cli.problem_commands import BuildModel, problem_commands
from fastrl.core.arrays import Floats
from fastrl.core.csv_output import write_csv
from fastrl.core.threads import using_threads
from fastrl.learning import Fit
from fastrl.learning.known_model import KnownModel

_LEARNERS: dict[str, Callable[..., Fit]] = {
    "q-learning": learning.q_learning,
    "sarsa": learning.sarsa,
    "expected-sarsa": learning.expected_sarsa,
    "double-q-learning": learning.double_q_learning,
    "n-step-sarsa": learning.n_step_sarsa,
    "sarsa-lambda": learning.sarsa_lambda,
    "mc-control": learning.mc_control,
    "dyna-q": learning.dyna_q,
    "dyna-q-plus": learning.dyna_q_plus,
    "prioritized-sweeping": learning.prioritized_sweeping,
    "reinforce": learning.reinforce,
    "actor-critic": learning.actor_critic,
    "differential-sarsa": learning.differential_sarsa,
    "td": learning.td,
    "n-step-td": learning.n_step_td,
    "td-lambda": learning.td_lambda,
    "mc-prediction": learning.mc_prediction,
    "lstd": learning.lstd,
}
_METHOD_HELP = (
    f"Repeat it to compare. One of {', '.join(_LEARNERS)}. The last five predict the uniform policy's values."
)
_DEFAULT_EPISODES = 500


def add_command(app: typer.Typer, arguments: list[str]) -> None:
    description = "Run a learner many times, and measure it against the exact answer."
    app.add_typer(problem_commands(_learn, description, arguments), name="learn")


def _learn(
    build: BuildModel,
    method: Annotated[list[str] | None, Option(help=_METHOD_HELP)] = None,
    episodes: Annotated[int | None, Option(help=f"In each run; by default {_DEFAULT_EPISODES}.")] = None,
    steps: Annotated[int | None, Option(help="In each run, instead of --episodes.")] = None,
    runs: int = 100,
    step_size: float | None = None,
    epsilon: float | None = None,
    n: Annotated[int | None, Option("--n", help="For n-step methods.")] = None,
    trace_decay: Annotated[float | None, Option(help="The lambda of eligibility traces.")] = None,
    planning_steps: Annotated[int | None, Option(help="For Dyna and prioritized sweeping.")] = None,
    max_episode_steps: int | None = None,
    discount: Annotated[float | None, Option(help="In place of the problem's own.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    check_destinations(out, plot=plot)
    learners = _tuned_learners(
        method or ["q-learning"],
        step_size=step_size,
        epsilon=epsilon,
        n=n,
        trace_decay=trace_decay,
        planning_steps=planning_steps,
    )
    if episodes is None and steps is None:
        episodes = _DEFAULT_EPISODES
    experiment = {"episodes": episodes, "steps": steps, "runs": runs, "seed": seed}

    with using_threads(threads):  # for building the model and for the exact answers too
        model = build(discount)
        started = time.perf_counter()
        fits = {
            name: learner(model, discount=discount, max_episode_steps=max_episode_steps, threads=threads, **experiment)
            for name, learner in learners.items()
        }
        seconds = time.perf_counter() - started
        summaries = {name: _summarize(fit) for name, fit in fits.items()}
        _write_files(fits, out, plot)
        first = next(iter(fits.values()))
        optimum = _optimal_value(first)

    if as_json:
        print_json(experiment | {"seconds": seconds, "optimal_value": optimum, "methods": summaries})
    else:
        size = f"{runs:,} runs of {first.checkpoints[-1]:,} {first.unit}s"
        print(f"{size}, {seconds:.2f} s; ± is a standard error")
        print(f"The optimal value at the start is {optimum:.6g}\n")
        _print_summaries(summaries, is_episodic=steps is None)


def _tuned_learners(methods: list[str], **settings: float | None) -> dict[str, Callable[..., Fit]]:
    """Give each learner those of the settings that it has. One that none has is a mistake."""
    names = [method.replace("_", "-") for method in methods]
    given = {key: value for key, value in settings.items() if value is not None}
    learners: dict[str, Callable[..., Fit]] = {}
    used: set[str] = set()
    for name in names:
        if name not in _LEARNERS:
            raise ModelError(f"there is no method {name!r}; the methods are {', '.join(_LEARNERS)}")
        parameters = inspect.signature(_LEARNERS[name]).parameters
        own = {key: value for key, value in given.items() if key in parameters}
        learners[name] = partial(_LEARNERS[name], **own)
        used.update(own)
    for key in given:
        if key not in used:
            raise ModelError(f"--{key.replace('_', '-')} does not apply to {' or '.join(names)}")
    return learners


def _summarize(fit: Fit) -> dict[str, float]:
    """Means over runs, with standard errors. Rewards are over the last tenth of each run."""
    kept = {name: number for name, number in fit.summary().items() if not name.startswith("average")}
    summary = {name.replace("return", "reward"): number for name, number in kept.items()}
    if hasattr(fit, "policy"):
        # A median that is one of the runs, since a policy that never ends may be worth -inf.
        worth = _expected_at_start(fit, fit.policy_values)
        summary["worth"] = float(np.quantile(worth, 0.5, method="lower"))
    summary["truncated"] = int(fit.truncated.sum())
    return summary


def _optimal_value(fit: Fit) -> float:
    model = fit.environment.model
    assert model is not None  # the command offers no simulators
    return float(_expected_at_start(fit, fastrl.solve(model).values))


def _expected_at_start(fit: Fit, values: Floats) -> Floats:
    """Average the last axis, which is the state, over where episodes start."""
    assert isinstance(fit.environment, KnownModel)  # the command offers no simulators
    return fit.environment.mean_at_start(values)


def _write_files(fits: dict[str, Fit], out: Path | None, plot: Path | None) -> None:
    if out is not None:
        import pandas

        frames = {name: fit.to_frame() for name, fit in fits.items()}
        write_csv(pandas.concat(frames, names=["method"]).reset_index("method"), out)
    if plot is not None:
        fastrl.plot.learning(fits, plot)


def _print_summaries(summaries: dict[str, dict[str, float]], is_episodic: bool) -> None:
    columns = {
        "late_reward": "Late return" if is_episodic else "Late reward",
        "error": "RMS error",
        "worth": "Policy's median worth",
    }
    rows = [["Method", *columns.values(), "Cut short"]]
    for name, summary in summaries.items():
        estimates = [_estimate(summary, key) for key in columns]
        rows.append([name, *estimates, f"{summary['truncated']:,}"])
    print_table(rows)


def _estimate(summary: dict[str, float], key: str) -> str:
    if key not in summary:
        return ""
    return with_error(summary[key], summary.get(f"{key}_se", 0))
