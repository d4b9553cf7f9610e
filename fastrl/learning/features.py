"""Features of states, for linear function approximation. Each action has weights of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, as_floats, as_integers, signed, whole_number
from fastrl.core.errors import ModelError
from fastrl.learning.task import Task
from fastrl.linalg.csr import Rows
from fastrl.models.by_label import indexed_by_state, is_labelled, is_pandas, require_all, state_entries
from fastrl.models.labels import Grid, Labels, as_labels
from fastrl.models.rows import read_matrix


@dataclass(frozen=True)
class Aggregation:
    """States share a value: `groups` is each state's group, or a number of equal groups of consecutive states.

    An array holds group numbers. A mapping, a Series or a function of the state's label may also name the groups.
    """

    groups: Any


@dataclass(frozen=True)
class TileCoding:
    """`tilings` grids of `tiles` tiles a side over the box from `low` to `high`, by default the model's grid.

    Tiling j is offset by (2d + 1) j / tilings of a tile on axis d. Nothing is hashed.
    Divide the step size by `tilings`.
    """

    tilings: int = 8
    tiles: int = 8
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None


@compiled
class _Lookup(NamedTuple):
    rows: Rows

    def encode(self, state: int, point: Floats, indices: Ints, amounts: Floats) -> int:
        first, count = (
            signed(self.rows.starts[state]),
            signed(self.rows.starts[signed(state) + 1]) - signed(self.rows.starts[state]),
        )
        for term in range(count):
            indices[term], amounts[term] = self.rows.columns[first + term], self.rows.weights[first + term]
        return count


@compiled
class _Tiles(NamedTuple):
    low: Floats
    scale: Floats  # tiles per unit
    tiles: int
    points: Floats  # by state, for a model

    def encode(self, state: int, point: Floats, indices: Ints, amounts: Floats) -> int:
        point, tilings = self.points[state] if len(self.points) else point, len(indices)
        for tiling in range(tilings):
            index = tiling
            for axis in range(len(point)):
                place = (point[axis] - self.low[axis]) * self.scale[axis] + (2 * axis + 1) * tiling % tilings / tilings
                index = index * (self.tiles + 1) + signed(min(max(place, 0.0), self.tiles))
            indices[tiling], amounts[tiling] = index, 1.0
        return tilings


class Features(NamedTuple):
    encoder: Any
    labels: Labels
    most_active: int  # in one state
    squared_length: float  # the largest of any state's features
    sizes: Any = 1.0  # by feature, or for all: the largest magnitude

    @property
    def number(self) -> int:
        return self.labels.size

    @property
    def largest(self) -> float:
        return float(np.max(self.sizes))


def read_features(given: Any, task: Task) -> Features:
    """From `TileCoding`, `Aggregation`, or a row of numbers for each state."""
    if isinstance(given, TileCoding):
        return _tile_coding(given, task)
    if task.dimensions:
        raise ModelError("this simulator's states are tuples of numbers, so it needs features=TileCoding(...)")
    matrix, labels = feature_matrix(given, task)
    rows = Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)
    squared_length = float(matrix.power(2).sum(axis=1).max())
    sizes = abs(matrix).max(axis=0).toarray().ravel()
    return Features(_Lookup(rows), labels, int(np.diff(rows.starts).max()), squared_length, sizes)


def feature_matrix(given: Any, task: Task) -> tuple[Any, Labels]:
    """A checked, private, sparse matrix with a row per state, and the labels of its columns."""
    names = None
    if isinstance(given, Aggregation):
        given, names = _memberships(given.groups, task)
    elif is_labelled(given):
        if is_pandas(given) and given.ndim == 2:
            given = indexed_by_state(task.labelled.state_labels, given)
            names = given.columns.tolist()
        given = _labelled_rows(given, task)
    rows, width = read_matrix(given, "features")
    if len(rows.starts) != task.n_states + 1 or not np.isfinite(rows.weights).all() or not rows.weights.any():
        raise ModelError(
            f"features must be finite numbers, not all 0, with a row for each of the {task.n_states:,} states"
        )
    if not 0 <= rows.columns.min() <= rows.columns.max() < width:
        raise ModelError("features is a damaged sparse matrix: a column is out of range")
    matrix = rows.to_scipy(width).copy()
    matrix.sum_duplicates()
    return matrix, as_labels(names, width, "feature")


def _entries(given: Any, task: Task, name: str) -> dict[int, Any]:
    """What is given for each state, by its id. Ending states may be left out."""
    labels = task.labelled.state_labels
    if callable(given):
        return dict(enumerate(map(given, labels)))
    states, entries = state_entries(labels, given, name)
    require_all(labels, np.concatenate([states, np.flatnonzero(task.ending)]), name)
    return dict(zip(states.tolist(), entries, strict=True))


def _labelled_rows(given: Any, task: Task) -> Floats:
    entries = _entries(given, task, "features")
    rows = as_floats(list(entries.values()), "features").reshape(len(entries), -1)
    matrix = np.zeros((task.n_states, rows.shape[1]))
    matrix[list(entries)] = rows
    return matrix


def _memberships(groups: Any, task: Task) -> tuple[Any, list[Any] | None]:
    """A matrix of states by groups, and the groups' names if they are not numbers."""
    from scipy.sparse import csr_array

    states = np.arange(task.n_states)
    names = None
    if is_labelled(groups):
        if is_pandas(groups) and groups.ndim == 2:
            groups = indexed_by_state(task.labelled.state_labels, groups).squeeze(axis="columns")
        entries = dict(sorted(_entries(groups, task, "groups").items()))
        states = np.array(list(entries))
        groups = list(entries.values())
        if any(isinstance(group, np.ndarray | list) for group in groups):
            raise ModelError("groups must give each state one group: a number, a name or a tuple")
        if not all(isinstance(group, Real | np.bool_) for group in groups):
            numbers = {name: number for number, name in enumerate(dict.fromkeys(groups))}
            names = list(numbers)
            groups = [numbers[group] for group in groups]
    elif np.ndim(groups) == 0:
        groups = states * whole_number(groups, "groups") // task.n_states
    groups = as_integers(groups, "groups")
    if groups.shape != states.shape or groups.min() < 0:
        raise ModelError(f"groups must give each of the {task.n_states:,} states a number from 0 up")
    return csr_array((np.ones(len(states)), (states, groups)), shape=(task.n_states, groups.max() + 1)), names


