"""Printing JSON, tables and estimates."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence

_MOST_DECIMALS = 12


def print_json(summary: object) -> None:
    print(json.dumps(_strict(summary), indent=2, default=str))


def _strict(item: object) -> object:
    """Strict JSON has no infinities or NaN, so they become text."""
    if isinstance(item, Mapping):
        return {key: _strict(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_strict(value) for value in item]
    if isinstance(item, float) and not math.isfinite(item):
        return str(item)
    return item


def printable(label: object) -> str:
    """A user's label, with an escape in place of each character that a terminal would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(label))


def with_error(mean: float, error: float) -> str:
    """An estimate, to two digits of its standard error.

    >>> with_error(1.23456, 0.0123)
    '1.235 ± 0.012'
    """
    if not 0 < error < math.inf:
        return f"{mean:.6g}"
    exponent = math.floor(math.log10(error))
    decimals = min(_MOST_DECIMALS, max(0, 1 - exponent))
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}"


def print_table(rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """Align the first `left` columns to the left, and the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligners = [str.ljust] * left + [str.rjust] * (len(widths) - left)
    for row in cells:
        padded = [align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)]
        print("  ".join(padded).rstrip())
