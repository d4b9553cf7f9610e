"""Arms whose means stay put."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrl.bandits.protocol import Arms, Table
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, as_floats, offsets, real_number, signed, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.experiments.random import Stream, unit


@compiled
class _Normal(NamedTuple):
    sd: float

    def reward(self, arm: int, mean: float, bits: int, rng: Stream) -> float:
        return mean + self.sd * rng.normal_from(bits)


@compiled
class _Coin(NamedTuple):
    paid: float = 1.0

    def reward(self, arm: int, mean: float, bits: int, rng: Stream) -> float:
        return self.paid * (unit(bits) < mean)


@compiled
class _Beta(NamedTuple):
    concentration: float

    def reward(self, arm: int, mean: float, bits: int, rng: Stream) -> float:
        return rng.beta(self.concentration * mean, self.concentration * (1 - mean))


@compiled
class _Resampled(NamedTuple):
    starts: Ints
    rewards: Floats

    def reward(self, arm: int, mean: float, bits: int, rng: Stream) -> float:
        return self.rewards[self.starts[arm] + signed(unit(bits) * (self.starts[arm + 1] - self.starts[arm]))]


@compiled
class Steady(NamedTuple):
    means: Floats
    noise: Any
    centres: Floats
    spread: float  # of the means drawn; 0 where they are fixed
    uniform: bool

    def draw(self, run: int, rng: Stream) -> None:
        for arm in range(len(self.centres)):
            self.means[arm, run] = self.centres[arm] + self.spread * (rng.random() if self.uniform else rng.normal())

    def advance(self, run: int, step: int, rng: Stream) -> bool:
        return False

    def pull(self, run: int, arm: int, bits: int, rng: Stream) -> float:
        return self.noise.reward(arm, self.means[arm, run], bits, rng)


class SteadyArms(Arms):
    """Means that are given, or drawn afresh for each run."""

    def __init__(self, arms: Any, means: Any, noise: Any, centre: float, spread: float) -> None:
        if means is None and isinstance(arms, Iterable):
            arms, means = None, arms
        if means is None:
            self.n_arms = whole_number(10 if arms is None else arms, "the number of arms")
            require_memory(64 * self.n_arms, f"a bandit of {self.n_arms:,} arms")
            self.centres, self.spread = np.full(self.n_arms, centre), spread
        else:
            self.centres, self.spread = self.checked_means(means), 0.0
            self.n_arms = len(self.centres)
            if arms not in (None, self.n_arms):
                raise ModelError(f"there are {arms} arms but {self.n_arms} means")
        self.noise = noise

    def checked_means(self, given: Any) -> Floats:
        means = as_floats(given, "means").copy()
        if means.ndim != 1 or len(means) == 0:
            raise ModelError(f"means must list one number for each of at least one arm, but has shape {means.shape}")
        for arm in np.flatnonzero(~(np.isfinite(means) & (means >= self.bounds[0]) & (means <= self.bounds[1])))[:1]:
            real_number(means[arm], f"the mean of arm {arm}", *self.bounds)
        return means

    def build(self, table: Table) -> Steady:
        return Steady(table(self.n_arms, 0.0), self.noise, self.centres, self.spread, self.bounds == (0, 1))


class Gaussian(SteadyArms):
    """Normal rewards with deviation `sd`. Without `means`, each run draws its own from N(centre, spread²)."""

    def __init__(
        self, arms: Any = None, *, means: Any = None, sd: float = 1.0, centre: float = 0.0, spread: float = 1.0
    ) -> None:
        self.sd = real_number(sd, "sd", 0)
        super().__init__(arms, means, _Normal(self.sd), real_number(centre, "centre"), real_number(spread, "spread", 0))

    def build(self, table: Table) -> Steady:
        return super().build(table)._replace(noise=_Normal(real_number(self.sd, "sd", 0)))  # it may have been set since


class Bernoulli(SteadyArms):
    """Rewards of 0 or 1. Without `means`, each run draws its own from U(0, 1)."""

    bounds, sd = (0.0, 1.0), 0.5

    def __init__(self, arms: Any = None, *, means: Any = None) -> None:
        super().__init__(arms, means, _Coin(), 0.0, 1.0)


class Beta(SteadyArms):
    """Rewards from Beta(concentration × mean, concentration × (1 - mean)). Means are as for `Bernoulli`."""

    bounds, sd = (0.0, 1.0), 0.5

    def __init__(self, arms: Any = None, *, means: Any = None, concentration: float = 4.0) -> None:
        super().__init__(arms, means, _Beta(real_number(concentration, "concentration", 1e-100)), 0.0, 1.0)


class Empirical(SteadyArms):
    """Arms that resample observed rewards, given as one sequence per arm."""

    def __init__(self, rewards: Iterable[Any] | Mapping[Any, Any]) -> None:
        named = dict(rewards.items() if hasattr(rewards, "items") else enumerate(rewards))
        samples = [as_floats(sample, f"the rewards of arm {name!r}") for name, sample in named.items()]
        for name, sample in zip(named, samples, strict=True):
            if sample.ndim != 1 or len(sample) == 0 or not np.isfinite(sample).all():
                raise ModelError(
                    f"the rewards of arm {name!r} must be a list of at least one number, with no NaN or infinity"
                )
        means = self.checked_means([sample.mean() for sample in samples])
        noise = _Resampled(offsets(np.array([len(sample) for sample in samples])), np.concatenate(samples))
        super().__init__(None, means, noise, 0.0, 0.0)
        self.bounds, self.sd = (
            (noise.rewards.min(), noise.rewards.max()),
            max(float(sample.std()) for sample in samples),
        )
