"""The expected next value under factored chance, one axis at a time.

With a factor F on each axis, E[v | x] = (F1 ⊗ F2 ⊗ ...) v. That product is never formed: each
stage multiplies the array of values by one factor along its own axis.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastrl.compilation.jit import kernel, summing_kernel
from fastrl.core.arrays import Floats, unsigned
from fastrl.core.threads import Team, serial_blas
from fastrl.linalg.csr import Rows, opaque_one
from fastrl.models.post_decision.factors import NEGLIGIBLE, Factor

_TASK = 2**22  # multiplications in one call to BLAS
_FEWEST_VECTORS = 256  # that one call multiplies by a band, where there are so many
_NEGLIGIBLE_IN_SINGLE = 1e-7  # about the precision of float32
_LINES = 8  # that `_multiply_last_axis` works on together

# Work, in rough nanoseconds.
_BLAS_BYTES_PER_NANOSECOND = 100  # of a factor, for each vector that it multiplies
_SPARSE_ENTRY_WORK = 0.3
_TAMED_BLAS_WORK = 2e4  # below this, BLAS's own threads are not worth switching off


class Expectation(Protocol):
    """From values by state to their expectation by post-decision state."""

    work: float
    is_dense: bool  # whether all the work is in BLAS, where single precision pays
    last_axis_factor: Factor | None  # set where the only chance is one sparse factor on the last axis

    def __call__(self, values: Floats) -> Floats:
        """The result is a buffer, which the caller may change and the next call overwrites."""

    def in_single_precision(self) -> Expectation:
        """A rough twin for float32 values. It shares this one's buffers."""

    def spare_vectors(self, size: int) -> list[Floats]:
        """Of such a twin: two float32 vectors, which the exact one may overwrite."""


class Stage(NamedTuple):
    """One factor, applied to the middle axis of an array of shape (outer, columns, inner)."""

    factor: Factor
    outer: int
    inner: int

    @property
    def source_shape(self) -> tuple[int, int, int]:
        return self.outer, self.factor.n_columns, self.inner

    @property
    def target_shape(self) -> tuple[int, int, int]:
        return self.outer, self.factor.n_rows, self.inner

    @property
    def size(self) -> int:
        """Of its result."""
        return self.outer * self.factor.n_rows * self.inner


def plan_stages(factors: Sequence[Factor]) -> list[Stage]:
    """The factors that do something, those that shrink the array first."""
    sizes = [factor.n_columns for factor in factors]
    growth = [factor.n_rows / factor.n_columns for factor in factors]
    stages = []
    for axis in sorted(range(len(factors)), key=growth.__getitem__):
        factor = factors[axis]
        if not factor.is_identity:
            stages.append(Stage(factor, math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])))
            sizes[axis] = factor.n_rows
    return stages


def buffer_sizes(factors: Sequence[Factor]) -> list[int]:
    """Stages write to two buffers in turn, ending in the first."""
    last_first = [stage.size for stage in reversed(plan_stages(factors))]
    if not last_first:  # the values are only copied
        return [math.prod(factor.n_rows for factor in factors), 0]
    return [max(last_first[0::2]), max(last_first[1::2], default=0)]


def stage_outputs(stages: Sequence[Stage], buffers: Sequence[Floats]) -> list[Floats]:
    """Where each stage writes, given buffers of `buffer_sizes`."""
    outputs = []
    for index, stage in enumerate(stages):
        stages_left = len(stages) - 1 - index
        outputs.append(buffers[stages_left % 2][: stage.size].reshape(stage.target_shape))
    return outputs


