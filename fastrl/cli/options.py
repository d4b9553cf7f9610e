"""The options that subcommands share, and the reading and checking of their values."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from typer import Option

from fastrl import ModelError

Device = Annotated[str, Option(help="cpu, or cuda for an NVIDIA GPU.")]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Out = Annotated[Path | None, Option(help="Write the full results to this CSV file.", metavar="FILE")]
Plot = Annotated[Path | None, Option(help="Draw the results in this PNG, SVG or PDF file.", metavar="FILE")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(help="Threads to use; by default, one per core.")]

_NOT_CSV = {".xlsx", ".xls", ".ods", ".parquet", ".feather", ".json", ".npz", ".npy", ".gz", ".zip", ".png", ".pdf"}


def commands_to_build(names: Collection[str], arguments: list[str]) -> Collection[str]:
    """Only the command that the first argument names, since each option built adds to start-up.

    If it names none, all are needed, for the help or for the error message.
    """
    if arguments and arguments[0] in names:
        return arguments[:1]
    return names


def read_number(text: str) -> float:
    """One of a list of numbers that was split at its commas."""
    if re.match(r"0\d", text):  # the comma before it was part of a number, as in 0,05 or 1,000
        raise ValueError(text)
    return float(text)


def read_numbers(text: str, option: str) -> list[float]:
    try:
        return [read_number(part) for part in text.split(",")]
    except ValueError:
        raise ModelError(f"{option} takes numbers separated by commas, such as 0.5,4, not {text!r}") from None


def check_destinations(out: Path | None, *others: Path | None, plot: Path | None = None) -> None:
    """Check the table of `--out`, the figure of `--plot` and any other outputs."""
    if out is not None and out.suffix.lower() in _NOT_CSV:
        raise ModelError(f"--out writes CSV, not {out.suffix}; end the name in .csv")
    check_writable(out, *others, plot)
    if plot is not None:
        from fastrl.plot.figures import check_format

        check_format(plot)


def check_writable(*outputs: Path | None) -> None:
    """Refuse a file that cannot be written before the work is done, not after."""
    paths = [path for path in outputs if path is not None]
    for path in paths:
        if path.is_dir():
            raise ModelError(f"cannot write {path}: it is a folder")
        if not path.parent.is_dir():
            raise ModelError(f"cannot write {path}: there is no folder {path.parent}")
    if len({path.resolve() for path in paths}) < len(paths):
        raise ModelError("each output needs a file of its own")
