"""Arms whose means stay put. They differ only in how a reward is drawn, given the mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastrl.bandits.protocol import Allocator, Arms, Pulls
from fastrl.compilation.intrinsics import unfused
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, as_floats, offsets, real_number, signed, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.experiments.random import Runs, Stream, unit

_DEFAULT_ARMS = 10  # as in Sutton and Barto's testbed
_BYTES_PER_ARM = 64  # roughly, for one run of an agent
_GREATEST_UNIT_SD = 0.5  # no reward in [0, 1] has a larger deviation
LEAST_SHAPE = 1e-100  # of a beta distribution; a draw divides by it


class RewardLaw(Protocol):
    def pay(self, pulls: Pulls, means: Floats, runs: Runs) -> None: ...


@compiled
class NormalRewards(NamedTuple):
    sd: float

    def pay(self, pulls: Pulls, means: Floats, runs: Runs) -> None:
        runs.normals(pulls.rewards)
        for run in range(runs.first, runs.last):
            pulls.rewards[run] = means[run] + unfused(self.sd * pulls.rewards[run])


@compiled
class _BernoulliRewards(NamedTuple):
    prize: float = 1.0

    def pay(self, pulls: Pulls, means: Floats, runs: Runs) -> None:
        runs.draw_bits()
        for run in range(runs.first, runs.last):
            pulls.rewards[run] = self.prize * (unit(runs.bits[run]) < means[run])


@compiled
class _BetaRewards(NamedTuple):
    concentration: float

    def pay(self, pulls: Pulls, means: Floats, runs: Runs) -> None:
        for run in range(runs.first, runs.last):
            shapes = self.concentration * means[run], self.concentration * (1 - means[run])
            pulls.rewards[run] = runs.rng(run).beta(shapes[0], shapes[1])


@compiled
class _ResampledRewards(NamedTuple):
    starts: Ints  # of each arm's observations
    observations: Floats

    def pay(self, pulls: Pulls, means: Floats, runs: Runs) -> None:
        runs.draw_bits()
        for run in range(runs.first, runs.last):
            arm = signed(pulls.arms[run])
            count = self.starts[arm + 1] - self.starts[arm]
            pulls.rewards[run] = self.observations[self.starts[arm] + signed(unit(runs.bits[run]) * count)]


@compiled
class SteadyState(NamedTuple):
    """A run's mean for an arm is centre + spread × noise."""

    means: Floats
    contexts: Floats  # there are none
    law: RewardLaw
    centres: Floats
    spread: float  # 0 where the means are given
    in_unit_interval: bool  # the noise is then uniform on [0, 1), and otherwise standard normal

    def draw(self, run: int, rng: Stream) -> None:
        for arm in range(len(self.centres)):
            noise = rng.random() if self.in_unit_interval else rng.normal()
            self.means[arm, run] = self.centres[arm] + unfused(self.spread * noise)

    def pull(self, pulls: Pulls, means: Floats, runs: Runs) -> None:
        self.law.pay(pulls, means, runs)

    def advance(self, step: int, runs: Runs) -> bool:
        return False


class SteadyArms(Arms):
    """Means that are given, or drawn afresh for each run."""

    def __init__(self, arms: Any, means: Any, law: RewardLaw, centre: float = 0.0, spread: float = 1.0) -> None:
        self.law = law
        if means is None and isinstance(arms, Iterable):  # the means were given by position
            means = arms
            arms = None
        if means is None:
            self.n_arms = whole_number(_DEFAULT_ARMS if arms is None else arms, "the number of arms")
            require_memory(_BYTES_PER_ARM * self.n_arms, f"a bandit of {self.n_arms:,} arms")
            self.centres: Floats = np.full(self.n_arms, centre)
            self.spread = spread
        else:
            self.centres = self.checked_means(means)
            self.spread = 0.0
            self.n_arms = len(self.centres)
            if arms not in (None, self.n_arms):
                raise ModelError(f"there are {arms} arms but {self.n_arms} means")

    def checked_means(self, given: ArrayLike) -> Floats:
        means = as_floats(given, "means").copy()
        if means.ndim != 1 or len(means) == 0:
            raise ModelError(f"means must list one number for each of at least one arm, but has shape {means.shape}")
        low, high = self.bounds
        is_valid = np.isfinite(means) & (means >= low) & (means <= high)
        if not is_valid.all():
            arm = np.argmin(is_valid)
            real_number(means[arm], f"the mean of arm {arm}", low, high)  # raises, in the usual words
        return means

    def build(self, allocate: Allocator) -> SteadyState:
        in_unit_interval = self.bounds == (0, 1)
        means = allocate(self.n_arms, 0.0)
        return SteadyState(means, allocate(0, 0.0), self.law, self.centres, self.spread, in_unit_interval)


