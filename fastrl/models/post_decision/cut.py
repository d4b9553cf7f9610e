"""Cutting a grid's axes into an outer and an inner group, and adding arrays into a table for each.

The arrays here broadcast to (actions, *grid). An array's shape shows which axes it depends on, so
a cut that no array straddles lets each be stored by the axes of one group alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.models.reward_sums import add_terms

_OUTER_WEIGHT = 9  # of an outer entry against an inner one: a lean towards long inner loops


class Groups(NamedTuple):
    """A table for each group of axes, of shape (actions, size of the group)."""

    outer: NDArray[Any]
    inner: NDArray[Any]


class Cut(NamedTuple):
    """The grid's first `n_outer_axes` are the outer group. With none, the inner group is the whole grid."""

    shape: tuple[int, ...]
    n_outer_axes: int

    @staticmethod
    def best(arrays: Sequence[NDArray[Any]], shape: tuple[int, ...]) -> Cut:
        """Of the cuts that no array straddles, the one with the smallest tables."""
        cuts = [Cut(shape, n_outer_axes) for n_outer_axes in range(len(shape))]
        allowed = [cut for cut in cuts if not any(map(cut._is_straddled_by, arrays))]
        return min(allowed, key=lambda cut: _OUTER_WEIGHT * cut.outer_size + cut.inner_size)

    @property
    def outer_size(self) -> int:
        return math.prod(self.shape[: self.n_outer_axes])

    @property
    def inner_size(self) -> int:
        return math.prod(self.shape[self.n_outer_axes :])

    def sums(self, arrays: Sequence[NDArray[Any]], n_actions: int, dtype: DTypeLike) -> Groups:
        """Add each array into its group's table."""
        tables = []
        for members, table_shape in self._groups(arrays, n_actions):
            table = np.zeros(table_shape, dtype)
            for array in members:
                table += array
            tables.append(table.reshape(n_actions, -1))
        return Groups(*tables)

    def reward_sums(self, terms: Sequence[Floats], n_actions: int) -> tuple[Groups, Groups]:
        """As `sums`, with bounds on the two tables' errors."""
        tables = []
        errors = []
        for members, table_shape in self._groups(terms, n_actions):
            table, table_errors = add_terms(members, table_shape)
            tables.append(table.reshape(n_actions, -1))
            errors.append(table_errors.reshape(n_actions, -1))
        return Groups(*tables), Groups(*errors)

    def _groups(
        self, arrays: Sequence[NDArray[Any]], n_actions: int
    ) -> list[tuple[list[NDArray[Any]], tuple[int, ...]]]:
        """The outer group's arrays with the shape that they broadcast to, and then the inner's."""
        outer_axes = self.shape[: self.n_outer_axes]
        inner_axes = self.shape[self.n_outer_axes :]
        outer = [array for array in arrays if not self._varies_by_inner(array)]
        inner = [array for array in arrays if self._varies_by_inner(array)]
        return [
            (outer, (n_actions, *outer_axes, *[1] * len(inner_axes))),
            (inner, (n_actions, *[1] * len(outer_axes), *inner_axes)),
        ]

    def _varies_by_inner(self, array: NDArray[Any]) -> bool:
        return math.prod(array.shape[1 + self.n_outer_axes :]) > 1

    def _is_straddled_by(self, array: NDArray[Any]) -> bool:
        varies_by_outer = math.prod(array.shape[1 : 1 + self.n_outer_axes]) > 1
        return varies_by_outer and self._varies_by_inner(array)


def aligned(array: NDArray[Any], name: str, full_shape: tuple[int, ...]) -> NDArray[Any]:
    """A view with all the axes of `full_shape`, to which it must broadcast."""
    shape = (1,) * (len(full_shape) - array.ndim) + array.shape
    fits = len(shape) == len(full_shape)
    if not fits or any(size not in (1, full) for size, full in zip(shape, full_shape, strict=True)):
        raise ModelError(f"{name} has shape {array.shape}, which does not broadcast to {full_shape}")
    return array.reshape(shape)
