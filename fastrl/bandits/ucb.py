"""Agents that pull the arm with the highest upper confidence bound. Untried arms come first."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastrl.bandits.estimates import Estimates, new_estimates
from fastrl.bandits.protocol import BY_TIME_OR_VISITS, Agent, Arms, Table, require_unit_rewards
from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled, inline
from fastrl.core.arrays import Floats, Ints, real_number, signed, unsigned, whole_number
from fastrl.experiments.random import Stream, random_argmax
from fastrl.experiments.schedules import Schedule, as_step_size

_UNTRIED = 1e300  # a width that beats every estimate, however small the level


@compiled
class _Bounds(NamedTuple):
    """The bound of an arm is values + level × widths. `memory` says which pulls count towards them."""

    memory: Any
    values: Floats
    widths: Floats  # 1 / √count
    c: float
    best: Floats
    second: Floats
    leader: Floats
    openings: Ints  # the order in which arms are first tried

    def reset(self, run: int, rng: Stream) -> None:
        for arm in range(len(self.openings)):
            other = rng.integers(arm + 1)
            self.openings[arm, run] = self.openings[other, run]
            self.openings[other, run] = arm

    def plan(self, step: int, first: int, last: int) -> float:
        """Returns the level, or minus the step while arms are first being tried."""
        if step <= len(self.openings):
            return -float(step)
        level = max(self.c * math.sqrt(math.log(self.memory.horizon(step))), 1e-150)
        if last - first < 16:  # too few to vectorise, so leave them all looking tied
            return level
        best, second, leader = self.best, self.second, self.leader
        for run in range(unsigned(first), unsigned(last)):
            best[run], second[run] = -math.inf, -math.inf
        for arm in range(len(self.values)):
            for run in range(unsigned(first), unsigned(last)):  # adding 0.0 keeps LLVM from slow masked stores
                score, held, led = self.values[arm, run] + level * self.widths[arm, run], best[run], leader[run]
                second[run] = max(second[run], min(score, held)) + 0.0
                best[run], leader[run] = (
                    (score if score > held else held) + 0.0,
                    (float(arm) if score > held else led) + 0.0,
                )
        return level

    def choose(self, run: int, level: float, bits: int, rng: Stream) -> int:
        if level < 0:
            return self.openings[signed(-level) - 1, run]
        if rarely(self.best[run] == self.second[run]):
            return _scan(self, run, level, rng)
        return signed(self.leader[run])

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        self.memory.note(self.widths, run, step, arm, reward)

    def estimate(self, run: int, arm: int) -> float:
        return self.values[arm, run]


@cold
def _scan(agent: _Bounds, run: int, level: float, rng: Stream) -> int:
    """`random_argmax` of one run's bounds, without storing them."""
    values, widths, best, choice, ties = agent.values, agent.widths, -math.inf, 0, 0
    arm, step = unsigned(0), unsigned(agent.c >= 0)  # 1, but LLVM cannot tell, and so leaves the loop as it is
    while arm < unsigned(len(values)):
        score = values[arm, run] + level * widths[arm, run]
        if rarely(score >= best):
            if score > best:
                best, choice, ties = score, signed(arm), 0
            ties += 1
        arm += step
    remaining = rng.integers(ties) if ties > 1 else 0
    while remaining and choice + 1 < len(values):
        choice += 1
        remaining -= values[choice, run] + level * widths[choice, run] == best
    return choice


@inline
def _width(count: float) -> float:
    return 1 / math.sqrt(count) if count > 0 else _UNTRIED


@compiled
class _Everything(NamedTuple):
    estimates: Estimates

    def horizon(self, step: int) -> float:
        return float(step)

    def note(self, widths: Floats, run: int, step: int, arm: int, reward: float) -> None:
        self.estimates.learn(run, step, arm, reward)
        widths[arm, run] = 1 / math.sqrt(self.estimates.counts[arm, run])


@compiled
class _Fading(NamedTuple):
    estimates: Estimates
    discount: float

    def horizon(self, step: int) -> float:
        return (1 - math.pow(self.discount, step)) / (1 - self.discount) if self.discount < 1 else float(step)

    def note(self, widths: Floats, run: int, step: int, arm: int, reward: float) -> None:
        counts = self.estimates.counts
        for other in range(len(counts)):
            counts[other, run] *= self.discount
            widths[other, run] = _width(counts[other, run])
        self.estimates.learn(run, step, arm, reward)
        widths[arm, run] = _width(counts[arm, run])


@compiled
class _Window(NamedTuple):
    estimates: Estimates
    arms: Ints
    rewards: Floats

    def horizon(self, step: int) -> float:
        return float(min(step, len(self.arms)))

    def note(self, widths: Floats, run: int, step: int, arm: int, reward: float) -> None:
        values, counts, slot = self.estimates.values, self.estimates.counts, step % len(self.arms)
        if step > len(self.arms):
            old = self.arms[slot, run]
            counts[old, run] -= 1
            if counts[old, run]:
                values[old, run] += (values[old, run] - self.rewards[slot, run]) / counts[old, run]
            widths[old, run] = _width(counts[old, run])
        self.arms[slot, run], self.rewards[slot, run] = arm, reward
        self.estimates.learn(run, step, arm, reward)
        widths[arm, run] = _width(counts[arm, run])


