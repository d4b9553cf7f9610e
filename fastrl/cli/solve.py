"""`fastrl solve PROBLEM`."""

from __future__ import annotations

import inspect
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from fastrl.cli.catalogue import PROBLEMS
from fastrl.cli.common import Device, Json, Out, Plot, Threads, check_destinations, print_json
from fastrl.cli.summary import MOST_STATES_SHOWN, print_summary, summarize
from fastrl.core.arrays import whole_number
from fastrl.core.csv_output import write_csv
from fastrl.core.devices import back_end
from fastrl.core.errors import ModelError
from fastrl.core.progress import progress_bar
from fastrl.io.saving import save as save_file
from fastrl.models.model import Model
from fastrl.planning.criteria.average import solve_average
from fastrl.planning.criteria.finite import solve_finite
from fastrl.planning.engine.options import Options, Progress
from fastrl.planning.solution import Solution
from fastrl.planning.solve import METHODS, solve

app = typer.Typer(help="Solve a problem, with proved bounds.", rich_markup_mode=None, subcommand_metavar="PROBLEM")

_METHOD_HELP = f"One of auto, {', '.join(METHODS).replace('_', '-')}."


def _solve(
    build: Callable[[float | None], Model],
    discount: Annotated[float | None, Option(help="In place of the problem's own; 1 means total reward.")] = None,
    horizon: Annotated[int | None, Option(help="Plan this many steps ahead, and show the first.")] = None,
    average: Annotated[bool, Option("--average", help="Maximise the long-run average reward.")] = False,
    method: Annotated[str, Option(help=_METHOD_HELP)] = "auto",
    tol: Annotated[float, Option(help="The relative error to prove.")] = 1e-6,
    max_iterations: Annotated[int | None, Option(help="Give up after this many iterations.")] = None,
    time_limit: Annotated[float | None, Option(help="Give up after this many seconds.")] = None,
    threads: Threads = None,
    device: Device = "cpu",
    mpi: Annotated[bool, Option("--mpi", help="Split the states among the ranks of mpiexec.")] = False,
    out: Out = None,
    plot: Plot = None,
    save: Annotated[Path | None, Option(help="Save the model and its solution as .npz.", metavar="FILE")] = None,
    checkpoint: Annotated[
        Path | None, Option(help="Save progress here every minute, and resume from it.", metavar="FILE")
    ] = None,
    as_json: Json = False,
) -> None:
    if mpi and device != "cpu":
        raise ModelError("choose either --mpi or --device")
    device = "mpi" if mpi else device
    leads = device != "mpi" or back_end(device).world.RANK == 0
    check_destinations(out, save, checkpoint, plot=plot)
    if save is not None and save.suffix.lower() != ".npz":
        raise ModelError(f"--save writes .npz, so the name {save.name!r} must end in that")
    if horizon is not None and checkpoint is not None:
        raise ModelError("--checkpoint does not apply to --horizon")
    if average and (horizon is not None or discount not in (None, 1)):
        raise ModelError("--average takes neither --horizon nor --discount")
    if method != "auto" and (average or horizon is not None):
        raise ModelError("--method applies to neither --average nor --horizon")
    started = time.perf_counter()
    model = build(1.0 if discount is None and (average or horizon is not None) else discount)
    model = model if discount is None else model.with_discount(discount)
    options = Options(tol=tol, max_iterations=max_iterations, time_limit=time_limit, threads=threads, device=device)
    options["checkpoint"] = checkpoint
    with progress_bar("Solving", leads) as report:
        options["callback"] = _reporter(report)
        solution: Solution
        if horizon is not None:
            solution = solve_finite(model, whole_number(horizon, "--horizon"), keep="first", **options).stage(0)
        elif average:
            solution = solve_average(model, **options)
        else:
            solution = solve(model, method=method.replace("-", "_"), **options)
    summary = summarize(solution, time.perf_counter() - started, horizon)
    if hasattr(solution, "gather") and (out or plot or save or model.n_states <= MOST_STATES_SHOWN):
        solution = solution.gather()
    if not leads:
        return
    if out is not None:
        write_csv(solution.to_frame(), out)
    if save is not None:
        save_file(solution, save)
    if plot is not None:
        from fastrl.plot import solution as draw

        draw(solution, plot)
    if as_json:
        print_json(summary)
    else:
        print_summary(summary, model, solution.policy, tol)


def _reporter(report: Callable[[float | None, str], None]) -> Callable[[Progress], None]:
    """The bar shows how much of the way down to the target the bound has come, on a log scale."""
    widest = 0.0

    def callback(progress: Progress) -> None:
        nonlocal widest
        bound, fraction = progress.error_bound, None
        widest = max(widest, bound) if math.isfinite(bound) else widest
        if 0 < progress.target < bound <= widest:
            fraction = math.log(widest / bound) / math.log(widest / progress.target)
        report(fraction, f"iteration {progress.iteration:,}, error at most {bound:.2g}")

    return callback


def add_problem(to: typer.Typer, name: str, build: Callable[..., Any], action: Callable[..., None]) -> None:
    """Add a command with the options of `build` and then those of `action`, whose first argument builds the problem."""
    own = dict(inspect.signature(build, eval_str=True).parameters)
    needs_discount = own.pop("discount", None) is not None
    shared = list(inspect.signature(action, eval_str=True).parameters.values())[1:]

    def command(**options: Any) -> None:
        chosen = {key: options.pop(key) for key in own}
        for source in (value.resolve() for value in chosen.values() if isinstance(value, Path)):
            if source in (value.resolve() for value in options.values() if isinstance(value, Path)):
                raise ModelError(f"{source.name} is an input, so it will not be overwritten; choose another name")
        action(lambda discount: build(**chosen, **({"discount": discount} if needs_discount else {})), **options)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own.values(), *shared)]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    to.command(name, help=build.__doc__)(command)


for _name, _build in PROBLEMS.items():
    add_problem(app, _name, _build, _solve)
