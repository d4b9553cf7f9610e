"""The limits of one solve, and the account of what it has spent. Nested solves share their caller's."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.space import Space
from fastrl.models.model import Model
from fastrl.planning.engine.checkpoints import write_checkpoint
from fastrl.planning.engine.options import Progress, Settings

_RESUME = "raise that, or resume with initial=error.solution"


class Report(NamedTuple):
    """Where a solve stands, in the model's terms. What costs something to compute is a function."""

    error_bound: float
    error_tolerance: Callable[[], float]
    policy_changes: int
    values: Callable[[], Floats]  # to maximise; this process's share
    policy: Callable[[], Ints]


class Budget:
    """Under MPI, all ranks must take the same decision, so whatever reads the clock asks for the `space`."""

    def __init__(self, model: Model, settings: Settings, method: str) -> None:
        self.model = model
        self.settings = settings
        self.method = method  # the name that the solution will carry
        self.iterations = 0
        self.backups = 0  # of one state
        self.trace = array("d")  # the error bound after each iteration
        self._started = time.monotonic()
        self._saved = self._started

    def nested(self, model: Model, settings: Settings) -> Budget:
        """For a whole solve within this one. It shares only the clock and the time limit."""
        other = Budget(model, replace(settings, time_limit=self.settings.time_limit), self.method)
        other._started = self._started
        return other

    def record(self, report: Report) -> None:
        """Count an iteration, and tell the callback."""
        self.iterations += 1
        self.trace.append(report.error_bound)
        if self.settings.callback is None:
            return
        progress = Progress(
            iteration=self.iterations,
            error_bound=report.error_bound,
            target=report.error_tolerance(),
            policy_changes=report.policy_changes,
            backups=self.backups,
            seconds=time.monotonic() - self._started,
            values=lambda: self.model.sign * report.values(),
            policy=report.policy,
        )
        self.settings.callback(progress)

    def expired(self, space: Space) -> bool:
        limit = self.settings.time_limit
        return limit is not None and space.max(time.monotonic() - self._started) > limit

    def limit_reached(self, space: Space) -> str:
        """The limit that has been reached, as the user wrote it, or an empty string."""
        limit = self.settings.max_iterations
        if limit is not None and self.iterations >= limit:
            return f"max_iterations={limit}"
        if self.expired(space):
            return f"time_limit={self.settings.time_limit:g}"
        return ""

    def reason_to_stop(self, space: Space) -> str:
        """As `limit_reached`, with advice."""
        limit = self.limit_reached(space)
        return f"it reached {limit}; {_RESUME}" if limit else ""

    def ran_out(self, failure: str) -> bool:
        """Whether a part of the solve failed for that reason, so that no other way should be tried."""
        return failure.endswith(_RESUME)

    def save_checkpoint(self, space: Space, values: Callable[[], Floats], is_last: bool) -> None:
        """Save if that is due. The first iteration saves too, so that a path that fails does so early."""
        path = self.settings.checkpoint
        if path is None:
            return
        is_due = space.max(time.monotonic() - self._saved) >= self.settings.checkpoint_every
        if is_due or is_last or self.iterations == 1:
            whole = values()  # every rank takes part in gathering them
            if space.leads:
                write_checkpoint(path, self.model, whole)
            space.max(0)  # the others wait for the file, as their exit could end the job
            self._saved = time.monotonic()
