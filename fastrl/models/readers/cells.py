"""The headers and cells of a table, as people type them. Errors name rows by the table's index."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsInt

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.readers.column_names import (
    LABEL_COLUMNS,
    NUMBER_COLUMNS,
    Columns,
    is_in_percent,
    meanings,
    named_by_user,
    option,
)
from fastrl.models.readers.other_columns import could_matter
from fastrl.models.readers.typed_numbers import currencies, decimal_marks, read_number

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_POINT_ZERO = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.0{1,2}|,0{1,2}|\.0{4,})")  # 1.000 may be a thousand
_MOST_HEADERS = 20  # in a message
_TRUE = {"true", "t", "yes", "y", "1", "1.0"}
_FALSE = {"false", "f", "no", "n", "0", "0.0"}


def without_point_zero(text: str) -> str:
    """1 for 1.0, as a whole number is written once a blank has turned its column into floats."""
    match = _POINT_ZERO.fullmatch(text)
    return match[1] if match else text


class CodedColumn(NamedTuple):
    """A column, with each distinct cell held once."""

    codes: Ints  # each row's position in `cells`, or -1 if it is empty
    cells: list[Any]  # in order of appearance

    def by_row(self, by_cell: Any, empty: Any) -> Any:
        """From a value for each distinct cell, one for each row."""
        return np.append(by_cell, empty)[self.codes]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def mapped(self, change: Callable[[Any], Any]) -> CodedColumn:
        """Cells that are the same once changed share a code."""
        code_by_cell: dict[Any, int] = {}
        codes = [
            -1 if cell == "" else code_by_cell.setdefault(cell, len(code_by_cell)) for cell in map(change, self.cells)
        ]
        if len(code_by_cell) == len(self.cells):  # none was merged or empty
            return CodedColumn(self.codes, list(code_by_cell))
        return CodedColumn(self.by_row(np.array(codes, np.int64), -1), list(code_by_cell))


class InputTable:
    """The columns of a user's table that have a meaning, less the rows that are empty.

    Args:
        frame: A file's reader may leave in its `attrs` the "file" that it came from, its "decimal" mark,
            and that its "labels are text" even where it holds them as whole numbers.
        required: The columns that it must have.
        title: What errors call it, unless it came from a file.
        columns: The user's own names.
        is_log: Its rows are observations, and an empty cell there is missing data.
    """

    def __init__(
        self, frame: DataFrame, required: tuple[str, ...], title: str, columns: Columns, is_log: bool = False
    ) -> None:
        self.title: str = frame.attrs.get("file", title)
        self.headers = ", ".join(map(str, frame.columns[:_MOST_HEADERS])) + ", ..." * (frame.shape[1] > _MOST_HEADERS)
        self.is_log = is_log
        self.labels_are_text: bool = frame.attrs.get("labels are text", False)
        self._stated_decimal_mark = frame.attrs.get("decimal")
        places = meanings(list(frame.columns), columns, self.title)
        if not is_log:
            places.pop("count", None)
        self.columns = {name: frame.iloc[:, places[name]] for name in sorted(places, key=places.__getitem__)}
        self.other_columns = [frame.iloc[:, place] for place in range(frame.shape[1]) if place not in places.values()]
        self._require_columns(required, frame, columns)
        is_filled = self._filled_rows(len(frame))
        self._kept = slice(None) if is_filled.all() else is_filled  # a slice copies nothing
        self.row_names = frame.index[self._kept]
        if len(self.row_names) == 0:
            raise ModelError(f"{self.title} has no rows")

    def _require_columns(self, required: tuple[str, ...], frame: DataFrame, columns: Columns) -> None:
        if isinstance(columns, dict):
            found = named_by_user(list(frame.columns), columns)
            for name in columns.keys() & set(required) - found.keys():
                raise ModelError(f"{self.title} has no column {columns[name]!r}; its columns are {self.headers}")
        absent = [name for name in required if name not in self.columns]
        if absent:
            message = f"{self.title} has no column {absent[0]}; its columns are {self.headers}"
            message += f". Name it with {option(absent[0])}"
            if absent[0] == "probability" and re.search(r"\brates?\b", self.headers, re.IGNORECASE):
                message += ". Rates are not probabilities: give them to SparseMDP.from_rates"
            elif absent == ["probability"]:
                message += ". If each row is an observed transition, use SparseMDP.from_observations"
            elif len(absent) > 2:
                message += f", or if there is no header, list them all: columns={[*required, 'reward']}"
            raise ModelError(message)
        if "reward" in self.columns and "cost" in self.columns:
            raise ModelError(f"{self.title} has both a reward and a cost column; net them into one")

    @cached_property
    def _labels(self) -> dict[str, CodedColumn]:
        """In the table's order."""
        columns = {name: coded(column) for name, column in self.columns.items() if name in LABEL_COLUMNS}
        if self.labels_are_text:
            return {name: column._replace(cells=list(map(str, column.cells))) for name, column in columns.items()}
        return columns

    def _filled_rows(self, n_rows: int) -> Bools:
        """Only the rows with no label need their other cells looked at."""
        if not self.columns or any(_holds_whole_numbers(column) for column in self.columns.values()):
            return np.ones(n_rows, np.bool_)
        is_filled = np.logical_or.reduce(
            [np.zeros(n_rows, np.bool_), *(column.codes >= 0 for column in self._labels.values())]
        )
        unlabelled = np.flatnonzero(~is_filled)
        for column in self.columns.values():
            is_filled[unlabelled] |= coded(column.iloc[unlabelled]).codes >= 0
        return is_filled

    def whole_numbers(self, name: str) -> Ints | None:
        """A column of labels, if it is held as integers."""
        column = self.columns[name]
        return column.to_numpy(np.int64) if _holds_whole_numbers(column) else None

    @property
    def payoff_column(self) -> str | None:
        """Which of "reward" and "cost" it has, if either."""
        return next((name for name in ("reward", "cost") if name in self.columns), None)

    def fault(self, row: SupportsInt, cause: str) -> ModelError:
        """An error about a row, which is counted from 0 among those that are not empty."""
        return ModelError(f"{self.title}, row {self.row_names[int(row)]}: {cause}")

    def check_other_columns(self) -> None:
        """Refuse a column that is not read, unless it is safe to ignore."""
        for column in self.other_columns:
            if could_matter(str(column.name), column):
                as_remark = f"note {column.name}"
                raise ModelError(
                    f"{self.title} has a column {column.name!r}, which could change the problem "
                    "but cannot be read; work it into the states, probabilities or rewards, "
                    f"or if it is only a remark, call it {as_remark!r}"
                )

    def labels(self, name: str, may_be_empty: Bools | None = None) -> CodedColumn:
        """A column of labels. An empty cell that repeats none is refused, except in the rows that `may_be_empty`."""
        column = self._in_kept_rows(self._labels[name])
        if name != "next_state" and not self.is_log:
            column = self._with_repeats(name)
        is_missing = column.codes < 0
        if may_be_empty is not None:
            is_missing &= ~may_be_empty
        if is_missing.any():
            raise self.fault(is_missing.argmax(), f"the {name} is empty")
        return column

    def _with_repeats(self, name: str) -> CodedColumn:
        """An empty state or action repeats the one above, unless the other is to its left and has just changed."""
        column = self._in_kept_rows(self._labels[name])
        is_source = column.codes >= 0
        if is_source.all():
            return column
        outer = next(other for other in self._labels if other != "next_state")
        if outer != name:
            is_source[1:] |= np.diff(self._with_repeats(outer).codes) != 0
        return column._replace(
            codes=column.codes[np.maximum.accumulate(np.where(is_source, np.arange(len(is_source)), 0))]
        )

    def done(self) -> Bools:
        """Which rows end the episode. An empty cell means no."""
        if "done" not in self.columns:
            return np.zeros(len(self.row_names), np.bool_)
        column = self._in_kept_rows(coded(self.columns["done"]))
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
            advice = "; it could mean 0 or the same as above, so fill it in" * (name in ("reward", "cost"))
            raise self.fault(np.isnan(values).argmax(), f"the {name} is empty or NaN{advice}")
        if name != "probability" or not is_in_percent(column.name):
            return values
        has_no_sign = _is_numeric(column) or not any("%" in str(cell) for cell in coded(column).cells)
        return values / 100 if has_no_sign and values.max() > 1 else values

    def _typed_numbers(self, name: str) -> Floats:
        column = self._in_kept_rows(coded(self.columns[name]))
        decimal_mark = self._decimal_mark(NUMBER_COLUMNS)
        used_currencies = currencies(column.cells)
        if used_currencies and self._decimal_mark((name,)) is None:
            # Money seldom has three decimals, so 3.000 € is in doubt even beside a probability of 0.5.
            is_in_doubt = any(f"{decimal_mark}" in str(cell) for cell in column.cells)
            decimal_mark = None if is_in_doubt else decimal_mark
        if len(used_currencies) > 1:
            mixed = " and ".join(sorted(used_currencies))
            raise ModelError(f"{self.title} has its {name} in {mixed}; convert it to one currency")
        numbers = np.empty(len(column.cells))
        for code, cell in enumerate(column.cells):
            try:
                numbers[code] = read_number(cell, decimal_mark)
            except (ValueError, TypeError, ZeroDivisionError) as error:
                cause = str(error) if isinstance(error, ModelError) else "is not a number"
                cause = f"the {name} {str(cell)!r} {cause}"
                raise self.fault(column.first_row(code), cause) from None
        return column.by_row(numbers, empty=np.nan)

    def _decimal_mark(self, names: tuple[str, ...]) -> str | None:
        """The one that the file and the numbers in these columns point to, if they point to just one."""
        marks = {self._stated_decimal_mark} - {None}
        for name, column in self.columns.items():
            if name in names and not _is_numeric(column):
                marks |= decimal_marks(coded(column).cells)
        return marks.pop() if len(marks) == 1 else None

    def _in_kept_rows(self, column: CodedColumn) -> CodedColumn:
        return column._replace(codes=column.codes[self._kept])


def _is_numeric(column: Series) -> bool:
    return column.dtype.kind in "iuf"


def _holds_whole_numbers(column: Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and column.dtype != np.uint64


def coded(column: Series) -> CodedColumn:
    codes, cells = column.factorize()
    return CodedColumn(codes, cells.tolist()).mapped(tidied)


def tidied(cell: Any) -> Any:
    """Text is trimmed and its accents composed, and a whole float becomes an integer."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell
