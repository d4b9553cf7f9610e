"""Thompson sampling: pull the arm whose draw from its posterior is highest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.estimates import Estimates, new_estimates
from fastrl.bandits.protocol import Agent, Arms, Table, require_unit_rewards
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, real_number, unsigned
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Stream, gamma_scale, random_argmax


@compiled
class _BetaPosterior(NamedTuple):
    shapes: Floats  # wins + a in row 2 × arm, losses + b in the next
    scales: Floats
    from_one: bool  # no shape is below 1

    def reset(self, run: int, rng: Stream) -> None:
        for row in range(len(self.shapes)):
            self.scales[row, run] = gamma_scale(max(self.shapes[row, run], 1.0))

    def plan(self, step: int, first: int, last: int) -> float:
        return 0.0

    def choose(self, run: int, planned: float, bits: int, rng: Stream) -> int:
        shapes, scales, best, choice = self.shapes, self.scales, -math.inf, 0
        for arm in range(len(shapes) // 2):
            wins, losses = unsigned(2 * arm), unsigned(2 * arm + 1)
            if self.from_one:  # a beta is X / (X + Y) for two gammas, so X / Y ranks alike
                odds = rng.gamma_from_one(shapes[wins, run], scales[wins, run])
                odds /= rng.gamma_from_one(shapes[losses, run], scales[losses, run])
            else:
                odds = rng.log_odds(shapes[wins, run], shapes[losses, run])
            best, choice = max(best, odds), arm if odds > best else choice
        return choice

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        won = reward == 1 if reward * (1 - reward) == 0 else rng.random() < reward
        row = unsigned(2) * arm + unsigned(not won)
        self.shapes[row, run] += 1
        self.scales[row, run] = gamma_scale(self.shapes[row, run])

    def estimate(self, run: int, arm: int) -> float:
        return self.shapes[2 * arm, run] / (self.shapes[2 * arm, run] + self.shapes[2 * arm + 1, run])


@compiled
class _NormalPosterior(NamedTuple):
    estimates: Estimates  # the prior counts as that many pulls
    widths: Floats
    sd: float
    scores: Floats

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def plan(self, step: int, first: int, last: int) -> float:
        return 0.0

    def choose(self, run: int, planned: float, bits: int, rng: Stream) -> int:
        for arm in range(len(self.widths)):
            width = self.widths[arm, run]
            self.scores[arm, run] = (
                self.estimates.values[arm, run] + width * rng.normal() if width < math.inf else width
            )
        return random_argmax(self.scores[:, run], rng)

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        self.estimates.learn(run, step, arm, reward)
        self.widths[arm, run] = self.sd / math.sqrt(self.estimates.counts[arm, run])

    def estimate(self, run: int, arm: int) -> float:
        return self.estimates.values[arm, run]


@dataclass(frozen=True)
class Thompson(Agent):
    """Thompson sampling.

    Args:
        posterior: "beta" or "gaussian". By default, beta if the rewards are in [0, 1]. For the
            beta posterior, a fractional reward counts as a win with that probability.
        prior: (a, b) for beta, by default (1, 1). (mean, sd) for gaussian, by default flat, so
            that each arm is tried once.
        sd: The deviation of a reward that the gaussian posterior assumes; by default, the arms' own.
            Arms that you wrote must give `bounds` or `sd`, or else this must be set.
    """

    posterior: str | None = None
    prior: tuple[float, float] | None = None
    sd: float | None = None

    def __post_init__(self) -> None:
        if self.posterior not in (None, "beta", "gaussian"):
            raise ModelError(f'posterior must be "beta" or "gaussian", not {self.posterior!r}')
        if self.prior is not None:
            if not isinstance(self.prior, tuple | list) or len(self.prior) != 2:
                raise ModelError(f"prior must be a pair of numbers, not {self.prior!r}")
            real_number(self.prior[0], "the prior's first number")
            real_number(self.prior[1], "the prior's second number", 1e-100)
        if self.sd is not None:
            real_number(self.sd, "sd", 0, above=True)

    def _is_beta(self, arms: Arms) -> bool:
        bounded = arms.bounds[0] >= 0 and arms.bounds[1] <= 1
        return self.posterior == "beta" or (self.posterior is None and self.sd is None and bounded)

    def check(self, arms: Arms) -> None:
        if self._is_beta(arms):
            require_unit_rewards(self, arms)
            real_number((self.prior or (1, 1))[0], "the prior's first number", 1e-100)
        else:
            self._sd(arms)

    def _sd(self, arms: Arms) -> float:
        sd = self.sd or arms.sd
        if sd is None:
            raise ModelError(
                f"{self.name} cannot tell what kind of rewards these arms pay. If they are in [0, 1], give the arms "
                "`bounds = (0, 1)` for a beta posterior; for a gaussian one, pass sd=, the deviation of a reward"
            )
        return real_number(sd, "the arms' sd", 0)

    def build(self, arms: Arms, table: Table) -> _BetaPosterior | _NormalPosterior:
        if self._is_beta(arms):
            (a, b), shapes = self.prior or (1, 1), table(2 * arms.n_arms, 0.0)
            shapes[0::2], shapes[1::2] = a, b
            return _BetaPosterior(shapes, table(2 * arms.n_arms, 0.0), bool(min(a, b) >= 1))
        (mean, width), sd = self.prior or (0.0, math.inf), self._sd(arms)
        estimates = new_estimates(arms, table, initial=mean)
        estimates.counts[:] = (sd / width) ** 2
        return _NormalPosterior(estimates, table(arms.n_arms, float(width)), sd, table(arms.n_arms, 0.0))
