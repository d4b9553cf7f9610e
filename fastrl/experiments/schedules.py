"""Step sizes and exploration rates that change with time or with the number of visits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled
from fastrl.core.arrays import real_number
from fastrl.core.errors import ModelError

_CONSTANT, _AVERAGE, _POWER, _EXPONENTIAL, _LINEAR = range(5)
_CLOCKS = ("time", "visits", "episode")


@compiled
class Rate(NamedTuple):
    """A schedule as kernels see it."""

    kind: int
    clock: int
    start: float
    end: float = 0.0
    pace: float = 0.0
    scale: float = 1.0

    def counts_visits(self) -> bool:
        return self.clock == 1

    def at(self, time: float, visits: float, episode: float) -> float:
        """All three count from 1."""
        if rarely(self.kind > _AVERAGE):
            return _scheduled(self, (time if self.clock == 0 else visits if self.clock == 1 else episode) - 1.0)
        return self.start if self.kind == _CONSTANT else 1 / visits


@cold
def _scheduled(rate: Rate, elapsed: float) -> float:
    if rate.kind == _LINEAR:
        return rate.start + (rate.end - rate.start) * min(elapsed / rate.scale, 1.0)
    fall = math.pow(1 + elapsed / rate.scale, -rate.pace) if rate.kind == _POWER else math.pow(rate.pace, elapsed)
    return max(rate.end, rate.start * fall)


@dataclass(frozen=True)
class Decay:
    """start / (1 + (n - 1) / scale) ** power, but at least `floor`. n counts `by` "time", "visits" or "episode".

    As a step size it meets the Robbins-Monro conditions for a power in (0.5, 1]. 1/√n and constants
    do not, because their squares sum to infinity.
    """

    start: float = 1.0
    power: float = 1.0
    scale: float = 1.0
    floor: float = 0.0
    by: str = "time"

    def _shape(self) -> tuple[int, float, float, float]:
        return _POWER, self.floor, real_number(self.power, "power", 0), real_number(self.scale, "scale", 0, above=True)


@dataclass(frozen=True)
class Exponential:
    """start * rate ** (n - 1), but at least `floor`."""

    start: float
    rate: float
    floor: float = 0.0
    by: str = "time"

    def _shape(self) -> tuple[int, float, float, float]:
        return _EXPONENTIAL, self.floor, real_number(self.rate, "rate", 0, 1, above=True), 1.0


@dataclass(frozen=True)
class Linear:
    """From `start` to `end` in a straight line `over` that many counts, and then `end`."""

    start: float
    end: float
    over: float
    by: str = "time"

    def _shape(self) -> tuple[int, float, float, float]:
        return _LINEAR, self.end, 0.0, real_number(self.over, "over", 0, above=True)


Schedule: TypeAlias = float | Decay | Exponential | Linear


def as_rate(
    given: Any, name: str, most: float = 1.0, *, above: bool = False, clocks: tuple[str, ...] = _CLOCKS
) -> Rate:
    """Check a number or a schedule that must stay in [0, most], and start above 0 with `above`."""
    if not isinstance(given, Decay | Exponential | Linear):
        return Rate(_CONSTANT, 0, real_number(given, name, 0, most, above=above))
    if given.by not in clocks:
        raise ModelError(f"a schedule for {name} can go by {' or '.join(map(repr, clocks))}, not by {given.by!r}")
    kind, end, pace, scale = given._shape()
    start, end = real_number(given.start, name, 0, most, above=above), real_number(end, f"the last {name}", 0, most)
    return Rate(kind, _CLOCKS.index(given.by), start, end, pace, scale)


def as_step_size(given: Any, clocks: tuple[str, ...] = _CLOCKS) -> Rate:
    """None means sample averages."""
    return Rate(_AVERAGE, 1, 1.0) if given is None else as_rate(given, "step_size", above=True, clocks=clocks)
