"""Reading a text map as people type it.

A space may be an open cell, a gap between cells, indentation, or a stray at the end of a line. Which it is follows from
the whole map. Where two readings are likely and give different worlds, the map is refused.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastrl.core.errors import ModelError

_USE_DOTS = 'type every open cell as "."'


def read_map(text: str | Sequence[str], known: str) -> Any:
    """A map as a two-dimensional array of the `known` characters."""
    lines = _lines(text)
    if not any(line.strip() for line in lines):
        raise ModelError("the map is empty")
    is_list = not isinstance(text, str)
    rows = _without_gaps(lines) if _has_gaps(lines) else _without_margins(lines, is_list)
    width = max(map(len, rows.values()))
    for number, row in rows.items():
        if "\t" in row:
            raise ModelError(f"line {number} of the map has a tab, which could be any number of cells; {_USE_DOTS}")
        if unknown := set(row) - set(known):
            legend = " ".join(sorted(set(known) - {" "}))
            raise ModelError(f"line {number} of the map has {min(unknown)!r}, which is not one of {legend}")
    for number, row in rows.items():
        if len(row) < width:
            lengths = f"line {number} of the map has {len(row)} cells, but the longest has {width}"
            raise ModelError(f'{lengths}; indent all lines alike, {_USE_DOTS}, and every wall as "#"')
    picture = np.array(list(rows.values()), f"U{width}").view("U1").reshape(len(rows), width)
    if (picture == "#").all():
        raise ModelError("the map is all walls")
    return picture


def _lines(text: str | Sequence[str]) -> list[str]:
    if not isinstance(text, str):
        rows = list(text) if isinstance(text, Iterable) else [text]
        for row in rows:
            if not isinstance(row, str):
                raise ModelError(f"a map is text, or a list with the text of each row, but this has {row!r}")
        text = "\n".join(row.rstrip("\r\n") for row in rows)
    return text.removeprefix("\ufeff").splitlines()


def _filled(lines: list[str]) -> dict[int, str]:
    """By line number, the lines from the first that is not blank to the last."""
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    return {number: lines[number - 1] for number in range(numbers[0], numbers[-1] + 1)}


def _has_gaps(lines: list[str]) -> bool:
    """Whether white space seems to set the cells apart. A solid wall across the map tells nothing either way."""
    across = "#" * max(len(line.strip()) for line in lines)
    rows = [line for line in lines if line.strip() != across]
    if any(re.search(r"\S\S", row) for row in rows):
        return False
    most_marks = max((len(row.split()) for row in rows), default=0)
    if any("." in row for row in rows):
        return most_marks > 1
    # With no dots, spaces are likely to be the open cells, unless the marks stand in evenly spread columns.
    marks = [[mark.start() for mark in re.finditer(r"\S", line)] for line in lines]
    columns = sorted(set().union(*marks))
    steps = set(np.diff(columns))
    return len(columns) > 2 and columns in marks and len(steps) == 1 and steps != {1}


def _without_gaps(lines: list[str]) -> dict[int, str]:
    doubt = "the spaces in this map may be open cells, or gaps between cells"
    advice = f"{_USE_DOTS}, and leave no gaps"
    if not any("." in line for line in lines):
        raise ModelError(f"{doubt}; {advice}")
    rows = {number: line.split() for number, line in _filled(lines).items()}
    width = max(map(len, rows.values()))
    for number, cells in rows.items():
        if len(cells) < width:
            raise ModelError(f"{doubt}: line {number} has {len(cells)} cells set apart, not {width}; {advice}")
    return {number: "".join(cells) for number, cells in rows.items()}


def _without_margins(lines: list[str], is_list: bool) -> dict[int, str]:
    """Drop the white space around the map, unless it could be part of the map."""
    filled = _filled(lines)
    marked = [line for line in filled.values() if line.strip()]
    block = "\n".join(marked)
    indent = (len(block) - len(textwrap.dedent(block))) // len(marked)
    end = max(len(line.rstrip()) for line in marked)
    rows = {number: line[indent:end] for number, line in filled.items()}
    cells = list(rows.values())
    has_dots = any("." in row for row in cells)
    if has_dots and not is_list and not any(" " in row for row in cells):
        return rows

    # Text in triple quotes starts with a line break, or ends with the indentation of the closing quotes.
    is_quoted = lines[0] == "" or (lines[-1].isspace() and len(lines[-1]) <= indent)
    above = lines[: min(filled) - 1]
    below = lines[max(filled) :]
    margins = {  # whether each side has room for more cells, and the cells that border it
        "left of": (indent > 0 and not is_quoted, [row[:1] for row in cells]),
        "right of": (all(line[end : end + 1] == " " for line in filled.values()), [row[-1:] for row in cells]),
        "above": (any(len(line) >= end for line in above), list(cells[0])),
        "below": (any(len(line) >= end for line in below), list(cells[-1])),
    }
    reachable = [side for side, (has_room, border) in margins.items() if has_room and set(border) != {"#"}]
    if not reachable:
        return rows
    typed = {number: line for number, line in enumerate(lines, 1) if line}
    is_rectangle = len(set(map(len, typed.values()))) == 1
    if is_rectangle and not has_dots and not is_quoted:
        return typed
    doubt = f"the spaces {reachable[0]} the map may be open cells, or only a margin"
    raise ModelError(f"{doubt}; {_USE_DOTS}, and remove the other spaces")
