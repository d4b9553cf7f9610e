"""Models listed a transition at a time, each with its own reward."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.linalg.csr import MAX_INDEX, Rows
from fastrl.models.by_label import is_pandas
from fastrl.models.labelled_matrices import same_rows
from fastrl.models.labels import as_collection

# states, actions, next states, probabilities and rewards
Columns: TypeAlias = tuple[Any, Any, Any, Any, Any]


class Outcomes(NamedTuple):
    rows: Rows  # one per pair
    rewards: Floats  # by entry, as the user gave them


def outcome_form(
    states: Any, actions: Any, next_states: Any, probabilities: Any, rewards: Any, terminal: Any
) -> tuple[Any, Floats, Ints, Ints]:
    """A matrix with a row per pair, the rewards of its entries, and each row's state and action."""
    from scipy.sparse import csr_array

    names = "states", "actions", "next_states", "probabilities", "rewards"
    given = same_rows(dict(zip(names, (states, actions, next_states, probabilities, rewards), strict=True)))
    readers = as_integers, as_integers, as_integers, as_floats, as_floats
    columns = [read(column, name) for read, column, name in zip(readers, given, names, strict=True)]
    if len({column.shape for column in columns}) > 1 or columns[0].ndim != 1:
        raise ModelError(f"the five arrays must be flat and equally long, but have shapes {[c.shape for c in columns]}")
    if len(ends := _terminal_ids(terminal)):
        goes_on = np.isin(columns[0], ends) & (columns[3] != 0) & ((columns[2] != columns[0]) | (columns[4] != 0))
        if goes_on.any():
            state = columns[0][goes_on.argmax()]
            raise ModelError(f"the terminal state {state} has a transition that moves or pays; leave its rows out")
        ends = np.unique(ends[~np.isin(ends, columns[0])])
        added = ends, 0 * ends, ends, np.ones(len(ends)), np.zeros(len(ends))
        columns = [np.concatenate(both) for both in zip(columns, added, strict=True)]
    if len(columns[0]) == 0:
        raise ModelError("there are no transitions")
    for column, name in zip(columns, ("state", "action", "next state"), strict=False):
        if column.min() < 0 or column.max() >= MAX_INDEX:
            raise ModelError(
                f"{name} {column.min() if column.min() < 0 else column.max()} is out of range; ids count from 0"
            )
    keys = (columns[0] << 31) | columns[1]
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        keys, columns[2:] = keys[order], [column[order] for column in columns[2:]]
    starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
    keys, size = keys[starts[:-1]], int(max(keys[-1] >> 31, columns[2].max())) + 1
    return (
        csr_array((columns[3], columns[2], starts), shape=(len(keys), size)),
        columns[4],
        keys >> 31,
        keys & MAX_INDEX,
    )


def _terminal_ids(terminal: Any) -> Ints:
    """From ids, or from a mask by state."""
    if is_pandas(terminal) and terminal.dtype.kind == "b":
        terminal = terminal.index[terminal]
    listed = as_collection(terminal)
    if listed and all(isinstance(entry, bool | np.bool_) for entry in listed):
        return np.flatnonzero(listed)
    return as_integers(listed, "terminal")
