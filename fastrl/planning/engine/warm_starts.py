"""Reading the values that a solve starts from. The proof trusts no candidate, so any start is safe."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.by_label import by_state, keyed_like
from fastrl.models.model import Model
from fastrl.planning.engine.checkpoints import read_checkpoint
from fastrl.planning.engine.options import Settings
from fastrl.planning.finite_solution import FiniteSolution
from fastrl.planning.solution import Solution

_LARGEST_VALUE = 1e300  # leaves room to add rewards without overflow


def warm_start(model: Model, settings: Settings) -> Floats | None:
    """Values to maximise, from the checkpoint or else from `initial`. None for a cold start."""
    if settings.checkpoint is not None:
        saved = read_checkpoint(settings.checkpoint, model)
        if saved is not None:
            return saved
    if settings.initial is None:
        return None
    values = read_values(model, settings.initial, "initial")
    if model.discount == 1:  # graph analysis finds the infinite values again
        values = np.where(np.isinf(values), 0.0, values)
    return model.sign * finite_values(model, values, "initial")


def finite_values(model: Model, given: Any, name: str) -> Floats:
    """Check values that are given as `by_state` takes them, or as an earlier solution."""
    values = read_values(model, given, name)
    finite = np.abs(values) < _LARGEST_VALUE
    if not finite.all():
        state = int(finite.argmin())
        raise ModelError(f"{model.describe(state)}: {name} is {values[state]}, but must be a finite number below 1e300")
    return values


def read_values(model: Model, given: Any, name: str) -> Floats:
    if isinstance(given, Solution | FiniteSolution):  # its model may order the same labels differently
        given = keyed_like(given.model.state_labels, model.state_labels, given.starting_values())
    return by_state(model, given, name)
