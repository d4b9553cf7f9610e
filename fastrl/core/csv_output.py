"""Writing results as CSV."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from fastrl.core.files import replacing

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"[\t\r\n]|\s*[=@+\-]")  # how a cell starts that a spreadsheet would run
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table whole or not at all, with no cell that a spreadsheet would run as a formula."""
    text_columns = [name for name in frame.columns if frame[name].dtype.kind not in "biuf"]
    escaped = {name: frame[name].map(_escape) for name in text_columns}
    with replacing(path) as draft:
        table = frame.assign(**escaped).rename(columns=_escape)
        table.to_csv(draft, index=False, compression=None)


def _escape(label: object) -> str:
    text = str(label)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        return f"'{text}"
    return text
