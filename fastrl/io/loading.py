"""Opening a file of any kind that fastrl reads."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from fastrl.core.errors import ModelError
from fastrl.io.saving import restore
from fastrl.io.table_files import read_tables
from fastrl.models.model import Model
from fastrl.models.readers.cells import column_name
from fastrl.models.sparse.model import SparseMDP


def load(path: str | os.PathLike[str], discount: float | None = None, **options: Any) -> Any:
    """Open a model or solution that `save` wrote, or a CSV, Excel or Parquet table.

    A table needs `discount`, and takes the options of `SparseMDP.from_table`. `rewards` may be a
    second file. In a workbook, a second sheet may hold them.
    """
    path = Path(path)
    if path.suffix.lower() == ".npz":
        saved = restore(path)
        if options or (discount is not None and not isinstance(saved, Model)):
            raise ModelError(f"{', '.join(options) or 'discount'} does not apply to what is saved in {path.name}")
        return saved if discount is None else saved.with_discount(discount)
    tables = read_tables(path)
    if discount is None:
        raise ModelError("a table does not say how to discount; pass discount=")
    first = _only(tables, True, path)
    if isinstance(second := options.get("rewards"), str | os.PathLike):
        options["rewards"] = _only(read_tables(Path(second)), False, Path(second))
    elif second is None and len(tables) > 1:
        options["rewards"] = _only(tables, False, path)
    return SparseMDP.from_table(first, discount, **options)


def _only(tables: list[Any], transitions: bool, path: Path) -> Any:
    found = (
        tables
        if len(tables) == 1
        else [t for t in tables if ("probability" in map(column_name, t.columns)) == transitions]
    )
    if len(found) != 1:
        raise ModelError(
            f"{path.name} has {len(found)} sheets of {'transitions' if transitions else 'rewards'}, but needs one"
        )
    return found[0]
