"""Reading `features`, for linear function approximation. Each action has weights of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers, whole_number
from fastrl.core.errors import ModelError
from fastrl.learning.encoders import Features, RowLookup, Tiles
from fastrl.learning.environment import Environment
from fastrl.linalg.csr import Rows
from fastrl.models.labels.by_label import state_entries
from fastrl.models.labels.frames import indexed_by_state
from fastrl.models.labels.input_forms import is_labelled, is_pandas
from fastrl.models.labels.keys import require_all
from fastrl.models.labels.labels import Grid, Labels, as_labels
from fastrl.models.rows import read_matrix


@dataclass(frozen=True)
class Aggregation:
    """Features by which the states of a group share one value (Sutton and Barto, section 9.3).

    Args:
        groups: Each state's group, or a number of equal groups of consecutive states. An array holds
            group numbers. A mapping, a Series or a function of the state's label may also name them.

    >>> from fastrl import learning, problems
    >>> by_row = learning.Aggregation(lambda cell: cell[0])
    >>> learning.td(problems.gridworld(), features=by_row, steps=1000).weights.shape
    (1, 5)
    """

    groups: Any


@dataclass(frozen=True)
class TileCoding:
    """Features that are the tiles of overlapping grids (Sutton and Barto, section 9.5.4).

    Tiling j is offset by (2d + 1) j / tilings of a tile on axis d. Nothing is hashed.
    One tile of each tiling is active, so divide the step size by `tilings`.

    Args:
        tilings: The number of grids.
        tiles: The tiles along each side of a grid.
        low, high: The corners of the box to cover. By default the simulator's, or the model's grid.

    >>> from fastrl import learning, problems
    >>> coding = learning.TileCoding(tilings=8, tiles=8)
    >>> fit = learning.sarsa(problems.MountainCar(), features=coding, step_size=0.5 / 8, episodes=1)
    >>> fit.weights.shape  # 8 tilings of 9 × 9 tiles, and 3 actions
    (1, 648, 3)
    """

    tilings: int = 8
    tiles: int = 8
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None


def read_features(given: Any, environment: Environment) -> Features:
    """From `TileCoding`, `Aggregation`, or a row of numbers for each state."""
    if isinstance(given, TileCoding):
        return _read_tile_coding(given, environment)
    if environment.dimensions:
        raise ModelError("this simulator's states are tuples of numbers, so it needs features=TileCoding(...)")
    matrix, labels = feature_matrix(given, environment)
    rows = Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)
    return Features(
        encoder=RowLookup(rows),
        labels=labels,
        most_active=int(np.diff(rows.starts).max()),
        squared_length=float(matrix.power(2).sum(axis=1).max()),
        magnitudes=abs(matrix).max(axis=0).toarray().ravel(),
    )


def feature_matrix(given: Any, environment: Environment) -> tuple[Any, Labels]:
    """A checked, private, sparse matrix with a row per state, and the labels of its columns."""
    names = None
    if isinstance(given, Aggregation):
        given, names = _membership_matrix(given.groups, environment)
    elif is_labelled(given):
        if is_pandas(given) and given.ndim == 2:
            given = indexed_by_state(environment.labelled.state_labels, given)
            names = given.columns.tolist()
        given = _rows_by_label(given, environment)

    rows, n_features = read_matrix(given, "features")
    n_states = environment.n_states
    if len(rows.starts) != n_states + 1 or not np.isfinite(rows.weights).all() or not rows.weights.any():
        raise ModelError(f"features must be finite numbers, not all 0, with a row for each of the {n_states:,} states")
    if rows.columns.min() < 0 or rows.columns.max() >= n_features:
        raise ModelError("features is a damaged sparse matrix: a column is out of range")
    matrix = rows.to_scipy(n_features).copy()
    matrix.sum_duplicates()
    return matrix, as_labels(names, n_features, "feature")


def _entries_by_state(given: Any, environment: Environment, name: str) -> dict[int, Any]:
    """What is given for each state, by its id. Ending states may be left out."""
    labels = environment.labelled.state_labels
    if callable(given):
        return dict(enumerate(map(given, labels)))
    states, entries = state_entries(labels, given, name)
    require_all(labels, np.concatenate([states, np.flatnonzero(environment.ending)]), name)
    return dict(zip(states.tolist(), entries, strict=True))


def _rows_by_label(given: Any, environment: Environment) -> Floats:
    entries = _entries_by_state(given, environment, "features")
    rows = as_floats(list(entries.values()), "features").reshape(len(entries), -1)
    matrix = np.zeros((environment.n_states, rows.shape[1]))
    matrix[list(entries)] = rows
    return matrix


def _membership_matrix(groups: Any, environment: Environment) -> tuple[Any, list[Any] | None]:
    """A matrix of states by groups, and the groups' names if they are not numbers."""
    from scipy.sparse import csr_array

    n_states = environment.n_states
    states: Ints = np.arange(n_states)
    names = None
    if is_labelled(groups):
        states, groups, names = _groups_by_label(groups, environment)
    elif np.ndim(groups) == 0:
        groups = states * whole_number(groups, "groups") // n_states
    groups = as_integers(groups, "groups")
    if groups.shape != states.shape or groups.min() < 0:
        raise ModelError(f"groups must give each of the {n_states:,} states a number from 0 up")
    return csr_array((np.ones(len(states)), (states, groups)), shape=(n_states, groups.max() + 1)), names


def _groups_by_label(given: Any, environment: Environment) -> tuple[Ints, list[Any], list[Any] | None]:
    """The states that are given, the number of each one's group, and the groups' names if any."""
    if is_pandas(given) and given.ndim == 2:
        given = indexed_by_state(environment.labelled.state_labels, given).squeeze(axis="columns")
    entries = _entries_by_state(given, environment, "groups")
    states = sorted(entries)
    groups = [entries[state] for state in states]
    if any(isinstance(group, np.ndarray | list) for group in groups):
        raise ModelError("groups must give each state one group: a number, a name or a tuple")
    if all(isinstance(group, Real | np.bool_) for group in groups):
        return np.array(states), groups, None
    names = list(dict.fromkeys(groups))
    numbers = {name: number for number, name in enumerate(names)}
    return np.array(states), [numbers[group] for group in groups], names


def _read_tile_coding(coding: TileCoding, environment: Environment) -> Features:
    if environment.dimensions:
        dimensions = environment.dimensions
        points = np.empty((0, 0))
        low = environment.low
        high = environment.high
    else:
        grid = environment.grid or Grid(environment.n_states)
        dimensions = len(grid.shape)
        points = np.column_stack(grid.coordinates(np.arange(environment.n_states))).astype(np.float64)
        low = [0] * dimensions
        high = grid.shape

    low = as_floats(low if coding.low is None else coding.low, "low").flatten()  # a copy
    high = as_floats(high if coding.high is None else coding.high, "high").flatten()
    is_box = len(low) == len(high) == dimensions and (low < high).all()
    if not (is_box and np.isfinite(high - low).all()):
        found = f"they are {low.round(4).tolist()!s:.150} and {high.round(4).tolist()!s:.150}"
        raise ModelError(f"TileCoding needs low= below high=, with {dimensions} finite numbers each, but {found}")
    tilings = whole_number(coding.tilings, "tilings")
    tiles = whole_number(coding.tiles, "tiles")
    return Features(
        encoder=Tiles(low, tiles / (high - low), tiles, points),
        labels=Labels(tilings * (tiles + 1) ** dimensions),
        most_active=tilings,
        squared_length=float(tilings),
    )
