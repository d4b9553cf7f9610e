"""Reading numbers by state or by pair, from an array, a mapping, a pandas object or a function.

Only arrays are read by position. The numbers are not checked here, and may be NaN or infinite.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.frames import (
    grid_cells,
    indexed_by_pair,
    indexed_by_state,
    is_grid_picture,
    is_named_actions_by_states,
)
from fastrl.models.labels.input_forms import is_frame, is_labelled, is_pandas, refuse_nested_labels
from fastrl.models.labels.keys import are_all_known, distinct_ids, ids_of, least_repeated, require_all
from fastrl.models.labels.labels import Grid, Labels

if TYPE_CHECKING:
    from pandas import DataFrame, Index, Series


class LabelledModel(Protocol):
    """What reading by label needs of a model."""

    @property
    def state_labels(self) -> Labels: ...

    @property
    def action_labels(self) -> Labels: ...

    def offers(self, states: Ints, actions: Ints) -> Bools:
        """Whether each of these actions is available in its state."""


def by_state(model: LabelledModel, given: Any, name: str, *, missing: float | None = None) -> Floats:
    """A number for each state, of shape (S,). It may be a view of the user's array.

    Args:
        given: One number for all, an array (flat, or in the shape of the grid), a mapping, a
            Series, a DataFrame (with a column of values, or laid out as the grid), or
            `given(state)`.
        name: What errors call it.
        missing: The number for states that are left out. By default they are refused.
    """
    return read_by_state(model.state_labels, given, name, missing)


def read_by_state(labels: Labels, given: Any, name: str, missing: float | None = None) -> Floats:
    """`by_state`, for labels that have no model yet."""
    if not is_labelled(given):
        refuse_nested_labels(given, name)
        return _array_by_state(labels, as_floats(given, name), name)
    if callable(given):
        return _one_number_each([given(label) for label in labels], name)
    if is_frame(given):
        given = _value_column(labels, given, name)
    states, entries = state_entries(labels, given, name)
    if missing is None:
        require_all(labels, states, name)
    values = np.full(labels.size, missing, np.float64)
    values[states] = _one_number_each(entries, name)
    return values


def state_entries(labels: Labels, given: Mapping[Any, Any] | Series, name: str) -> tuple[Ints, Any]:
    """The states that a mapping or a pandas object names, and what it holds for each."""
    if isinstance(given, Mapping):
        return distinct_ids(labels, given, name), list(given.values())
    return distinct_ids(labels, given.index, name), given.to_numpy()


def _array_by_state(labels: Labels, values: Floats, name: str) -> Floats:
    if values.shape in ((), (labels.size,)):
        return np.broadcast_to(values, labels.size)
    if isinstance(labels, Grid) and values.shape == labels.shape:
        by_cell = values.ravel()
        return by_cell if labels.cells is None else by_cell[labels.cells]
    wanted = f"one value for each of {labels.size:,} states"
    raise ModelError(f"{name} has shape {values.shape}, but needs {wanted}")


def _value_column(labels: Labels, frame: DataFrame, name: str) -> Series:
    frame = indexed_by_state(labels, frame)
    if is_grid_picture(labels, frame):
        return grid_cells(frame)
    if len(frame.columns) == 1:
        return frame.iloc[:, 0]
    if "value" in frame.columns:
        return frame["value"]
    found = f"has the columns {frame.columns.tolist()}"
    raise ModelError(f"{name} needs one number for each state, but {found}; pick one")


def _one_number_each(entries: Any, name: str) -> Floats:
    numbers = as_floats(entries, name)
    if numbers.ndim != 1:
        raise ModelError(f"{name} must give one number for each label, but gives {entries[0]!r}")
    return numbers


def keyed_like(theirs: Labels, ours: Labels, entries: Any) -> Any:
    """Entries by another model's states, as a mapping from its labels unless the orders agree."""
    if _are_in_same_order(theirs, ours):
        return entries
    return dict(zip(theirs, entries, strict=True))


def _are_in_same_order(theirs: Labels, ours: Labels) -> bool:
    if isinstance(theirs, Grid) and isinstance(ours, Grid):
        if theirs.axes != ours.axes and sorted(theirs.axes) == sorted(ours.axes):
            earlier = f"the earlier solution has the axes {theirs.axes}"
            raise ModelError(f"{earlier}, but this model has {ours.axes}")
        if theirs.shape != ours.shape:
            return False
        if theirs.cells is None or ours.cells is None:
            return theirs.cells is ours.cells
        return np.array_equal(theirs.cells, ours.cells)
    if theirs.names == ours.names:
        return True
    if theirs.are_ids or ours.are_ids:
        # A model without labels has only its order to go by, unless the other's labels are its ids.
        return not (are_all_known(theirs, ours) and are_all_known(ours, theirs))
    return False


def by_pair(model: LabelledModel, given: Any, name: str, *, missing: float | None = None) -> Floats:
    """A number for each state and action, of shape (S, A). It is 0 where the action is unavailable.

    Args:
        given: One number for all, an array (S, A), an array by pair in the order of `to_arrays`, a
            mapping from (state, action) or from state to a mapping from action, a Series with such
            an index, a DataFrame of states by actions, or `given(state, action)`.
        name: What errors call it.
        missing: The number for available pairs that are left out. By default they are refused.
    """
    state_labels = model.state_labels
    action_labels = model.action_labels
    states, actions = all_pairs(state_labels.size, action_labels.size)
    offered = model.offers(states, actions)
    states = states[offered]
    actions = actions[offered]
    numbers = read_by_pair(state_labels, action_labels, states, actions, given, name, missing)
    values = np.zeros((state_labels.size, action_labels.size))
    values[states, actions] = numbers
    return values