class Gaussian(SteadyArms):
    """Arms that pay R ~ N(mean, sd²). `Gaussian(10)` is Sutton and Barto's 10-armed testbed (section 2.3).

    Args:
        arms: How many there are (by default 10), or else their means.
        means: One for each arm, the same in every run.
        sd: The deviation of a reward.
        centre, spread: Without `means`, each run draws its own from N(centre, spread²).

    >>> from fastrl import bandits
    >>> arms = bandits.Gaussian(means=[1, 3], sd=0)
    >>> bandits.simulate(arms, bandits.Greedy(initial=5), runs=1, steps=10).pulls
    array([[1, 9]])
    """

    def __init__(
        self,
        arms: int | ArrayLike | None = None,
        *,
        means: ArrayLike | None = None,
        sd: float = 1.0,
        centre: float = 0.0,
        spread: float = 1.0,
    ) -> None:
        self.sd = real_number(sd, "sd", 0)
        centre = real_number(centre, "centre")
        spread = real_number(spread, "spread", 0)
        super().__init__(arms, means, NormalRewards(self.sd), centre, spread)

    def build(self, allocate: Allocator) -> SteadyState:
        law = NormalRewards(real_number(self.sd, "sd", 0))  # `sd` may have been assigned to since
        return super().build(allocate)._replace(law=law)


class Bernoulli(SteadyArms):
    """Arms that pay 1 with probability `mean`, and otherwise 0.

    Args:
        arms: How many there are (by default 10), or else their means.
        means: One for each arm. Without them, each run draws its own from U(0, 1).

    >>> from fastrl import bandits
    >>> arms = bandits.Bernoulli(means=[0.3, 0.7])
    >>> print(bandits.simulate(arms, bandits.Thompson(), steps=200).mean_reward[-1].round(1))
    0.7
    """

    bounds = (0.0, 1.0)
    sd = _GREATEST_UNIT_SD

    def __init__(self, arms: int | ArrayLike | None = None, *, means: ArrayLike | None = None) -> None:
        super().__init__(arms, means, _BernoulliRewards())


class Beta(SteadyArms):
    """Arms that pay R ~ Beta(concentration × mean, concentration × (1 - mean)), which is in [0, 1].

    Args:
        arms, means: As for `Bernoulli`.
        concentration: The variance of a reward is mean × (1 - mean) / (concentration + 1).

    >>> from fastrl import bandits
    >>> arms = bandits.Beta(means=[0.25], concentration=1e9)
    >>> bandits.simulate(arms, bandits.Greedy(), runs=1, steps=3).mean_reward.round(3)
    array([0.25, 0.25, 0.25])
    """

    bounds = (0.0, 1.0)
    sd = _GREATEST_UNIT_SD

    def __init__(
        self, arms: int | ArrayLike | None = None, *, means: ArrayLike | None = None, concentration: float = 4.0
    ) -> None:
        super().__init__(arms, means, _BetaRewards(real_number(concentration, "concentration", LEAST_SHAPE)))


class Empirical(SteadyArms):
    """Arms that resample observed rewards, with replacement.

    Args:
        rewards: A sequence of observations for each arm, in a list or by the arm's name.

    >>> from fastrl import bandits
    >>> arms = bandits.Empirical({"old": [0, 0, 3], "new": [2, 4]})
    >>> result = bandits.simulate(arms, bandits.Greedy(initial=9, step_size=0.1), steps=200)
    >>> print(result.mean_reward[-1].round())
    3.0
    """

    def __init__(self, rewards: Iterable[ArrayLike] | Mapping[Any, ArrayLike]) -> None:
        by_name = dict(rewards.items() if hasattr(rewards, "items") else enumerate(rewards))
        samples = [_checked_sample(sample, name) for name, sample in by_name.items()]
        means = self.checked_means([sample.mean() for sample in samples])
        starts = offsets(np.array([len(sample) for sample in samples]))
        observations = np.concatenate(samples)
        super().__init__(None, means, _ResampledRewards(starts, observations))
        self.bounds = (observations.min(), observations.max())
        self.sd = max(float(sample.std()) for sample in samples)


def _checked_sample(given: ArrayLike, arm: object) -> Floats:
    sample = as_floats(given, f"the rewards of arm {arm!r}")
    if sample.ndim != 1 or len(sample) == 0 or not np.isfinite(sample).all():
        raise ModelError(f"the rewards of arm {arm!r} must be a list of at least one number, with no NaN or infinity")
    return sample
