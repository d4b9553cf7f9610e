"""Opening a file of any kind that fastrl reads."""

from __future__ import annotations

import csv
import os
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastrl.core.errors import ModelError
from fastrl.core.signatures import shows_options
from fastrl.core.threads import arrow_threads
from fastrl.io.saving import restore
from fastrl.io.text_tables import read_text
from fastrl.io.workbooks import read_workbook, sort_sheets
from fastrl.models.model import Model
from fastrl.models.readers.column_names import Columns, checked_columns
from fastrl.models.readers.shapes import as_frame
from fastrl.models.sparse.model import SparseMDP
from fastrl.models.sparse.options import TableOptions

if TYPE_CHECKING:
    from pandas import DataFrame

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_UTF_8 = "utf-8-sig"  # with or without the mark that Excel puts first


@shows_options(TableOptions)
def load(
    path: str | os.PathLike[str], discount: float | None = None, *, encoding: str | None = None, **options: Any
) -> Any:
    """Open anything that `save` wrote, or a CSV, Excel or Parquet table.

    Args:
        path: Its suffix says which kind of file it is.
        discount: A table needs it. For a saved model, it replaces the model's own.
        encoding: Of a CSV file, such as "cp1252". By default UTF-8.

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
        return _load_saved(path, discount, options | ({"encoding": encoding} if encoding else {}))
    return _load_table(path, discount, encoding, options)


def _load_saved(path: Path, discount: float | None, options: dict[str, Any]) -> Any:
    saved = restore(path)
    if options:
        raise ModelError(f"{', '.join(options)} does not apply to what is saved in {path.name}")
    if discount is None:
        return saved
    if not isinstance(saved, Model):
        raise ModelError(f"discount does not apply to what is saved in {path.name}")
    return saved.with_discount(discount)


def _load_table(path: Path, discount: float | None, encoding: str | None, options: dict[str, Any]) -> SparseMDP:
    columns = checked_columns(options.get("columns"))
    tables = _read_tables(path, columns, encoding)
    if discount is None:
        raise ModelError("a table does not say how to discount; pass discount=")
    transitions, reward_sheets = sort_sheets(tables, columns, path) if _is_workbook(path) else (tables[0], [])
    rewards = options.get("rewards")
    if isinstance(rewards, str | os.PathLike):
        path = Path(rewards)
        reward_sheets = _read_tables(path, None if isinstance(columns, list) else columns, encoding)
        if len(reward_sheets) > 1:
            _, reward_sheets = sort_sheets(reward_sheets, columns, path)
    if isinstance(rewards, str | os.PathLike) or (rewards is None and reward_sheets):
        if len(reward_sheets) != 1:
            raise ModelError(f"{path.name} has {len(reward_sheets)} sheets of rewards, but needs one")
        options["rewards"] = reward_sheets[0]
    return SparseMDP.from_table(transitions, discount, **options)


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _WORKBOOK_SUFFIXES


def _read_tables(path: Path, columns: Columns, encoding: str | None) -> list[DataFrame]:
    """The file's table; for a workbook, that of each sheet."""
    try:
        if _is_workbook(path):
            tables = read_workbook(path, columns)
        elif path.suffix.lower() == ".parquet":
            tables = [_read_parquet(path, columns)]
        else:
            tables = [
                read_text(path, columns, _UTF_8 if encoding in (None, "utf-8", "utf8", "UTF-8") else str(encoding))
            ]
    except ModelError:
        raise
    except ImportError as error:
        wanted = 'another package, such as those of pip install ".[files]"'
        raise ModelError(f"reading {path.name} needs {wanted}: {error}") from None
    except UnicodeError:
        usual = 'Excel on Windows writes "cp1252" as CSV, and "utf-16" as Unicode text'
        raise ModelError(
            f"{path.name} is not {encoding or 'UTF-8'} text; name its encoding with encoding= (--encoding). {usual}"
        ) from None
    except (ValueError, csv.Error, zipfile.BadZipFile, LookupError) as error:
        raise ModelError(f"{path.name} cannot be read as a table: {error}") from None
    if not tables:
        raise ModelError(f"{path.name} has no rows")
    for table in tables:
        table.attrs = {"file": path.name, "name": path.stem} | table.attrs
    return tables


def _read_parquet(path: Path, columns: Columns) -> DataFrame:
    import pandas

    with arrow_threads():
        table = as_frame(pandas.read_parquet(path), columns)
    return table.set_axis(range(1, len(table) + 1))
