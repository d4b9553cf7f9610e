"""Reading CSV, Excel and Parquet files into tables whose index is the row number that a person sees."""

from __future__ import annotations

import csv
import itertools
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastrl.core.errors import ModelError
from fastrl.models.readers.cells import LABELS, NUMBERS, column_name

_HEADER_WITHIN = 100  # rows


def read_tables(path: Path) -> list[Any]:
    """The file's table; for a workbook, that of each sheet that has one."""
    readers = {
        ".xlsx": _read_excel,
        ".xlsm": _read_excel,
        ".xls": _read_excel,
        ".ods": _read_excel,
        ".parquet": _read_parquet,
    }
    try:
        tables = readers.get(path.suffix.lower(), _read_text)(path)
    except ModelError:
        raise
    except ImportError as error:
        raise ModelError(
            f'reading {path.name} needs another package, such as those of pip install ".[files]": {error}'
        ) from None
    except UnicodeDecodeError:
        raise ModelError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8") from None
    except (ValueError, csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise ModelError(f"{path.name} cannot be read as a table: {error}") from None
    if not tables:
        wanted = "state, action, next_state, probability, and reward or cost"
        raise ModelError(f"{path.name} has no header in its first {_HEADER_WITHIN} rows; it needs the columns {wanted}")
    for table in tables:
        table.attrs.setdefault("file", path.name)
    return tables


def _is_header(cells: Sequence[Any]) -> bool:
    return len(set(map(column_name, cells)) - {None}) >= 3


def _read_parquet(path: Path) -> list[Any]:
    import pandas

    table = pandas.read_parquet(path)
    table = table.reset_index(drop=not any(map(column_name, table.index.names)))
    return [table.set_axis(range(1, len(table) + 1))]


def _read_excel(path: Path) -> list[Any]:
    import pandas

    tables = []
    for name, sheet in pandas.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False).items():
        for row in [row for row in range(min(len(sheet), _HEADER_WITHIN)) if _is_header(sheet.iloc[row])][:1]:
            table = (
                sheet.iloc[row + 1 :].set_axis(range(row + 2, len(sheet) + 1)).set_axis(list(sheet.iloc[row]), axis=1)
            )
            table = table.astype({header: str for header in table.columns if column_name(header) in LABELS})
            table.attrs["file"] = f"{path.name}, sheet {name}"
            tables.append(table)
    return tables


def _read_text(path: Path) -> list[Any]:
    for separator in ",;\t|":
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(itertools.islice(csv.reader(file, delimiter=separator, skipinitialspace=True), _HEADER_WITHIN))
        for skipped, header in enumerate(rows):
            if _is_header(header):
                return [_parse(path, separator, skipped + 1, header, max(map(len, rows[skipped:])))]
    return []


def _parse(path: Path, separator: str, skipped: int, header: list[str], width: int) -> Any:
    """Numbers are parsed by pandas where that is unambiguous, and otherwise left as text."""
    import pandas

    names = [column_name(cell) for cell in header]
    named = max(position for position, cell in enumerate(header) if cell.strip()) + 1
    numeric = [position for position, name in enumerate(names) if name in NUMBERS]

    # Before pandas 3.1 the default parser drops digits, and all of them after many zeros.
    version = tuple(map(int, pandas.__version__.split(".")[:2]))
    exact = {"float_precision": "round_trip"} if version < (3, 1) else {}

    def read(number: str, decimal: str = ".") -> Any:
        # The header is read as a row too: pandas turns categories that all look like numbers into numbers.
        kinds = {position: number if position in numeric else "category" for position in range(width)}
        options = {
            "keep_default_na": False,
            "na_values": {k: ["", header[k]] for k in numeric},
            "skip_blank_lines": False,
            "low_memory": False,
        }
        layout = {
            "sep": separator,
            "skiprows": skipped - 1,
            "header": None,
            "names": range(width),
            "skipinitialspace": True,
        }
        return pandas.read_csv(path, encoding="utf-8-sig", dtype=kinds, decimal=decimal, **layout, **options, **exact)

    try:
        table = read("float64", "," if separator == ";" else ".")
        if separator != "," and not any(table[k].abs().between(0, 1, "neither").any() for k in numeric):
            table = read("str")  # nothing shows which mark is the decimal one
    except UnicodeDecodeError:
        raise
    except ValueError:
        table = read("str")
    if not isinstance(table.index, pandas.RangeIndex):
        raise ModelError(f"{path.name} has rows with more cells than its header")
    table = table.set_axis(pandas.RangeIndex(skipped, skipped + len(table))).iloc[1:]
    for position in range(named, width):
        filled = table[position].isin([cell for cell in table[position].dropna().unique() if str(cell).strip()])
        if filled.any():
            cause = "there are more cells than the header has; is a decimal comma unquoted?"
            raise ModelError(f"{path.name}, row {filled.idxmax()}: {cause}")
    table = table.iloc[:, :named].set_axis(header[:named], axis=1)
    table.attrs["decimal"] = (
        "." if separator == "," and not any("," in str(cell) for cell in _texts(table, numeric)) else None
    )
    return table


def _texts(table: Any, positions: list[int]) -> list[Any]:
    return [cell for k in positions if table.iloc[:, k].dtype.kind != "f" for cell in table.iloc[:, k].unique()]
