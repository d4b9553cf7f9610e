"""Reading `initial`, the values or weights that a run starts from."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.learning.encoders import Features
from fastrl.learning.environment import Environment
from fastrl.models.labels.by_label import by_pair, by_state
from fastrl.models.labels.frames import is_grid_picture
from fastrl.models.labels.input_forms import is_labelled, is_pandas
from fastrl.models.labels.keys import distinct_ids, require_all
from fastrl.models.labels.labels import Grid, Labels
from fastrl.models.model import Model


def resumed(given: Any, environment: Environment, features: Features | None) -> Floats | None:
    """By run, row and action, if `given` is an earlier fit, or its `q`, `values` or `weights`. Otherwise None."""
    n_rows = environment.n_states if features is None else features.number
    if hasattr(given, "tables"):
        given = given.weights
        if given.shape[1] != n_rows:
            raise ModelError(
                f"initial is a fit of {given.shape[1]:,} states or features, but there are {n_rows:,} here"
            )
    if not isinstance(given, np.ndarray) or given.ndim < 2:
        return None
    forms_for_one_run = (n_rows, 1), (n_rows, environment.n_actions), environment.grid and environment.grid.shape
    if given.shape[1] != n_rows or given.shape in forms_for_one_run:
        return None
    by_run = (
        np.array(as_floats(given, "initial"), ndmin=3) if given.ndim > 2 else as_floats(given, "initial")[..., None]
    )
    if features is None and by_run.shape[2:] == (environment.n_actions,):
        by_run[:, ~environment.available] = 0.0  # `q` is infinite there
    return by_run


def initial_values(given: Any, environment: Environment) -> Floats:
    """One number, or an array by state or by state and action."""
    if is_labelled(given):
        return _values_by_label(given, environment)
    values = np.array(as_floats(given, "initial"))
    if values.shape == (environment.n_states, environment.n_actions):
        values[~environment.available] = 0.0  # another fit's `q` is infinite there
        return values
    model = environment.model
    if model is not None and isinstance(model.state_labels, Grid) and values.shape == model.state_labels.shape:
        return by_state(model, values, "initial")
    return values


def _values_by_label(given: Any, environment: Environment) -> Floats:
    """The ending states may be left out."""
    model = environment.labelled
    read = by_pair if _is_by_pair(model, given) else by_state
    values = np.array(read(model, given, "initial", missing=np.nan))
    values[environment.ending] = 0.0
    if not np.isfinite(values).all():
        where = model.describe(*np.argwhere(~np.isfinite(values))[0])
        raise ModelError(f"initial has no finite number for {where}")
    return values


def _is_by_pair(model: Model, given: Any) -> bool:
    """Whether labelled values are by state and action, or only by state."""
    if callable(given):
        return not _takes_one_argument(given)
    if is_pandas(given) and given.ndim == 2:
        return _is_table_of_pairs(model, given)
    entries = given.values() if isinstance(given, Mapping) else given
    if any(isinstance(entry, Mapping) or np.ndim(entry) for entry in entries):
        return True
    # A tuple is a (state, action), unless the states are themselves such tuples.
    keys = list(given.keys())
    if not all(isinstance(key, tuple) for key in keys):
        return False
    return bool((model.state_labels.find_all(keys) < 0).all())


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind("state")
    except TypeError:
        return False
    except ValueError:  # some built-in functions do not say what they take
        return True
    return True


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
    if isinstance(given, Mapping):
        return as_floats(list(given.values()), "initial")[_positions(features, given, "feature")]
    weights = as_floats(given.to_numpy(), "initial")[_positions(features, given.index, "feature")]
    if given.ndim == 2:
        return weights[:, _positions(actions, given.columns, "action")]
    return weights


def _positions(labels: Labels, keys: Any, kind: str) -> Ints:
    """Where each label is among `keys`."""
    ids = distinct_ids(labels, keys, "initial", kind)
    require_all(labels, ids, "initial", kind)
    return np.argsort(ids)
