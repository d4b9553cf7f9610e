"""Reading a CSV file into a DataFrame, with rows numbered as a person sees them.

Titles and blank rows may stand above the header. What the cells mean is left to the table reader.
"""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Ints, offsets
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team, arrow_threads
from fastrl.models.readers.column_names import LABEL_COLUMNS, NUMBER_COLUMNS, Columns, column_name, named_by_user

if TYPE_CHECKING:
    from pandas import DataFrame

ROWS_SEARCHED = 100  # for the header
_SEPARATORS = ",;\t|"
_LEAST_BYTES_TO_NUMBER = 10**6  # below it, loading the kernel for whole numbers takes longer than it saves
_MOST_DIGITS = 18
_ZERO = ord("0")


class _Layout(NamedTuple):
    separator: str
    header: list[Any]
    first_row: int  # the number of the first row of cells, from 1
    sample: list[list[str]]  # of those rows


def find_header(rows: Sequence[Sequence[Any]], columns: Columns) -> tuple[int, tuple[int, int]]:
    """The place of the likeliest header, with its merit: how many columns it names, or else how many it has."""

    def merit(cells: Sequence[Any]) -> tuple[int, int]:
        names = {column_name(cell) for cell in cells if len(str(cell)) < 99} | named_by_user(cells, columns).keys()
        n_known = len(names - {None}) if len(cells) > 1 and not isinstance(columns, list) else 0
        n_filled = len(_trimmed(cells))
        has_numbers = any(re.fullmatch(r"[-+]?[\d.,]+", str(cell).strip()) for cell in cells)
        is_header = n_known >= (3 if has_numbers else 2) or (
            n_known >= 2 and "state" in map(str.lower, map(str, cells))
        )
        return (n_known, 0) if is_header else (0, n_filled)

    merits = list(map(merit, rows)) or [(0, 0)]
    return merits.index(max(merits)), max(merits)


def _trimmed(cells: Sequence[Any]) -> list[Any]:
    """Less the empty cells at its end."""
    filled = [place for place, cell in enumerate(cells) if str(cell).strip()]
    return list(cells[: filled[-1] + 1 if filled else 0])


def read_text(path: Path, columns: Columns, encoding: str) -> DataFrame:
    layout = _find_layout(path, columns, encoding)
    table = _read_regular(path, layout, columns, encoding)
    if table is None:
        table = _read_ragged(path, layout, encoding)
    table = table.set_axis(range(layout.first_row, layout.first_row + len(table)))

    n_named = len(layout.header)
    for place in range(n_named, table.shape[1]):
        column = table[place]
        is_filled = column.isin([cell for cell in column.dropna().unique() if str(cell).strip()])
        if is_filled.any():
            cause = "there are more cells than the header has; is a decimal comma unquoted?"
            raise ModelError(f"{path.name}, row {is_filled.idxmax()}: {cause}")
    decimal_mark = _known_decimal_mark(table, layout, columns)
    table = table.iloc[:, :n_named].set_axis(layout.header, axis=1)
    table.attrs = {"decimal": decimal_mark, "labels are text": True}
    return table


def _rows(file: Iterable[str], separator: str) -> Iterable[list[str]]:
    return csv.reader(file, delimiter=separator, skipinitialspace=True)


def _find_layout(path: Path, columns: Columns, encoding: str) -> _Layout:
    """The separator is the one that gives the likeliest header."""
    found = []
    for separator in _SEPARATORS:
        with path.open(encoding=encoding, newline="") as file:
            rows = list(itertools.islice(_rows(file, separator), ROWS_SEARCHED))
        place, merit = find_header(rows, columns)
        if isinstance(columns, list):
            fitting = [place for place, row in enumerate(rows) if len(row) >= len(columns) >= len(_trimmed(row)) > 1]
            place, merit = (fitting[0], (len(fitting), 0)) if fitting else (place, (0, merit[1]))
        found.append((merit, separator, place, rows))
    merit, separator, place, rows = max(found, key=lambda candidate: candidate[0])
    if merit == (0, 0):
        raise ModelError(f"{path.name} has no rows")
    if not isinstance(columns, list):
        return _Layout(separator, _trimmed(rows[place]), place + 2, rows[place + 1 :])
    if merit[0] == 0:
        raise ModelError(f"columns= lists {len(columns)} names, but {path.name} has {merit[1]} columns")
    return _Layout(separator, columns, place + 1, rows[place:])


def _places(layout: _Layout, columns: Columns, names: tuple[str, ...]) -> list[int]:
    by_user = {place: name for name, place in named_by_user(layout.header, columns).items()}
    return [place for place, header in enumerate(layout.header) if by_user.get(place, column_name(header)) in names]


