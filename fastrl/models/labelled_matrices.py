"""Turning labelled `P` and `R` into plain arrays in the model's order, and taking the model's labels from them."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.models.by_label import (
    distinct_ids,
    ids_of,
    indexed_by_state,
    is_default_index,
    is_labelled,
    is_pandas,
    read_by_pair,
    read_by_state,
    refuse_nested_labels,
    require_all,
)
from fastrl.models.labels import Labels, as_labels, as_whole_number, in_label_order
from fastrl.models.rows import is_sparse


class PairArrays(NamedTuple):
    """The arguments of `SparseMDP`, with nothing left to read by label."""

    P: Any
    R: Any
    states: Any
    actions: Any
    state_labels: Any
    action_labels: Any


def has_labels(given: Any) -> bool:
    """Whether it is a pandas object that was given labels on some axis."""
    return is_pandas(given) and not all(map(is_default_index, given.axes))


def labels_from(keys: Any, listed: Any, kind: str) -> Labels:
    """The labels that the user listed, or else those among `keys`."""
    if listed is not None:
        return as_labels(listed, 0, kind, or_more=True)
    names = in_label_order(keys)
    if names == list(range(len(names))) and not any(isinstance(name, bool) for name in names):
        return Labels(len(names))
    return as_labels(names, len(names), kind)


def positions_in(keys: Any, labels: Labels, name: str, kind: str = "state") -> Ints:
    """Where each label stands in `keys`, which must name them all once."""
    ids = distinct_ids(labels, keys, name, kind)
    require_all(labels, ids, name, kind)
    return np.argsort(ids)


def square_matrix(given: Any, labels: Labels, name: str) -> Any:
    """A matrix from state to state, with both axes in the order of `labels`."""
    if not has_labels(given):
        return given.to_numpy() if is_pandas(given) else given
    given = _with_row_labels(given)
    rows = positions_in(given.index, labels, f"the index of {name}")
    columns = positions_in(given.columns, labels, f"the header of {name}")
    return as_floats(given, name)[np.ix_(rows, columns)]


def row_labels(frame: Any) -> Any:
    return _with_row_labels(frame).index


def _with_row_labels(frame: Any) -> Any:
    """A square table with only a header has its rows in the order of that header."""
    frame = frame.set_index("state") if "state" in frame.columns and frame.shape[1] > len(frame) else frame
    header_is_ids = {as_whole_number(label) for label in frame.columns} == set(range(len(frame)))
    if is_default_index(frame.index) and frame.shape[0] == frame.shape[1] and not header_is_ids:
        return frame.set_axis(frame.columns)
    return frame


def same_rows(columns: dict[str, Any]) -> list[Any]:
    """Arguments that have an entry for each row. Those from pandas are put in the order of the first of them."""
    labelled = [name for name, column in columns.items() if is_pandas(column)]
    aligned = dict(columns)
    for name in labelled[1:]:
        wanted = columns[labelled[0]].index
        index = columns[name].index
        if index.equals(wanted):
            continue
        if not (index.is_unique and wanted.is_unique and len(index) == len(wanted) and set(index) == set(wanted)):
            advice = "give them one index, or pass .to_numpy() if they are in the same order"
            raise ModelError(f"{name} and {labelled[0]} have different indexes, so their rows do not match; {advice}")
        aligned[name] = columns[name].reindex(wanted)
    return list(aligned.values())


def pair_arrays(given: PairArrays) -> PairArrays:
    """Read the arguments of `SparseMDP` by their labels."""
    P, R, states, actions, state_labels, action_labels = given
    refuse_nested_labels(P, "P")
    if not (any(map(is_labelled, given[:4])) or _is_text(states) or _is_text(actions)):
        return given
    if is_pandas(R) and R.ndim == 2 and R.shape[1] == 1:
        R = R.iloc[:, 0]
    by_row = not is_labelled(R) or (is_pandas(R) and R.ndim == 1 and _is_by_row(R, [P, states, actions]))
    P, states, actions, in_rows = same_rows({"P": P, "states": states, "actions": actions, "R": R if by_row else None})

    row_states = None
    if is_pandas(P) and P.ndim == 2 and not is_default_index(P.columns):
        row_states = _row_states(P)
        state_labels = labels_from(P.columns if row_states is None else row_states, state_labels, "state")
        P = as_floats(P, "P")[:, positions_in(P.columns, state_labels, "the header of P")]
    elif state_labels is None and _is_text(states):
        raise ModelError("states holds labels, so say which column of P is which, with state_labels= or a DataFrame")
    P = P if is_sparse(P) else as_floats(P, "P")
    n_states = P.shape[-1] if P.ndim else 0
    state_labels = as_labels(state_labels, n_states, "state")
    states = _state_ids(states, state_labels)
    if row_states is not None:
        _check_rows_agree(row_states, states, state_labels)

    if _is_text(actions):
        action_labels = labels_from(actions, action_labels, "action")
        actions = ids_of(action_labels, list(actions), "actions", "action")
    actions = as_integers(actions, "actions")
    action_labels = as_labels(action_labels, int(actions.max(initial=0)) + 1, "action", or_more=True)
    if by_row:
        R = in_rows
    elif states.shape == actions.shape and _are_ids(states, state_labels) and _are_ids(actions, action_labels):
        R = labelled_rewards(R, state_labels, action_labels, states, actions)
    else:
        raise ModelError("states and actions must be equally long, and hold ids that count from 0")
    return PairArrays(P, R, states, actions, state_labels, action_labels)


def _are_ids(ids: Ints, labels: Labels) -> bool:
    return bool(((ids >= 0) & (ids < labels.size)).all())


def _is_text(column: Any) -> bool:
    """Whether a column holds labels that cannot be ids."""
    if not isinstance(column, Collection) or getattr(column, "ndim", 1) != 1:
        return False
    return isinstance(next(iter(column), 0), str | tuple)


def _is_by_row(R: Any, others: list[Any]) -> bool:
    """Whether a Series of rewards is indexed as the rows of `P` are, and not by state or by pair."""
    partners = [other.index for other in others if is_pandas(other)]
    if any(len(index) == len(R) and set(index) == set(R.index) for index in partners):
        return True
    if R.index.dtype.kind != "i" or R.index.name == "state":
        return False
    if not partners and not R.index.is_monotonic_increasing:
        advice = "pass .to_numpy() if it is in the order of P's rows, or name the index state"
        raise ModelError(f"the index of R is out of order, and could be row numbers or states; {advice}")
    return True


def _row_states(P: Any) -> Any:
    """The state of each row, where the index of `P` tells it."""
    header = Labels(P.shape[1], P.columns.tolist())
    if is_default_index(P.index):
        return None
    for level in sorted(range(P.index.nlevels), key=lambda level: P.index.names[level] != "state"):
        keys = P.index.get_level_values(level)
        if set(header.find_all(keys)) == set(range(header.size)):
            return keys
    return None


def _state_ids(states: Any, labels: Labels) -> Ints:
    """Every state has a row, so the column holds either all the ids or all the labels."""
    if not _is_text(states):
        numbers = as_floats(states, "states")
        are_labels = numbers.ndim == 1 and (labels.find_all(np.unique(numbers)) >= 0).all()
        if not are_labels or np.isin(numbers, np.arange(labels.size)).all():
            return as_integers(numbers, "states")
    return ids_of(labels, list(states), "states")


def _check_rows_agree(row_states: Any, states: Ints, labels: Labels) -> None:
    named = ids_of(labels, row_states, "the index of P")
    if named.shape == states.shape and (named != states).any():
        row = int((named != states).argmax())
        cause = f"row {row} of P is labelled {labels[named[row]]!r}, whose id is {named[row]}"
        raise ModelError(f"{cause}, but states has {states[row]} there; give states as labels")


def is_by_state(R: Any, labels: Labels | None) -> bool:
    """Whether labelled rewards have one number for each state, and not for each pair."""
    if callable(R):
        return _takes_only_a_state(R)
    if is_pandas(R) and R.ndim == 2:
        return R.shape[1] == 1
    if isinstance(R, Mapping) and any(isinstance(entry, Mapping) or np.ndim(entry) for entry in R.values()):
        return False
    keys = R.keys()
    return any(not isinstance(key, tuple) or (labels is not None and labels.find(key) is not None) for key in keys)


def _takes_only_a_state(function: Any) -> bool:
    parameters = list(inspect.signature(function).parameters.values())
    needed = [parameter for parameter in parameters if parameter.default is parameter.empty]
    if len(needed) not in (1, 2):
        raise ModelError("R as a function takes (state) or (state, action); to pay by transition, use from_function")
    names_an_action = any(parameter.name in ("a", "action") for parameter in parameters[1:])
    return len(needed) == 1 and not names_an_action


def labelled_rewards(R: Any, state_labels: Labels, action_labels: Labels, states: Ints, actions: Ints) -> Any:
    """The reward of each of these pairs, from rewards by state or by pair."""
    if is_pandas(R) and R.ndim == 2:
        R = indexed_by_state(state_labels, R)
    if is_by_state(R, state_labels):
        return read_by_state(state_labels, R, "R")[states]
    return read_by_pair(state_labels, action_labels, states, actions, R, "R")
