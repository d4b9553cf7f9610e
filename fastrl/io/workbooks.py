"""Reading a workbook's sheets, and telling which hold the transitions and which the rewards."""

from __future__ import annotations

import re
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastrl.core.errors import ModelError
from fastrl.io.text_tables import ROWS_SEARCHED, find_header
from fastrl.models.readers.cells import tidied
from fastrl.models.readers.column_names import (
    LABEL_COLUMNS,
    Columns,
    column_name,
    meanings,
    named_by_user,
    payoffs_named,
)
from fastrl.models.readers.shapes import payoffs_by_transition, with_a_row_per_transition

if TYPE_CHECKING:
    from pandas import DataFrame

_BEFORE_AN_ACTION = re.compile(r"^(p|r|prob\w*|transitions?|rewards?|costs?)[\s_:]+(?=\S)", re.IGNORECASE)
_AFTER_AN_ACTION = re.compile(r"(?<=\S)[\s_]+(prob\w*|transitions?|rewards?|costs?)$", re.IGNORECASE)
_NOTES = re.compile("note|read ?me", re.IGNORECASE)


def read_workbook(path: Path, columns: Columns) -> list[DataFrame]:
    """The table of each sheet that is not empty."""
    import pandas

    sheets = pandas.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if path.suffix.lower() in (".xlsx", ".xlsm") and any((sheet == "").any(axis=None) for sheet in sheets.values()):
        _fill_merged_cells(path, sheets)
    tables = []
    for name, sheet in sheets.items():
        is_filled = (sheet != "").any()
        if is_filled.any():
            tables.append(_table(sheet.loc[:, is_filled].set_axis(range(1, len(sheet) + 1)), columns))
            tables[-1].attrs = {"file": f"{path.name}, sheet {name}", "name": str(name), "workbook": path.stem}
    return tables


def _fill_merged_cells(path: Path, sheets: dict[Any, DataFrame]) -> None:
    """A cell that is merged downwards stands for each of its rows."""
    import openpyxl

    book = openpyxl.load_workbook(path, data_only=True)
    for name, sheet in sheets.items():
        for merged in book[name].merged_cells.ranges:
            if merged.min_col == merged.max_col <= sheet.shape[1] and merged.min_row <= len(sheet):
                column = merged.min_col - 1
                sheet.iloc[merged.min_row : merged.max_row, column] = sheet.iat[merged.min_row - 1, column]


def _table(sheet: DataFrame, columns: Columns) -> DataFrame:
    if isinstance(columns, list) and len(columns) == sheet.shape[1]:
        header = columns
    else:
        place, _ = find_header(
            sheet.iloc[:ROWS_SEARCHED].to_numpy().tolist(), None if isinstance(columns, list) else columns
        )
        header = list(sheet.iloc[place])
        sheet = sheet.iloc[place + 1 :]
    # Labels are text, as they are in a CSV file.
    states = _first_cells([sheet])
    names = [None if place and str(tidied(cell)) in states else column_name(cell) for place, cell in enumerate(header)]
    for name, place in named_by_user(header, columns).items():
        names[place] = name
    labels = [
        key
        for place, key in enumerate(sheet.columns)
        if names[place] in LABEL_COLUMNS or (place, names[place]) == (0, None)
    ]
    return sheet.astype(dict.fromkeys(labels, str)).set_axis(header, axis=1)


def _first_cells(sheets: list[DataFrame]) -> set[str]:
    """What the first columns hold, which in matrices is the states."""
    return {str(tidied(cell)) for sheet in sheets for cell in sheet.iloc[:, 0].unique()} - {""}


def sort_sheets(sheets: list[DataFrame], columns: Columns, path: Path) -> tuple[DataFrame, list[DataFrame]]:
    """The transitions, from one sheet or from one for each action, and the sheets of rewards."""
    whole: list[DataFrame] = []  # with a column of actions
    by_action: list[DataFrame] = []
    rewards = []
    unread = []
    states = _first_cells(sheets)
    for sheet in sheets:
        is_named_payoff = bool(payoffs_named(sheet.attrs["name"]))
        is_matrix = sum(str(tidied(header)) in states for header in sheet.columns[1:]) >= max(1, len(sheet) / 2)
        if is_matrix and not is_named_payoff and column_name(sheet.columns[0]) != "state":
            sheet = sheet.set_axis(["state", *sheet.columns[1:]], axis=1)
        title = sheet.attrs["file"]
        rows = (
            sheet if is_named_payoff else with_a_row_per_transition(sheet, columns, title, states if is_matrix else ())
        )
        names = {*map(column_name, rows.columns), *named_by_user(list(rows.columns), columns)}
        if names >= {"next_state", "probability"} or (is_matrix and "action" in map(_own_name, sheet.columns)):
            has_action = "action" in meanings(list(rows.columns), columns, title)
            (whole if has_action else by_action).append(rows)
        elif is_named_payoff or (names & {"reward", "cost"} and names & {"state", "action"}):
            rewards.append(sheet)
        elif not _NOTES.search(sheet.attrs["name"]) and sheet.map(lambda cell: isinstance(cell, Real)).any(axis=None):
            unread.append(title)

    if by_action and not whole:
        if unread:  # it may be one more action
            advice = 'lay it out as the others are, or put "rewards", "costs" or "notes" in its name'
            raise ModelError(f"{unread[0]} has numbers, but neither transitions nor rewards; {advice}")
        if len(rewards) > 1 and set(map(_action_of, rewards)) == set(map(_action_of, by_action)):
            are_lists = any(column_name(header) in ("reward", "cost") for header in rewards[0].columns[1:])
            rewards = [_joined(rewards if are_lists else list(map(payoffs_by_transition, rewards)), path)]
        return _joined(by_action, path), rewards
    if len(whole) + len(by_action) > 1:
        raise ModelError(
            f"{path.name} has {len(whole + by_action)} sheets of transitions, but needs one, or one for each action"
        )
    return (whole or [max(sheets, key=len)])[0], rewards if whole else []


def _action_of(sheet: DataFrame) -> str:
    """The action "run" from a sheet called run, P_run or "run costs"."""
    return _AFTER_AN_ACTION.sub("", _BEFORE_AN_ACTION.sub("", sheet.attrs["name"].strip()))


def _joined(sheets: list[DataFrame], path: Path) -> DataFrame:
    """One table, from a sheet for each action."""
    import pandas

    names = [sheet.attrs["name"] for sheet in sheets]
    if len(set(map(_action_of, sheets))) < len(sheets):
        raise ModelError(f"{path.name} has two sheets for one action, among {names}")
    parts = [
        sheet.assign(action=_action_of(sheet)).set_axis([f"{row} of sheet {name}" for row in sheet.index])
        for sheet, name in zip(sheets, names, strict=True)
    ]
    table = pandas.concat(parts)
    table.attrs = {"file": path.name}
    return table


def _own_name(header: Any) -> str:
    return str(header).strip().lower()
