"""`fastrl compile`: filling the cache of machine code, for a Docker image or a class."""

from __future__ import annotations

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Annotated

import typer

from fastrl.cli.warm_ups import PARTS, run_job
from fastrl.compilation.jit import can_keep_code
from fastrl.core.errors import ModelError
from fastrl.core.progress import progress_bar
from fastrl.core.threads import Team


def add_command(app: typer.Typer, arguments: list[str]) -> None:
    app.command("compile")(compile_kernels)


def compile_kernels(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PARTS)}. By default, all.")] = None,
    processes: Annotated[int | None, typer.Option(min=1, help="By default, one per core.")] = None,
) -> None:
    """Compile fastrl's own code now, so that first calls need not wait."""
    unknown = sorted(set(parts or ()) - set(PARTS))
    if unknown:
        raise ModelError(f"there is no part {unknown[0]!r}; the parts are {', '.join(PARTS)}")
    jobs = [(part, index) for part in dict.fromkeys(parts or PARTS) for index in range(len(PARTS[part]))]
    if not can_keep_code():
        raise ModelError("there is no folder to keep compiled code in; set NUMBA_CACHE_DIR to one that is writable")
    n_processes = min(processes or Team().threads, len(jobs))
    started = time.monotonic()
    # numba compiles one function at a time in each process.
    with (
        ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn")) as pool,
        progress_bar("Compiling") as report,
    ):
        try:
            for done, _ in enumerate(pool.map(run_job, jobs), 1):
                report(done / len(jobs), f"{done} of {len(jobs)}")
        finally:
            pool.shutdown(cancel_futures=True)
    print(f"Compiled in {time.monotonic() - started:.0f} s.")
