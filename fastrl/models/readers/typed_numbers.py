"""Numbers as people type them: 0,75 and 3/4 and 75%, 1,234.5 and 1 234,5, or $2 and (2.00)."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from fastrl.core.errors import ModelError

_MARK = re.compile("[.,]")
_SPACE_BEFORE_THOUSANDS = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?![\d/]))")  # or an apostrophe
_GROUPED_BY = {  # numbers in which this mark could separate the thousands
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
}
_CURRENCY = re.compile(  # a sign or a common code, at either end of the digits
    r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|(?<![A-Za-z])(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|kr|zł)(?![A-Za-z]))"
    r"(?:(?<!\d.)(?=[\s(+-]*[\d.,]|[\s-]*$)|(?=[\s)]*$))"
)
_MINUS_SIGN = "\u2212"


def read_number(cell: Any, decimal_mark: str | None) -> float:
    """The number in a cell. `decimal_mark` is needed only for the likes of 1,234.

    Raises `ModelError` with the rest of a sentence about the cell if it is ambiguous, and what
    `float` or division would if it is no number.

    >>> [read_number(cell, None) for cell in ("0,75", "3/4", "75%", "1.234,5")]
    [0.75, 0.75, 0.75, 1234.5]
    """
    if not isinstance(cell, str):
        return float(cell)
    if "/" in cell:
        numerator, denominator = cell.split("/")
        return read_number(numerator, decimal_mark) / read_number(denominator, decimal_mark)
    text = _without_thousands_marks(_bare(cell), decimal_mark)
    if text == "-" and currencies([cell]):  # a spreadsheet's 0 in its accounting format
        return 0.0
    if "_" in text:  # Python would read 1_0 as 10
        raise ValueError(text)
    text = text.replace(",", ".")
    number = float(text)
    if cell.endswith("%"):
        return float(Decimal(text) / 100)  # rounds once, where number / 100 would round twice
    return number


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """The marks that these cells use in a way that can only be decimal."""
    found = set()
    for cell in cells:
        if isinstance(cell, str):
            text = _bare(cell)
            marks = _MARK.findall(text)
            if marks and not _GROUPED_BY[marks[-1]].fullmatch(text):
                found.add(marks[-1])
    return found


def _bare(text: str) -> str:
    """A number's sign, digits and marks alone."""
    text = _CURRENCY.sub("", text.replace(_MINUS_SIGN, "-"), count=1).strip()
    if text.startswith("(") and text.endswith(")"):  # as accountants write a loss
        text = f"-{text[1:-1].strip()}"
    text = re.sub(r"^([\d.,]+)-$", r"-\1", text)  # and as some ledgers do
    text = _SPACE_BEFORE_THOUSANDS.sub("", re.sub(r"^([-+])\s+", r"\1", text))
    return text.removesuffix("%").strip()


def currencies(cells: Iterable[Any]) -> set[str]:
    return {match[0] for cell in cells if isinstance(cell, str) and (match := _CURRENCY.search(cell))}


def _without_thousands_marks(text: str, decimal_mark: str | None) -> str:
    for mark, grouped in _GROUPED_BY.items():
        if not grouped.fullmatch(text):
            continue
        is_only_mark = len(_MARK.findall(text)) == 1
        if is_only_mark and decimal_mark is None:
            advice = "drop a separator, or give decimals a last 0"
            raise ModelError(f"could have a decimal mark or a thousands separator; {advice}")
        if not (is_only_mark and mark == decimal_mark):
            text = text.replace(mark, "")
    return text
