"""Telling the extra columns of a table that are safe to ignore from those that could change the problem."""

from __future__ import annotations

import itertools
import re
from typing import Any

_REMARKS = {"note", "comment", "remark", "description", "explanation", "annotation", "memo", "unnamed"}
_QUANTITIES = {"reward", "cost", "profit", "payoff", "utility", "revenue", "penalty", "bonus", "price", "fee"}
_QUANTITIES |= {"probability", "prob", "rate", "weight", "count", "frequency", "discount", "gamma", "beta", "interest"}
_QUANTITIES |= {"time", "duration", "sojourn", "period", "stage", "horizon", "survival", "sense", "objective"}
_BOOKKEEPING = {"index", "idx", "id", "row", "line", "no", "nr", "number", "level", "name", "label", "key", "code"}
_BOOKKEEPING |= {"source", "reference", "ref", "page", "author", "version", "date", "created", "updated", "checked"}
_BOOKKEEPING |= {"timestamp", "info", "truncated"}  # a time limit is not an ending
_NUMBER_OR_FLAG = re.compile(
    r"\W{0,3}\d[\d\s.,/'eE+-]*\W{0,3}\w{0,7}|true|false|yes|no|[ynxtf✓✔]",  # a number may be followed by its unit
    re.IGNORECASE,
)
_SAMPLE = 100  # filled cells are enough to tell numbers from prose


def could_matter(header: str, column: Any) -> bool:
    """By its header where that says, and otherwise by whether it holds numbers or flags rather than prose."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()
    words = set(re.findall(r"[^\W\d_]+", spaced))
    words |= {word.removesuffix("s") for word in words}
    if not words or words & _REMARKS:
        return False
    texts = (str(cell).strip() for cell in column.dropna())
    cells = list(itertools.islice(filter(None, texts), _SAMPLE))
    if not cells:
        return False
    if words & _QUANTITIES:
        return True
    if words & _BOOKKEEPING and "of" not in words:  # "number of visits" is a count
        return False
    return 2 * sum(bool(_NUMBER_OR_FLAG.fullmatch(cell)) for cell in cells) > len(cells)
