"""The expected next value under factored chance, one axis at a time."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel, summing_kernel
from fastrl.core.arrays import Floats, unsigned
from fastrl.core.threads import Team, serial_blas
from fastrl.linalg.csr import Rows, opaque_one
from fastrl.models.factors import NEGLIGIBLE, Factor

_TASK = 2**22  # multiplications in one call to BLAS
_ROUGH = 1e-7


class Stage(NamedTuple):
    """One factor, applied to the middle axis of an array of shape (outer, columns, inner)."""

    factor: Factor
    outer: int
    inner: int

    @property
    def size(self) -> int:
        return self.outer * self.factor.n_rows * self.inner


def plan_stages(factors: Sequence[Factor]) -> list[Stage]:
    """The factors that do something, those that shrink the array first."""
    sizes, stages = [factor.n_columns for factor in factors], []
    for axis in sorted(range(len(factors)), key=lambda axis: factors[axis].n_rows / factors[axis].n_columns):
        if not factors[axis].is_identity:
            stages.append(Stage(factors[axis], math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])))
            sizes[axis] = factors[axis].n_rows
    return stages


def buffer_sizes(stages: Sequence[Stage], size: int) -> list[int]:
    """Stages write to two buffers in turn, ending in the first."""
    sizes = [stage.size for stage in reversed(stages)] or [size]
    return [max(sizes[turn::2], default=0) for turn in (0, 1)]


class Expectation:
    """Call it on values by state to get, in a buffer of its own, their expectation by post-decision state."""

    lone_rows: Rows | None = None  # the factor, where chance is one sparse factor on the last axis

    def __init__(self, factors: Sequence[Factor], team: Team, exact: Expectation | None = None) -> None:
        """Given the `exact` one, this is its single-precision twin, with narrower bands and the same buffers."""
        stages = plan_stages(factors)
        dtype, negligible = (np.float64, NEGLIGIBLE) if exact is None else (np.float32, _ROUGH)
        sizes = buffer_sizes(stages, math.prod(factor.n_rows for factor in factors))
        self._buffers: list[Floats] = (
            [np.empty(n) for n in sizes] if exact is None else [b.view(dtype) for b in exact._buffers]
        )
        self._steps = [
            _SparseStep(stage, team) if stage.factor.dense is None else _DenseStep(stage, team, dtype, negligible)
            for stage in stages
        ]
        self.is_dense = all(isinstance(step, _DenseStep) for step in self._steps) and len(stages) > 0
        if len(stages) == 1 and stages[0].inner == 1:
            self.lone_rows = stages[0].factor.rows
        self.work = sum(step.work for step in self._steps)

    def __call__(self, values: Floats) -> Floats:
        if not self._steps:
            self._buffers[0][: len(values)] = values
            return self._buffers[0][: len(values)]
        with serial_blas() if self.work > 2e4 else contextlib.nullcontext():
            for index, step in enumerate(self._steps):
                (factor, outer, inner), buffer = step.stage, self._buffers[(len(self._steps) - 1 - index) % 2]
                out = buffer[: outer * factor.n_rows * inner]
                step(values.reshape(outer, factor.n_columns, inner), out.reshape(outer, factor.n_rows, inner))
                values = out
        return values


class _DenseStep:
    """BLAS on the bands of a factor. Tasks do not depend on the number of threads, so nor does the result."""

    def __init__(self, stage: Stage, team: Team, dtype: Any, negligible: float) -> None:
        self.stage, self.team = stage, team
        bands = stage.factor.bands(negligible, dtype)
        area = sum(band.block.size for band in bands)
        self.work = stage.outer * stage.inner * area * np.dtype(dtype).itemsize / 100 + stage.size
        vectors = max(256, _TASK * len(bands) // area)  # per task
        width = math.ceil(stage.inner / math.ceil(stage.inner / vectors))
        depth = math.ceil(stage.outer / math.ceil(stage.outer * width / vectors))
        self.tasks: list[tuple[Floats, Any, Any]] = []
        for outer in (slice(first, first + depth) for first in range(0, stage.outer, depth)):
            for first in range(0, stage.inner, width):
                inner = slice(first, first + width) if stage.inner > 1 else 0
                self.tasks += [(block, (outer, columns, inner), (outer, rows, inner)) for rows, columns, block in bands]

    def __call__(self, values: Floats, out: Floats) -> None:
        self.team.map(self._run, len(self.tasks), self.work, values, out)

    def _run(self, start: int, stop: int, values: Floats, out: Floats) -> None:
        for block, source, target in self.tasks[start:stop]:
            if self.stage.inner > 1:
                np.matmul(block, values[source], out=out[target])
            else:
                np.matmul(values[source], block.T, out=out[target])


class _SparseStep:
    def __init__(self, stage: Stage, team: Team) -> None:
        assert stage.factor.rows is not None
        self.stage, self.team, self.rows = stage, team, stage.factor.rows
        self.work = 0.3 * stage.outer * stage.inner * len(self.rows.columns) + stage.size

    def __call__(self, values: Floats, out: Floats) -> None:
        if self.stage.inner == 1 and len(out) >= 4:
            values, out = values.reshape(len(out), -1), out.reshape(len(out), -1)
            self.team.map(_combine_eights, -(-len(out) // 8) * out.shape[1], self.work, self.rows, values, out)
        else:
            self.team.map(_combine, len(out) * out.shape[1], self.work, self.rows, values, out)


@summing_kernel
def _combine_eights(start: int, stop: int, rows: Rows, values: Floats, out: Floats) -> None:
    """On the last axis nothing lies side by side, so eight lines share each entry's index and weight instead."""
    count, last, step = out.shape[1], len(out) - 1, opaque_one(rows)
    for group in range(start // count, (stop - 1) // count + 1):
        at = 8 * group
        a, b, c, d = values[at], values[min(at + 1, last)], values[min(at + 2, last)], values[min(at + 3, last)]
        e, f = values[min(at + 4, last)], values[min(at + 5, last)]
        g, h = values[min(at + 6, last)], values[min(at + 7, last)]
        for row in range(max(start - group * count, 0), min(stop - group * count, count)):
            s = t = u = v = w = x = y = z = 0.0
            entry = unsigned(rows.starts[row])
            while entry < rows.starts[row + 1]:
                p, j, entry = rows.weights[entry], rows.columns[entry], entry + step
                s, t, u, v = s + p * a[j], t + p * b[j], u + p * c[j], v + p * d[j]
                w, x, y, z = w + p * e[j], x + p * f[j], y + p * g[j], z + p * h[j]
            for line, total in enumerate((s, t, u, v, w, x, y, z)):
                out[min(at + line, last), row] = total


@kernel
def _combine(start: int, stop: int, rows: Rows, values: Floats, out: Floats) -> None:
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
                weight, source = rows.weights[entry], values[outer, rows.columns[entry]]
                for inner in range(len(target)):
                    target[inner] += weight * source[inner]
        outer, row = (outer + 1, 0) if row + 1 == out.shape[1] else (outer, row + 1)
