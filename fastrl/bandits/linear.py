"""LinUCB (Li, Chu, Langford and Schapire, 2010) and linear Thompson sampling (Agrawal and Goyal, 2013).

Each arm has a ridge regression of its rewards on the contexts x in which it was pulled:

    A = ridge × I + Σ x xᵀ        θ = A⁻¹ Σ R x        score = θ · x + boldness × √(xᵀ A⁻¹ x)

For Thompson sampling the boldness is a normal draw, which gives the score the distribution that drawing θ would.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.protocol import PER_RUN, Agent, Allocator, Arms, Feedback
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, real_number, signed, unsigned
from fastrl.core.errors import ModelError
from fastrl.experiments.choosing import random_argmax
from fastrl.experiments.random import Generators, Stream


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
    return _Regressions(
        weights=allocate(arms.n_arms * dimensions, 0.0),
        inverses=allocate(arms.n_arms * dimensions * (dimensions + 1) // 2, 0.0),
        ridge=float(ridge),
        boldness=float(boldness),
        is_sampled=is_sampled,
        feedback=feedback,
        predictions=allocate(arms.n_arms, 0.0),
        scores=allocate(arms.n_arms, 0.0),
        factors=allocate(PER_RUN, float(boldness)),
        gains=allocate(dimensions, 0.0),
    )


@compiled
class _Regressions(NamedTuple):
    weights: Floats  # θ, in row arm × dimensions + axis
    inverses: Floats  # each arm's A⁻¹ in turn: the entries up to the diagonal, row by row
    ridge: float
    boldness: float
    is_sampled: bool
    feedback: Feedback
    predictions: Floats  # θ · x by arm, at the latest step
    scores: Floats
    factors: Floats  # of one arm's widths
    gains: Floats  # A⁻¹ x

    def reset(self, run: int, rng: Stream) -> None:
        entry = 0
        for _ in range(len(self.scores)):
            for axis in range(len(self.gains)):
                entry += axis + 1
                self.inverses[entry - 1, run] = 1 / self.ridge

    def plan(self, step: int, first: int, last: int, generators: Generators) -> float:
        """Score every arm of all the runs. Each innermost loop is over the runs, and vectorises."""
        dimensions = len(self.gains)
        contexts = self.feedback.contexts[self.feedback.row(step) * dimensions :]
        entry = 0
        for arm in range(len(self.scores)):
            predictions = self.predictions[arm]
            variances = self.scores[arm]
            for run in range(first, last):
                predictions[run] = 0.0
                variances[run] = 0.0
            for axis in range(dimensions):
                x = contexts[axis]
                for other in range(axis):
                    inverses = self.inverses[entry + other]
                    y = contexts[other]
                    for run in range(first, last):
                        variances[run] += 2 * inverses[run] * x[run] * y[run]
                inverses = self.inverses[entry + axis]
                weights = self.weights[arm * dimensions + axis]
                for run in range(first, last):
                    variances[run] += inverses[run] * x[run] * x[run]
                    predictions[run] += weights[run] * x[run]
                entry += axis + 1
            if self.is_sampled:
                for run in range(first, last):
                    self.factors[run] = self.boldness * Stream(generators, signed(run)).normal()
            for run in range(first, last):
                variances[run] = predictions[run] + self.factors[run] * math.sqrt(max(variances[run], 0.0))
        return 0.0

    def choose(self, run: int, planned: float, rng: Stream) -> int:
        return random_argmax(self.scores[:, run], rng)

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        """Recursive least squares, by Sherman and Morrison's formula."""
        dimensions = unsigned(len(self.gains))
        x = self.feedback.contexts[unsigned(self.feedback.row(step)) * dimensions :, run]
        gains = self.gains[:, run]
        weights = self.weights[arm * dimensions :, run]
        inverse = self.inverses[arm * (dimensions * (dimensions + unsigned(1)) // unsigned(2)) :, run]

        error = reward
        variance = 0.0
        entry = unsigned(0)
        for axis in range(dimensions):
            gain = 0.0
            for other in range(axis):
                gain += inverse[entry + other] * x[other]
                gains[other] += inverse[entry + other] * x[axis]
            on_diagonal = inverse[entry + axis] * x[axis]
            gains[axis] = gain + on_diagonal
            variance += (2 * gain + on_diagonal) * x[axis]
            error -= weights[axis] * x[axis]
            entry += axis + unsigned(1)

        scale = 1 / (1 + variance)
        entry = unsigned(0)
        for axis in range(dimensions):
            step_size = scale * gains[axis]
            weights[axis] += step_size * error
            for other in range(axis + unsigned(1)):
                inverse[entry + other] -= step_size * gains[other]
            entry += axis + unsigned(1)

    def estimate(self, run: int, arm: int) -> float:
        return self.predictions[arm, run]
