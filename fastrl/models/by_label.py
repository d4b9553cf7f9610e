"""Reading what is given by state or by pair: an array, a mapping, a pandas object or a function of the label.

Only arrays are read by position. The numbers are not checked here, and may be NaN or infinite.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels import Grid, Labels
from fastrl.models.rows import is_sparse

if TYPE_CHECKING:
    from fastrl.models.model import Model


def by_state(model: Model, given: Any, name: str, *, missing: float | None = None) -> Floats:
    """A number for each state, of shape (S,). It may be a view of the user's array.

    Args:
        given: One number for all, an array (flat, or in the shape of the grid), a mapping, a Series,
            a DataFrame (with a column of values, or laid out as the grid), or `given(state)`.
        name: What errors call it.
        missing: The number for states that are left out. By default they are refused.
    """
    return read_by_state(model.state_labels, given, name, missing)


def by_pair(model: Model, given: Any, name: str, *, missing: float | None = None) -> Floats:
    """A number for each state and action, of shape (S, A). It is 0 where the action is unavailable.

    Args:
        given: One number for all, an array (S, A), an array by pair in the order of `to_arrays`, a
            mapping from (state, action) or from state to a mapping from action, a Series with such
            an index, a DataFrame of states by actions, or `given(state, action)`.
        name: What errors call it.
        missing: The number for available pairs that are left out. By default they are refused.
    """
    shape = model.n_states, model.n_actions
    states, actions = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    offered = model.offers(states, actions)
    states = states[offered]
    actions = actions[offered]
    table = np.zeros(shape)
    table[states, actions] = read_by_pair(
        model.state_labels, model.action_labels, states, actions, given, name, missing
    )
    return table


def is_pandas(given: Any) -> bool:
    """Whether it is a Series or a DataFrame, without importing pandas for those who never use it."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(given, pandas.Series | pandas.DataFrame)


def is_labelled(given: Any) -> bool:
    """Whether it is read by label, and not by position."""
    if is_sparse(given):  # SciPy's DOK format is a dict
        return False
    return isinstance(given, Mapping) or callable(given) or is_pandas(given)


def is_default_index(index: Any) -> bool:
    """Whether a pandas index is the 0, 1, 2, ... that stands in where no labels were given."""
    return index.name is None and index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))


def refuse_nested_labels(given: Any, name: str) -> None:
    """NumPy would read a list of labelled Series by position."""
    inner = given
    while isinstance(inner, list | tuple) and inner:
        inner = inner[0]
    if inner is not given and is_pandas(inner) and not all(map(is_default_index, inner.axes)):
        raise ModelError(
            f"{name} is a list of labelled rows; join them into one DataFrame, so that the labels are read"
        )


def keyed_like(theirs: Labels, ours: Labels, entries: Any) -> Any:
    """An array by another model's states, as a mapping from its labels unless the two models agree on the order."""
    if _same_order(theirs, ours):
        return entries
    return dict(zip(theirs, entries, strict=True))


def _same_order(theirs: Labels, ours: Labels) -> bool:
    if isinstance(theirs, Grid) and isinstance(ours, Grid):
        if theirs.axes != ours.axes and sorted(theirs.axes) == sorted(ours.axes):
            raise ModelError(f"the earlier solution has the axes {theirs.axes}, but this model has {ours.axes}")
        return theirs.shape == ours.shape and np.array_equal(theirs.cells, ours.cells)  # type: ignore[arg-type]
    if any(type(labels) is Labels and labels.names is None for labels in (theirs, ours)):
        # A model without labels has only its order to go by, unless the other's labels are its ids.
        return theirs.names == ours.names or not (_all_known(theirs, ours) and _all_known(ours, theirs))
    return theirs.names == ours.names


def read_by_state(labels: Labels, given: Any, name: str, missing: float | None = None) -> Floats:
    """`by_state`, for labels that have no model yet."""
    if not is_labelled(given):
        refuse_nested_labels(given, name)
        return _array_by_state(labels, as_floats(given, name), name)
    if callable(given):
        return _numbers([given(label) for label in labels], name)
    if is_pandas(given) and given.ndim == 2:
        given = _value_column(labels, given, name)
    states, entries = state_entries(labels, given, name)
    if missing is None:
        require_all(labels, states, name)
    values = np.full(labels.size, missing, np.float64)
    values[states] = _numbers(entries, name)
    return values


