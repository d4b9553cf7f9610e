"""Features as kernels read them: for each state, a short list of those that are not 0."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from fastrl.compilation.jit import compiled, kernel
from fastrl.core.arrays import Floats, Ints, signed
from fastrl.core.memory import require_memory
from fastrl.linalg.csr import Rows
from fastrl.models.labels.labels import Labels


class Encoder(Protocol):
    def encode(self, state: int, point: Floats, indices: Ints, amounts: Floats) -> int:
        """Write the indices and amounts of the state's active features, and return their number."""


@compiled
class RowLookup(NamedTuple):
    """Features that are listed in a matrix with a row for each state."""

    rows: Rows

    def encode(self, state: int, point: Floats, indices: Ints, amounts: Floats) -> int:
        first = signed(self.rows.starts[state])
        n_active = signed(self.rows.starts[signed(state) + 1]) - first
        for term in range(n_active):
            indices[term] = self.rows.columns[first + term]
            amounts[term] = self.rows.weights[first + term]
        return n_active


@compiled
class Tiles(NamedTuple):
    """One active tile in each tiling. A tiling has an extra tile on each axis, to cover its offset."""

    low: Floats
    tiles_per_unit: Floats  # by axis
    tiles: int
    points: Floats  # by state, for a model. Empty for a simulator, whose states are points.

    def encode(self, state: int, point: Floats, indices: Ints, amounts: Floats) -> int:
        if len(self.points):
            point = self.points[state]
        tilings = len(indices)
        for tiling in range(tilings):
            index = tiling
            for axis in range(len(point)):
                offset = (2 * axis + 1) * tiling % tilings / tilings
                position = (point[axis] - self.low[axis]) * self.tiles_per_unit[axis] + offset
                tile = signed(min(max(position, 0.0), self.tiles))
                index = index * (self.tiles + 1) + tile
            indices[tiling] = index
            amounts[tiling] = 1.0
        return tilings


class Features(NamedTuple):
    """An encoder, and what is known of the features that it gives."""

    encoder: Encoder
    labels: Labels
    most_active: int  # in one state
    squared_length: float  # the largest of any state's features
    magnitudes: Floats | float = 1.0  # the largest |amount|: by feature, or for all

    @property
    def number(self) -> int:
        return self.labels.size

    @property
    def largest(self) -> float:
        return float(np.max(self.magnitudes))

    def values(self, weights: Floats, points: Floats) -> Floats:
        """From weights by run, feature and action, the values by run, point and action.

        Where states are indices, `points` has an empty row for each.
        """
        runs, _, n_actions = weights.shape
        require_memory(8 * runs * len(points) * n_actions, "the values of every run in every state")
        values = np.zeros((runs, len(points), n_actions))
        indices = np.empty(self.most_active, np.uint64)
        amounts = np.empty(self.most_active)
        _add_values(self.encoder, points, np.ascontiguousarray(weights), indices, amounts, values)
        return values


@kernel
def _add_values(
    encoder: Encoder, points: Floats, weights: Floats, indices: Ints, amounts: Floats, values: Floats
) -> None:
    for state in range(len(points)):
        n_active = encoder.encode(state, points[state], indices, amounts)
        for term in range(n_active):
            for run in range(len(values)):
                for action in range(values.shape[2]):
                    values[run, state, action] += amounts[term] * weights[run, indices[term], action]
