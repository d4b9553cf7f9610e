"""The layouts of DataFrames that are understood, and their rows and columns in a model's order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.arrays import as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.input_forms import has_labels, is_default_index, is_pandas
from fastrl.models.labels.keys import positions_in
from fastrl.models.labels.labels import Grid, Labels, as_whole_number

if TYPE_CHECKING:
    from pandas import DataFrame, Index, Series


def indexed_by_state(labels: Labels, frame: DataFrame) -> DataFrame:
    """Make an index of the columns of state labels, if there are any as `to_frame` writes them."""
    axes = labels.axes if isinstance(labels, Grid) else ("state",)
    columns = [f"state_{axis}" if f"state_{axis}" in frame.columns else axis for axis in axes]
    if all(column in frame.columns for column in columns):
        return frame.set_index(columns)
    return frame


def indexed_by_pair(frame: DataFrame) -> Series:
    """From an index of states, a column "action" and one other: that other, by state and action."""
    return frame.set_index("action", append=True).iloc[:, 0]


def is_named_actions_by_states(frame: DataFrame) -> bool:
    """Whether the names of its axes say that it has a row per action and a column per state."""
    return frame.index.name == "action" or frame.columns.name == "state"


def is_grid_picture(labels: Labels, frame: DataFrame) -> bool:
    """Whether it has a cell for each cell of a grid with two axes."""
    if not isinstance(labels, Grid) or frame.index.nlevels != 1:
        return False
    return sorted(frame.shape) == sorted(labels.shape)


def grid_cells(frame: DataFrame) -> Series:
    """The filled cells of a picture of a grid."""
    return frame.stack(future_stack=True).dropna()


def square_matrix(given: Any, labels: Labels, name: str) -> Any:
    """A matrix from state to state, with both axes in the order of `labels`."""
    if not is_pandas(given):
        return given
    if not has_labels(given):
        return given.to_numpy()
    frame = _with_row_labels(given)
    rows = positions_in(frame.index, labels, f"the index of {name}")
    columns = positions_in(frame.columns, labels, f"the header of {name}")
    return as_floats(frame, name)[np.ix_(rows, columns)]


def row_labels(frame: DataFrame) -> Index:
    """The labels of a matrix's rows."""
    return _with_row_labels(frame).index


def _with_row_labels(frame: DataFrame) -> DataFrame:
    """Rows are labelled by a column "state", by the index, or else as the columns are."""
    if "state" in frame.columns and len(frame.columns) > len(frame):
        frame = frame.set_index("state")
    has_only_header = is_default_index(frame.index) and len(frame.columns) == len(frame)
    if has_only_header and not counts_from_zero(frame.columns, len(frame)):
        return frame.set_axis(frame.columns)
    return frame


def counts_from_zero(keys: Iterable[Any], size: int) -> bool:
    """Whether the keys are the whole numbers below `size`, in any order and any spelling."""
    return {as_whole_number(key) for key in keys} == set(range(size))


def aligned_rows(columns: dict[str, Any]) -> dict[str, Any]:
    """Of arguments with an entry for each row, order those from pandas as the first is."""
    indexed = [name for name, column in columns.items() if is_pandas(column)]
    aligned = dict(columns)
    for name in indexed[1:]:
        index = columns[name].index
        wanted = columns[indexed[0]].index
        if index.equals(wanted):
            continue
        if not (index.is_unique and wanted.is_unique and have_same_keys(index, wanted)):
            cause = f"{name} and {indexed[0]} have different indexes, so their rows do not match"
            advice = "give them one index, or pass .to_numpy() if they are in the same order"
            raise ModelError(f"{cause}; {advice}")
        aligned[name] = columns[name].reindex(wanted)
    return aligned


def have_same_keys(one: Index, other: Index) -> bool:
    return len(one) == len(other) and set(one) == set(other)