def read_by_pair(
    state_labels: Labels,
    action_labels: Labels,
    states: Ints,
    actions: Ints,
    given: Any,
    name: str,
    missing: float | None = None,
) -> Floats:
    """`by_pair` for just these pairs, in their order, and for labels that have no model yet."""
    if not is_labelled(given):
        refuse_nested_labels(given, name)
        return _array_by_pair(state_labels, action_labels, states, actions, as_floats(given, name), name)
    if callable(given):
        state_names = list(state_labels)
        pairs = zip(states.tolist(), actions.tolist(), strict=True)
        return _numbers([given(state_names[state], action_labels[action]) for state, action in pairs], name)
    given_states, given_actions, numbers = pair_entries(state_labels, action_labels, given, name)
    table = np.full((state_labels.size, action_labels.size), np.nan)
    table[given_states, given_actions] = numbers
    values = table[states, actions]
    absent = np.isnan(values)  # pandas fills the gaps of a table with NaN
    if absent.any() and missing is None:
        pair = absent.argmax()
        place = f"state {state_labels[int(states[pair])]!r}, action {action_labels[int(actions[pair])]!r}"
        raise ModelError(f"{name} has no number for {place}")
    values[absent] = missing
    return values


def ids_of(labels: Labels, keys: Iterable[Any], name: str, kind: str = "state") -> Ints:
    """The id of each of `keys`, which may be a pandas index. They may repeat."""
    keys = _in_axis_order(labels, keys)
    ids = labels.find_all(keys)
    if (ids >= 0).all():
        return ids
    unknown = list(keys)[int(ids.argmin())]
    message = f"{name} names {unknown!r}, which is not among the {kind}s {labels!r}"
    if hasattr(keys, "nlevels") and is_default_index(keys):
        message += f"; label it by {kind}, or pass .to_numpy() if it is in the model's order"
    raise ModelError(message)


def distinct_ids(labels: Labels, keys: Iterable[Any], name: str, kind: str = "state") -> Ints:
    """As `ids_of`, where each may be named only once."""
    ids = ids_of(labels, keys, name, kind)
    repeated = _first_repeated(ids)
    if repeated is not None:
        raise ModelError(f"{name} names {kind} {labels[repeated]!r} more than once")
    return ids


def require_all(labels: Labels, ids: Ints, name: str, kind: str = "state") -> None:
    absent = np.flatnonzero(np.bincount(ids, minlength=labels.size) == 0)
    if len(absent):
        others = f" and {len(absent) - 1:,} more" if len(absent) > 1 else ""
        raise ModelError(f"{name} leaves out {kind} {labels[int(absent[0])]!r}{others}")


def state_entries(labels: Labels, given: Any, name: str) -> tuple[Ints, Any]:
    """The states that a mapping or a Series names, and what it holds for each."""
    if isinstance(given, Mapping):
        return distinct_ids(labels, given, name), list(given.values())
    return distinct_ids(labels, given.index, name), given.to_numpy()


def pair_entries(state_labels: Labels, action_labels: Labels, given: Any, name: str) -> tuple[Ints, Ints, Floats]:
    """The states, actions and numbers that a mapping or a pandas object lists."""
    if isinstance(given, Mapping):
        state_keys, action_keys, numbers = _flattened(action_labels, given, name)
    elif given.ndim == 2:
        return _frame_entries(state_labels, action_labels, indexed_by_state(state_labels, given), name)
    else:
        state_keys, action_keys = _split_levels(given.index, name)
        numbers = given.to_numpy()
    states = ids_of(state_labels, state_keys, name)
    actions = ids_of(action_labels, action_keys, name, "action")
    repeated = _first_repeated(states * action_labels.size + actions)
    if repeated is not None:
        state, action = divmod(repeated, action_labels.size)
        raise ModelError(f"{name} names state {state_labels[state]!r}, action {action_labels[action]!r} more than once")
    return states, actions, _numbers(numbers, name)


def indexed_by_state(labels: Labels, frame: Any) -> Any:
    """A DataFrame whose columns of state labels, if it has them as `to_frame` writes them, have become its index."""
    axes = labels.axes if isinstance(labels, Grid) else ("state",)
    columns = [f"state_{axis}" if f"state_{axis}" in frame.columns else axis for axis in axes]
    if all(column in frame.columns for column in columns):
        return frame.set_index(columns)
    return frame


def is_grid_picture(labels: Labels, frame: Any) -> bool:
    """Whether a DataFrame has a cell for each cell of a grid with two axes."""
    return isinstance(labels, Grid) and frame.index.nlevels == 1 and sorted(frame.shape) == sorted(labels.shape)


def grid_cells(frame: Any) -> Any:
    """The filled cells of a picture of a grid, as a Series."""
    return frame.stack(future_stack=True).dropna()


