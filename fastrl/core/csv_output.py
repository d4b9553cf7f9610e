"""Writing results as CSV."""

from __future__ import annotations

import os
import re
from typing import Any

from fastrl.core.files import replacing

_FORMULA = re.compile(r"[\t\r\n]|\s*[=@+\-]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(frame: Any, path: str | os.PathLike[str]) -> None:
    """Write a DataFrame whole or not at all. Text that a spreadsheet would run gets a leading apostrophe."""
    text = {name: frame[name].map(_as_text) for name in frame.columns if frame[name].dtype.kind not in "biuf"}
    with replacing(path) as draft:
        frame.assign(**text).rename(columns=_as_text).to_csv(draft, index=False, compression=None)


def _as_text(label: Any) -> str:
    text = str(label)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
