"""Reading the chance and the `post_reward` of a post-decision model by their labels.

An axis whose labels are the whole numbers from 0 is in their order. Any other is in the order of its matrix's rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrl.core.arrays import as_floats
from fastrl.core.errors import ModelError
from fastrl.models.by_label import is_labelled, is_pandas, read_by_state, refuse_nested_labels
from fastrl.models.labelled_matrices import has_labels, positions_in, row_labels, square_matrix
from fastrl.models.labels import Grid, Labels, as_labels, as_whole_number


def chance_matrix(given: Any, name: str) -> Any:
    """A plain matrix, with its rows and columns in the order of the coordinates."""
    refuse_nested_labels(given, name)
    if not has_labels(given) or given.ndim != 2:
        return given
    index = row_labels(given)
    rows = _axis(index)
    columns = _axis(given.columns)
    if rows.names is None and columns.names is None:
        row_order = positions_in(index, rows, f"the index of {name}", "coordinate")
        column_order = positions_in(given.columns, columns, f"the header of {name}", "coordinate")
        return as_floats(given, name)[np.ix_(row_order, column_order)]
    if rows.size == columns.size:
        return square_matrix(given, rows, name)
    advice = "label both with coordinates from 0, or pass .to_numpy() if they are in the grid's order"
    raise ModelError(f"{name} is not square, so its rows do not give the order of its columns; {advice}")


def post_reward_arrays(given: Any, chance: Sequence[Any], states: Grid, post_shape: tuple[int, ...]) -> Any:
    """`post_reward` with plain arrays in place of whatever is read by label."""
    axes = [
        _axis(row_labels(matrix)) if has_labels(matrix) else Labels(size)
        for matrix, size in zip(chance, post_shape, strict=True)
    ]
    if isinstance(given, list | tuple) and len(given) == len(axes):
        return [
            read_by_state(axis, vector, "post_reward") if is_labelled(vector) else vector
            for axis, vector in zip(axes, given, strict=True)
        ]
    if not is_labelled(given):
        return given
    if len(axes) == 1:
        return read_by_state(axes[0], given, "post_reward")
    if callable(given) or all(type(axis) is Labels and axis.names is None for axis in axes):
        named = len(states.axes) == len(post_shape)
        grid = Grid(dict(zip(states.axes, post_shape, strict=True)) if named else post_shape)
        return read_by_state(grid, given, "post_reward").reshape(post_shape)
    if is_pandas(given) and given.ndim == 2 and given.shape[1] > 1:
        given = given.stack(future_stack=True)
    cells = [tuple(axis[at] for axis, at in zip(axes, point, strict=True)) for point in np.ndindex(post_shape)]
    return read_by_state(Labels(len(cells), cells), given, "post_reward").reshape(post_shape)


def _axis(index: Any) -> Labels:
    sizes = [index.get_level_values(level).nunique() for level in range(index.nlevels)]
    for level, size in enumerate(sizes):
        if {as_whole_number(label) for label in index.get_level_values(level)} != set(range(size)):
            return as_labels(index.tolist(), len(index), "coordinate")
    return Labels(sizes[0]) if len(sizes) == 1 else Grid(sizes)
