"""Reading `initial`, the values or weights that a run starts from."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, as_floats
from fastrl.core.errors import ModelError
from fastrl.learning.task import Task
from fastrl.models.by_label import by_pair, by_state, distinct_ids, is_grid_picture, is_labelled, is_pandas, require_all
from fastrl.models.labels import Grid, Labels
from fastrl.models.model import Model


def initial_values(given: Any, task: Task) -> Floats:
    """One number, or an array by state or by state and action. Labelled values may leave out the ending states."""
    if not is_labelled(given):
        values = np.array(as_floats(given, "initial"))
        labels = task.model.state_labels if task.model else None
        on_grid = isinstance(labels, Grid) and values.shape == labels.shape
        if on_grid and values.shape != (task.n_states, task.n_actions):
            return by_state(task.labelled, values, "initial")
        if values.shape == (task.n_states, task.n_actions):  # another fit's `q` is infinite where unavailable
            values[~task.available()] = 0.0
        return values
    model = task.labelled
    read = by_pair if _is_by_pair(model, given) else by_state
    values = np.array(read(model, given, "initial", missing=np.nan))
    values[task.ending] = 0.0
    if not np.isfinite(values).all():
        place = model.place(*np.argwhere(~np.isfinite(values))[0])
        raise ModelError(f"initial has no finite number for {place}")
    return values


def _is_by_pair(model: Model, given: Any) -> bool:
    if callable(given):
        try:
            inspect.signature(given).bind("state")
        except TypeError:
            return True
        except ValueError:  # some built-in functions do not say what they take
            pass
        return False
    if is_pandas(given) and given.ndim == 2:
        return _is_table_of_pairs(model, given)
    entries = given.values() if isinstance(given, Mapping) else given
    if any(isinstance(entry, Mapping) or np.ndim(entry) for entry in entries):
        return True
    keys = list(given.keys())
    return all(isinstance(key, tuple) for key in keys) and bool((model.state_labels.find_all(keys) < 0).all())


def _is_table_of_pairs(model: Model, frame: Any) -> bool:
    """As opposed to a column of values, or a picture of the grid."""
    if "value" in frame.columns:
        return "action" in frame.columns and frame.shape[1] == 2
    if is_grid_picture(model.state_labels, frame):
        return False
    return frame.shape[1] > 1


def initial_weights(given: Any, features: Labels, actions: Labels) -> Floats:
    """One number, or an array by feature or by feature and action."""
    if not is_labelled(given):
        return np.array(as_floats(given, "initial"))
    if callable(given):
        raise ModelError("with features, initial gives a weight for each feature, so it cannot be a function of states")
    keys = given if isinstance(given, Mapping) else given.index
    entries = list(given.values()) if isinstance(given, Mapping) else given.to_numpy()
    weights = as_floats(entries, "initial")[_order(features, keys, "feature")]
    if is_pandas(given) and given.ndim == 2:
        return weights[:, _order(actions, given.columns, "action")]
    return weights


def _order(labels: Labels, keys: Any, kind: str) -> Any:
    """Where each label is among `keys`."""
    ids = distinct_ids(labels, keys, "initial", kind)
    require_all(labels, ids, "initial", kind)
    return np.argsort(ids)
