"""Upper confidence bounds (Auer, Cesa-Bianchi and Fischer, 2002; Sutton and Barto, section 2.7).

    bound(a) = Q(a) + c √(ln t / N(a)) = Q(a) + level × width(a)

The level c √(ln t) is shared by all arms and runs, and the width 1 / √N(a) changes only when N(a)
does. The discounted and sliding-window forms (Garivier and Moulines, 2011) differ only in their
*memory*: which pulls count towards Q, N and t.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastrl.bandits.estimates import Estimates, new_estimates
from fastrl.bandits.protocol import BY_TIME_OR_VISITS, PER_RUN, Agent, Allocator, Arms, Feedback, Pulls
from fastrl.compilation.intrinsics import rarely, unfused
from fastrl.compilation.jit import cold, compiled, inline
from fastrl.core.arrays import Floats, Ints, real_number, signed, unsigned, whole_number
from fastrl.experiments.random import Runs, Stream
from fastrl.experiments.schedules import Schedule, as_step_size

# An arm with N = 0 beats every other, even where c is 0: these two multiply to 1e150.
_UNTRIED_WIDTH = 1e300
_LEAST_LEVEL = 1e-150
_LEAST_RUNS_TO_VECTORISE = 16
_ARMS_IN_A_PASS = 3


@dataclass(frozen=True)
class UCB(Agent):
    """Pull the arm with the highest Q(a) + c √(ln t / N(a)). Untried arms come first, in random order.

    Q(a) is the arm's estimate, N(a) the number of its pulls, and t the step.

    Args:
        c: The weight of exploration, in the units of a reward.
        step_size: None for sample averages, a number, or a schedule by time or by visits.

    >>> from fastrl import bandits
    >>> bandits.simulate(bandits.Gaussian(means=[0, 1], sd=0), bandits.UCB(c=2), runs=1).pulls
    array([[ 21, 979]])
    """

    c: float = 2.0
    step_size: Schedule | None = None

    def __post_init__(self) -> None:
        real_number(self.c, "c", 0)
        as_step_size(self.step_size, BY_TIME_OR_VISITS)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _UCBState:
        memory = _FullMemory(new_estimates(arms, allocate, self.step_size))
        return _new_state(memory, self.c, arms, allocate)


@dataclass(frozen=True)
class DiscountedUCB(Agent):
    """`UCB` for arms that change: a pull counts for discount^age, in Q, N and t alike.

    Args:
        discount: In (0, 1]. The agent remembers about 1 / (1 - discount) pulls.
        c: As for `UCB`.

    It keeps returning to a bad arm, in case that has improved:

    >>> from fastrl import bandits
    >>> arms = bandits.Beta(means=[0.2, 0.8])
    >>> result = bandits.simulate(arms, bandits.DiscountedUCB(0.9), runs=100)
    >>> print(result.optimal_fraction[-100:].mean().round(1))
    0.8
    """

    discount: float = 0.99
    c: float = 1.0

    def __post_init__(self) -> None:
        real_number(self.discount, "discount", 0, 1, above=True)
        real_number(self.c, "c", 0)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _UCBState:
        memory = _FadingMemory(new_estimates(arms, allocate), float(self.discount))
        return _new_state(memory, self.c, arms, allocate)


@dataclass(frozen=True)
class SlidingWindowUCB(Agent):
    """`UCB` for arms that change: Q and N count only the last `window` pulls, and t is at most `window`.

    Args:
        window: How many pulls to remember.
        c: As for `UCB`.

    With c = 0, it pulls a bad arm only when that has dropped out of the window:

    >>> from fastrl import bandits
    >>> arms = bandits.Beta(means=[0.2, 0.8], concentration=1e9)
    >>> bandits.simulate(arms, bandits.SlidingWindowUCB(9, c=0), runs=1, steps=100).pulls
    array([[10, 90]])
    """

    window: int = 200
    c: float = 1.0

    def __post_init__(self) -> None:
        whole_number(self.window, "window")
        real_number(self.c, "c", 0)

    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> _UCBState:
        window = int(self.window)
        memory = _WindowMemory(new_estimates(arms, allocate), arms=allocate(window, 0), rewards=allocate(window, 0.0))
        return _new_state(memory, self.c, arms, allocate)


class _Memory(Protocol):
    @property
    def estimates(self) -> Estimates: ...

    def effective_time(self, step: int) -> float:
        """The t of the bound."""

    def forget(self, widths: Floats, pulls: Pulls, run: int) -> None:
        """Make room for a pull, and bring the widths of the other arms up to date."""


@inline
def _width(count: float) -> float:
    return 1 / math.sqrt(count) if count > 0 else _UNTRIED_WIDTH


@compiled
class _FullMemory(NamedTuple):
    estimates: Estimates

    def effective_time(self, step: int) -> float:
        return float(step)

    def forget(self, widths: Floats, pulls: Pulls, run: int) -> None:
        pass


@compiled
class _FadingMemory(NamedTuple):
    estimates: Estimates
    discount: float

    def effective_time(self, step: int) -> float:
        if self.discount < 1:
            return (1 - math.pow(self.discount, step)) / (1 - self.discount)
        return float(step)

    def forget(self, widths: Floats, pulls: Pulls, run: int) -> None:
        """An arm's rewards all fade alike, so fading changes N and leaves Q."""
        counts = self.estimates.counts
        for arm in range(len(counts)):
            counts[arm, run] *= self.discount
            widths[arm, run] = _width(counts[arm, run])


