"""`fastrl learn PROBLEM`."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import typer
from typer import Option

from fastrl.cli.catalogue import PROBLEMS
from fastrl.cli.common import Json, Out, Plot, Seed, Threads, check_destinations, print_json, print_table, with_error
from fastrl.cli.solve import add_problem
from fastrl.core.errors import ModelError
from fastrl.experiments.moments import mean_and_error
from fastrl.models.model import Model
from fastrl.planning.solve import solve

app = typer.Typer(
    help="Run a learner many times, and measure it against the exact answer.",
    rich_markup_mode=None,
    subcommand_metavar="PROBLEM",
)

_METHODS = [
    *("q-learning", "sarsa", "expected-sarsa", "double-q-learning", "n-step-sarsa", "sarsa-lambda", "mc-control"),
    *("dyna-q", "dyna-q-plus", "prioritized-sweeping", "reinforce", "actor-critic"),
    *("td", "n-step-td", "td-lambda", "mc-prediction", "lstd"),
]
_METHOD_HELP = f"Repeat it to compare. One of {', '.join(_METHODS)}. The last five predict the uniform policy's values."


def _learn(
    build: Callable[[float | None], Model],
    method: Annotated[list[str] | None, Option(help=_METHOD_HELP)] = None,
    episodes: Annotated[int | None, Option(help="In each run; by default 500.")] = None,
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
    from fastrl import learning

    check_destinations(out, plot=plot)
    for name in set(names := [name.replace("_", "-") for name in method or ["q-learning"]]) - set(_METHODS):
        raise ModelError(f"there is no method {name!r}; the methods are {', '.join(_METHODS)}")
    learners = {name: getattr(learning, name.replace("-", "_")) for name in names}
    given = {
        "step_size": step_size,
        "epsilon": epsilon,
        "n": n,
        "trace_decay": trace_decay,
        "planning_steps": planning_steps,
    }
    own = {
        name: {k: v for k, v in given.items() if v is not None and k in inspect.signature(f).parameters}
        for name, f in learners.items()
    }
    for key in (
        key for key, value in given.items() if value is not None and not any(key in taken for taken in own.values())
    ):
        raise ModelError(f"--{key.replace('_', '-')} does not apply to {' or '.join(names)}")
    model, started = build(discount), time.perf_counter()
    shared = {
        "episodes": 500 if episodes is None and steps is None else episodes,
        "steps": steps,
        "runs": runs,
        "seed": seed,
    }
    limits = {"discount": discount, "max_episode_steps": max_episode_steps, "threads": threads}
    fits = {name: learner(model, **own[name], **shared, **limits) for name, learner in learners.items()}
    seconds, summaries = time.perf_counter() - started, {name: _summary(fit) for name, fit in fits.items()}
    if out is not None:
        import pandas

        from fastrl.core.csv_output import write_csv

        write_csv(
            pandas.concat({name: fit.to_frame() for name, fit in fits.items()}, names=["method"]).reset_index("method"),
            out,
        )
    if plot is not None:
        from fastrl.plot import learning as draw

        draw(fits, plot)
    first = next(iter(fits.values()))
    optimum = float(_at_start(first, solve(first.shop.task.model).values))
    if as_json:
        print_json(shared | {"seconds": seconds, "optimal_value": optimum, "methods": summaries})
        return
    print(f"{runs:,} runs of {first.checkpoints[-1]:,} {first.unit}s, {seconds:.2f} s; ± is a standard error")
    print(f"The optimal value at the start is {optimum:.6g}\n")
    columns = {
        "late_reward": "Late return" if steps is None else "Late reward",
        "error": "RMS error",
        "worth": "Policy's median worth",
    }
    rows = [
        [
            name,
            *(with_error(found[c], found.get(f"{c}_se", 0)) if c in found else "" for c in columns),
            f"{found['truncated']:,}",
        ]
        for name, found in summaries.items()
    ]
    print_table([["Method", *columns.values(), "Cut short"], *rows])


def _at_start(fit: Any, values: Any) -> Any:
    env = fit.shop.task.environment()
    return (values[..., env.starts] * np.diff(env.cumulative, prepend=0.0)).sum(axis=-1)


def _summary(fit: Any) -> dict[str, Any]:
    """Rewards are over the last tenth of the run."""
    curve = fit.returns if fit.unit == "episode" else fit.rewards
    by_run = {"late_reward": curve[:, -max(1, curve.shape[1] // 10) :].mean(axis=1)} | (
        {} if fit.errors is None else {"error": fit.errors[:, -1]}
    )
    summary = {
        name + part: float(x)
        for name, runs in by_run.items()
        for part, x in zip(("", "_se"), mean_and_error(runs), strict=True)
    }
    if hasattr(fit, "policy"):
        summary["worth"] = float(np.quantile(_at_start(fit, fit.policy_values), 0.5, method="lower"))
    return summary | {"truncated": int(fit.truncated.sum())}


for _name, _build in PROBLEMS.items():
    add_problem(app, _name, _build, _learn)
