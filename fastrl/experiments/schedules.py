"""Step sizes and exploration rates that change with time or with the number of visits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from fastrl.compilation.intrinsics import rarely, unfused
from fastrl.compilation.jit import cold, compiled
from fastrl.core.arrays import real_number
from fastrl.core.errors import ModelError

# The kinds of `Rate`. The two that are cheap to compute come first.
CONSTANT, SAMPLE_AVERAGE, _POWER, _EXPONENTIAL, _LINEAR = range(5)

_CLOCKS = ("time", "visits", "episode")
_BY_TIME, _BY_VISITS, _BY_EPISODE = range(len(_CLOCKS))


@compiled
class Rate(NamedTuple):
    """A number or a schedule, as kernels see it."""

    kind: int
    clock: int  # what it counts
    start: float
    end: float = 0.0  # the floor, or where a straight line stops
    pace: float = 0.0  # the power, or the factor per count
    scale: float = 1.0  # the unit of the count

    def counts_visits(self) -> bool:
        return self.clock == _BY_VISITS

    def limit(self) -> float:
        """What it tends to."""
        is_flat = self.kind == CONSTANT or (self.kind == _POWER and self.pace == 0)
        is_flat |= self.kind == _EXPONENTIAL and self.pace == 1
        return max(self.start, self.end) if is_flat else self.end

    def at(self, time: float, visits: float, episode: float) -> float:
        """All three count from 1."""
        if rarely(self.kind > SAMPLE_AVERAGE):
            if self.clock == _BY_TIME:
                count = time
            elif self.clock == _BY_VISITS:
                count = visits
            else:
                count = episode
            return _scheduled(self, count - 1.0)
        return self.start if self.kind == CONSTANT else 1 / visits


@cold
def _scheduled(rate: Rate, elapsed: float) -> float:
    if rate.kind == _LINEAR:
        return rate.start + unfused((rate.end - rate.start) * min(elapsed / rate.scale, 1.0))
    if rate.kind == _POWER:
        return max(rate.end, rate.start * math.pow(1 + elapsed / rate.scale, -rate.pace))
    return max(rate.end, rate.start * math.pow(rate.pace, elapsed))


class _Curve(NamedTuple):
    """The fields of a `Rate` that each schedule fills in its own way."""

    kind: int
    end: float
    pace: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Decay:
    """The schedule start / (1 + (n - 1) / scale) ** power, but at least `floor`.

    n counts from 1, `by` "time", "visits" or "episode". As a step size it meets the Robbins-Monro
    conditions for a power in (0.5, 1]. 1/√n and constants do not: their squares sum to infinity.

    >>> Decay(power=0.7, by="visits")  # 1 / n^0.7 at the n-th visit
    Decay(start=1.0, power=0.7, scale=1.0, floor=0.0, by='visits')
    """

    start: float = 1.0
    power: float = 1.0
    scale: float = 1.0
    floor: float = 0.0
    by: str = "time"

    def _curve(self) -> _Curve:
        power = real_number(self.power, "power", 0)
        scale = real_number(self.scale, "scale", 0, above=True)
        return _Curve(_POWER, self.floor, power, scale)


@dataclass(frozen=True)
class Exponential:
    """The schedule start * rate ** (n - 1), but at least `floor`.

    n counts from 1, `by` "time", "visits" or "episode".

    >>> Exponential(1.0, 0.99, floor=0.05, by="episode")  # 1% less in each episode, down to 0.05
    Exponential(start=1.0, rate=0.99, floor=0.05, by='episode')
    """

    start: float
    rate: float
    floor: float = 0.0
    by: str = "time"

    def _curve(self) -> _Curve:
        return _Curve(_EXPONENTIAL, self.floor, pace=real_number(self.rate, "rate", 0, 1, above=True))


@dataclass(frozen=True)
class Linear:
    """The schedule start + (end - start) * min((n - 1) / over, 1).

    n counts from 1, `by` "time", "visits" or "episode".

    >>> Linear(1.0, 0.1, over=1000)  # down to 0.1 in the first 1,000 steps, and then 0.1
    Linear(start=1.0, end=0.1, over=1000, by='time')
    """

    start: float
    end: float
    over: float
    by: str = "time"

    def _curve(self) -> _Curve:
        return _Curve(_LINEAR, self.end, scale=real_number(self.over, "over", 0, above=True))


Schedule: TypeAlias = float | Decay | Exponential | Linear


def as_rate(
    given: Any, name: str, most: float = 1.0, *, above: bool = False, clocks: tuple[str, ...] = _CLOCKS
) -> Rate:
    """Check a number or a schedule that must stay in [0, most], and start above 0 with `above`."""
    if not isinstance(given, Decay | Exponential | Linear):
        return Rate(CONSTANT, _BY_TIME, real_number(given, name, 0, most, above=above))
    if given.by not in clocks:
        raise ModelError(f"a schedule for {name} can go by {' or '.join(map(repr, clocks))}, not by {given.by!r}")
    curve = given._curve()
    start = real_number(given.start, name, 0, most, above=above)
    end = real_number(curve.end, f"the last {name}", 0, most)
    return Rate(curve.kind, _CLOCKS.index(given.by), start, end, curve.pace, curve.scale)


def as_step_size(given: Any, clocks: tuple[str, ...] = _CLOCKS) -> Rate:
    """None means sample averages."""
    if given is None:
        return Rate(SAMPLE_AVERAGE, _BY_VISITS, 1.0)
    return as_rate(given, "step_size", above=True, clocks=clocks)