def _tile_coding(coding: TileCoding, task: Task) -> Features:
    points = np.empty((0, 0))
    low: Any = coding.low
    high: Any = coding.high
    if not task.dimensions:
        grid = (
            task.model.state_labels if task.model and isinstance(task.model.state_labels, Grid) else Grid(task.n_states)
        )
        points = np.column_stack(grid.coordinates(np.arange(task.n_states))).astype(np.float64)
        low, high = [0] * len(grid.shape) if low is None else low, grid.shape if high is None else high
    low, high = (
        getattr(task.source, "low", np.nan) if low is None else low,
        getattr(task.source, "high", np.nan) if high is None else high,
    )
    least, most, size = (
        as_floats(low, "low").ravel(),
        as_floats(high, "high").ravel(),
        task.dimensions or points.shape[1],
    )
    if not (len(least) == len(most) == size and (least < most).all() and np.isfinite(most - least).all()):
        raise ModelError(f"TileCoding needs low below high, with {size} finite numbers each")
    tilings, tiles = whole_number(coding.tilings, "tilings"), whole_number(coding.tiles, "tiles")
    encoder = _Tiles(least.copy(), tiles / (most - least), tiles, points)
    return Features(encoder, Labels(tilings * math.prod([tiles + 1] * size)), tilings, float(tilings))
