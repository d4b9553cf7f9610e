"""Features of states, for linear function approximation. Each action has weights of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers, signed, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.jit import compiled
from fastrl.learning.task import Task
from fastrl.models.labels import Grid
from fastrl.models.rows import Rows, read_matrix


@dataclass(frozen=True)
class Aggregation:
    """States share a value: `groups` is each state's group, or a number of equal groups of consecutive states."""

    groups: int | Sequence[int]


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
    number: int
    most_active: int
    largest: float = 1.0


def read_features(given: Any, task: Task) -> Features:
    """From `TileCoding`, `Aggregation`, or a dense or sparse matrix with a row per state."""
    if isinstance(given, TileCoding):
        return _tile_coding(given, task)
    if task.dimensions:
        raise ModelError("this simulator's states are tuples of numbers, so it needs features=TileCoding(...)")
    if isinstance(given, Aggregation):
        from scipy.sparse import csr_array

        even = isinstance(given.groups, int)
        groups = (
            np.arange(task.n_states) * whole_number(given.groups, "groups") // task.n_states
            if even
            else as_integers(given.groups, "groups")
        )
        if groups.shape != (task.n_states,) or groups.min() < 0:
            raise ModelError(f"groups must give each of the {task.n_states:,} states a number from 0 up")
        given = csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
    rows, width = read_matrix(given, "features")
    if len(rows.starts) != task.n_states + 1 or not np.isfinite(rows.weights).all() or not rows.weights.any():
        raise ModelError(
            f"features must be finite numbers, not all 0, with a row for each of the {task.n_states:,} states"
        )
    if not 0 <= rows.columns.min() <= rows.columns.max() < width:
        raise ModelError("features is a damaged sparse matrix: a column is out of range")
    rows = Rows(rows.starts.astype(np.int64), rows.columns.astype(np.uint32), rows.weights.copy())
    return Features(_Lookup(rows), width, int(np.diff(rows.starts).max()), float(np.abs(rows.weights).max()))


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
    return Features(
        _Tiles(least, tiles / (most - least), tiles, points), tilings * math.prod([tiles + 1] * size), tilings
    )
