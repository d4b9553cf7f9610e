"""What the subcommands share: output options, lists of numbers, and printing."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from fastrl.core.errors import ModelError

Device = Annotated[str, typer.Option(help="cpu, or cuda for an NVIDIA GPU.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Out = Annotated[Path | None, typer.Option(help="Write the full results to this CSV file.", metavar="FILE")]
Plot = Annotated[Path | None, typer.Option(help="Draw the results in this PNG, SVG or PDF file.", metavar="FILE")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Threads = Annotated[int | None, typer.Option(help="Threads to use; by default, one per core.")]


_NOT_CSV = {".xlsx", ".xls", ".ods", ".parquet", ".feather", ".json", ".npz", ".npy", ".gz", ".zip", ".png", ".pdf"}


def number(text: str) -> float:
    """One of a list of numbers. A leading zero shows that the comma before it was part of a number: 0,05 or 1,000."""
    if re.match(r"0\d", text):
        raise ValueError(text)
    return float(text)


def numbers(text: str, option: str) -> list[float]:
    try:
        return [number(part) for part in text.split(",")]
    except ValueError:
        raise ModelError(f"{option} takes numbers separated by commas, such as 0.5,4, not {text!r}") from None


def check_destinations(out: Path | None, *others: Path | None, plot: Path | None = None) -> None:
    """Refuse a file that cannot be written before the work is done, not after."""
    if out is not None and out.suffix.lower() in _NOT_CSV:
        raise ModelError(f"--out writes CSV, not {out.suffix}; end the name in .csv")
    given = [path for path in (out, *others, plot) if path is not None]
    for path in given:
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise ModelError(f"cannot write {path}: {cause}")
    if len({path.resolve() for path in given}) < len(given):
        raise ModelError("each output needs a file of its own")
    if plot is not None:
        from fastrl.plot.figures import check_format

        check_format(plot)


def print_json(summary: Any) -> None:
    """Strict JSON has no infinities, so they are written as text."""

    def strict(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {key: strict(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [strict(value) for value in item]
        return str(item) if isinstance(item, float) and not math.isfinite(item) else item

    print(json.dumps(strict(summary), indent=2, default=str))


def printable(label: Any) -> str:
    """A user's label, with no character that a terminal would act on."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(label))


def with_error(mean: float, error: float) -> str:
    """To two digits of the standard error."""
    if not 0 < error < math.inf:
        return f"{mean:.6g}"
    decimals = min(12, max(0, 1 - math.floor(math.log10(error))))
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}"


def print_table(rows: list[list[Any]], left: int = 1) -> None:
    """Aligned columns: the first `left` to the left, the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(widths[k]) if k < left else cell.rjust(widths[k]) for k, cell in enumerate(row))
        print("  ".join(padded).rstrip())