class AxisByAxis:
    """An `Expectation` on this machine's cores. Given the `exact` one, it is its single-precision twin."""

    def __init__(self, factors: Sequence[Factor], team: Team, exact: AxisByAxis | None = None) -> None:
        self._factors = factors
        self._team = team
        self._buffers: list[Floats]
        if exact is None:
            self._buffers = [np.empty(size) for size in buffer_sizes(factors)]
            negligible = NEGLIGIBLE
        else:
            self._buffers = [buffer.view(np.float32) for buffer in exact._buffers]
            negligible = _NEGLIGIBLE_IN_SINGLE

        stages = plan_stages(factors)
        self._products: list[_DenseProduct | _SparseProduct] = []
        for stage, out in zip(stages, stage_outputs(stages, self._buffers), strict=True):
            if stage.factor.rows is None:
                self._products.append(_DenseProduct(stage, out, team, negligible))
            else:
                self._products.append(_SparseProduct(stage, stage.factor.rows, out, team))

        self.work: float = sum(product.work for product in self._products)
        self.is_dense = len(stages) > 0 and all(stage.factor.rows is None for stage in stages)
        self.last_axis_factor: Factor | None = None
        if len(stages) == 1 and stages[0].inner == 1 and not self.is_dense:
            self.last_axis_factor = stages[0].factor

    def in_single_precision(self) -> AxisByAxis:
        return AxisByAxis(self._factors, self._team, exact=self)

    def spare_vectors(self, size: int) -> list[Floats]:
        halves = [buffer[len(buffer) // 2 :] for buffer in self._buffers]  # it uses only the first ones
        return [half[:size] if len(half) >= size else np.empty(size, np.float32) for half in halves]

    def __call__(self, values: Floats) -> Floats:
        if not self._products:
            copy = self._buffers[0][: len(values)]
            copy[:] = values
            return copy
        with serial_blas() if self.work > _TAMED_BLAS_WORK else contextlib.nullcontext():
            for product in self._products:
                values = product(values)
        return values.reshape(-1)


class _Task(NamedTuple):
    """One call to BLAS: a band's block, and the indices of what it reads and writes."""

    block: Floats
    source: Any
    target: Any


class _DenseProduct:
    """BLAS on the bands of a factor. Tasks do not depend on the number of threads, so nor does the result."""

    def __init__(self, stage: Stage, out: Floats, team: Team, negligible: float) -> None:
        self._stage = stage
        self._source_shape = stage.source_shape
        self._out = out
        self._team = team
        bands = stage.factor.bands(negligible, out.dtype)
        area = sum(band.block.size for band in bands)
        self.work = stage.outer * stage.inner * area * out.itemsize / _BLAS_BYTES_PER_NANOSECOND + stage.size
        vectors_per_task = max(_FEWEST_VECTORS, _TASK * len(bands) // area)
        self._tasks = [
            _Task(band.block, (outer, band.columns, inner), (outer, band.rows, inner))
            for outer, inner in _vector_batches(stage, vectors_per_task)
            for band in bands
        ]

    def __call__(self, values: Floats) -> Floats:
        self._team.map(self._run, len(self._tasks), self.work, values.reshape(self._source_shape))
        return self._out

    def _run(self, start: int, stop: int, values: Floats) -> None:
        for block, source, target in self._tasks[start:stop]:
            if self._stage.inner > 1:
                np.matmul(block, values[source], out=self._out[target])
            else:
                np.matmul(values[source], block.T, out=self._out[target])


def _vector_batches(stage: Stage, most: int) -> Iterator[tuple[slice, slice | int]]:
    """Nearly equal (outer, inner) blocks, each of about `most` vectors. A lone inner index is dropped."""
    width = math.ceil(stage.inner / math.ceil(stage.inner / most))
    depth = math.ceil(stage.outer / math.ceil(stage.outer * width / most))
    for first_outer in range(0, stage.outer, depth):
        for first_inner in range(0, stage.inner, width):
            inner = slice(first_inner, first_inner + width) if stage.inner > 1 else 0
            yield slice(first_outer, first_outer + depth), inner


class _SparseProduct:
    def __init__(self, stage: Stage, rows: Rows, out: Floats, team: Team) -> None:
        self._stage = stage
        self._rows = rows
        self._out = out
        self._team = team
        self.work = _SPARSE_ENTRY_WORK * stage.outer * stage.inner * len(rows.columns) + stage.size

    def __call__(self, values: Floats) -> Floats:
        n_lines, n_rows, inner = self._out.shape
        if inner == 1 and 2 * n_lines >= _LINES:
            n_groups = math.ceil(n_lines / _LINES)
            arguments = self._rows, values.reshape(n_lines, -1), self._out.reshape(n_lines, -1)
            self._team.map(_multiply_last_axis, n_groups * n_rows, self.work, *arguments)
        else:
            arguments = self._rows, values.reshape(self._stage.source_shape), self._out
            self._team.map(_multiply_middle_axis, n_lines * n_rows, self.work, *arguments)
        return self._out


@summing_kernel
def _multiply_last_axis(start: int, stop: int, rows: Rows, values: Floats, out: Floats) -> None:
    """out[line] = rows @ values[line], where the range counts (group of lines, row).

    On the last axis nothing lies side by side, so eight lines share each entry's index and weight
    instead. They are written out to keep their sums in registers. A short group repeats the last line.
    """
    n_rows = out.shape[1]
    last = len(out) - 1
    step = opaque_one(rows)
    for group in range(start // n_rows, (stop - 1) // n_rows + 1):
        first = _LINES * group
        line0 = values[first]
        line1 = values[min(first + 1, last)]
        line2 = values[min(first + 2, last)]
        line3 = values[min(first + 3, last)]
        line4 = values[min(first + 4, last)]
        line5 = values[min(first + 5, last)]
        line6 = values[min(first + 6, last)]
        line7 = values[min(first + 7, last)]
        for row in range(max(start - group * n_rows, 0), min(stop - group * n_rows, n_rows)):
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = 0.0
            entry = unsigned(rows.starts[row])
            while entry < rows.starts[row + 1]:
                weight = rows.weights[entry]
                column = rows.columns[entry]
                entry += step
                sum0 += weight * line0[column]
                sum1 += weight * line1[column]
                sum2 += weight * line2[column]
                sum3 += weight * line3[column]
                sum4 += weight * line4[column]
                sum5 += weight * line5[column]
                sum6 += weight * line6[column]
                sum7 += weight * line7[column]
            for offset, total in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
                out[min(first + offset, last), row] = total


@kernel
def _multiply_middle_axis(start: int, stop: int, rows: Rows, values: Floats, out: Floats) -> None:
    """out[outer] = rows @ values[outer], where the range counts (outer, row)."""
    outer, row = divmod(start, out.shape[1])
    for _ in range(start, stop):
        if out.shape[2] == 1:
            total = 0.0
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                total += rows.weights[entry] * values[outer, rows.columns[entry], 0]
            out[outer, row, 0] = total
        else:
            target = out[outer, row]
            target[:] = 0.0
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                weight = rows.weights[entry]
                source = values[outer, rows.columns[entry]]
                for inner in range(len(target)):
                    target[inner] += weight * source[inner]
        row += 1
        if row == out.shape[1]:
            outer += 1
            row = 0
