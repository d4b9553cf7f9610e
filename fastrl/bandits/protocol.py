"""What arms and agents must offer the testbed.

Each comes in two parts. The *description* (`Arms`, `Agent`) is what users make: checked parameters,
and nothing that changes. It builds the *state* (`ArmsState`, `AgentState`) of a block of runs, which
is a `compiled` NamedTuple of arrays.

In a state, every array has the run as its last axis, and most methods serve all the `Runs` of a block at once.
So a loop over the runs vectorises, unless it looks up each run's own arm. Such look-ups are kept to loops of their
own. `run` is the position in the block, and `step` counts from 1.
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
from fastrl.experiments.random import Runs, Stream

# allocate(rows, fill) makes an array of shape (rows, runs), on the CPU or on a GPU.
Allocator: TypeAlias = Callable[[int | None, Any], Any]
PER_RUN: Final = None  # as `rows`, for an array of shape (runs,)

WIDE_STRIP = 256  # for an agent whose step has so many loops that starting them costs more than the cache does
_LINE = 8  # numbers in a cache line
_SPARE_ROWS = 64  # that are allocated together

# What a schedule may count.
BY_TIME = ("time",)
BY_TIME_OR_VISITS = ("time", "visits")


def allocator(runs: int) -> Allocator:
    """For the CPU. A vector that straddles two cache lines costs double, so each row starts on a line."""
    width = runs if runs < _LINE else -(-runs // _LINE) * _LINE
    if width % (_LINE * _LINE) == 0 and width:  # rows a large power of two apart would fight over the cache
        width += _LINE

    room = np.empty(0, np.uint64)

    def allocate(rows: int | None, fill: Any) -> Any:
        nonlocal room
        size = width if rows is PER_RUN else rows * width
        if len(room) < size:
            room = np.empty(size + _SPARE_ROWS * width + _LINE, np.uint64)
            room = room[-room.ctypes.data // room.itemsize % _LINE :]
        array = room[:size].view(type(fill))
        room = room[size:]
        array.fill(fill)
        return array if rows is PER_RUN else array.reshape(rows, width)

    return allocate


class Pulls(NamedTuple):
    """One step's, by run."""

    step: int
    arms: Ints
    cells: Ints  # where the arm's entry is in `table.flat`, for any table by arm and run
    rewards: Floats


@compiled
class Feedback(NamedTuple):
    """When rewards are heard, and what is kept of each pull until then. Steps take turns in a ring of rows."""

    delay: int
    batch: int
    arms: Ints
    cells: Ints
    rewards: Floats
    contexts: Floats  # with `dimensions` rows for each of the ring's
    dimensions: int

    def row(self, step: int) -> int:
        """The ring's length is a power of 2."""
        return step & (len(self.arms) - 1)

    def pulls(self, step: int) -> Pulls:
        row = self.row(step)
        return Pulls(step, self.arms[row], self.cells[row], self.rewards[row])

    def context(self, step: int, axis: int, run: int) -> float:
        return self.contexts[self.row(step) * self.dimensions + axis, run]

    def heard(self, step: int) -> int:
        """How many rewards have been heard by the end of a step."""
        last_batch = step if self.batch == 1 else step - step % self.batch
        return max(last_batch - self.delay, 0)


class ArmsState(Protocol):
    @property
    def means(self) -> Floats:
        """The expected rewards now, by arm and run."""

    @property
    def contexts(self) -> Floats:
        """What the agent may see now, by dimension and run."""

    def draw(self, run: int, rng: Stream, /) -> None:
        """Set a run's first means."""

    def pull(self, pulls: Pulls, means: Floats, runs: Runs, /) -> None:
        """Fill in the rewards. `means` are those of the pulled arms."""

    def advance(self, step: int, runs: Runs, /) -> bool:
        """Called after each step. Returns whether any means may have changed."""


class AgentState(Protocol):
    def reset(self, run: int, rng: Stream, /) -> None:
        """Called before a run's first step, for what `build` could not fill in."""

    def choose(self, step: int, arms: Ints, runs: Runs, /) -> None:
        """Write the arm that each run pulls."""

    def update(self, pulls: Pulls, runs: Runs, /) -> None:
        """Learn from the pulls of this step, or of an earlier one."""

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

    strip = 64  # runs that take their steps together, which are few enough to stay in the first cache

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
