"""Opening a file of any kind that fastrl reads."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from fastrl.core.errors import ModelError
from fastrl.core.signatures import shows_options
from fastrl.io.saving import restore
from fastrl.io.table_files import read_tables
from fastrl.models.model import Model
from fastrl.models.readers.cells import column_name
from fastrl.models.sparse.model import SparseMDP
from fastrl.models.sparse.options import TableOptions


@shows_options(TableOptions)
def load(path: str | os.PathLike[str], discount: float | None = None, **options: Any) -> Any:
    """Open anything that `save` wrote, or a CSV, Excel or Parquet table.

    Args:
        path: Its suffix says which kind of file it is.
        discount: A table needs it. For a saved model, it replaces the model's own.

    The options are for a table. `rewards` may be a second file, or in a workbook a second sheet.

    >>> import tempfile
    >>> rows = "state,action,next_state,probability,reward\\nopen,sell,sold,1,5\\n"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "shop.csv").write_text(rows)
    ...     load(Path(folder, "shop.csv"), discount=0.9, terminal=["sold"]).n_states
    2
    """
    path = Path(path)
    if path.suffix.lower() == ".npz":
        return _load_saved(path, discount, options)
    return _load_table(path, discount, options)


def _load_saved(path: Path, discount: float | None, options: dict[str, Any]) -> Any:
    saved = restore(path)
    if options:
        raise ModelError(f"{', '.join(options)} does not apply to what is saved in {path.name}")
    if discount is None:
        return saved
    if not isinstance(saved, Model):
        raise ModelError(f"discount does not apply to what is saved in {path.name}")
    return saved.with_discount(discount)


def _load_table(path: Path, discount: float | None, options: dict[str, Any]) -> SparseMDP:
    sheets = read_tables(path)
    if discount is None:
        raise ModelError("a table does not say how to discount; pass discount=")
    transitions = _sheet_of("transitions", sheets, path)
    rewards = options.get("rewards")
    if isinstance(rewards, str | os.PathLike):
        options["rewards"] = _sheet_of("rewards", read_tables(Path(rewards)), Path(rewards))
    elif rewards is None and len(sheets) > 1:
        options["rewards"] = _sheet_of("rewards", sheets, path)
    return SparseMDP.from_table(transitions, discount, **options)


def _sheet_of(content: str, sheets: list[Any], path: Path) -> Any:
    """A file's only sheet, or the only one of its several that holds this content."""
    if len(sheets) == 1:
        return sheets[0]
    found = [sheet for sheet in sheets if _content(sheet) == content]
    if len(found) != 1:
        raise ModelError(f"{path.name} has {len(found)} sheets of {content}, but needs one")
    return found[0]


def _content(sheet: Any) -> str:
    return "transitions" if "probability" in map(column_name, sheet.columns) else "rewards"
