"""The entry point, which turns a user's mistake into one line and exit status 2."""

from __future__ import annotations

import atexit
import gc
import re
import sys
from typing import Annotated

import typer

from fastrl import __version__
from fastrl.cli.bandit import bandit
from fastrl.cli.bench import app as bench
from fastrl.cli.learn import app as learn
from fastrl.cli.solve import app as solve
from fastrl.core.devices import back_end
from fastrl.core.errors import ConvergenceError, ModelError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(solve, name="solve")
app.command()(bandit)
app.add_typer(learn, name="learn")
app.add_typer(bench, name="bench")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Solve Markov decision processes with proved error bounds, and run experiments."""
    if version:
        print(f"fastrl {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours: collecting among numba's many objects slows compiling and exiting
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    arguments = sys.argv[1:] if arguments is None else arguments
    if len(arguments) > 1 and arguments[0] in ("solve", "learn") and re.match(r"gym:|[^-].*\.", arguments[1]):
        arguments = [arguments[0], "model", *arguments[1:]]
    try:
        if "--mpi" in arguments:  # first, so that even a mistyped option is reported only once
            back_end("mpi")
        status = app(arguments, prog_name="fastrl", standalone_mode=False)
    except ConvergenceError as error:
        status = _complain(str(error), 1)
    except ModelError as error:
        status = _complain(str(error), 2)
    except OSError as error:
        status = _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except MemoryError as error:
        status = _complain(f"out of memory: {error}", 2)
    except (KeyboardInterrupt, typer.Abort):
        status = 130
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public base class
            raise
        status = _complain(error.format_message(), 2)
    sys.exit(status or 0)


def _complain(message: str, status: int) -> int:
    def report() -> None:
        print("fastrl:", " ".join(message.split()), file=sys.stderr)

    if world := sys.modules.get("fastrl.mpi.world"):
        world.fail_together(report, status)
    else:
        report()
    return status
