"""Reading the `chance` and the `post_reward` of a post-decision model by their labels.

An axis whose labels are the whole numbers from 0 is in their order. Any other is in the order of
its matrix's rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.arrays import as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.by_label import read_by_state
from fastrl.models.labels.frames import counts_from_zero, row_labels, square_matrix
from fastrl.models.labels.input_forms import has_labels, is_frame, is_labelled, refuse_nested_labels
from fastrl.models.labels.keys import positions_in
from fastrl.models.labels.labels import Grid, Labels, as_labels

if TYPE_CHECKING:
    from pandas import Index


def chance_matrix(given: Any, name: str) -> Any:
    """A plain matrix, with its rows and columns in the order of the coordinates."""
    refuse_nested_labels(given, name)
    if not (is_frame(given) and has_labels(given)):
        return given
    index = row_labels(given)
    rows = _axis_labels(index)
    columns = _axis_labels(given.columns)
    if rows.names is None and columns.names is None:  # both are labelled by coordinates
        row_order = positions_in(index, rows, f"the index of {name}", "coordinate")
        column_order = positions_in(given.columns, columns, f"the header of {name}", "coordinate")
        return as_floats(given, name)[np.ix_(row_order, column_order)]
    if rows.size == columns.size:
        return square_matrix(given, rows, name)
    raise ModelError(
        f"{name} is not square, so its rows do not give the order of its columns; "
        "label both with coordinates from 0, or pass .to_numpy() if they are in the grid's order"
    )


def post_reward_arrays(
    given: Any,
    chance: Sequence[Any],
    states: Grid,
    post_shape: tuple[int, ...],
) -> Any:
    """`post_reward`, with plain arrays in place of whatever is read by label."""
    axes = [
        _axis_labels(row_labels(matrix)) if has_labels(matrix) else Labels(size)
        for matrix, size in zip(chance, post_shape, strict=True)
    ]
    if isinstance(given, list | tuple) and len(given) == len(axes):  # a vector for each axis
        return [
            read_by_state(axis, vector, "post_reward") if is_labelled(vector) else vector
            for axis, vector in zip(axes, given, strict=True)
        ]
    if not is_labelled(given):
        return given
    if len(axes) == 1:
        return read_by_state(axes[0], given, "post_reward")

    cells: Labels
    if callable(given) or all(axis.are_ids for axis in axes):
        cells = _post_decision_grid(states, post_shape)
    else:
        points = list(itertools.product(*axes))
        cells = Labels(len(points), points)
        if is_frame(given) and len(given.columns) > 1:
            given = given.stack(future_stack=True)
    return read_by_state(cells, given, "post_reward").reshape(post_shape)


def _post_decision_grid(states: Grid, post_shape: tuple[int, ...]) -> Grid:
    """Its axes are named as the states' are, if there are as many."""
    if len(states.axes) == len(post_shape):
        return Grid(dict(zip(states.axes, post_shape, strict=True)))
    return Grid(post_shape)


def _axis_labels(index: Index) -> Labels:
    """Coordinates, if every level of the index counts from 0, and otherwise its own keys."""
    sizes = []
    for level in range(index.nlevels):
        keys = index.get_level_values(level)
        sizes.append(keys.nunique())
        if not counts_from_zero(keys, sizes[-1]):
            return as_labels(index.tolist(), len(index), "coordinate")
    return Labels(sizes[0]) if len(sizes) == 1 else Grid(sizes)
