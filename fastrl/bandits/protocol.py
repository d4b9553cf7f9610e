"""What arms and agents must offer the testbed.

Each comes in two parts. The *description* (`Arms`, `Agent`) is what users make: checked parameters,
and nothing that changes. It builds the *state* (`ArmsState`, `AgentState`) of a block of runs, which
is a `compiled` NamedTuple of arrays.

In a state, every array has the run as its last axis, so that a loop over the runs vectorises. `run`
is the position in the block, and `step` counts from 1.
"""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Final, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.experiments.adapter import Adapter
from fastrl.experiments.random import Generators, Stream

# allocate(rows, fill) makes an array of shape (rows, runs), on the CPU or on a GPU.
Allocator: TypeAlias = Callable[[int | None, Any], Any]
PER_RUN: Final = None  # as `rows`, for an array of shape (runs,)

# What a schedule may count.
BY_TIME = ("time",)
BY_TIME_OR_VISITS = ("time", "visits")


def allocator(runs: int) -> Allocator:
    """For the CPU."""

    def allocate(rows: int | None, fill: Any) -> Any:
        return np.full(runs if rows is PER_RUN else (rows, runs), fill)

    return allocate


@compiled
class Feedback(NamedTuple):
    """When rewards are heard, and what is kept of each pull until then. Steps take turns in a ring of rows."""

    delay: int
    batch: int
    arms: Ints
    rewards: Floats
    contexts: Floats  # with `dimensions` rows for each of the ring's
    dimensions: int

    def row(self, step: int) -> int:
        """The ring's length is a power of 2."""
        return step & (len(self.arms) - 1)

    def context(self, step: int, axis: int, run: int) -> float:
        return self.contexts[self.row(step) * self.dimensions + axis, run]

    def is_late(self) -> bool:
        return self.delay > 0 or self.batch > 1

    def heard(self, step: int) -> int:
        """How many rewards have been heard by the end of a step."""
        return max(step - step % self.batch - self.delay, 0)


class ArmsState(Protocol):
    @property
    def means(self) -> Floats:
        """The expected rewards now, by arm and run."""

    @property
    def contexts(self) -> Floats:
        """What the agent may see now, by dimension and run."""

    def draw(self, run: int, rng: Stream, /) -> None:
        """Set a run's first means."""

    def pull(self, run: int, arm: int, bits: int, rng: Stream, /) -> float:
        """A reward. `bits` are 64 random ones, drawn for the whole block at once, and `rng` has more."""

    def advance(self, run: int, step: int, rng: Stream, /) -> bool:
        """Called after each step. Returns whether the means may have changed."""


class AgentState(Protocol):
    def reset(self, run: int, rng: Stream, /) -> None:
        """Called before a run's first step, for what `build` could not fill in."""

    def plan(self, step: int, first: int, last: int, generators: Generators, /) -> Any:
        """Do the work that a step shares among the runs in `range(first, last)`. `choose` gets the result."""

    def choose(self, run: int, planned: Any, rng: Stream, /) -> int:
        """The arm to pull."""

    def update(self, run: int, step: int, arm: int, reward: float, rng: Stream, /) -> None:
        """Learn from the pull that was made at `step`."""

    def estimate(self, run: int, arm: int, /) -> float:
        """What `trace_run=` records."""


class Part:
    """What arms and agents have in common."""

    adapter: Adapter | None = None  # of a user's class

    def opened(self, runs: int) -> AbstractContextManager[Self]:
        """It can `build` inside this."""
        return nullcontext(self)


class Arms(Part, ABC):
    n_arms: int
    dimensions = 0  # of a context
    bounds: tuple[float, float] = (-math.inf, math.inf)  # of a reward
    sd: float | None = None  # of a reward, or a bound on it; None where it is not known

    @abstractmethod
    def build(self, allocate: Allocator) -> ArmsState: ...


class Agent(Part, ABC):
    """A built-in agent is a frozen dataclass of its parameters."""

    def check(self, arms: Arms) -> None:
        """Raise `ModelError` if this agent does not fit the arms."""
        return

    @abstractmethod
    def build(self, arms: Arms, allocate: Allocator, feedback: Feedback) -> AgentState: ...

    @property
    def name(self) -> str:
        """As it would be typed, with the first parameter and any others that were set."""
        shown = []
        for position, field in enumerate(dataclasses.fields(self)):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if value != field.default or (position == 0 and value is not None):
                text = f"{value:g}" if isinstance(value, float) else repr(value)
                shown.append(f"{field.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"


def has_unit_rewards(arms: Arms) -> bool:
    low, high = arms.bounds
    return low >= 0 and high <= 1


def require_unit_rewards(agent: Agent, arms: Arms) -> None:
    if not has_unit_rewards(arms):
        low, high = arms.bounds
        raise ModelError(
            f"{agent.name} needs rewards in [0, 1], but these are in [{low:g}, {high:g}]; "
            "use another agent, or if your own arms do pay within [0, 1], give them `bounds = (0, 1)`"
        )


def reward_range(agent: Agent, arms: Arms) -> tuple[float, float]:
    """The least reward and the width of their range, for an agent that scales them to [0, 1]."""
    low, high = (0.0, 1.0) if has_unit_rewards(arms) else arms.bounds
    if not math.isfinite(high - low):
        advice = "use another agent, or if your own arms are bounded, give them `bounds = (low, high)`"
        raise ModelError(f"{agent.name} needs bounded rewards, but these are in [{low:g}, {high:g}]; {advice}")
    return float(low), float(high - low) or 1.0
