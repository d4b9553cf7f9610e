"""The headers, labels and numbers of a table, as people type them. Messages name rows by the table's index."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.readers.other_columns import could_matter

LABELS = ("state", "action", "next_state")
NUMBERS = ("probability", "reward", "cost")
_COLUMNS = {name.replace("_", ""): name for name in (*LABELS, *NUMBERS)}
_COLUMNS |= dict.fromkeys(["done", "terminated", "terminal", "isdone", "isterminated", "isterminal"], "done")
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
_ABBREVIATIONS = {
    "r": "reward",
    "p": "probability",
    "prob": "probability",
    "rewards": "reward",
    "costs": "cost",
    "probabilities": "probability",
}
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in (".,", ",.")}


def column_name(header: Any) -> str | None:
    """The column that a header means, whatever its case and spacing."""
    return (_COLUMNS | _ABBREVIATIONS).get(re.sub(r"[\W_]", "", str(header).lower()))


class Table:
    """The columns that we know, less the empty rows."""

    def __init__(self, given: Any, required: tuple[str, ...], title: str) -> None:
        import pandas

        frame = given if isinstance(given, pandas.DataFrame) else pandas.DataFrame(given)
        self.title, self.decimal = frame.attrs.get("file", title), frame.attrs.get("decimal")
        if any(map(column_name, frame.index.names)):
            frame = frame.reset_index()
        self.columns: dict[str, Any] = {}
        self._others = []
        for position, header in enumerate(frame.columns):
            if (name := column_name(header)) in self.columns:
                raise ModelError(f"{self.title} has two columns that mean {name}")
            if name is not None:
                self.columns[name] = frame.iloc[:, position]
            else:
                self._others.append((header, frame.iloc[:, position]))
        absent = [name for name in required if name not in self.columns]
        if absent:
            headers = ", ".join(map(str, frame.columns))
            advice = ""
            if absent[0] == "probability" and re.search(r"\brates?\b", headers, re.IGNORECASE):
                advice = ". Rates are not probabilities: uniformise them first"
            raise ModelError(f"{self.title} has no column {absent[0]}; its columns are {headers}{advice}")
        if {"reward", "cost"} <= self.columns.keys():
            raise ModelError(f"{self.title} has both a reward and a cost column; net them into one")
        self.gain = next((name for name in ("reward", "cost") if name in self.columns), None)
        self._labels = {name: _factorized(self.columns[name]) for name in LABELS if name in self.columns}
        unlabelled = np.flatnonzero(np.logical_and.reduce([codes < 0 for codes, _ in self._labels.values()]))
        filled = np.ones(len(frame), np.bool_)
        filled[unlabelled] = np.logical_or.reduce(
            [_factorized(c.iloc[unlabelled])[0] >= 0 for c in self.columns.values()]
        )
        self._kept: Any = slice(None) if filled.all() else filled
        self.rows = frame.index[self._kept]
        if len(self.rows) == 0:
            raise ModelError(f"{self.title} has no rows")

    def fault(self, position: Any, cause: str) -> ModelError:
        return ModelError(f"{self.title}, row {self.rows[int(position)]}: {cause}")

    def check_other_columns(self) -> None:
        for header, column in self._others:
            if could_matter(str(header), column):
                raise ModelError(
                    f"{self.title} has a column {header!r}, which could change the problem but cannot be read; "
                    f"work it into the states, probabilities or rewards, or if it is only a remark, "
                    f"call it {f'note {header}'!r}"
                )

    def labels(self, name: str, optional: Any = False) -> tuple[Ints, list[Any]]:
        """Each row's code, and the labels in order of appearance. The `optional` rows may be empty, and get -1."""
        codes, labels = self._labels[name]
        codes = codes[self._kept]
        empty = (codes < 0) & ~np.asarray(optional)
        if empty.any():
            raise self.fault(empty.argmax(), f"the {name} is empty")
        return codes, labels

    def done(self) -> Bools:
        """Which rows end the episode. An empty cell means no."""
        if "done" not in self.columns:
            return np.zeros(len(self.rows), np.bool_)
        codes, cells = _factorized(self.columns["done"])
        codes = codes[self._kept]
        flags = [_FLAGS.get(str(cell).lower()) for cell in cells]
        if None in flags:
            code = flags.index(None)
            cause = f"{self.columns['done'].name} is {cells[code]!r}, but must be true or false, yes or no, or 1 or 0"
            raise self.fault(np.argmax(codes == code), cause)
        return np.array([*flags, False])[codes]

    def numbers(self, name: str) -> Floats:
        column = self.columns[name]
        if column.dtype.kind in "iuf":
            values = column.to_numpy(np.float64, na_value=np.nan)[self._kept]
        else:
            codes, cells = _factorized(column)
            codes, parsed, mark = codes[self._kept], np.full(len(cells) + 1, np.nan), self._decimal_mark()
            for code, cell in enumerate(cells):
                try:
                    parsed[code] = _number(cell, mark)
                except (ValueError, TypeError, ZeroDivisionError) as error:
                    cause = error.args[0] if isinstance(error, ModelError) else "is not a number"
                    raise self.fault(np.argmax(codes == code), f"the {name} {str(cell)!r} {cause}") from None
            values = parsed[codes]
        if np.isnan(values).any():
            raise self.fault(np.isnan(values).argmax(), f"the {name} is empty or NaN")
        return values

    def _decimal_mark(self) -> str | None:
        """The one that the numbers themselves show, where they show just one."""
        texts = (
            self.columns[name]
            for name in NUMBERS
            if name in self.columns and self.columns[name].dtype.kind not in "iuf"
        )
        marks = {self.decimal} - {None}
        for cell in (_bare(cell) for column in texts for cell in _factorized(column)[1] if isinstance(cell, str)):
            if (found := re.findall("[.,]", cell)) and not _GROUPED[found[-1]].fullmatch(cell):
                marks.add(found[-1])
        return marks.pop() if len(marks) == 1 else None


def _factorized(column: Any) -> tuple[Ints, list[Any]]:
    """Text is trimmed and its accents composed, and whole floats become integers. Empty cells get -1."""
    codes, cells = column.factorize()
    merged: dict[Any, int] = {}
    numbers = []
    for cell in cells.tolist():
        if isinstance(cell, str):
            cell = unicodedata.normalize("NFC", cell.strip())
        elif isinstance(cell, float) and cell.is_integer():
            cell = int(cell)
        numbers.append(-1 if cell == "" else merged.setdefault(cell, len(merged)))
    return codes if len(merged) == len(numbers) else np.array([*numbers, -1])[codes], list(merged)


def _bare(text: str) -> str:
    return (
        re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?![\d/]))", "", text.replace("\u2212", "-"))
        .strip()
        .removesuffix("%")
        .strip()
    )


def _number(cell: Any, mark: str | None) -> float:
    if not isinstance(cell, str):
        return float(cell)
    if "/" in cell:
        above, below = cell.split("/")
        return _number(above, mark) / _number(below, mark)
    text = _bare(cell)
    for grouping, pattern in _GROUPED.items():
        if pattern.fullmatch(text) and (mark != grouping or len(re.findall("[.,]", text)) > 1):
            if mark is None and len(re.findall("[.,]", text)) == 1:
                raise ModelError(
                    "could have a decimal mark or a thousands separator; drop a separator, or give decimals a last 0"
                )
            text = text.replace(grouping, "")
    text = text.replace(",", ".").replace("_", "?")  # Python would read 1_0 as 10
    number = float(text)
    return float(Decimal(text) / 100) if cell.endswith("%") else number
