"""KL-UCB (Garivier and Cappé, 2011)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastrl.bandits.estimates import Estimates, new_estimates
from fastrl.bandits.protocol import PER_RUN, Agent, Allocator, Arms, Feedback, Pulls, reward_range
from fastrl.compilation.jit import cold, compiled, inline
from fastrl.core.arrays import UNIT, Floats, Ints, real_number
from fastrl.experiments.choosing import random_argmax
from fastrl.experiments.random import Runs, Stream

_UNTRIED_BOUND = 2.0  # above every true bound, which is at most 1
_RULED_OUT = 0.0  # in place of a bound that cannot be the highest
_MARGIN = 1.000001  # an arm is ruled out only by more than this factor, so that rounding hides no tie
_NEWTON_TOLERANCE = 1e-12  # of a step, relative to 1 - q


@dataclass(frozen=True)
class KLUCB(Agent):
    """Pull the arm with the highest bound, for bounded rewards. Untried arms come first.

        bound(a) = the largest q with N(a) × KL(Q(a), q) ≤ ln t + c ln ln t

    KL is the divergence between two Bernoulli distributions of those means. Rewards outside [0, 1] are
    scaled to it, by the arms' bounds.

    Args:
        c: The paper's regret bound takes 3, and its authors recommend 0.

    >>> from fastrl import bandits
    >>> arms = bandits.Bernoulli(means=[0.02, 0.1])
    >>> kl, plain = bandits.compare(arms, [bandits.KLUCB(), bandits.UCB(1)], runs=100).values()
    >>> print(kl.regret[-1] < plain.regret[-1] / 2)
    True
    """

    c: float = 0.0

    def __post_init__(self) -> None:
        real_number(self.c, "c", 0)

    def check(self, arms: Arms) -> None:
        reward_range(self, arms)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _KLUCBState:
        return _KLUCBState(
            new_estimates(arms, allocate),
            *reward_range(self, arms),
            c=float(self.c),
            bounds=allocate(arms.n_arms, 0.0),
            leader=allocate(PER_RUN, 0),
        )


@compiled
class _KLUCBState(NamedTuple):
    estimates: Estimates  # of the rewards as they are scaled to [0, 1]
    least_reward: float
    reward_width: float
    c: float
    bounds: Floats
    leader: Ints  # the arm last pulled

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        level = math.log(step) + self.c * math.log(max(math.log(step), 1.0))
        for run in range(runs.first, runs.last):
            arms[run] = self.highest_bound(run, level, runs.rng(run))

    def highest_bound(self, run: int, level: float, rng: Stream) -> int:
        """Start from the last leader. Its bound is likely the highest, and one divergence rules out another arm."""
        values = self.estimates.values[:, run]
        counts = self.estimates.counts[:, run]
        bounds = self.bounds[:, run]
        best = 0.0
        for turn in range(len(values)):
            arm = (self.leader[run] + turn) % len(values)
            mean = values[arm]
            if counts[arm] == 0:
                bounds[arm] = _UNTRIED_BOUND
            elif best > 1 or (best > mean and counts[arm] * _divergence(mean, best) > _MARGIN * level):
                bounds[arm] = _RULED_OUT
            else:
                bounds[arm] = _upper_bound(mean, level / counts[arm])
            best = max(best, bounds[arm])
        leader = random_argmax(bounds, rng)
        self.leader[run] = leader
        return leader

    def update(self, pulls: Pulls, runs: Runs) -> None:
        scaled = runs.scratch[0]
        for run in range(runs.first, runs.last):
            scaled[run] = (pulls.rewards[run] - self.least_reward) / self.reward_width
        self.estimates.learn(Pulls(pulls.step, pulls.arms, pulls.cells, scaled), runs)

    def estimate(self, run: int, arm: int) -> float:
        return self.least_reward + self.reward_width * self.estimates.values[arm, run]


@inline
def _divergence(p: float, q: float) -> float:
    """KL(Bernoulli(p), Bernoulli(q)), with 0 log 0 = 0."""
    from_ones = p * math.log(p / q) if p > 0 else 0.0
    from_zeros = (1 - p) * math.log((1 - p) / (1 - q)) if p < 1 else 0.0
    return from_ones + from_zeros


@cold
def _upper_bound(mean: float, radius: float) -> float:
    """The largest q with KL(mean, q) ≤ radius.

    The divergence is convex in q, so Newton's steps from above come down to it without overshooting.
    """
    if mean >= 1 or radius <= 0:
        return mean
    by_pinsker = mean + math.sqrt(radius / 2)
    near_one = 1 - (1 - mean) * math.exp(-radius / (1 - mean) - 1)  # as p log(p / q) ≥ p - 1
    q = min(by_pinsker, near_one, 1 - UNIT)
    while q > mean:
        fall = (_divergence(mean, q) - radius) * q * (1 - q) / (q - mean)
        if not fall > _NEWTON_TOLERANCE * (1 - q) or q - fall == q:
            break
        q -= fall
    return q
