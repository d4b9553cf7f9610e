"""Reading the arguments of `SparseMDP`, which have a row per pair, by their labels."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.models.labels.frames import aligned_rows, have_same_keys
from fastrl.models.labels.input_forms import (
    is_default_index,
    is_frame,
    is_labelled,
    is_pandas,
    is_series,
    is_sparse,
    refuse_nested_labels,
)
from fastrl.models.labels.keys import are_all_known, ids_of, labels_from, positions_in
from fastrl.models.labels.labels import Labels, as_labels
from fastrl.models.readers.rewards import labelled_rewards

if TYPE_CHECKING:
    from pandas import DataFrame, Index


class PairArrays(NamedTuple):
    """The arguments of `SparseMDP` that may carry labels."""

    P: Any
    R: Any
    states: Any
    actions: Any
    state_labels: Any
    action_labels: Any


def pair_arrays(given: PairArrays) -> PairArrays:
    """The same arguments as plain arrays in the model's order, with the labels that they carried."""
    P, R, states, actions, state_labels, action_labels = given
    refuse_nested_labels(P, "P")
    is_any_labelled = any(map(is_labelled, (P, R, states, actions)))
    if not (is_any_labelled or _holds_names(states) or _holds_names(actions)):
        return given

    if is_frame(R) and len(R.columns) == 1:
        R = R.iloc[:, 0]
    by_row = {"P": P, "states": states, "actions": actions}
    if _is_by_row(R, by_row.values()):
        by_row["R"] = R
    by_row = aligned_rows(by_row)
    P, states, state_labels = _read_states(by_row["P"], by_row["states"], state_labels)
    actions, action_labels = _read_actions(by_row["actions"], action_labels)

    if "R" in by_row:
        return PairArrays(P, by_row["R"], states, actions, state_labels, action_labels)
    are_ids = _are_below(states, state_labels.size) and _are_below(actions, action_labels.size)
    if states.shape != actions.shape or not are_ids:
        raise ModelError("states and actions must be equally long, and hold ids that count from 0")
    R = labelled_rewards(R, state_labels, action_labels, states, actions)
    return PairArrays(P, R, states, actions, state_labels, action_labels)


def _are_below(ids: Ints, size: int) -> bool:
    return bool(((ids >= 0) & (ids < size)).all())


def _holds_names(column: object) -> bool:
    """Whether a column holds text or tuples, which cannot be ids."""
    if not isinstance(column, Collection) or getattr(column, "ndim", 1) != 1:
        return False
    return isinstance(next(iter(column), None), str | tuple)


def _is_by_row(R: Any, others: Collection[Any]) -> bool:
    """Whether the rewards go with the rows of `P`, and are not by state or by pair."""
    if not is_labelled(R):
        return True
    if not is_series(R):
        return False
    other_indexes = [other.index for other in others if is_pandas(other)]
    if any(have_same_keys(index, R.index) for index in other_indexes):
        return True
    if R.index.dtype.kind != "i" or R.index.name == "state":
        return False
    if not other_indexes and not R.index.is_monotonic_increasing:
        raise ModelError(
            "the index of R is out of order, and could be row numbers or states; "
            "pass .to_numpy() if it is in the order of P's rows, or name the index state"
        )
    return True


def _read_states(P: Any, states: Any, listed: Any) -> tuple[Any, Ints, Labels]:
    """`P` with its columns in the order of the states, each row's state, and the states' labels."""
    index_states = None
    if is_frame(P) and not is_default_index(P.columns):
        index_states = _states_in_index(P)
        listed = labels_from(P.columns if index_states is None else index_states, listed, "state")
        P = as_floats(P, "P")[:, positions_in(P.columns, listed, "the header of P")]
    elif listed is None and _holds_names(states):
        advice = "say which column of P is which, with state_labels= or a DataFrame"
        raise ModelError(f"states holds labels, so {advice}")
    if not is_sparse(P):
        P = as_floats(P, "P")
    n_states = P.shape[-1] if P.ndim else 0
    labels = as_labels(listed, n_states, "state")
    ids = _state_ids(states, labels)
    if index_states is not None:
        _require_agreement(ids_of(labels, index_states, "the index of P"), ids, labels)
    return P, ids, labels


def _states_in_index(P: DataFrame) -> Index | None:
    """The level of the index that names just the states of the header. "state" is tried first."""
    if is_default_index(P.index):
        return None
    header = Labels(len(P.columns), P.columns.tolist())
    levels = sorted(range(P.index.nlevels), key=lambda level: P.index.names[level] != "state")
    for level in levels:
        keys = P.index.get_level_values(level)
        if set(header.find_all(keys)) == set(range(header.size)):
            return keys
    return None


def _state_ids(states: Any, labels: Labels) -> Ints:
    """Every state has a row, so a column of numbers holds either all the ids or all the labels."""
    if _holds_names(states):
        return ids_of(labels, list(states), "states")
    numbers = as_floats(states, "states")
    could_be_labels = numbers.ndim == 1 and are_all_known(labels, np.unique(numbers))
    if could_be_labels and not np.isin(numbers, np.arange(labels.size)).all():
        return ids_of(labels, list(states), "states")
    return as_integers(numbers, "states")


def _require_agreement(in_index: Ints, states: Ints, labels: Labels) -> None:
    """The index of `P` and the argument `states` must give each row the same state."""
    if in_index.shape == states.shape and (in_index != states).any():
        row = int((in_index != states).argmax())
        cause = f"row {row} of P is labelled {labels[in_index[row]]!r}, whose id is {in_index[row]}"
        raise ModelError(f"{cause}, but states has {states[row]} there; give states as labels")


def _read_actions(actions: Any, listed: Any) -> tuple[Ints, Labels]:
    """Each row's action, and the actions' labels."""
    if _holds_names(actions):
        listed = labels_from(actions, listed, "action")
        actions = ids_of(listed, list(actions), "actions", "action")
    ids = as_integers(actions, "actions")
    return ids, as_labels(listed, int(ids.max(initial=0)) + 1, "action", or_more=True)
