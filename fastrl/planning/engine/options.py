"""The options that every solver takes."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

import numpy as np

from fastrl.core.arrays import Floats, Ints, real_number, whole_number
from fastrl.core.errors import ModelError
from fastrl.models.by_label import by_state, keyed_like
from fastrl.models.model import Model
from fastrl.planning.engine.checkpoints import read_checkpoint

_LARGEST_VALUE = 1e300  # leaves room to add rewards without overflow


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each iteration. Call `values` and `policy` only inside it."""

    iteration: int
    error_bound: float
    target: float  # roughly the bound that would meet the tolerance
    policy_changes: int
    backups: int
    seconds: float
    values: Callable[[], Floats] = field(repr=False)
    policy: Callable[[], Ints] = field(repr=False)


class Options(TypedDict, total=False):
    """The keywords of `Settings`, for type checkers."""

    tol: float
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
    tol: float = 1e-6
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
        known = [option.name for option in fields(Settings)]
        for name in options.keys() - known:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(known)}")
        settings = Settings(**options)
        real_number(settings.tol, "tol", 0.0, 1.0, above=True)
        if settings.max_iterations is not None:
            whole_number(settings.max_iterations, "max_iterations")
        if settings.time_limit not in (None, np.inf):
            real_number(settings.time_limit, "time_limit", 0.0)
        real_number(settings.checkpoint_every, "checkpoint_every", 0.0)
        return settings

    def start(self, model: Model) -> Floats | None:
        """The warm start as values to maximise, from values by state or from an earlier solution."""
        if self.checkpoint is not None and (saved := read_checkpoint(self.checkpoint, model)) is not None:
            return saved
        if self.initial is None:
            return None
        values = _read_values(model, self.initial, "initial")
        if model.discount == 1:  # graph analysis finds the infinite values again
            values = np.where(np.isinf(values), 0.0, values)
        return model.sign * values_by_state(model, values, "initial")


def values_by_state(model: Model, given: Any, name: str) -> Floats:
    """Check finite values, given as `by_state` takes them or as an earlier solution."""
    values = _read_values(model, given, name)
    finite = np.abs(values) < _LARGEST_VALUE
    if not finite.all():
        state = int(finite.argmin())
        raise ModelError(f"{model.place(state)}: {name} is {values[state]}, but must be a finite number")
    return values


def _read_values(model: Model, given: Any, name: str) -> Floats:
    earlier = getattr(given, "model", None)
    if not isinstance(earlier, Model):
        return by_state(model, given, name)
    values = given.whole_values() if hasattr(given, "whole_values") else getattr(given, "bias", given.values)
    if values.ndim == 2:  # a finite horizon, whose first row has the most steps to go
        values = values[0]
    return by_state(model, keyed_like(earlier.state_labels, model.state_labels, values), name)
