"""Chance that acts on each axis of a grid independently: one stochastic matrix per axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, as_floats
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows
from fastrl.models.labelled_axes import chance_matrix
from fastrl.models.rows import ROW_SUM_SLACK, checked_rows, is_sparse, read_matrix

NEGLIGIBLE = 2.0**-70  # dense products skip smaller probabilities, and the bounds allow for it
_BAND_ROWS = 48


class Band(NamedTuple):
    """Some consecutive rows of a dense factor, cut down to the columns that matter."""

    rows: slice
    columns: slice
    block: Floats


class Factor:
    """A checked matrix from an axis after the decision to the next state's. With neither form it is the identity."""

    def __init__(self, n_rows: int, n_columns: int, dense: Floats | None = None, rows: Rows | None = None) -> None:
        self.n_rows, self.n_columns, self.dense, self.rows = n_rows, n_columns, dense, rows

    @property
    def is_identity(self) -> bool:
        return self.dense is None and self.rows is None

    @cached_property
    def terms(self) -> int:
        """The most terms in one row's sum."""
        if self.rows is not None:
            return int(np.diff(self.rows.starts).max())
        return 0 if self.dense is None else self.n_columns

    def bands(self, negligible: float, dtype: Any) -> list[Band]:
        assert self.dense is not None
        height = self.n_rows if self.n_rows < 3 * _BAND_ROWS else _BAND_ROWS
        bands = []
        for first in range(0, self.n_rows, height):
            rows = slice(first, min(first + height, self.n_rows))
            present = np.flatnonzero(self.dense[rows].max(axis=0) >= negligible)
            columns = slice(int(present[0]), int(present[-1]) + 1)
            block = self.dense[rows, columns]
            bands.append(Band(rows, columns, np.where(block < negligible, 0.0, block).astype(dtype, copy=False)))
        return bands

    def to_scipy(self) -> Any:
        from scipy import sparse

        if self.rows is not None:
            return self.rows.to_scipy(self.n_columns)
        return sparse.eye_array(self.n_rows, format="csr") if self.dense is None else sparse.csr_array(self.dense)


def read_factors(chance: Sequence[Any], shape: tuple[int, ...], normalize: bool) -> tuple[Factor, ...]:
    """Check the user's factors. Their columns must cover the axes of `shape`, in order."""
    if not isinstance(chance, list | tuple):
        raise ModelError("chance must be a list with one matrix per axis, or None for an axis that chance leaves alone")
    factors, axis = [], 0
    for position, given in enumerate(chance):
        name = f"chance[{position}]"
        if given is None and axis == len(shape):
            raise ModelError(f"{name} is None, but the grid {shape} has no axis left for it")
        if given is None:
            factor = Factor(shape[axis], shape[axis])
        else:
            factor = read_factor(chance_matrix(given, name), name, normalize)
        ends = [end for end in range(axis + 1, len(shape) + 1) if math.prod(shape[axis:end]) == factor.n_columns]
        if not ends and factor.n_columns > 1:
            wanted = f"the size of the next axis of the grid {shape}, or the product of the next few"
            raise ModelError(f"{name} has {factor.n_columns} columns, but needs {wanted}")
        factors.append(factor)
        axis = ends[0] if ends else axis
    if math.prod(shape[axis:]) > 1 or not factors:
        advice = "add None for each axis that chance leaves alone, and a matrix for each other"
        raise ModelError(f"chance covers only the first {axis} axes of the grid {shape}; {advice}")
    return tuple(factors)


def read_factor(given: Any, name: str, normalize: bool) -> Factor:
    if not is_sparse(given):
        given = as_floats(given, name)
        if given.ndim == 2 and given.size and given.min() >= 0:
            totals = given.sum(axis=1, keepdims=True)
            if ((totals > 0) & (totals < np.inf) if normalize else abs(totals - 1) <= ROW_SUM_SLACK).all():
                return Factor(given.shape[0], given.shape[1], dense=given / totals)
    view, n_columns = read_matrix(given, name)  # a faulty dense matrix comes here to have its fault named
    if len(view.starts) == 1:
        raise ModelError(f"{name} has no rows")
    rows, _ = checked_rows(view, ALL, n_columns, normalize, lambda row: f"{name}, row {row}", Team())
    return Factor(len(rows.starts) - 1, n_columns, rows=rows)
