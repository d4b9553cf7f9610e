"""Reading a text map as people type it.

A space may be an open cell, a gap between cells, indentation, or a stray at the end of a line.
Which it is follows from the whole map. Where two readings are likely and give different worlds, the
map is refused.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrl.core.errors import ModelError

_Rows: TypeAlias = dict[int, str]  # by line number, from 1

_USE_DOTS = 'type every open cell as "."'


def read_map(text: str | Sequence[str], known: str) -> NDArray[np.str_]:
    """A map as a two-dimensional array of the `known` characters."""
    lines = _lines(text)
    if not any(line.strip() for line in lines):
        raise ModelError("the map is empty")
    is_list = not isinstance(text, str)
    rows = _without_gaps(lines) if _has_gaps(lines) else _without_margins(lines, is_list)
    _require_known(rows, known)
    width = max(map(len, rows.values()))
    for number, row in rows.items():
        if len(row) < width:
            raise ModelError(
                f"line {number} of the map has {len(row)} cells, but the longest has {width}; "
                f'indent all lines alike, {_USE_DOTS}, and every wall as "#"'
            )
    picture = np.array(list(rows.values()), f"U{width}").view("U1").reshape(len(rows), width)
    if (picture == "#").all():
        raise ModelError("the map is all walls")
    return picture


def _require_known(rows: _Rows, known: str) -> None:
    for number, row in rows.items():
        line = f"line {number} of the map"
        if "\t" in row:
            raise ModelError(f"{line} has a tab, which could be any number of cells; {_USE_DOTS}")
        unknown = set(row) - set(known)
        if unknown:
            legend = " ".join(sorted(set(known) - {" "}))
            raise ModelError(f"{line} has {min(unknown)!r}, which is not one of {legend}")


def _lines(text: str | Sequence[str]) -> list[str]:
    if not isinstance(text, str):
        rows = list(text) if isinstance(text, Iterable) else [text]
        for row in rows:
            if not isinstance(row, str):
                wanted = "text, or a list with the text of each row"
                raise ModelError(f"a map is {wanted}, but this has {row!r}")
        text = "\n".join(row.rstrip("\r\n") for row in rows)
    return text.removeprefix("\ufeff").splitlines()  # the mark that some editors start a file with


def _without_blank_ends(lines: list[str]) -> _Rows:
    """The lines from the first that is not blank to the last."""
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    return {number: lines[number - 1] for number in range(numbers[0], numbers[-1] + 1)}


def _has_dots(lines: Iterable[str]) -> bool:
    return any("." in line for line in lines)


def _has_gaps(lines: list[str]) -> bool:
    """Whether white space seems to set the cells apart."""
    solid_wall = "#" * max(len(line.strip()) for line in lines)  # it tells nothing either way
    rows = [line for line in lines if line.strip() != solid_wall]
    if any(re.search(r"\S\S", row) for row in rows):
        return False
    if _has_dots(rows):
        return any(len(row.split()) > 1 for row in rows)
    # With no dots, spaces are likely to be the open cells, unless the marks stand in three or more
    # evenly spread columns, which some line fills.
    marks_by_line = [[mark.start() for mark in re.finditer(r"\S", line)] for line in lines]
    columns = sorted(set().union(*marks_by_line))
    spacings = set(np.diff(columns))
    is_evenly_spread = len(spacings) == 1 and spacings != {1}
    return len(columns) > 2 and is_evenly_spread and columns in marks_by_line


def _without_gaps(lines: list[str]) -> _Rows:
    doubt = "the spaces in this map may be open cells, or gaps between cells"
    advice = f"{_USE_DOTS}, and leave no gaps"
    if not _has_dots(lines):
        raise ModelError(f"{doubt}; {advice}")
    rows = {number: line.split() for number, line in _without_blank_ends(lines).items()}
    width = max(map(len, rows.values()))
    for number, cells in rows.items():
        if len(cells) < width:
            evidence = f"line {number} has {len(cells)} cells set apart, not {width}"
            raise ModelError(f"{doubt}: {evidence}; {advice}")
    return {number: "".join(cells) for number, cells in rows.items()}


def _without_margins(lines: list[str], is_list: bool) -> _Rows:
    """Drop the white space around the map, unless it could be part of the map."""
    body = _without_blank_ends(lines)
    indent = _shared_indent(list(filter(str.strip, body.values())))
    end = max(len(line.rstrip()) for line in body.values())
    rows = {number: line[indent:end] for number, line in body.items()}
    has_dots = _has_dots(rows.values())
    if has_dots and not is_list and not any(" " in row for row in rows.values()):
        return rows  # its open cells are dots, so no space is one

    # Text in triple quotes starts with a line break, or ends with the closing quotes' indentation.
    is_quoted = lines[0] == "" or (lines[-1].isspace() and len(lines[-1]) <= indent)
    has_room_for_cells = {
        "left of": indent > 0 and not is_quoted,
        "right of": all(line[end : end + 1] == " " for line in body.values()),
        "above": any(len(line) >= end for line in lines[: min(body) - 1]),
        "below": any(len(line) >= end for line in lines[max(body) :]),
    }
    doubtful = [side for side in _unwalled_sides(list(rows.values())) if has_room_for_cells[side]]
    if not doubtful:
        return rows

    as_typed = {number: line for number, line in enumerate(lines, 1) if line}
    is_rectangle = len(set(map(len, as_typed.values()))) == 1
    if is_rectangle and not has_dots and not is_quoted:
        return as_typed
    doubt = f"the spaces {doubtful[0]} the map may be open cells, or only a margin"
    raise ModelError(f"{doubt}; {_USE_DOTS}, and remove the other spaces")


def _shared_indent(lines: list[str]) -> int:
    """The length of the white space that all these lines start with."""
    dedented = textwrap.dedent("\n".join(lines))
    return len(lines[0]) - len(dedented.partition("\n")[0])


def _unwalled_sides(rows: list[str]) -> list[str]:
    """The sides on which more cells could be reached, if there were any."""
    borders = {
        "left of": {row[:1] for row in rows},
        "right of": {row[-1:] for row in rows},
        "above": set(rows[0]),
        "below": set(rows[-1]),
    }
    return [side for side, border in borders.items() if border != {"#"}]
