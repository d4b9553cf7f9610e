"""`fastrl solve PROBLEM`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import fastrl
from fastrl import ModelError, Progress, Solution
from fastrl.cli.options import Device, Json, Out, Plot, Threads, check_destinations
from fastrl.cli.printing import print_json
from fastrl.cli.problem_commands import BuildModel, problem_commands
from fastrl.cli.summary import MOST_STATES_SHOWN, print_summary, summarize
from fastrl.core.arrays import whole_number
from fastrl.core.csv_output import write_csv
from fastrl.core.devices import back_end
from fastrl.core.progress import progress_bar
from fastrl.core.threads import using_threads
from fastrl.models.model import Model
from fastrl.planning.engine.options import Options
from fastrl.planning.solve import METHODS

_METHOD_HELP = f"One of auto, {', '.join(METHODS).replace('_', '-')}."
_ROBUST_HELP = "Plan for the worst transitions within this L1 distance."
_CHECKPOINT_HELP = "Save progress here every minute, and resume from it."


def add_command(app: typer.Typer, arguments: list[str]) -> None:
    app.add_typer(problem_commands(_solve, "Solve a problem, with proved bounds.", arguments), name="solve")


def _solve(
    build: BuildModel,
    discount: Annotated[float | None, Option(help="In place of the problem's own; 1 means total reward.")] = None,
    horizon: Annotated[int | None, Option(help="Plan this many steps ahead, and show the first.")] = None,
    average: Annotated[bool, Option("--average", help="Maximise the long-run average reward.")] = False,
    must_end: Annotated[bool, Option("--must-end", help="At discount 1, allow only policies that surely end.")] = False,
    logit: Annotated[float | None, Option(help="Add logit shocks of this scale.", metavar="SCALE")] = None,
    robust: Annotated[float | None, Option(help=_ROBUST_HELP, metavar="RADIUS")] = None,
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
    checkpoint: Annotated[Path | None, Option(help=_CHECKPOINT_HELP, metavar="FILE")] = None,
    as_json: Json = False,
) -> None:
    if mpi:
        if device != "cpu":
            raise ModelError("choose either --mpi or --device")
        device = "mpi"
    is_leader = device != "mpi" or back_end(device).world.RANK == 0  # only one rank writes
    check_destinations(out, save, checkpoint, plot=plot)
    if save is not None and save.suffix.lower() != ".npz":
        raise ModelError(f"--save writes .npz, so the name {save.name!r} must end in that")
    _refuse_conflicts(discount, horizon, average, method, checkpoint)
    _refuse_other_criteria(logit, robust, horizon, average or must_end or method != "auto")

    def build_model() -> Model:
        if discount is not None:
            return build(discount).with_discount(discount)
        is_undiscounted = average or must_end or horizon is not None
        return build(1.0 if is_undiscounted else None)

    started = time.perf_counter()
    with using_threads(threads):
        model = back_end(device).scatter(build_model) if device == "mpi" else build_model()
    with progress_bar("Solving", is_leader) as report:
        options = Options(
            tol=tol,
            must_end=must_end,
            max_iterations=max_iterations,
            time_limit=time_limit,
            threads=threads,
            device=device,
            checkpoint=checkpoint,
            callback=_reporter(report),
        )
        if logit is None and robust is None:
            solution = _solve_criterion(model, horizon, average, method, options)
        else:
            solution = _solve_with_shocks_or_doubt(model, horizon, logit, robust, options)
    summary = summarize(solution, time.perf_counter() - started, horizon)

    needs_every_state = out or plot or save or model.n_states <= MOST_STATES_SHOWN
    if needs_every_state and hasattr(solution, "gather"):  # all ranks must take part
        solution = solution.gather()
    if not is_leader:
        return
    with using_threads(threads):
        _write_files(solution, out, save, plot)
    if as_json:
        print_json(summary)
    else:
        print_summary(summary, model, solution.policy, tol)


def _refuse_conflicts(
    discount: float | None, horizon: int | None, average: bool, method: str, checkpoint: Path | None
) -> None:
    if horizon is not None and checkpoint is not None:
        raise ModelError("--checkpoint does not apply to --horizon")
    if average and (horizon is not None or discount not in (None, 1)):
        raise ModelError("--average takes neither --horizon nor --discount")
    if method != "auto" and (average or horizon is not None):
        raise ModelError("--method applies to neither --average nor --horizon")


def _refuse_other_criteria(logit: float | None, robust: float | None, horizon: int | None, has_others: bool) -> None:
    if robust is not None and (logit is not None or horizon is not None or has_others):
        raise ModelError("--robust takes none of --logit, --horizon, --average, --must-end and --method")
    if logit is not None and has_others:
        raise ModelError("--logit takes none of --average, --must-end and --method")


def _solve_with_shocks_or_doubt(
    model: Model, horizon: int | None, logit: float | None, robust: float | None, options: Options
) -> Solution:
    if logit is None:
        return fastrl.solve_robust(model, robust, **options)
    if horizon is None:
        return fastrl.solve_logit(model, logit, **options)
    return fastrl.solve_logit(model, logit, horizon=whole_number(horizon, "--horizon"), **options).stage(0)


def _solve_criterion(model: Model, horizon: int | None, average: bool, method: str, options: Options) -> Solution:
    if horizon is not None:
        plan = fastrl.solve_finite(model, whole_number(horizon, "--horizon"), keep="first", **options)
        return plan.stage(0)
    if average:
        return fastrl.solve_average(model, **options)
    return fastrl.solve(model, method=method.replace("-", "_"), **options)


def _reporter(report: Callable[[float | None, str], None]) -> Callable[[Progress], None]:
    """The bar shows how much of the way down to the target the bound has come, on a log scale."""
    widest = 0.0

    def callback(progress: Progress) -> None:
        nonlocal widest
        bound = progress.error_bound
        if math.isfinite(bound):
            widest = max(widest, bound)
        fraction = None
        if 0 < progress.target < bound <= widest:
            fraction = math.log(widest / bound) / math.log(widest / progress.target)
        report(fraction, f"iteration {progress.iteration:,}, error at most {bound:.2g}")

    return callback


def _write_files(solution: Solution, out: Path | None, save: Path | None, plot: Path | None) -> None:
    if out is not None:
        write_csv(solution.to_frame(), out)
    if save is not None:
        fastrl.save(solution, save)
    if plot is not None:
        fastrl.plot.solution(solution, plot)
