"""LinUCB (Li, Chu, Langford and Schapire, 2010) and linear Thompson sampling (Agrawal and Goyal, 2013).

Each arm has a ridge regression of its rewards on the contexts x in which it was pulled:

    A = ridge × I + Σ x xᵀ        θ = A⁻¹ Σ R x        score = θ · x + boldness × √(xᵀ A⁻¹ x)

For Thompson sampling the boldness is a normal draw, which gives the score the distribution that drawing θ would.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl.bandits.protocol import PER_RUN, WIDE_STRIP, Agent, Allocator, Arms, Feedback, Pulls
from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats, Ints, real_number, unsigned
from fastrl.core.errors import ModelError
from fastrl.experiments.choosing import random_argmax
from fastrl.experiments.random import Runs, Stream


@dataclass(frozen=True)
class LinUCB(Agent):
    """Pull the arm with the highest θ · x + α √(xᵀ A⁻¹ x), from a ridge regression for each arm.

    Args:
        alpha: The weight of exploration, in the units of a reward.
        ridge: The penalty on the squared weights.

    >>> from fastrl import bandits
    >>> result = bandits.simulate(bandits.Contextual(5, dimensions=4), bandits.LinUCB(), runs=200)
    >>> print(result.optimal_fraction[-100:].mean().round(1))
    0.9
    """

    alpha: float = 1.0
    ridge: float = 1.0

    strip = WIDE_STRIP

    def __post_init__(self) -> None:
        real_number(self.alpha, "alpha", 0)
        real_number(self.ridge, "ridge", 0, above=True)

    def check(self, arms: Arms) -> None:
        _require_contexts(self, arms)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _Regressions:
        return _new_regressions(arms, allocate, feedback, self.ridge, self.alpha, is_sampled=False)


@dataclass(frozen=True)
class LinearThompson(Agent):
    """Draw each arm's weights from their posterior N(θ, sd² A⁻¹), and pull the arm that they favour.

    Args:
        sd: The deviation of a reward that it assumes; by default, the arms' own.
        prior_sd: Of each weight, whose prior mean is 0.

    >>> from fastrl import bandits
    >>> result = bandits.simulate(bandits.Contextual(5, dimensions=4), bandits.LinearThompson(), runs=200)
    >>> print(result.optimal_fraction[-100:].mean().round(1))
    0.9
    """

    sd: float | None = None
    prior_sd: float = 1.0

    strip = WIDE_STRIP

    def __post_init__(self) -> None:
        real_number(1.0 if self.sd is None else self.sd, "sd", 0, above=True)
        real_number(self.prior_sd, "prior_sd", 0, above=True)

    def check(self, arms: Arms) -> None:
        _require_contexts(self, arms)
        if not (self.sd or arms.sd):
            raise ModelError(f"{self.name} needs sd=, the deviation of a reward, since the arms give none above 0")

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _Regressions:
        sd = self.sd or arms.sd or 1.0
        return _new_regressions(arms, allocate, feedback, (sd / self.prior_sd) ** 2, sd, is_sampled=True)


def _require_contexts(agent: Agent, arms: Arms) -> None:
    if not arms.dimensions:
        raise ModelError(f"{agent.name} needs arms with a context, such as bandits.Contextual")


def _new_regressions(
    arms: Arms, allocate: Allocator, feedback: Feedback, ridge: float, boldness: float, is_sampled: bool
) -> _Regressions:
    dimensions = arms.dimensions
    axes, others = np.tril_indices(dimensions)
    size = len(axes) + dimensions
    return _Regressions(
        fits=allocate(arms.n_arms * size, 0.0),
        axes=axes,
        others=others,
        ridge=float(ridge),
        boldness=float(boldness),
        is_sampled=is_sampled,
        feedback=feedback,
        predictions=allocate(arms.n_arms, 0.0),
        scores=allocate(arms.n_arms, 0.0),
        work=allocate(size, 0.0),
        gains=allocate(dimensions, 0.0),
        factors=allocate(PER_RUN, float(boldness)),
    )


@compiled
class _Regressions(NamedTuple):
    """Each innermost loop is over the runs, so that it vectorises."""

    fits: Floats  # for each arm in turn: the entries of A⁻¹ up to its diagonal, and then θ
    axes: Ints  # the row of each of those entries,
    others: Ints  # and its column
    ridge: float
    boldness: float
    is_sampled: bool
    feedback: Feedback
    predictions: Floats  # θ · x by arm, at the latest step
    scores: Floats
    work: Floats  # with the rows of one arm's fit
    gains: Floats  # A⁻¹ x
    factors: Floats  # of one arm's widths

    def reset(self, run: int, rng: Stream) -> None:
        for arm in range(len(self.scores)):
            for entry in range(len(self.axes)):
                if self.axes[entry] == self.others[entry]:
                    self.fits[arm * len(self.work) + entry, run] = 1 / self.ridge

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        dimensions = len(self.gains)
        n_entries = len(self.axes)
        x = self.feedback.contexts[self.feedback.row(step) * dimensions :]
        products = self.work
        for entry in range(n_entries):
            axis = unsigned(self.axes[entry])
            other = unsigned(self.others[entry])
            times = 1.0 if axis == other else 2.0
            for run in range(runs.first, runs.last):
                products[entry, run] = times * x[axis, run] * x[other, run]

        for arm in range(len(self.scores)):
            fit = self.fits[arm * len(self.work) :]
            scores = self.scores[arm]
            _dot(fit, products, n_entries, scores, runs)
            _dot(fit[n_entries:], x, dimensions, self.predictions[arm], runs)
            if self.is_sampled:
                runs.normals(self.factors)
            scale = self.boldness if self.is_sampled else 1.0
            for run in range(runs.first, runs.last):
                scores[run] = self.predictions[arm, run] + scale * self.factors[run] * math.sqrt(max(scores[run], 0.0))
        for run in range(runs.first, runs.last):
            arms[run] = random_argmax(self.scores[:, run], runs.rng(run))

    def update(self, pulls: Pulls, runs: Runs) -> None:
        """Recursive least squares, by Sherman and Morrison's formula, on a copy of each run's pulled arm."""
        dimensions = len(self.gains)
        n_entries = len(self.axes)
        x = self.feedback.contexts[self.feedback.row(pulls.step) * dimensions :]
        fit = self.work
        size = unsigned(len(fit))
        places = runs.bits  # of the arm's first row, in `fits.flat`
        width = unsigned(fit.shape[1])
        for run in range(runs.first, runs.last):
            places[run] = pulls.arms[run] * size * width + run
        for row in range(size):
            for run in range(runs.first, runs.last):
                fit[row, run] = self.fits.flat[places[run] + row * width]

        gains = self.gains
        for entry in range(n_entries):
            axis = unsigned(self.axes[entry])
            other = unsigned(self.others[entry])
            for run in range(runs.first, runs.last):
                gains[axis, run] = (gains[axis, run] if other else 0.0) + fit[entry, run] * x[other, run]
            for run in range(runs.first, runs.last if other != axis else runs.first):
                gains[other, run] += fit[entry, run] * x[axis, run]
        scales = runs.scratch[0]
        errors = runs.scratch[1]
        _dot(gains, x, dimensions, scales, runs)
        _dot(fit[n_entries:], x, dimensions, errors, runs)
        for run in range(runs.first, runs.last):
            scales[run] = 1 / (1 + scales[run])
            errors[run] = pulls.rewards[run] - errors[run]

        for row in range(len(fit)):
            is_weight = row >= n_entries
            first = gains[row - n_entries] if is_weight else gains[self.axes[row]]
            second = errors if is_weight else gains[self.others[row]]
            sign = 1.0 if is_weight else -1.0
            for run in range(runs.first, runs.last):
                fit[row, run] += sign * scales[run] * first[run] * second[run]
            for run in range(runs.first, runs.last):
                self.fits.flat[places[run] + unsigned(row) * width] = fit[row, run]

    def estimate(self, run: int, arm: int) -> float:
        return self.predictions[arm, run]


@inline
def _dot(one: Floats, other: Floats, rows: int, out: Floats, runs: Runs) -> None:
    """For each run, the sum of products over the first rows. Two at a time halve the stores."""
    for run in range(runs.first, runs.last):
        out[run] = one[0, run] * other[0, run] if rows % 2 else 0.0
    for row in range(rows % 2, rows, 2):
        for run in range(runs.first, runs.last):
            out[run] += one[row, run] * other[row, run] + one[row + 1, run] * other[row + 1, run]
