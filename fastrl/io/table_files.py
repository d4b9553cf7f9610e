"""Reading CSV, Excel and Parquet files into DataFrames, with rows numbered as a person sees them.

Titles and blank rows may stand above the header. What the cells mean is left to the table reader.
"""

from __future__ import annotations

import csv
import itertools
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fastrl.core.errors import ModelError
from fastrl.models.readers.cells import LABEL_COLUMNS, NUMBER_COLUMNS, column_name

if TYPE_CHECKING:
    from pandas import DataFrame

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_ENCODING = "utf-8-sig"  # UTF-8, with or without the mark that Excel puts first
_ROWS_SEARCHED = 100  # for the header
_LEAST_KNOWN_COLUMNS = 3  # in a header: a table of rewards has no more


def read_tables(path: Path) -> list[DataFrame]:
    """The file's table; for a workbook, that of each sheet that has one."""
    try:
        tables = _read_by_suffix(path)
    except ModelError:
        raise
    except ImportError as error:
        wanted = 'another package, such as those of pip install ".[files]"'
        raise ModelError(f"reading {path.name} needs {wanted}: {error}") from None
    except UnicodeDecodeError:
        raise ModelError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8") from None
    except (ValueError, csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise ModelError(f"{path.name} cannot be read as a table: {error}") from None
    if not tables:
        raise ModelError(
            f"{path.name} has no header in its first {_ROWS_SEARCHED} rows; "
            "it needs the columns state, action, next_state, probability, and reward or cost"
        )
    for table in tables:
        table.attrs.setdefault("file", path.name)
    return tables


def _read_by_suffix(path: Path) -> list[DataFrame]:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        return _read_workbook(path)
    if suffix == ".parquet":
        return [_read_parquet(path)]
    layout = _find_layout(path)
    return [] if layout is None else [_read_text(path, layout)]


def _header_row(rows: Iterable[Iterable[Any]]) -> int | None:
    """The position of the first row that looks like a header."""
    for position, cells in enumerate(rows):
        if len(set(map(column_name, cells)) - {None}) >= _LEAST_KNOWN_COLUMNS:
            return position
    return None


def _numbered(table: DataFrame, first: int) -> DataFrame:
    return table.set_axis(range(first, first + len(table)))


def _read_parquet(path: Path) -> DataFrame:
    import pandas

    table = pandas.read_parquet(path)
    is_index_a_column = any(map(column_name, table.index.names))
    return _numbered(table.reset_index(drop=not is_index_a_column), first=1)


def _read_workbook(path: Path) -> list[DataFrame]:
    import pandas

    sheets = pandas.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    tables = []
    for name, sheet in sheets.items():
        header_row = _header_row(sheet.iloc[:_ROWS_SEARCHED].to_numpy())
        if header_row is None:
            continue
        header = list(sheet.iloc[header_row])
        table = _numbered(sheet, first=1).iloc[header_row + 1 :].set_axis(header, axis=1)
        # Labels are text, as they are in a CSV file.
        table = table.astype({cell: str for cell in header if column_name(cell) in LABEL_COLUMNS})
        table.attrs["file"] = f"{path.name}, sheet {name}"
        tables.append(table)
    return tables


class _TextLayout(NamedTuple):
    separator: str
    header_row: int  # from 0
    header: list[str]
    width: int  # the most cells in any row that was looked at

    @property
    def number_columns(self) -> list[int]:
        names = map(column_name, self.header)
        return [position for position, name in enumerate(names) if name in NUMBER_COLUMNS]


def _find_layout(path: Path) -> _TextLayout | None:
    """The separator is the first under which some row is a header."""
    for separator in _SEPARATORS:
        with path.open(encoding=_ENCODING, newline="") as file:
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            rows = list(itertools.islice(reader, _ROWS_SEARCHED))
        header_row = _header_row(rows)
        if header_row is not None:
            width = max(map(len, rows[header_row:]))
            return _TextLayout(separator, header_row, rows[header_row], width)
    return None


def _read_text(path: Path, layout: _TextLayout) -> DataFrame:
    import pandas

    table = _parse_if_unambiguous(path, layout)
    if table is None:
        table = _parse(path, layout, number_dtype="str")
    if not isinstance(table.index, pandas.RangeIndex):  # pandas makes an index of surplus cells
        raise ModelError(f"{path.name} has rows with more cells than its header")
    table = _numbered(table, first=layout.header_row + 1).iloc[1:]

    n_named = max(position for position, cell in enumerate(layout.header) if cell.strip()) + 1
    for position in range(n_named, layout.width):
        column = table[position]
        is_filled = column.isin([cell for cell in column.dropna().unique() if str(cell).strip()])
        if is_filled.any():
            cause = "there are more cells than the header has; is a decimal comma unquoted?"
            raise ModelError(f"{path.name}, row {is_filled.idxmax()}: {cause}")

    decimal_mark = _known_decimal_mark(table, layout)
    table = table.iloc[:, :n_named].set_axis(layout.header[:n_named], axis=1)
    table.attrs["decimal"] = decimal_mark
    return table


def _parse_if_unambiguous(path: Path, layout: _TextLayout) -> DataFrame | None:
    """The table with its numbers parsed by pandas, or None if they must be left as text."""
    decimal_mark = "," if layout.separator == ";" else "."
    try:
        table = _parse(path, layout, "float64", decimal_mark)
    except UnicodeDecodeError:
        raise
    except ValueError:
        return None
    # Unless commas separate the cells, 1.234 may mean 1234. A number like 0.5 shows otherwise.
    sizes = (table[position].abs() for position in layout.number_columns)
    if layout.separator == "," or any(size.between(0, 1, "neither").any() for size in sizes):
        return table
    return None


def _parse(path: Path, layout: _TextLayout, number_dtype: str, decimal_mark: str = ".") -> DataFrame:
    """The header and all below it, with columns named by their positions.

    The header is read as a row because pandas turns categories that all look like numbers into
    numbers, and "007" must stay as it is.
    """
    import pandas

    dtypes = dict.fromkeys(range(layout.width), "category")
    dtypes |= dict.fromkeys(layout.number_columns, number_dtype)
    # Before pandas 3.1 the default parser drops digits, and all of them after many zeros.
    version = tuple(map(int, pandas.__version__.split(".")[:2]))
    exactly = {"float_precision": "round_trip"} if version < (3, 1) else {}
    return pandas.read_csv(
        path,
        encoding=_ENCODING,
        sep=layout.separator,
        skipinitialspace=True,
        skiprows=layout.header_row,
        skip_blank_lines=False,  # they count in the row numbers
        header=None,
        names=range(layout.width),
        dtype=dtypes,
        decimal=decimal_mark,
        keep_default_na=False,  # "NA" and "None" may be labels
        na_values={position: ["", layout.header[position]] for position in layout.number_columns},
        low_memory=False,
        **exactly,
    )


def _known_decimal_mark(table: DataFrame, layout: _TextLayout) -> str | None:
    """A file separated by commas has decimal points, unless some number is quoted with a comma."""
    if layout.separator != ",":
        return None
    for position in layout.number_columns:
        column = table[position]
        if column.dtype.kind != "f" and any("," in str(cell) for cell in column.unique()):
            return None
    return "."