def _bounds(memory: Any, c: float, arms: Arms, table: Table) -> _Bounds:
    best, second, leader = (table(None, 0.0) for _ in range(3))
    return _Bounds(
        memory,
        memory.estimates.values,
        table(arms.n_arms, _UNTRIED),
        float(c),
        best,
        second,
        leader,
        table(arms.n_arms, 0),
    )


@dataclass(frozen=True)
class UCB(Agent):
    """Q + c √(ln t / N). `step_size` is as for `EpsilonGreedy`."""

    c: float = 2.0
    step_size: Schedule | None = None

    def __post_init__(self) -> None:
        real_number(self.c, "c", 0)
        as_step_size(self.step_size, BY_TIME_OR_VISITS)

    def build(self, arms: Arms, table: Table) -> _Bounds:
        return _bounds(_Everything(new_estimates(arms, table, self.step_size)), self.c, arms, table)


@dataclass(frozen=True)
class DiscountedUCB(Agent):
    """`UCB` in which a pull counts for `discount` to the power of its age, in Q, N and t alike."""

    discount: float = 0.99
    c: float = 1.0

    def __post_init__(self) -> None:
        real_number(self.discount, "discount", 0, 1, above=True)
        real_number(self.c, "c", 0)

    def build(self, arms: Arms, table: Table) -> _Bounds:
        return _bounds(_Fading(new_estimates(arms, table), float(self.discount)), self.c, arms, table)


@dataclass(frozen=True)
class SlidingWindowUCB(Agent):
    """`UCB` on the last `window` pulls."""

    window: int = 200
    c: float = 1.0

    def __post_init__(self) -> None:
        whole_number(self.window, "window")
        real_number(self.c, "c", 0)

    def build(self, arms: Arms, table: Table) -> _Bounds:
        memory = _Window(new_estimates(arms, table), table(int(self.window), 0), table(int(self.window), 0.0))
        return _bounds(memory, self.c, arms, table)


@inline
def _divergence(p: float, q: float) -> float:
    return (p * math.log(p / q) if p > 0 else 0.0) + ((1 - p) * math.log((1 - p) / (1 - q)) if p < 1 else 0.0)


@cold
def kl_bound(mean: float, radius: float) -> float:
    """The largest q with KL(mean, q) ≤ radius. The divergence is convex, so Newton's steps come down to it."""
    if mean >= 1 or radius <= 0:
        return mean
    q = min(mean + math.sqrt(radius / 2), 1 - (1 - mean) * math.exp(-radius / (1 - mean) - 1), 1 - 2.0**-53)
    while q > mean:
        fall = (_divergence(mean, q) - radius) * q * (1 - q) / (q - mean)
        if not fall > 1e-12 * (1 - q) or q - fall == q:
            break
        q -= fall
    return q


@compiled
class _KLUCB(NamedTuple):
    estimates: Estimates
    c: float
    scores: Floats
    leader: Ints

    def reset(self, run: int, rng: Stream) -> None:
        pass

    def plan(self, step: int, first: int, last: int) -> float:
        return math.log(step) + self.c * math.log(max(math.log(step), 1.0))

    def choose(self, run: int, level: float, bits: int, rng: Stream) -> int:
        values, counts, scores, best = (
            self.estimates.values[:, run],
            self.estimates.counts[:, run],
            self.scores[:, run],
            0.0,
        )
        for turn in range(len(values)):  # from the last leader, so that one divergence rules most others out
            arm = (self.leader[run] + turn) % len(values)
            if counts[arm] == 0:
                scores[arm] = 2.0
            elif best > 1 or (best > values[arm] and counts[arm] * _divergence(values[arm], best) > 1.000001 * level):
                scores[arm] = 0.0
            else:
                scores[arm] = kl_bound(values[arm], level / counts[arm])
            best = max(best, scores[arm])
        self.leader[run] = leader = random_argmax(scores, rng)
        return leader

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream) -> None:
        self.estimates.learn(run, step, arm, reward)

    def estimate(self, run: int, arm: int) -> float:
        return self.estimates.values[arm, run]


@dataclass(frozen=True)
class KLUCB(Agent):
    """The largest q with N × KL(Q, q) ≤ ln t + c ln ln t, for rewards in [0, 1]."""

    c: float = 0.0

    def __post_init__(self) -> None:
        real_number(self.c, "c", 0)

    def check(self, arms: Arms) -> None:
        require_unit_rewards(self, arms)

    def build(self, arms: Arms, table: Table) -> _KLUCB:
        return _KLUCB(new_estimates(arms, table), float(self.c), table(arms.n_arms, 0.0), table(None, 0))
