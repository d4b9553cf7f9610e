"""Chance that acts on each axis of a grid independently: one stochastic matrix per axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastrl.core.arrays import Floats, as_floats, index_type
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows
from fastrl.models.labels.input_forms import is_sparse
from fastrl.models.post_decision.labelled_axes import chance_matrix
from fastrl.models.rows import ROW_SUM_SLACK, checked_rows, read_matrix

NEGLIGIBLE = 2.0**-70  # dense products skip smaller probabilities, and the bounds allow for it
_BAND_ROWS = 48  # lower bands skip more zeros, but take more calls to BLAS
_FEWEST_BANDS = 3  # a factor with rows for fewer is kept whole


class Band(NamedTuple):
    """Some consecutive rows of a dense factor, cut down to the columns that matter."""

    rows: slice
    columns: slice
    block: Floats


class Factor:
    """A checked matrix from an axis after the decision to the next state's.

    It is held as `dense` or as sparse `rows`. With neither, it is the identity.
    """

    def __init__(self, n_rows: int, n_columns: int, dense: Floats | None = None, rows: Rows | None = None) -> None:
        self.n_rows = n_rows
        self.n_columns = n_columns
        self.dense = dense
        self.rows = rows

    @staticmethod
    def identity(size: int) -> Factor:
        return Factor(size, size)

    @property
    def is_identity(self) -> bool:
        return self.dense is None and self.rows is None

    @cached_property
    def terms(self) -> int:
        """The most terms in one row's sum."""
        if self.rows is not None:
            return int(np.diff(self.rows.starts).max())
        return 0 if self.dense is None else self.n_columns

    def bands(self, negligible: float, dtype: DTypeLike) -> list[Band]:
        """A dense factor in bands, with the probabilities below `negligible` dropped."""
        assert self.dense is not None
        height = self.n_rows if self.n_rows < _FEWEST_BANDS * _BAND_ROWS else _BAND_ROWS
        bands = []
        for first in range(0, self.n_rows, height):
            rows = slice(first, min(first + height, self.n_rows))
            present = np.flatnonzero(self.dense[rows].max(axis=0) >= negligible)
            columns = slice(int(present[0]), int(present[-1]) + 1) if len(present) else slice(0, 1)
            block = self.dense[rows, columns]
            block = np.where(block < negligible, 0.0, block)
            bands.append(Band(rows, columns, block.astype(dtype, copy=False)))
        return bands

    @staticmethod
    def of_scipy(matrix: Any) -> Factor:
        """For a CSR array that needs no checking."""
        rows = Rows(matrix.indptr.astype(index_type(matrix.nnz)), matrix.indices.astype(np.uint32), matrix.data)
        return Factor(matrix.shape[0], matrix.shape[1], rows=rows)

    @cached_property
    def support(self) -> Factor:
        """With 1 for each probability above 0, however small."""
        if self.dense is not None:
            return Factor(self.n_rows, self.n_columns, dense=np.sign(self.dense))
        rows = self.rows and self.rows._replace(weights=np.sign(self.rows.weights))
        return Factor(self.n_rows, self.n_columns, rows=rows)

    def transposed(self) -> Factor:
        if self.dense is not None:
            return Factor(self.n_columns, self.n_rows, dense=self.dense.T.copy())
        return self if self.is_identity else Factor.of_scipy(self.to_scipy().T.tocsr())

    def to_scipy(self) -> Any:
        from scipy import sparse

        if self.rows is not None:
            return self.rows.to_scipy(self.n_columns)
        if self.dense is not None:
            return sparse.csr_array(self.dense)
        return sparse.eye_array(self.n_rows, format="csr")


def read_factors(chance: Sequence[Any], shape: tuple[int, ...], normalize: bool) -> tuple[Factor, ...]:
    """Check the user's factors. Their columns must cover the axes of `shape`, in order."""
    if not isinstance(chance, list | tuple):
        raise ModelError("chance must be a list with one matrix per axis, or None for an axis that chance leaves alone")
    factors = []
    covered = 0  # axes so far
    for position, given in enumerate(chance):
        name = f"chance[{position}]"
        if given is not None:
            factor = read_factor(chance_matrix(given, name), name, normalize)
        elif covered < len(shape):
            factor = Factor.identity(shape[covered])
        else:
            raise ModelError(f"{name} is None, but the grid {shape} has no axis left for it")
        factors.append(factor)
        covered += _axes_spanned(factor, name, shape, covered)
    if math.prod(shape[covered:]) > 1 or not factors:
        advice = "add None for each axis that chance leaves alone, and a matrix for each other"
        raise ModelError(f"chance covers only the first {covered} axes of the grid {shape}; {advice}")
    return tuple(factors)


def _axes_spanned(factor: Factor, name: str, shape: tuple[int, ...], first: int) -> int:
    """How many axes, from `first` on, the factor's columns stand for."""
    for end in range(first + 1, len(shape) + 1):
        if math.prod(shape[first:end]) == factor.n_columns:
            return end - first
    if factor.n_columns == 1:  # the next state forgets this post-decision axis
        return 0
    wanted = f"the size of the next axis of the grid {shape}, or the product of the next few"
    raise ModelError(f"{name} has {factor.n_columns} columns, but needs {wanted}")


def read_factor(given: Any, name: str, normalize: bool) -> Factor:
    """A sound dense matrix stays dense. A faulty one is read as rows, which names its fault."""
    if not is_sparse(given):
        given = as_floats(given, name)
        dense = _normalised(given, normalize)
        if dense is not None:
            return Factor(dense.shape[0], dense.shape[1], dense=dense)
    unchecked, n_columns = read_matrix(given, name)
    n_rows = len(unchecked.starts) - 1
    if n_rows == 0:
        raise ModelError(f"{name} has no rows")
    rows, _ = checked_rows(unchecked, ALL, n_columns, normalize, lambda row: f"{name}, row {row}", Team())
    return Factor(n_rows, n_columns, rows=rows)


def _normalised(dense: Floats, any_sum: bool) -> Floats | None:
    """Each row divided by its sum, or None if something is wrong."""
    if dense.ndim != 2 or dense.size == 0 or not dense.min() >= 0:
        return None
    totals = dense.sum(axis=1, keepdims=True)
    is_sound = (totals > 0) & (totals < np.inf)
    if not any_sum:
        is_sound &= abs(totals - 1) <= ROW_SUM_SLACK
    return dense / totals if is_sound.all() else None
