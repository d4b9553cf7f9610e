"""The headers and cells of a table, as people type them. Errors name rows by the table's index."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsInt

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.readers.other_columns import could_matter
from fastrl.models.readers.typed_numbers import decimal_marks, read_number

if TYPE_CHECKING:
    from pandas import DataFrame, Series

LABEL_COLUMNS = ("state", "action", "next_state")
NUMBER_COLUMNS = ("probability", "reward", "cost")

# The headers that each column may have, in lower case and without spacing.
_HEADERS = {
    "state": ["state"],
    "action": ["action"],
    "next_state": ["nextstate"],
    "probability": ["probability", "probabilities", "prob", "p"],
    "reward": ["reward", "rewards", "r"],
    "cost": ["cost", "costs"],
    "done": ["done", "terminated", "terminal", "isdone", "isterminated", "isterminal"],
}
_NAME_BY_HEADER = {header: name for name, headers in _HEADERS.items() for header in headers}
_TRUE = {"true", "t", "yes", "y", "1", "1.0"}
_FALSE = {"false", "f", "no", "n", "0", "0.0"}


def column_name(header: object) -> str | None:
    """The column that a header means, whatever its case and spacing."""
    return _NAME_BY_HEADER.get(re.sub(r"[\W_]", "", str(header).lower()))


class CodedColumn(NamedTuple):
    """A column, with each distinct cell held once."""

    codes: Ints  # each row's position in `cells`, or -1 if it is empty
    cells: list[Any]  # in order of appearance

    def by_row(self, by_cell: Any, empty: Any) -> Any:
        """From a value for each distinct cell, one for each row."""
        return np.append(by_cell, empty)[self.codes]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


class InputTable:
    """The columns of a user's table that have a meaning, less the rows that are empty.

    Args:
        given: A DataFrame, or what makes one. A file's reader may leave in its `attrs` the "file"
            that it came from, and its "decimal" mark.
        required: The columns that it must have.
        title: What errors call it, unless it came from a file.
    """

    def __init__(self, given: Any, required: tuple[str, ...], title: str) -> None:
        import pandas

        frame = given if isinstance(given, pandas.DataFrame) else pandas.DataFrame(given)
        self.title: str = frame.attrs.get("file", title)
        self._stated_decimal_mark = frame.attrs.get("decimal")
        if any(map(column_name, frame.index.names)):
            frame = frame.reset_index()
        self.columns, self._other_columns = self._sorted_columns(frame)
        self._require_columns(required, frame)
        label_names = [name for name in LABEL_COLUMNS if name in self.columns]
        self._labels = {name: _coded(self.columns[name]) for name in label_names}
        is_filled = self._filled_rows()
        self._kept = slice(None) if is_filled.all() else is_filled  # a slice copies nothing
        self.row_names = frame.index[self._kept]
        if len(self.row_names) == 0:
            raise ModelError(f"{self.title} has no rows")

    def _sorted_columns(self, frame: DataFrame) -> tuple[dict[str, Series], list[Series]]:
        """The columns that have a meaning, by that meaning, and the others."""
        known = {}
        others = []
        for header, column in frame.items():
            name = column_name(header)
            if name is None:
                others.append(column)
            elif name in known:
                raise ModelError(f"{self.title} has two columns that mean {name}")
            else:
                known[name] = column
        return known, others

    def _require_columns(self, required: tuple[str, ...], frame: DataFrame) -> None:
        absent = [name for name in required if name not in self.columns]
        if absent:
            headers = ", ".join(map(str, frame.columns))
            message = f"{self.title} has no column {absent[0]}; its columns are {headers}"
            if absent[0] == "probability" and re.search(r"\brates?\b", headers, re.IGNORECASE):
                message += ". Rates are not probabilities: uniformise them first"
            raise ModelError(message)
        if "reward" in self.columns and "cost" in self.columns:
            raise ModelError(f"{self.title} has both a reward and a cost column; net them into one")

    def _filled_rows(self) -> Bools:
        """Only the rows with no label need their other cells looked at."""
        is_filled = np.logical_or.reduce([column.codes >= 0 for column in self._labels.values()])
        unlabelled = np.flatnonzero(~is_filled)
        for column in self.columns.values():
            is_filled[unlabelled] |= _coded(column.iloc[unlabelled]).codes >= 0
        return is_filled

    @property
    def payoff_column(self) -> str | None:
        """Which of "reward" and "cost" it has, if either."""
        return next((name for name in ("reward", "cost") if name in self.columns), None)

    def fault(self, row: SupportsInt, cause: str) -> ModelError:
        """An error about a row, which is counted from 0 among those that are not empty."""
        return ModelError(f"{self.title}, row {self.row_names[int(row)]}: {cause}")

    def check_other_columns(self) -> None:
        """Refuse a column that is not read, unless it is safe to ignore."""
        for column in self._other_columns:
            if could_matter(str(column.name), column):
                as_remark = f"note {column.name}"
                raise ModelError(
                    f"{self.title} has a column {column.name!r}, which could change the problem "
                    "but cannot be read; work it into the states, probabilities or rewards, "
                    f"or if it is only a remark, call it {as_remark!r}"
                )

    def labels(self, name: str, may_be_empty: Bools | None = None) -> CodedColumn:
        """A column of labels. An empty cell is refused, except in the rows that `may_be_empty`."""
        column = self._in_kept_rows(self._labels[name])
        is_missing = column.codes < 0
        if may_be_empty is not None:
            is_missing &= ~may_be_empty
        if is_missing.any():
            raise self.fault(is_missing.argmax(), f"the {name} is empty")
        return column

    def done(self) -> Bools:
        """Which rows end the episode. An empty cell means no."""
        if "done" not in self.columns:
            return np.zeros(len(self.row_names), np.bool_)
        column = self._in_kept_rows(_coded(self.columns["done"]))
        flags = np.zeros(len(column.cells), np.bool_)
        for code, cell in enumerate(column.cells):
            text = str(cell).lower()
            if text in _TRUE:
                flags[code] = True
            elif text not in _FALSE:
                wanted = "true or false, yes or no, or 1 or 0"
                cause = f"{self.columns['done'].name} is {cell!r}, but must be {wanted}"
                raise self.fault(column.first_row(code), cause)
        return column.by_row(flags, empty=False)

    def numbers(self, name: str) -> Floats:
        """A column of numbers, of which none is empty or NaN."""
        column = self.columns[name]
        if _is_numeric(column):
            values = column.to_numpy(np.float64, na_value=np.nan)[self._kept]
        else:
            values = self._typed_numbers(name)
        if np.isnan(values).any():
            raise self.fault(np.isnan(values).argmax(), f"the {name} is empty or NaN")
        return values

    def _typed_numbers(self, name: str) -> Floats:
        column = self._in_kept_rows(_coded(self.columns[name]))
        decimal_mark = self._decimal_mark()
        numbers = np.empty(len(column.cells))
        for code, cell in enumerate(column.cells):
            try:
                numbers[code] = read_number(cell, decimal_mark)
            except (ValueError, TypeError, ZeroDivisionError) as error:
                cause = str(error) if isinstance(error, ModelError) else "is not a number"
                cause = f"the {name} {str(cell)!r} {cause}"
                raise self.fault(column.first_row(code), cause) from None
        return column.by_row(numbers, empty=np.nan)

    def _decimal_mark(self) -> str | None:
        """The one that the file and all its numbers point to, if they point to just one."""
        marks = {self._stated_decimal_mark} - {None}
        for name, column in self.columns.items():
            if name in NUMBER_COLUMNS and not _is_numeric(column):
                marks |= decimal_marks(_coded(column).cells)
        return marks.pop() if len(marks) == 1 else None

    def _in_kept_rows(self, column: CodedColumn) -> CodedColumn:
        return column._replace(codes=column.codes[self._kept])


def _is_numeric(column: Series) -> bool:
    return column.dtype.kind in "iuf"


def _coded(column: Series) -> CodedColumn:
    """Cells that are the same once tidied share a code."""
    raw_codes, raw_cells = column.factorize()
    code_by_cell: dict[Any, int] = {}
    codes = []
    for cell in map(_tidied, raw_cells.tolist()):
        codes.append(-1 if cell == "" else code_by_cell.setdefault(cell, len(code_by_cell)))
    cells = list(code_by_cell)
    if len(cells) == len(raw_cells):  # none was merged or empty
        return CodedColumn(raw_codes, cells)
    return CodedColumn(np.array([*codes, -1])[raw_codes], cells)


def _tidied(cell: Any) -> Any:
    """Text is trimmed and its accents composed, and a whole float becomes an integer."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell
