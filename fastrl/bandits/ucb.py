"""Upper confidence bounds (Auer, Cesa-Bianchi and Fischer, 2002; Sutton and Barto, section 2.7).

    bound(a) = Q(a) + c √(ln t / N(a)) = Q(a) + level × width(a)

The level c √(ln t) is shared by all arms and runs, and the width 1 / √N(a) changes only when N(a)
does. The discounted and sliding-window forms (Garivier and Moulines, 2011) differ only in their
*memory*: which pulls count towards Q, N and t.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fastrl.bandits.estimates import Estimates, new_estimates
from fastrl.bandits.protocol import BY_TIME_OR_VISITS, PER_RUN, Agent, Allocator, Arms, Feedback
from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled, inline
from fastrl.core.arrays import Floats, Ints, real_number, signed, unsigned, whole_number
from fastrl.experiments.random import Generators, Stream
from fastrl.experiments.schedules import Schedule, as_step_size

# An arm with N = 0 beats every other, even where c is 0: these two multiply to 1e150.
_UNTRIED_WIDTH = 1e300
_LEAST_LEVEL = 1e-150
_LEAST_RUNS_TO_VECTORISE = 16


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

    def remember(self, widths: Floats, run: int, step: int, arm: int, reward: float) -> None:
        """Take in a pull, and bring the widths up to date."""


@inline
def _width(count: float) -> float:
    return 1 / math.sqrt(count) if count > 0 else _UNTRIED_WIDTH


@compiled
class _FullMemory(NamedTuple):
    estimates: Estimates

    def effective_time(self, step: int) -> float:
        return float(step)

    def remember(self, widths: Floats, run: int, step: int, arm: int, reward: float) -> None:
        self.estimates.learn(run, step, arm, reward)
        widths[arm, run] = 1 / math.sqrt(self.estimates.counts[arm, run])


@compiled
class _FadingMemory(NamedTuple):
    estimates: Estimates
    discount: float

    def effective_time(self, step: int) -> float:
        if self.discount < 1:
            return (1 - math.pow(self.discount, step)) / (1 - self.discount)
        return float(step)

    def remember(self, widths: Floats, run: int, step: int, arm: int, reward: float) -> None:
        """An arm's rewards all fade alike, so fading changes N and leaves Q."""
        counts = self.estimates.counts
        for other in range(len(counts)):
            counts[other, run] *= self.discount
            widths[other, run] = _width(counts[other, run])
        self.estimates.learn(run, step, arm, reward)
        widths[arm, run] = _width(counts[arm, run])


@compiled
class _WindowMemory(NamedTuple):
    estimates: Estimates
    arms: Ints  # the pulls in the window, in a ring by step
    rewards: Floats

    def effective_time(self, step: int) -> float:
        return float(min(step, len(self.arms)))

    def remember(self, widths: Floats, run: int, step: int, arm: int, reward: float) -> None:
        values = self.estimates.values
        counts = self.estimates.counts
        slot = step % len(self.arms)
        if step > len(self.arms):  # take the oldest pull out of its arm's average
            oldest = self.arms[slot, run]
            counts[oldest, run] -= 1
            if counts[oldest, run]:
                values[oldest, run] += (values[oldest, run] - self.rewards[slot, run]) / counts[oldest, run]
            widths[oldest, run] = _width(counts[oldest, run])
        self.arms[slot, run] = arm
        self.rewards[slot, run] = reward
        self.estimates.learn(run, step, arm, reward)
        widths[arm, run] = _width(counts[arm, run])


def _new_state(memory: _Memory, c: float, arms: Arms, allocate: Allocator) -> _UCBState:
    return _UCBState(
        memory,
        values=memory.estimates.values,
        widths=allocate(arms.n_arms, _UNTRIED_WIDTH),
        c=float(c),
        best=allocate(PER_RUN, 0.0),
        second=allocate(PER_RUN, 0.0),
        leader=allocate(PER_RUN, 0.0),
        opening_order=allocate(arms.n_arms, 0),
    )


@compiled
class _UCBState(NamedTuple):
    """`plan` finds the two highest bounds of all runs at once. Only a run with a tie is scanned alone."""

    memory: _Memory
    values: Floats  # Q, as in the memory's estimates
    widths: Floats
    c: float
    best: Floats
    second: Floats
    leader: Floats  # the arm of `best`, as a float so that it shares vectors with the bounds
    opening_order: Ints  # in which the arms are first tried

    def reset(self, run: int, rng: Stream) -> None:
        """Fisher and Yates's shuffle, inside out."""
        for arm in range(len(self.opening_order)):
            other = rng.integers(arm + 1)
            self.opening_order[arm, run] = self.opening_order[other, run]
            self.opening_order[other, run] = arm

    def plan(self, step: int, first: int, last: int, generators: Generators) -> float:
        """Returns the level, or minus the step while the arms are first being tried."""
        if step <= len(self.opening_order):
            return -float(step)
        level = max(self.c * math.sqrt(math.log(self.memory.effective_time(step))), _LEAST_LEVEL)
        if last - first < _LEAST_RUNS_TO_VECTORISE:  # `best` and `second` stay equal, so each run is scanned
            return level

        best = self.best
        second = self.second
        leader = self.leader
        for run in range(unsigned(first), unsigned(last)):
            best[run] = -math.inf
            second[run] = -math.inf
        for arm in range(len(self.values)):
            for run in range(unsigned(first), unsigned(last)):
                bound = self.values[arm, run] + level * self.widths[arm, run]
                old_best = best[run]
                old_leader = leader[run]
                # Adding 0.0 keeps LLVM from turning these into masked stores, which are slow.
                second[run] = max(second[run], min(bound, old_best)) + 0.0
                new_best = (bound if bound > old_best else old_best) + 0.0
                new_leader = (float(arm) if bound > old_best else old_leader) + 0.0
                best[run] = new_best
                leader[run] = new_leader
        return level

    def choose(self, run: int, level: float, rng: Stream) -> int:
        if level < 0:
            step = signed(-level)
            return self.opening_order[step - 1, run]
        if rarely(self.best[run] == self.second[run]):
            return _scan_bounds(self, run, level, rng)
        return signed(self.leader[run])

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        self.memory.remember(self.widths, run, step, arm, reward)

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
        bound = values[arm, run] + level * widths[arm, run]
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
        ties_to_pass -= values[choice, run] + level * widths[choice, run] == best  # with no branch to mispredict
    return choice
