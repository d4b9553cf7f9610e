"""The options that every solver takes."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

import numpy as np

from fastrl.core.arrays import Floats, Ints, real_number, whole_number
from fastrl.core.errors import ModelError


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each iteration.

    Attributes:
        iteration: Counts from 1, through every part of the solve.
        error_bound: The width of the latest bounds. It is infinite until there are some.
        target: Roughly the bound that would meet the tolerance.
        policy_changes: The number of states whose action has just changed.
        backups: Updates of one state's value, so far.
        seconds: Since the solve began.
        values, policy: Call them for the current values and action ids, but only inside the callback.

    >>> import fastrl
    >>> changes = []
    >>> model = fastrl.problems.forest(discount=0.9)
    >>> solution = fastrl.policy_iteration(model, callback=lambda progress: changes.append(progress.policy_changes))
    >>> changes[-1]
    0
    """

    iteration: int
    error_bound: float
    target: float
    policy_changes: int
    backups: int
    seconds: float
    values: Callable[[], Floats] = field(repr=False)
    policy: Callable[[], Ints] = field(repr=False)


class Options(TypedDict, total=False):
    """The keywords of `Settings`, for type checkers."""

    tol: float
    must_end: bool
    initial: Any
    initial_policy: Any
    max_iterations: int | None
    time_limit: float | None
    callback: Callable[[Progress], object] | None
    threads: int | None
    device: str
    checkpoint: str | os.PathLike[str] | None
    checkpoint_every: float


@dataclass(frozen=True)
class Settings:
    """The options of one solve.

    Options:
        tol: Each state's error, and the policy's loss there, is at most `tol` times the larger of
            its own |value| and the median non-zero |value|. What the policy can lose in one step
            is also at most `tol` times the spread of the values.
        must_end: At discount 1, take the best of the policies that surely reach an ending state: one
            where every action stays put for nothing. Where none does, the value is infinitely bad.
        initial: Values to start from, or an earlier solution.
        initial_policy: A policy, as for `evaluate_policy`. The solve starts from its values.
        max_iterations: Reaching it raises `ConvergenceError`, which carries the solution so far.
        time_limit: Likewise, in seconds.
        callback: Called with a `Progress` after each iteration.
        threads: By default, one per core that the process may use. The result does not depend on it.
        device: "cpu", "cuda" for a GPU, or "mpi" to split the states among ranks.
        checkpoint: A file to save progress in, and to resume from.
        checkpoint_every: The seconds between two saves.
    """

    tol: float = 1e-6
    must_end: bool = False
    initial: Any = None
    initial_policy: Any = None
    max_iterations: int | None = None
    time_limit: float | None = None
    callback: Callable[[Progress], object] | None = None
    threads: int | None = None
    device: str = "cpu"
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_every: float = 60.0

    @staticmethod
    def read(options: Options) -> Settings:
        """Check the user's keywords."""
        unknown = sorted(options.keys() - Options.__optional_keys__)
        if unknown:
            known = ", ".join(option.name for option in fields(Settings))
            raise TypeError(f"unknown option {unknown[0]!r}; the options are {known}")
        settings = Settings(**options)
        real_number(settings.tol, "tol", 0.0, 1.0, above=True)
        if not isinstance(settings.must_end, bool | np.bool_):
            raise ModelError(f"must_end must be True or False, not {settings.must_end!r}")
        if settings.max_iterations is not None:
            whole_number(settings.max_iterations, "max_iterations")
        if settings.time_limit not in (None, np.inf):
            real_number(settings.time_limit, "time_limit", 0.0)
        real_number(settings.checkpoint_every, "checkpoint_every", 0.0)
        return settings

    def refuse_must_end(self, criterion: str) -> None:
        if self.must_end:
            raise ModelError(f"must_end applies to total reward (solve, at discount 1), and not to {criterion}")

    def refuse_for(self, solver: str, *names: str) -> None:
        """Refuse any of these options that was given."""
        for name in names:
            given = getattr(self, name)
            if given is not getattr(Settings, name) and not (
                isinstance(given, str | bool) and given == getattr(Settings, name)
            ):
                raise ModelError(f"{solver} does not support {name}=")

    @property
    def has_limits(self) -> bool:
        return self.max_iterations is not None or self.time_limit is not None