def all_pairs(n_states: int, n_actions: int) -> tuple[Ints, Ints]:
    """The state and the action of every pair, sorted by state."""
    return np.divmod(np.arange(n_states * n_actions), n_actions)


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
        array = as_floats(given, name)
        return _array_by_pair(state_labels, action_labels.size, states, actions, array, name)
    if callable(given):
        state_names = list(state_labels)
        pairs = zip(states.tolist(), actions.tolist(), strict=True)
        answers = [given(state_names[state], action_labels[action]) for state, action in pairs]
        return _one_number_each(answers, name)
    entries = pair_entries(state_labels, action_labels, given, name)
    by_state_and_action = np.full((state_labels.size, action_labels.size), np.nan)
    by_state_and_action[entries.states, entries.actions] = entries.numbers
    values = by_state_and_action[states, actions]
    absent = np.isnan(values)  # pandas fills the gaps of a DataFrame with NaN too
    if missing is not None:
        values[absent] = missing
    elif absent.any():
        state = state_labels[int(states[absent.argmax()])]
        action = action_labels[int(actions[absent.argmax()])]
        raise ModelError(f"{name} has no number for state {state!r}, action {action!r}")
    return values


def _array_by_pair(
    state_labels: Labels,
    n_actions: int,
    states: Ints,
    actions: Ints,
    values: Floats,
    name: str,
) -> Floats:
    shape = state_labels.size, n_actions
    if values.shape in ((), states.shape):
        return np.broadcast_to(values, states.shape)
    if values.shape == shape:
        return values[states, actions]
    if isinstance(state_labels, Grid) and values.shape == (*state_labels.shape, n_actions):
        return values[(*state_labels.coordinates(states), actions)]
    wanted = f"{shape} by state and action, or {states.shape} by available pair"
    raise ModelError(f"{name} has shape {values.shape}, but must be {wanted}")


class PairEntries(NamedTuple):
    """Some pairs, each named once, and a number for each."""

    states: Ints
    actions: Ints
    numbers: Floats


def pair_entries(state_labels: Labels, action_labels: Labels, given: Any, name: str) -> PairEntries:
    """What a mapping or a pandas object lists by pair."""
    if is_frame(given):
        frame = indexed_by_state(state_labels, given)
        has_row_per_pair = "action" in frame.columns and len(frame.columns) == 2
        if not has_row_per_pair:
            return _cells_by_pair(state_labels, action_labels, frame, name)
        given = indexed_by_pair(frame)
    if isinstance(given, Mapping):
        triples = list(_triples(action_labels, given, name))
        state_keys = [state for state, _, _ in triples]
        action_keys = [action for _, action, _ in triples]
        numbers = [number for _, _, number in triples]
    else:
        state_keys, action_keys = _split_levels(given.index, name)
        numbers = given.to_numpy()
    states = ids_of(state_labels, state_keys, name)
    actions = ids_of(action_labels, action_keys, name, "action")
    repeated = least_repeated(states * action_labels.size + actions)
    if repeated is not None:
        state, action = divmod(repeated, action_labels.size)
        place = f"state {state_labels[state]!r}, action {action_labels[action]!r}"
        raise ModelError(f"{name} names {place} more than once")
    return PairEntries(states, actions, _one_number_each(numbers, name))


def _cells_by_pair(
    state_labels: Labels,
    action_labels: Labels,
    frame: DataFrame,
    name: str,
) -> PairEntries:
    """The cells of a DataFrame of states by actions, or of actions by states."""

    def fits(states: Index, actions: Index) -> bool:
        return are_all_known(state_labels, states) and are_all_known(action_labels, actions)

    fits_only_transposed = not fits(frame.index, frame.columns) and fits(frame.columns, frame.index)
    if is_named_actions_by_states(frame) or fits_only_transposed:
        frame = frame.T
    states = distinct_ids(state_labels, frame.index, name)
    actions = distinct_ids(action_labels, frame.columns, name, "action")
    numbers = as_floats(frame.to_numpy(na_value=np.nan), name).ravel()
    return PairEntries(np.repeat(states, len(actions)), np.tile(actions, len(states)), numbers)


def _triples(
    action_labels: Labels,
    given: Mapping[Any, Any],
    name: str,
) -> Iterator[tuple[Any, Any, Any]]:
    """Each (state, action, number) of a mapping whose keys are states or pairs."""
    for key, entry in given.items():
        if isinstance(entry, Mapping) or is_pandas(entry):
            for action, number in entry.items():
                yield key, action, number
        elif np.shape(entry) == (action_labels.size,):
            for action, number in zip(action_labels, entry, strict=True):
                yield key, action, number
        elif isinstance(key, tuple) and len(key) == 2:
            state, action = key
            yield state, action, entry
        else:
            raise ModelError(
                f"{name} holds {entry!r} for {key!r}, but needs a number for each (state, action), "
                "or for each state a mapping from actions to numbers"
            )


def _split_levels(index: Index, name: str) -> tuple[Index, Index]:
    """The states and the actions of an index of pairs. Unless named, the action's level is last."""
    if index.nlevels < 2:
        wanted = "a number for each state and action"
        raise ModelError(f"{name} needs {wanted}, but its index has only one level")
    if "action" in index.names:
        action_level = index.names.index("action")
    elif index.nlevels == 2 and index.names[1] == "state":
        action_level = 0
    else:
        action_level = index.nlevels - 1
    return index.droplevel(action_level), index.get_level_values(action_level)
