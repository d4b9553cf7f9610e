"""Arms whose means move: steady arms, and a motion that changes their means after each step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastrl.bandits.arms import Bernoulli, Beta, Gaussian, SteadyArms, SteadyState
from fastrl.bandits.protocol import Allocator, Arms, Pulls
from fastrl.compilation.intrinsics import unfused
from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, real_number, whole_number
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Runs, Stream


class _Motion(Protocol):
    def move(self, base: SteadyState, run: int, step: int, rng: Stream) -> bool:
        """Returns whether the means changed."""


@compiled
class _RandomWalk(NamedTuple):
    sd: float

    def move(self, base: SteadyState, run: int, step: int, rng: Stream) -> bool:
        for arm in range(len(base.means)):
            mean = base.means[arm, run] + unfused(self.sd * rng.normal())
            if base.in_unit_interval and not 0 <= mean <= 1:
                mean = 1 - abs(1 - mean % 2)  # reflected at 0 and 1, as often as it takes
            base.means[arm, run] = mean
        return True


@compiled
class _Switches(NamedTuple):
    period: int  # 0 if they come at random
    probability: float
    phases: Floats  # means by phase and arm, or empty

    def move(self, base: SteadyState, run: int, step: int, rng: Stream) -> bool:
        is_due = step % self.period == 0 if self.period else rng.random() < self.probability
        if not is_due:
            return False
        means = base.means
        if len(self.phases):
            phase = step // self.period % len(self.phases)
            for arm in range(len(means)):
                means[arm, run] = self.phases[phase, arm]
        elif base.spread:
            base.draw(run, rng)
        else:  # Fisher and Yates's shuffle
            for arm in range(1, len(means)):
                other = rng.integers(arm + 1)
                means[arm, run], means[other, run] = means[other, run], means[arm, run]
        return True


@compiled
class _MovingState(NamedTuple):
    means: Floats  # those of `base`
    contexts: Floats
    base: SteadyState
    motion: _Motion

    def draw(self, run: int, rng: Stream) -> None:
        self.base.draw(run, rng)

    def pull(self, pulls: Pulls, means: Floats, runs: Runs) -> None:
        self.base.pull(pulls, means, runs)

    def advance(self, step: int, runs: Runs) -> bool:
        have_changed = False
        for run in range(runs.first, runs.last):
            have_changed |= self.motion.move(self.base, run, step, runs.rng(run))
        return have_changed


class _ChangingArms(Arms):
    motion: _Motion

    def __init__(self, arms: SteadyArms) -> None:
        if not isinstance(arms, Gaussian | Bernoulli | Beta):
            raise ModelError(f"{type(self).__name__} takes Gaussian, Bernoulli or Beta arms, not {arms!r}")
        self.base = arms
        self.n_arms = arms.n_arms
        self.bounds = arms.bounds
        self.sd = arms.sd

    def build(self, allocate: Allocator) -> _MovingState:
        base = self.base.build(allocate)
        return _MovingState(base.means, base.contexts, base, self.motion)


class Drifting(_ChangingArms):
    """Arms whose means take independent random walks, as in Sutton and Barto's exercise 2.5.

    Args:
        arms: `Gaussian`, `Bernoulli` or `Beta` arms, which give the first means and the rewards.
        sd: After each step, every mean gains N(0, sd²). Means in [0, 1] are reflected at the ends.

    A constant step size follows the drift better than sample averages do:

    >>> from fastrl import bandits
    >>> arms = bandits.Drifting(bandits.Gaussian(10), sd=0.1)
    >>> agents = [bandits.EpsilonGreedy(), bandits.EpsilonGreedy(step_size=0.3)]
    >>> averaging, tracking = bandits.compare(arms, agents, runs=200).values()
    >>> print(tracking.regret[-1] < averaging.regret[-1])
    True
    """

    def __init__(self, arms: SteadyArms, sd: float = 0.01) -> None:
        super().__init__(arms)
        self.motion = _RandomWalk(real_number(sd, "sd", 0))


class Switching(_ChangingArms):
    """Arms whose means change abruptly. Drawn means are drawn again, and given ones are shuffled.

    Args:
        arms: `Gaussian`, `Bernoulli` or `Beta` arms, which give the first means and the rewards.
        every: Switch after this many steps,
        probability: or else with this chance after each step.
        then: Lists of means to go through in turn, in place of shuffling, before starting over.

    >>> from fastrl import bandits
    >>> arms = bandits.Switching(bandits.Gaussian(means=[1], sd=0), every=2, then=[[5]])
    >>> bandits.simulate(arms, bandits.Greedy(), runs=1, steps=6).mean_reward
    array([1., 1., 5., 5., 1., 1.])
    """

    def __init__(
        self,
        arms: SteadyArms,
        every: int | None = None,
        *,
        probability: float | None = None,
        then: Iterable[ArrayLike] = (),
    ) -> None:
        super().__init__(arms)
        if (every is None) == (probability is None):
            raise ModelError("Switching takes either every= or probability=")
        later = [arms.checked_means(means) for means in then]
        if later and (every is None or arms.spread or any(len(means) != arms.n_arms for means in later)):
            raise ModelError(f"then= needs every=, arms with fixed means, and {arms.n_arms} means in each of its lists")
        phases = np.array([arms.centres, *later]) if later else np.empty((0, 0))
        period = 0 if every is None else whole_number(every, "every")
        self.motion = _Switches(period, real_number(probability or 0, "probability", 0, 1), phases)
