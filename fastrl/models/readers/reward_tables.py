"""A second table that holds the rewards: by state, by action, by pair or by transition."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.labels.labels import Labels
from fastrl.models.readers.cells import InputTable, without_point_zero
from fastrl.models.readers.column_names import LABEL_COLUMNS, Columns, option
from fastrl.models.readers.shapes import as_frame, with_a_row_per_pair
from fastrl.models.readers.typos import TableRows


def open_rewards(given: Any, columns: Columns, actions: Labels) -> InputTable:
    by_name = columns if isinstance(columns, dict) else None  # a list is for the first table
    if isinstance(given, Mapping) and all(isinstance(reward, Real) for reward in given.values()):
        import pandas

        given = pandas.Series(given)
    if hasattr(given, "to_frame"):
        given = given.to_frame(given.name or "reward")
        if not any(given.index.names):
            given = given.rename_axis(LABEL_COLUMNS[: given.index.nlevels])
    frame = with_a_row_per_pair(as_frame(given, by_name), list(actions))
    table = InputTable(frame, (), "the table of rewards", by_name)
    if table.payoff_column is None or table.columns.keys().isdisjoint(LABEL_COLUMNS):
        by_action = f"or a column for each of the actions {actions!r}"
        wanted = f"a reward or cost by state, by state and action, or by transition, {by_action}"
        raise ModelError(
            f"{table.title} must give {wanted}, but its columns are {table.headers}; see {option('reward')}"
        )
    if table.columns.keys() - {*LABEL_COLUMNS, table.payoff_column}:
        raise ModelError(f"{table.title} is a second table, which gives only rewards or costs")
    table.check_other_columns()
    return table


def matched_rewards(rows: TableRows, table: InputTable, states: Labels, actions: Labels) -> Floats:
    """Each transition's reward, from the one row of the second table that matches it."""
    import pandas

    assert table.payoff_column is not None
    rewards = table.numbers(table.payoff_column)
    names = [name for name in LABEL_COLUMNS if name in table.columns]
    what = " and ".join(names).replace("_", " ")
    ours = dict(zip(LABEL_COLUMNS, (rows.states, rows.actions, rows.next_states), strict=True))
    paid = {name: _ids(table, name, actions if name == "action" else states) for name in names}
    is_known = np.logical_and.reduce([ids >= 0 for ids in paid.values()])
    if not is_known.all():
        raise table.fault(is_known.argmin(), f"this {what} {_have(names)} no transitions in {rows.table.title}")
    index = pandas.MultiIndex.from_arrays(list(paid.values()))
    if index.has_duplicates:
        raise table.fault(index.duplicated().argmax(), f"this {what} already {_have(names)} a row")

    matches = index.get_indexer(pandas.MultiIndex.from_arrays([ours[name] for name in names]))
    is_unpaid = (matches < 0) & (rows.probabilities != 0)
    if is_unpaid.any():
        raise rows.table.fault(is_unpaid.argmax(), f"this {what} {_have(names)} no row in {table.title}")
    # A transition that cannot happen may be left out of the first table. Any other reward would be lost.
    is_lost = (np.bincount(matches[matches >= 0], minlength=len(index)) == 0) & (rewards != 0) & np.isfinite(rewards)
    if is_lost.any() and "next_state" not in names:
        raise table.fault(is_lost.argmax(), f"this {what} {_have(names)} no transitions in {rows.table.title}")
    return np.where(matches < 0, 0.0, rewards[matches])


def _have(names: list[str]) -> str:
    return "has" if len(names) == 1 else "have"


def _ids(table: InputTable, name: str, labels: Labels) -> Ints:
    column = table.labels(name)
    ids = labels.find_all(column.cells)
    for code in np.flatnonzero(ids < 0):
        text = without_point_zero(str(column.cells[code]))
        ids[code] = labels.find_all([text, f"{text}.0"]).max()
    return ids[column.codes]