@compiled
class _WindowMemory(NamedTuple):
    estimates: Estimates
    arms: Ints  # the pulls in the window, in a ring by step
    rewards: Floats

    def effective_time(self, step: int) -> float:
        return float(min(step, len(self.arms)))

    def forget(self, widths: Floats, pulls: Pulls, run: int) -> None:
        values = self.estimates.values
        counts = self.estimates.counts
        slot = pulls.step % len(self.arms)
        if pulls.step > len(self.arms):  # take the oldest pull out of its arm's average
            oldest = self.arms[slot, run]
            counts[oldest, run] -= 1
            if counts[oldest, run]:
                values[oldest, run] += (values[oldest, run] - self.rewards[slot, run]) / counts[oldest, run]
            widths[oldest, run] = _width(counts[oldest, run])
        self.arms[slot, run] = pulls.arms[run]
        self.rewards[slot, run] = pulls.rewards[run]


def _new_state(memory: _Memory, c: float, arms: Arms, allocate: Allocator) -> _UCBState:
    return _UCBState(
        memory,
        values=memory.estimates.values,
        widths=allocate(arms.n_arms, _UNTRIED_WIDTH),
        c=float(c),
        best=allocate(PER_RUN, 0.0),
        second=allocate(PER_RUN, 0.0),
        opening_order=allocate(arms.n_arms, 0),
        logarithms=np.empty(0),
    )


def with_host_logarithms(agent: Any, steps: int) -> _UCBState:
    """For the state of a `UCB` on a GPU, whose own logarithm may differ in the last bit, and so decide a tie."""
    return agent._replace(logarithms=np.fromiter(map(math.log, range(1, steps + 1)), np.float64, steps))


@compiled
class _UCBState(NamedTuple):
    """The two highest bounds of many runs are found at once. A run is scanned alone while those are equal."""

    memory: _Memory
    values: Floats  # Q, as in the memory's estimates
    widths: Floats
    c: float
    best: Floats
    second: Floats
    opening_order: Ints  # in which the arms are first tried
    logarithms: Floats  # of each step from 1, or empty

    def reset(self, run: int, rng: Stream) -> None:
        """Fisher and Yates's shuffle, inside out."""
        for arm in range(len(self.opening_order)):
            other = rng.integers(arm + 1)
            self.opening_order[arm, run] = self.opening_order[other, run]
            self.opening_order[other, run] = arm

    def choose(self, step: int, arms: Ints, runs: Runs) -> None:
        if step <= len(self.opening_order):
            for run in range(runs.first, runs.last):
                arms[run] = self.opening_order[step - 1, run]
            return
        time = self.memory.effective_time(step)
        logarithm = self.logarithms[step - 1] if len(self.logarithms) else math.log(time)
        level = max(self.c * math.sqrt(logarithm), _LEAST_LEVEL)
        is_vectorised = runs.last - runs.first >= _LEAST_RUNS_TO_VECTORISE
        if is_vectorised and self.find_leaders(level, arms, runs) == 0:
            return
        for run in range(runs.first, runs.last):
            if self.best[run] == self.second[run]:
                arms[run] = _scan_bounds(self, run, level, runs.rng(run))

    def find_leaders(self, level: float, leaders: Ints, runs: Runs) -> int:
        """Returns how many runs have a tie. A pass takes several arms, which saves storing what it has found."""
        n_arms = len(self.values)
        for run in range(runs.first, runs.last):
            self.best[run] = self.values[0, run] + level * self.widths[0, run]
            self.second[run] = -math.inf
            leaders[run] = 0
        for first_arm in range(1, n_arms, _ARMS_IN_A_PASS):
            for run in range(runs.first, runs.last):
                best = self.best[run]
                second = self.second[run]
                leader = leaders[run]
                for later in range(_ARMS_IN_A_PASS):
                    arm = unsigned(min(first_arm + later, n_arms - 1))
                    is_new = first_arm + later < n_arms
                    bound = self.values[arm, run] + level * self.widths[arm, run] + (0.0 if is_new else -math.inf)
                    second = max(second, min(bound, best))
                    leader = arm if bound > best else leader
                    best = max(best, bound)
                self.best[run] = best
                self.second[run] = second
                leaders[run] = leader
        ties = 0
        for run in range(runs.first, runs.last):
            ties += self.best[run] == self.second[run]
        return ties

    def update(self, pulls: Pulls, runs: Runs) -> None:
        estimates = self.memory.estimates
        for run in range(runs.first, runs.last):
            self.memory.forget(self.widths, pulls, run)
        estimates.learn(pulls, runs)
        widths = runs.scratch[0]
        for run in range(runs.first, runs.last):
            widths[run] = 1 / math.sqrt(estimates.latest_counts[run])
        for run in range(runs.first, runs.last):
            self.widths.flat[pulls.cells[run]] = widths[run]

    def estimate(self, run: int, arm: int) -> float:
        return self.values[arm, run]


@cold
def _scan_bounds(agent: _UCBState, run: int, level: float, rng: Stream) -> int:
    """`random_argmax` of one run's bounds, without storing them."""
    values = agent.values
    widths = agent.widths
    best = -math.inf
    choice = 0
    ties = 0
    arm = unsigned(0)
    one = unsigned(agent.c >= 0)  # LLVM cannot tell that it is 1, and so leaves the loop as it is
    while arm < unsigned(len(values)):
        bound = values[arm, run] + unfused(level * widths[arm, run])
        if rarely(bound >= best):
            if bound > best:
                best = bound
                choice = signed(arm)
                ties = 0
            ties += 1
        arm += one

    ties_to_pass = rng.integers(ties) if ties > 1 else 0
    while ties_to_pass and choice + 1 < len(values):
        choice += 1
        bound = values[choice, run] + unfused(level * widths[choice, run])
        ties_to_pass -= bound == best  # with no branch to mispredict
    return choice
