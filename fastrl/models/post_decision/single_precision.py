"""Fast approximate backups under a fixed policy, which are never part of a proof.

After one exact backup, only the residual and the steps that it calls for are carried on, with `Momentum`.
Each is held less a constant and in single precision, so the error is small beside it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.momentum import Momentum
from fastrl.linalg.space import Space
from fastrl.models.operator import PolicyOperator, Residual
from fastrl.models.post_decision.expectation import Expectation
from fastrl.models.sparse.backups import LOOK_UP_WORK


class _Weights(NamedTuple):
    discount: float
    centre: float  # that is taken off the expected step
    gain: float
    inertia: float
    scale: float
    level: float  # that is added to the values


@dataclass
class SinglePrecisionBackup:
    """A `PolicyOperator` whose every call must start from the output of the call before.

    Invariant: that output is the backup of an iterate whose residual is `residual_level + scale * residuals`,
    and whose next step is `step_level + scale * steps`.
    """

    exact: PolicyOperator
    expectation: Expectation  # in single precision
    residuals: Floats  # float32 buffers by state
    steps: Floats
    momentum: Momentum
    post_states: Ints  # where the policy leads
    discount: float
    team: Team
    over_all_states: Callable[[Residual], Residual]
    residual_level: float = 0.0
    step_level: float = 0.0
    scale: float = 0.0  # 0 until there is a residual to carry on

    def __call__(self, values: Floats, out: Floats) -> Residual:
        if self.scale == 0:
            return self._start(values, out)
        size = len(self.steps)
        momentum = self.momentum
        expected = self.expectation(self.steps)
        # Any typical entry serves as the constant, so long as all processes take the same.
        middle = size // 2
        typical = float(
            self.residuals[middle] - self.steps[middle] + self.discount * expected[self.post_states[middle]]
        )
        centre = float(np.float32(self.over_all_states(Residual(typical, typical)).least))

        weights = _Weights(
            self.discount, centre, momentum.gain, momentum.inertia, self.scale, self.discount * self.step_level
        )
        self.residual_level += self.scale * centre - (1 - self.discount) * self.step_level
        self.step_level = momentum.gain * self.residual_level + momentum.inertia * self.step_level
        arguments = self.post_states, expected, weights, self.residuals, self.steps, values, out
        scaled = self.over_all_states(Residual.merge(self.team.map(_carry_on, size, LOOK_UP_WORK * size, *arguments)))
        momentum.observe(scaled.span)
        return Residual(
            self.residual_level + self.scale * scaled.least, self.residual_level + self.scale * scaled.greatest
        )

    def _start(self, values: Floats, out: Floats) -> Residual:
        residual = self.exact(values, out)
        self.momentum.restart()
        self.residual_level = self.step_level = residual.least
        self.scale = residual.span
        size = len(self.steps)
        self.team.map(_scale_changes, size, size, values, out, residual.least, self.scale, self.residuals, self.steps)
        return residual


def rough_expectation(expectation: Expectation, team: Team, values: Floats, scaled: Floats, out: Floats) -> None:
    """To about six digits of the range of the values. `scaled` is a float32 buffer by state."""
    sample = Space(len(values)).sample(values)
    level = float(sample.mean())
    scale = float(np.ptp(sample)) or 1.0
    team.map(_rescale, len(values), len(values), values, level, 1 / scale, 0.0, scaled)
    team.map(_rescale, len(out), len(out), expectation(scaled), 0.0, scale, level, out)


@kernel
def _rescale(start: int, stop: int, values: Floats, old_level: float, factor: float, level: float, out: Floats) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        out[index] = level + factor * (values[index] - old_level)


@kernel
def _scale_changes(
    start: int, stop: int, values: Floats, out: Floats, level: float, scale: float, residuals: Floats, steps: Floats
) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        residuals[state] = steps[state] = (out[state] - values[state] - level) / scale


@kernel
def _carry_on(
    start: int,
    stop: int,
    post_states: Ints,
    expected: Floats,
    weights: _Weights,
    residuals: Floats,
    steps: Floats,
    values: Floats,
    out: Floats,
) -> tuple[float, float]:
    """Take the step, write the next one, and return the extremes of the new residuals."""
    least = np.inf
    greatest = -np.inf
    for state in range(unsigned(start), unsigned(stop)):
        later = weights.discount * expected[post_states[state]]
        step = steps[state]
        residual = (residuals[state] - step) + (later - weights.centre)
        out[state] = values[state] + (weights.level + weights.scale * later)
        residuals[state] = residual
        steps[state] = weights.gain * residual + weights.inertia * step
        least = min(least, residual)
        greatest = max(greatest, residual)
    return least, greatest
