"""The entry point, which turns a user's mistake into one line and exit status 2."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import re
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from fastrl import ConvergenceError, ModelError, __version__
from fastrl.cli.options import commands_to_build
from fastrl.core.devices import back_end
from fastrl.core.errors import INTERRUPTED

# Each is a module of this package with a function `add_command(app, arguments)`.
SUBCOMMANDS = ("solve", "bandit", "learn", "bench", "compile")

_NOT_PROVED = 1
_MISTAKE = 2

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
_FILE_OR_ENVIRONMENT = re.compile(r"gym:|[^-].*\.")  # no built-in problem's name has a dot


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit. By default the arguments are those of the process."""
    if arguments is None:
        arguments = sys.argv[1:]
        # The process is ours, and collecting among numba's many objects slows compiling and exiting.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    for stream in sys.stdout, sys.stderr:  # when redirected on Windows, they get a code page that lacks most letters
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    arguments = _with_implied_model(arguments)
    try:
        if "--mpi" in arguments:  # first, so that even a mistyped option is reported only once
            back_end("mpi")
        app = _build_app(arguments)
        status = app(arguments, prog_name="fastrl", standalone_mode=False)
    except ConvergenceError as error:
        status = _complain(str(error), _NOT_PROVED)
    except ModelError as error:
        status = _complain(str(error))
    except OSError as error:
        status = _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        status = _complain(f"out of memory: {error}")
    except (KeyboardInterrupt, typer.Abort):
        status = INTERRUPTED
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public base class
            raise
        status = _complain(error.format_message())
    sys.exit(status or 0)


def _with_implied_model(arguments: list[str]) -> list[str]:
    """`solve table.csv` is short for `solve model table.csv`."""
    match arguments:
        case ["solve" | "learn" as subcommand, source, *rest] if _FILE_OR_ENVIRONMENT.match(source):
            return [subcommand, "model", source, *rest]
    return arguments


def _build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(_root)
    for name in commands_to_build(SUBCOMMANDS, arguments):
        importlib.import_module(f"fastrl.cli.{name}").add_command(app, arguments[1:])
    return app


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Solve Markov decision processes with proved error bounds, and run experiments."""
    if version:
        print(f"fastrl {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def _complain(message: str, status: int = _MISTAKE) -> int:
    """Print the message as one line, once for all the ranks of an MPI job. Returns `status`."""

    def report() -> None:
        print("fastrl:", " ".join(message.split()), file=sys.stderr)

    _report_once(report, status)
    return status


def _report_once(report: Callable[[], None], status: int) -> None:
    """Under MPI, the other ranks end too."""
    failures = sys.modules.get("fastrl.mpi.failures")
    if failures is None:
        report()
    else:
        failures.leave(report, status)
