"""Thompson sampling: draw each arm's mean from its posterior, and pull the arm whose draw is highest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.arms import LEAST_SHAPE
from fastrl.bandits.estimates import Estimates, new_estimates
from fastrl.bandits.protocol import (
    WIDE_STRIP,
    Agent,
    Allocator,
    Arms,
    Feedback,
    Pulls,
    has_unit_rewards,
    require_unit_rewards,
)
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, real_number, unsigned
from fastrl.core.errors import ModelError
from fastrl.experiments.choosing import random_argmax
from fastrl.experiments.random import Runs, Stream, gamma_scale

_UNIFORM_PRIOR = (1.0, 1.0)
_FLAT_PRIOR = (0.0, math.inf)
_LEAST_RUNS_TO_VECTORISE = 16


@dataclass(frozen=True)
class Thompson(Agent):
    """Draw each arm's mean from its posterior, and pull the arm whose draw is highest.

        beta:      Beta(a + wins, b + losses). A fractional reward is a win with that probability.
        gaussian:  N(Q, sd² / N), where a prior N(m, s²) counts as (sd / s)² pulls that paid m.

    Args:
        posterior: "beta" or "gaussian". By default, beta if the rewards are in [0, 1].
        prior: (a, b) for beta, by default (1, 1). (m, s) for gaussian, by default flat, so that
            each arm is tried once.
        sd: The deviation of a reward that the gaussian posterior assumes; by default, the arms' own.
            Arms that you wrote must give `bounds` or `sd`, or else this must be set.

    >>> from fastrl import bandits
    >>> result = bandits.simulate(bandits.Bernoulli(means=[1]), bandits.Thompson(), runs=1, steps=3, trace_run=0)
    >>> result.estimates.ravel().round(2)  # the posterior means 2/3, 3/4 and 4/5
    array([0.67, 0.75, 0.8 ])
    """

    posterior: str | None = None
    prior: tuple[float, float] | None = None
    sd: float | None = None

    strip = WIDE_STRIP

    def __post_init__(self) -> None:
        if self.posterior not in (None, "beta", "gaussian"):
            raise ModelError(f'posterior must be "beta" or "gaussian", not {self.posterior!r}')
        if self.prior is not None:
            if not isinstance(self.prior, tuple | list) or len(self.prior) != 2:
                raise ModelError(f"prior must be a pair of numbers, not {self.prior!r}")
            first, second = self.prior
            real_number(first, "the prior's first number")
            real_number(second, "the prior's second number", LEAST_SHAPE)
        if self.sd is not None:
            real_number(self.sd, "sd", 0, above=True)

    def check(self, arms: Arms) -> None:
        if self._is_beta(arms):
            require_unit_rewards(self, arms)
            a, _ = self.prior or _UNIFORM_PRIOR
            real_number(a, "the prior's first number", LEAST_SHAPE)
        else:
            self._reward_sd(arms)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _BetaPosterior | _NormalPosterior:
        if self._is_beta(arms):
            return self._build_beta(arms, allocate)
        return self._build_normal(arms, allocate)

    def _is_beta(self, arms: Arms) -> bool:
        if self.posterior is None:
            return self.sd is None and has_unit_rewards(arms)
        return self.posterior == "beta"

    def _reward_sd(self, arms: Arms) -> float:
        sd = self.sd or arms.sd
        if sd is None:
            raise ModelError(
                f"{self.name} cannot tell what kind of rewards these arms pay. If they are in [0, 1], give the arms "
                "`bounds = (0, 1)` for a beta posterior; for a gaussian one, pass sd=, the deviation of a reward"
            )
        return real_number(sd, "the arms' sd", 0)

    def _build_beta(self, arms: Arms, allocate: Allocator) -> _BetaPosterior:
        a, b = self.prior or _UNIFORM_PRIOR
        shapes = allocate(2 * arms.n_arms, 0.0)
        shapes[: arms.n_arms] = a
        shapes[arms.n_arms :] = b
        scales = allocate(2 * arms.n_arms, 0.0)
        return _BetaPosterior(shapes, scales, shapes_from_one=bool(min(a, b) >= 1), draws=allocate(3, 0.0))

    def _build_normal(self, arms: Arms, allocate: Allocator) -> _NormalPosterior:
        prior_mean, prior_sd = self.prior or _FLAT_PRIOR
        reward_sd = self._reward_sd(arms)
        estimates = new_estimates(arms, allocate, initial=prior_mean)
        estimates.counts[:] = (reward_sd / prior_sd) ** 2
        return _NormalPosterior(
            estimates,
            posterior_sds=allocate(arms.n_arms, float(prior_sd)),
            reward_sd=reward_sd,
            draws=allocate(arms.n_arms, 0.0),
        )


@compiled
class _BetaPosterior(NamedTuple):
    """An arm has two rows: its own for a + wins, and one in the second half for b + losses."""

    shapes: Floats
    scales: Floats  # the `gamma_scale` of each shape, which is too slow to compute for every draw
    shapes_from_one: bool  # none is below 1
    draws: Floats  # three rows: the two gammas of an arm, and the best odds so far

    def reset(self, run: int, rng: Stream) -> None:
        for row in range(len(self.shapes)):
            self.scales[row, run] = gamma_scale(max(self.shapes[row, run], 1.0))

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        """A beta is X / (X + Y) for two gammas, so the odds X / Y, or their logarithms, rank alike."""
        if not self.shapes_from_one or runs.last - runs.first < _LEAST_RUNS_TO_VECTORISE:
            for run in range(runs.first, runs.last):
                arms[run] = self.choose_alone(run, runs.rng(run))
            return
        n_arms = len(self.shapes) // 2
        best = self.draws[2]
        for run in range(runs.first, runs.last):
            best[run] = -math.inf
        for arm in range(n_arms):
            for side in range(2):
                runs.gammas(self.shapes[arm + side * n_arms], self.scales[arm + side * n_arms], self.draws[side])
            for run in range(runs.first, runs.last):
                odds = self.draws[0, run] / self.draws[1, run]
                is_best = unsigned(odds > best[run])
                arms[run] += is_best * (unsigned(arm) - arms[run])
                best[run] = max(best[run], odds) + 0.0

    def choose_alone(self, run: int, rng: Stream) -> int:
        shapes = self.shapes
        scales = self.scales
        n_arms = unsigned(len(shapes) // 2)
        best = -math.inf
        choice = unsigned(0)
        for arm in range(n_arms):
            if self.shapes_from_one:
                odds = rng.gamma_from_one(shapes[arm, run], scales[arm, run])
                odds /= rng.gamma_from_one(shapes[n_arms + arm, run], scales[n_arms + arm, run])
            else:
                odds = rng.log_odds(shapes[arm, run], shapes[n_arms + arm, run])
            choice = arm if odds > best else choice
            best = max(best, odds)
        return choice

    def update(self, pulls: Pulls, runs: Runs) -> None:
        half = unsigned(self.shapes.size // 2)
        for run in range(runs.first, runs.last):
            reward = pulls.rewards[run]
            is_0_or_1 = reward * (1 - reward) == 0
            won = reward == 1 if is_0_or_1 else runs.rng(run).random() < reward
            cell = pulls.cells[run] + half * unsigned(not won)  # a branch on winning cannot be predicted
            self.shapes.flat[cell] += 1
            self.scales.flat[cell] = gamma_scale(self.shapes.flat[cell])

    def estimate(self, run: int, arm: int) -> float:
        a = self.shapes[arm, run]
        b = self.shapes[len(self.shapes) // 2 + arm, run]
        return a / (a + b)


@compiled
class _NormalPosterior(NamedTuple):
    estimates: Estimates  # the posterior means; the counts include the prior's
    posterior_sds: Floats  # infinite for an untried arm under the flat prior
    reward_sd: float
    draws: Floats

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        for run in range(runs.first, runs.last):
            rng = runs.rng(run)
            for arm in range(len(self.draws)):
                sd = self.posterior_sds[arm, run]
                self.draws[arm, run] = self.estimates.values[arm, run] + sd * rng.normal() if sd < math.inf else sd
            arms[run] = random_argmax(self.draws[:, run], rng)

    def update(self, pulls: Pulls, runs: Runs) -> None:
        self.estimates.learn(pulls, runs)
        for run in range(runs.first, runs.last):
            self.posterior_sds.flat[pulls.cells[run]] = self.reward_sd / math.sqrt(self.estimates.latest_counts[run])

    def estimate(self, run: int, arm: int) -> float:
        return self.estimates.values[arm, run]
