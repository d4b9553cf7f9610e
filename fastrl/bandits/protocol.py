"""Arms and agents as users describe them, and as the testbed plays them.

A description builds a `compiled` NamedTuple that holds the state of a block of runs. Its tables
have the run as their last axis. `bits` are 64 random bits, drawn for the whole block at once.

Arms:
    means                           (arms, runs): the expected rewards now
    draw(run, rng)                  set a run's means
    advance(run, step, rng)         after a step; returns whether the means changed
    pull(run, arm, bits, rng)       a reward

Agents:
    reset(run, rng)
    plan(step, first, last)         once a step for these runs; returns a number for `choose`
    choose(run, planned, bits, rng) an arm
    update(run, step, arm, reward, rng)
    estimate(run, arm)
"""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from fastrl.core.errors import ModelError

Table: TypeAlias = Callable[..., Any]  # table(rows, fill): a (rows, runs) array; one-dimensional if rows is None
BY_TIME, BY_TIME_OR_VISITS = ("time",), ("time", "visits")


class Arms(ABC):
    n_arms: int
    bounds: tuple[float, float] = (-math.inf, math.inf)  # of a reward
    sd: float | None = None  # of a reward, or a bound on it; None where it is not known

    @abstractmethod
    def build(self, table: Table) -> Any: ...


class Agent(ABC):
    def check(self, arms: Arms) -> None:
        """Raise `ModelError` if this agent does not fit the arms."""
        return

    @abstractmethod
    def build(self, arms: Arms, table: Table) -> Any: ...

    @property
    def name(self) -> str:
        """As it would be typed, with the first parameter and any others that were set."""
        shown = [
            f"{field.name}={value:g}" if isinstance(value, float) else f"{field.name}={value!r}"
            for index, field in enumerate(dataclasses.fields(self))  # type: ignore[arg-type]
            if (value := getattr(self, field.name)) != field.default or (index == 0 and value is not None)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def require_unit_rewards(agent: Agent, arms: Arms) -> None:
    if arms.bounds[0] < 0 or arms.bounds[1] > 1:
        cause = f"{agent.name} needs rewards in [0, 1], but these are in [{arms.bounds[0]:g}, {arms.bounds[1]:g}]"
        advice = "use another agent, or if your own arms do pay within [0, 1], give them `bounds = (0, 1)`"
        raise ModelError(f"{cause}; {advice}")
