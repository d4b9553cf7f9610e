"""Giving ids to the states and actions of a table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Ints
from fastrl.core.errors import ModelError
from fastrl.models.labels.input_forms import as_collection
from fastrl.models.labels.keys import ids_of
from fastrl.models.labels.labels import Labels, as_labels, in_label_order
from fastrl.models.labels.lookalikes import lookalikes_of
from fastrl.models.readers.cells import CodedColumn, InputTable, without_point_zero
from fastrl.models.readers.column_names import LABEL_COLUMNS

_MOST_NAMED = 5  # states, in a message


class Numbering(NamedTuple):
    """The first three have an id for each row. A next state is -1 where a row is done and names none."""

    states: Ints
    actions: Ints
    next_states: Ints
    state_labels: Labels
    action_labels: Labels
    ends: Ints
    are_numbers: bool = False  # and so no two labels look alike


def number_labels(table: InputTable, done: Bools, terminal: Any, state_labels: Any, action_labels: Any) -> Numbering:
    if state_labels is None and action_labels is None and not callable(terminal):
        numbering = _of_whole_numbers(table, done, as_collection(terminal))
        if numbering:
            return numbering
    columns = [table.labels("state"), table.labels("next_state", may_be_empty=done)]
    state_column, next_column = columns if state_labels is not None else _spelt_alike(columns)
    action_column = table.labels("action") if action_labels is not None else _spelt_alike([table.labels("action")])[0]
    ends = _declared_ends(table, terminal, [*state_column.cells, *next_column.cells])
    ends += _implied_ends(table, next_column, done, [*state_column.cells, *ends])
    states = _labels([*state_column.cells, *ends], state_labels, "state")
    actions = _labels(action_column.cells, action_labels, "action")

    def ids(column: CodedColumn, labels: Labels, kind: str) -> Ints:
        return column.by_row(ids_of(labels, column.cells, table.title, kind), empty=-1)

    by_row = (
        ids(state_column, states, "state"),
        ids(action_column, actions, "action"),
        ids(next_column, states, "state"),
    )
    return Numbering(*by_row, states, actions, ids_of(states, ends, "terminal"))


def _of_whole_numbers(table: InputTable, done: Bools, terminal: Any) -> Numbering | None:
    """The same result with no Python for each label, where all are whole numbers. None if there is more to say."""
    columns = [table.whole_numbers(name) for name in LABEL_COLUMNS]
    states, actions, next_states = columns
    if states is None or actions is None or next_states is None:
        return None
    state_numbers, (states, next_states) = _ranks([states, next_states])
    action_numbers, (actions,) = _ranks([actions])
    as_label: Any = str if table.labels_are_text else int
    state_labels = Labels(len(state_numbers), list(map(as_label, state_numbers.tolist())))
    action_labels = Labels(len(action_numbers), list(map(as_label, action_numbers.tolist())))

    declared = state_labels.find_all(terminal)
    has_rows = np.zeros(len(state_numbers), np.bool_)
    has_rows[states] = True
    is_end = ~has_rows
    has_rows[declared] = True
    if (declared < 0).any() or not (has_rows.all() or (has_rows[next_states] | done).all()):
        return None
    is_end[declared] = True
    return Numbering(states, actions, next_states, state_labels, action_labels, np.flatnonzero(is_end), True)


def _ranks(columns: list[Ints]) -> tuple[Ints, list[Ints]]:
    """The distinct numbers in order, and each column as places among those."""
    low = min(int(column.min()) for column in columns)
    high = max(int(column.max()) for column in columns)
    if not 0 <= low <= high < 4 * len(columns[0]):
        distinct = np.unique(np.concatenate(columns))
        return distinct, [np.searchsorted(distinct, column) for column in columns]
    is_used = np.zeros(high + 1, np.bool_)
    for column in columns:
        if not is_used.all():
            is_used[column] = True
    places = np.cumsum(is_used) - 1
    return np.flatnonzero(is_used), columns if is_used.all() else [places[column] for column in columns]


def _spelt_alike(columns: list[CodedColumn]) -> list[CodedColumn]:
    """Where a number occurs both as 1 and as 1.0, it takes the spelling that comes first."""
    texts = (cell for column in columns for cell in column.cells if isinstance(cell, str) and cell.endswith("0"))
    if all(without_point_zero(text) == text for text in texts):
        return columns
    first: dict[Any, Any] = {}

    def respelt(cell: Any) -> Any:
        return first.setdefault(without_point_zero(cell), cell) if isinstance(cell, str) else cell

    return [column.mapped(respelt) for column in columns]


def _declared_ends(table: InputTable, terminal: Any, states: list[Any]) -> list[Any]:
    """The states that `terminal` names, as the table spells them."""
    distinct = list(dict.fromkeys(states))
    if callable(terminal):
        return [label for label in distinct if terminal(label)]
    labels = Labels(len(distinct), distinct)
    is_one_state = isinstance(terminal, tuple) and labels.find(terminal) is not None
    named = [terminal] if is_one_state else as_collection(terminal)
    ids = labels.find_all(named)
    if (ids < 0).any():
        raise ModelError(f"the terminal state {named[ids.argmin()]!r} is not in {table.title}")
    return [distinct[state] for state in ids]


def _implied_ends(
    table: InputTable,
    next_column: CodedColumn,
    done: Bools,
    known: list[Any],
) -> list[Any]:
    """The next states that are not `known`. Only rows that are done may lead to them."""
    known_set = set(known)
    unknown = [code for code, label in enumerate(next_column.cells) if label not in known_set]
    is_stranded = np.isin(next_column.codes, unknown) & ~done
    if not is_stranded.any():
        return [next_column.cells[code] for code in unknown]
    row = is_stranded.argmax()
    label = next_column.cells[next_column.codes[row]]
    alike = lookalikes_of(label, known)
    if table.is_log and not alike:
        stranded = [next_column.cells[code] for code in np.unique(next_column.codes[is_stranded])]
        named = ", ".join(map(repr, stranded[:_MOST_NAMED])) + f" and {len(stranded) - _MOST_NAMED:,} more" * (
            len(stranded) > _MOST_NAMED
        )
        advice = (
            "if the process ends there, say so with terminal=; otherwise merge states, or drop the rows that lead there"
        )
        raise table.fault(row, f"the log reaches {named}, but never shows an action there; {advice}")
    if alike:
        advice = f"if it means {alike[0]!r}, spell it that way"
    else:
        if_ending = "if it ends the process say so with terminal= (--terminal)"
        advice = f"correct it if it is a typo, add its rows, or {if_ending}"
    raise table.fault(row, f"the next state {label!r} has no rows of its own; {advice}")


def _labels(found: list[Any], listed: Any, kind: str) -> Labels:
    """The user may list actions that the table lacks, but every state needs rows or must end."""
    if listed is None:
        names = in_label_order(found)
        return Labels(len(names), names)
    labels = as_labels(listed, 0, kind, or_more=True)
    n_found = len(set(found))
    if kind == "state" and labels.size != n_found:
        raise ModelError(f"the table has {n_found:,} states, but state_labels lists {labels.size:,}")
    return labels
