"""Writing results as CSV."""

from __future__ import annotations

import csv
import io
import os
from typing import TYPE_CHECKING, Any

from fastrl.core.files import replacing
from fastrl.core.threads import Team

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = r"^([\t\r\n]|[\s\pZ]*[=@+\-])"  # how a cell starts that a spreadsheet would run
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_NEEDS_QUOTES = '[",\r\n]'
_WORK_PER_CELL = 50.0  # formatting a float takes about as long as this many multiplications


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table whole or not at all, with no cell that a spreadsheet would run as a formula."""
    import pyarrow
    import pyarrow.compute
    import pyarrow.csv

    columns = [
        pyarrow.array(column.to_numpy(), from_pandas=True) if column.dtype.kind in "iuf" else _as_text(column.tolist())
        for _, column in frame.items()
    ]
    texts = [column for column in columns if column.type == "string"]
    is_plain = not any(pyarrow.compute.match_substring_regex(text, _NEEDS_QUOTES).true_count for text in texts)
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_as_text(list(frame.columns)).to_pylist())
    table = pyarrow.table(columns, names=list(map(str, range(len(columns)))))
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none" if is_plain else "needed")

    def formatted(first: int, last: int) -> Any:
        text = pyarrow.BufferOutputStream()
        pyarrow.csv.write_csv(table[first:last], text, options)
        return text.getvalue()

    parts = Team().map(formatted, len(table), _WORK_PER_CELL * frame.size)
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines([header.getvalue().encode(), *parts])


def _as_text(labels: list[Any]) -> Any:
    import pyarrow
    from pyarrow import compute

    texts = pyarrow.array(list(map(str, labels)), pyarrow.string())
    is_formula = compute.and_not(*(compute.match_substring_regex(texts, pattern) for pattern in (_FORMULA, _NUMBER)))
    return compute.if_else(is_formula, compute.binary_join_element_wise("'", texts, ""), texts)
