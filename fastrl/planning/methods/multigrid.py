"""Starting and correcting from a coarser grid: a two-grid cycle within policy iteration.

The error of a policy's values solves e = d + discount * P e, where d is their residual. Sweeps are slow to remove
the smooth part of e, and a coarse grid holds that part well. So the equation is solved there, and interpolated back.
"""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.threads import serial_blas
from fastrl.linalg.krylov import bicgstab
from fastrl.models.operator import CoarseGrid
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Run
from fastrl.planning.methods.rough import solve_roughly

# Of the coarse residual. Beyond these, the grids' own difference is the larger error.
_START_REDUCTION = 1e-5
_CORRECTION_REDUCTION = 1e-2
_MOST_KRYLOV_STEPS = 200
_ROUGH_ACCURACY = 1e-4  # of the range of the values; after one more cycle, the roughness would show
_MOST_ROUGH_CYCLES = 4
_PROGRESS = 0.5  # a cycle that leaves more of the span than this is slow,
_MOST_SLOW_CYCLES = 2  # as one may be while the policy changes much


def coarse_to_fine(
    operator: MeteredOperator, grid: CoarseGrid, values: Floats, solver: Run
) -> Generator[Backup, None, Backup]:
    """It goes on while that is fast, and returns its last backup. `solver` is for the coarse model."""
    if not values.any():
        coarse = MeteredOperator(grid.operator, operator.budget)
        values[:] = grid.interpolate(solve_roughly(coarse, coarse.space.zeros(), _START_REDUCTION, solver))
        values = _after_rough_cycles(operator, grid, values)
    backup = operator.greedy_backup(values)
    yield backup
    slow_cycles = 0
    while slow_cycles <= _MOST_SLOW_CYCLES:
        span = backup.residual.span
        backup = operator.greedy_backup(_corrected(operator, grid, backup))
        yield backup
        slow_cycles += not backup.residual.span < _PROGRESS * span
    return backup


def _after_rough_cycles(operator: MeteredOperator, grid: CoarseGrid, values: Floats) -> Floats:
    """The first cycles are too far from the end to prove anything, so they need no exact backup."""
    if grid.rough_backup is None:
        return values
    close_enough = _ROUGH_ACCURACY * float(np.ptp(operator.space.sample(values)))
    out = operator.space.zeros()
    for _ in range(_MOST_ROUGH_CYCLES):
        residual = grid.rough_backup(values, out, operator.policy)
        operator.charge(operator.n_states)
        values, out = _corrected(operator, grid, Backup(values, out, operator.policy, residual)), values
        if residual.span <= close_enough or operator.expired():
            break
    return values


def _corrected(operator: MeteredOperator, grid: CoarseGrid, backup: Backup) -> Floats:
    """Tv already holds d, so it lacks discount * P e. It overwrites the backup."""
    residuals = grid.average(np.subtract(backup.values, backup.previous, out=backup.previous))
    residuals = residuals - residuals.mean()  # a constant would only change the level
    expectation = grid.expectation(backup.policy)

    def multiply(errors: Floats) -> Floats:
        operator.charge(len(errors))
        return errors - operator.discount * expectation(errors)

    space = grid.operator.space
    tolerance = _CORRECTION_REDUCTION * space.largest(residuals)
    with serial_blas():  # once, in place of for each small product
        errors, _ = bicgstab(
            multiply, residuals, space, tolerance=tolerance, max_steps=_MOST_KRYLOV_STEPS, expired=operator.expired
        )
    values = backup.values
    values += grid.interpolate(errors - residuals)
    return values
