"""Arms whose means move."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.bandits.arms import Bernoulli, Beta, Gaussian, Steady, SteadyArms
from fastrl.bandits.protocol import Arms, Table
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, real_number, whole_number
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Stream


@compiled
class _Walk(NamedTuple):
    sd: float

    def move(self, base: Steady, run: int, step: int, rng: Stream) -> bool:
        for arm in range(len(base.means)):
            mean = base.means[arm, run] + self.sd * rng.normal()
            base.means[arm, run] = 1 - abs(1 - mean % 2) if base.uniform and not 0 <= mean <= 1 else mean
        return True


@compiled
class _Switch(NamedTuple):
    every: int
    probability: float
    phases: Floats

    def move(self, base: Steady, run: int, step: int, rng: Stream) -> bool:
        if not (step % self.every == 0 if self.every else rng.random() < self.probability):
            return False
        if len(self.phases):
            for arm in range(len(base.means)):
                base.means[arm, run] = self.phases[step // self.every % len(self.phases), arm]
        elif base.spread:
            base.draw(run, rng)
        else:
            for arm in range(1, len(base.means)):
                other = rng.integers(arm + 1)
                base.means[arm, run], base.means[other, run] = base.means[other, run], base.means[arm, run]
        return True


@compiled
class _Moving(NamedTuple):
    means: Floats
    base: Steady
    motion: Any

    def draw(self, run: int, rng: Stream) -> None:
        self.base.draw(run, rng)

    def advance(self, run: int, step: int, rng: Stream) -> bool:
        return self.motion.move(self.base, run, step, rng)

    def pull(self, run: int, arm: int, bits: int, rng: Stream) -> float:
        return self.base.pull(run, arm, bits, rng)


class _Changing(Arms):
    motion: Any

    def __init__(self, arms: SteadyArms) -> None:
        if not isinstance(arms, Gaussian | Bernoulli | Beta):
            raise ModelError(f"{type(self).__name__} takes Gaussian, Bernoulli or Beta arms, not {arms!r}")
        self.base, self.n_arms, self.bounds, self.sd = arms, arms.n_arms, arms.bounds, arms.sd

    def build(self, table: Table) -> _Moving:
        base = self.base.build(table)
        return _Moving(base.means, base, self.motion)


class Drifting(_Changing):
    """After each step, every mean of `arms` gains N(0, sd²). Means in [0, 1] are reflected at the ends."""

    def __init__(self, arms: SteadyArms, sd: float = 0.01) -> None:
        super().__init__(arms)
        self.motion = _Walk(real_number(sd, "sd", 0))


class Switching(_Changing):
    """The means of `arms` change abruptly, `every` so many steps or with a `probability` after each step.

    Drawn means are drawn again, and fixed ones are shuffled. With `then`, a list of lists of means,
    fixed means go through those in turn, and then start over.
    """

    def __init__(
        self, arms: SteadyArms, every: int | None = None, *, probability: float | None = None, then: Any = ()
    ) -> None:
        super().__init__(arms)
        if (every is None) == (probability is None):
            raise ModelError("Switching takes either every= or probability=")
        phases = [arms.checked_means(means) for means in then]
        if phases and (every is None or arms.spread or any(len(means) != arms.n_arms for means in phases)):
            raise ModelError(f"then= needs every=, arms with fixed means, and {arms.n_arms} means in each of its lists")
        table = np.array([arms.centres, *phases]) if phases else np.empty((0, 0))
        period = 0 if every is None else whole_number(every, "every")
        self.motion = _Switch(period, real_number(probability or 0, "probability", 0, 1), table)