def _read_regular(path: Path, layout: _Layout, columns: Columns, encoding: str) -> DataFrame | None:
    """By pyarrow, with columns named by their places. None unless all rows are equally long and plainly quoted."""
    import pyarrow
    import pyarrow.csv

    with path.open(encoding=encoding, newline="") as file:
        start = "".join(itertools.islice(file, ROWS_SEARCHED))
    widths = {len(row) for row in layout.sample if row}
    lines = start.splitlines()[: layout.first_row - 1]
    is_oddly_quoted = f'{layout.separator} "' in start or any(line.count('"') % 2 for line in lines)
    if len(widths) != 1 or min(widths) < len(layout.header) or is_oddly_quoted:
        return None
    names = list(map(str, range(min(widths))))
    is_semicolon = layout.separator == ";"

    def parse(numbers: list[int]) -> Any:
        kinds = dict.fromkeys(names, pyarrow.string()) | {names[place]: pyarrow.float64() for place in numbers}
        reading = pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=layout.first_row - 1, encoding=encoding.removesuffix("-sig"), block_size=2**22
        )
        splitting = pyarrow.csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False)  # rows keep numbers
        mark = "," if is_semicolon else "."
        converting = pyarrow.csv.ConvertOptions(column_types=kinds, null_values=[""], decimal_point=mark)
        with arrow_threads():
            return pyarrow.csv.read_csv(path, reading, splitting, converting)

    # Unless commas separate the cells, 1.234 may mean 1234. A number like 0.5 shows otherwise.
    numbers = _places(layout, columns, NUMBER_COLUMNS)
    fraction = re.compile(r"-?0,\d+" if is_semicolon else r"-?0\.\d+")
    is_clear = layout.separator == "," or any(
        fraction.fullmatch(row[place]) for row in layout.sample if row for place in numbers
    )
    for attempt in [numbers, []] if is_clear else [[]]:
        try:
            parsed = parse(attempt)
        except pyarrow.ArrowInvalid:
            continue
        is_large = path.stat().st_size >= _LEAST_BYTES_TO_NUMBER
        labels = _places(layout, columns, LABEL_COLUMNS) if is_large else []
        wholes = {place: _whole_numbers(parsed[place]) for place in labels}
        if any(column is None for column in wholes.values()):
            wholes = {}
        return _as_frame(parsed, wholes)
    return None


def _as_frame(parsed: Any, wholes: dict[int, Any]) -> DataFrame:
    import pandas

    def convert(first: int, last: int) -> list[Any]:
        return [wholes[place] if place in wholes else _series(parsed[place]) for place in range(first, last)]

    parts = Team().map(convert, parsed.num_columns, float(parsed.nbytes))
    return pandas.DataFrame(dict(enumerate(itertools.chain(*parts))), copy=False)


def _series(column: Any) -> Any:
    return column.to_numpy() if column.type == "double" else column.dictionary_encode().to_pandas()


def _whole_numbers(column: Any) -> Ints | None:
    """If each cell is just the digits of one, so that the number stands for the text. 007 is not."""
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    starts = offsets(np.array([len(chunk) for chunk in chunks]))
    numbers = np.empty(len(column), np.int64)

    def read(first: int, last: int) -> bool:
        for place in range(first, last):
            _, ends, text = chunks[place].buffers()
            cells = np.frombuffer(ends, np.int32)[chunks[place].offset :], np.frombuffer(text or b"", np.uint8)
            if not _read_digits(*cells, numbers[starts[place] : starts[place + 1]]):
                return False
        return True

    return numbers if all(Team().map(read, len(chunks), 5.0 * len(column))) else None


@kernel
def _read_digits(ends: Ints, text: Any, numbers: Ints) -> bool:
    for cell in range(len(numbers)):
        first = np.uint32(ends[cell])
        length = ends[cell + 1] - ends[cell]
        if not 0 < length <= _MOST_DIGITS or (length > 1 and text[first] == _ZERO):
            return False
        number = np.int64(0)
        for place in range(first, np.uint32(ends[cell + 1])):
            digit = np.int64(text[place]) - _ZERO
            if not 0 <= digit <= 9:
                return False
            number = 10 * number + digit
        numbers[cell] = number
    return True


def _read_ragged(path: Path, layout: _Layout, encoding: str) -> DataFrame:
    import pandas

    with path.open(encoding=encoding, newline="") as file:
        rows = list(itertools.islice(_rows(file, layout.separator), layout.first_row - 1, None))
    width = max(map(len, [layout.header, *rows]))
    return pandas.DataFrame([row + [""] * (width - len(row)) for row in rows], columns=range(width), dtype=object)


def _known_decimal_mark(table: DataFrame, layout: _Layout, columns: Columns) -> str | None:
    """A file separated by commas has decimal points, unless some number is quoted with a comma."""
    if layout.separator != ",":
        return None
    for place in _places(layout, columns, NUMBER_COLUMNS):
        column = table[place]
        if column.dtype.kind != "f" and any("," in str(cell) for cell in column.unique()):
            return None
    return "."