def _value_column(labels: Labels, frame: Any, name: str) -> Any:
    frame = indexed_by_state(labels, frame)
    if is_grid_picture(labels, frame):
        return grid_cells(frame)
    if frame.shape[1] == 1:
        return frame.iloc[:, 0]
    if "value" in frame.columns:
        return frame["value"]
    raise ModelError(f"{name} needs one number for each state, but has the columns {frame.columns.tolist()}; pick one")


def _frame_entries(state_labels: Labels, action_labels: Labels, frame: Any, name: str) -> tuple[Ints, Ints, Floats]:
    if "action" in frame.columns and frame.shape[1] == 2:  # a row per pair
        return pair_entries(state_labels, action_labels, frame.set_index("action", append=True).iloc[:, 0], name)
    fits = _all_known(state_labels, frame.index) and _all_known(action_labels, frame.columns)
    fits_turned = _all_known(state_labels, frame.columns) and _all_known(action_labels, frame.index)
    if frame.index.name == "action" or frame.columns.name == "state" or (fits_turned and not fits):
        frame = frame.T
    states = distinct_ids(state_labels, frame.index, name)
    actions = distinct_ids(action_labels, frame.columns, name, "action")
    numbers = as_floats(frame.to_numpy(na_value=np.nan), name)
    return np.repeat(states, len(actions)), np.tile(actions, len(states)), numbers.ravel()


def _flattened(action_labels: Labels, given: Mapping[Any, Any], name: str) -> tuple[list[Any], list[Any], list[Any]]:
    states, actions, numbers = [], [], []
    for key, entry in given.items():
        if isinstance(entry, Mapping) or is_pandas(entry):
            triples = [(key, action, number) for action, number in entry.items()]
        elif np.shape(entry) == (action_labels.size,):
            triples = [(key, action, number) for action, number in zip(action_labels, entry, strict=True)]
        elif isinstance(key, tuple) and len(key) == 2:
            triples = [(key[0], key[1], entry)]
        else:
            wanted = "a number for each (state, action), or for each state a mapping from actions to numbers"
            raise ModelError(f"{name} holds {entry!r} for {key!r}, but needs {wanted}")
        for state, action, number in triples:
            states.append(state)
            actions.append(action)
            numbers.append(number)
    return states, actions, numbers


def _split_levels(index: Any, name: str) -> tuple[Any, Any]:
    """The states and the actions of an index of pairs. The action is the level of that name, or else the last."""
    if index.nlevels < 2:
        raise ModelError(f"{name} needs a number for each state and action, but its index has only one level")
    level = index.nlevels - 1
    if "action" in index.names:
        level = index.names.index("action")
    elif index.nlevels == 2 and index.names[1] == "state":
        level = 0
    return index.droplevel(level), index.get_level_values(level)


def _in_axis_order(labels: Labels, keys: Any) -> Any:
    """Levels of an index that are named as the grid's axes are put in the grid's order."""
    names = keys.names if hasattr(keys, "nlevels") else ()
    if not isinstance(labels, Grid) or len(names) != len(labels.axes) or len(names) < 2:
        return keys
    others = iter(level for level, name in enumerate(names) if name not in labels.axes)
    return keys.reorder_levels([names.index(axis) if axis in names else next(others) for axis in labels.axes])


def _all_known(labels: Labels, index: Any) -> bool:
    return bool((labels.find_all(_in_axis_order(labels, index)) >= 0).all())


def _first_repeated(ids: Ints) -> int | None:
    ordered = np.sort(ids)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    return int(repeated[0]) if len(repeated) else None


def _numbers(entries: Any, name: str) -> Floats:
    numbers = as_floats(entries, name)
    if numbers.ndim != 1:
        raise ModelError(f"{name} must give one number for each label, but gives {entries[0]!r}")
    return numbers


def _array_by_state(labels: Labels, values: Floats, name: str) -> Floats:
    if values.shape in ((), (labels.size,)):
        return np.broadcast_to(values, labels.size)
    if isinstance(labels, Grid) and values.shape == labels.shape:
        return values.ravel() if labels.cells is None else values.ravel()[labels.cells]
    raise ModelError(f"{name} has shape {values.shape}, but needs one value for each of {labels.size:,} states")


def _array_by_pair(
    state_labels: Labels, action_labels: Labels, states: Ints, actions: Ints, values: Floats, name: str
) -> Floats:
    shape = state_labels.size, action_labels.size
    if values.shape in ((), states.shape):
        return np.broadcast_to(values, states.shape)
    if values.shape == shape:
        return values[states, actions]
    if isinstance(state_labels, Grid) and values.shape == (*state_labels.shape, shape[1]):
        return values[(*state_labels.coordinates(states), actions)]
    wanted = f"{shape} by state and action, or {states.shape} by available pair"
    raise ModelError(f"{name} has shape {values.shape}, but must be {wanted}")
