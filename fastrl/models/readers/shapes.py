"""Turning grids into rows: transitions with a column for each next state, or rewards with one for each action."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.readers.cells import coded, tidied, without_point_zero
from fastrl.models.readers.column_names import Columns, column_name, meanings, payoffs_named, spelling
from fastrl.models.readers.other_columns import could_matter

if TYPE_CHECKING:
    from pandas import DataFrame

_TRANSITION = {"state", "action", "next_state", "probability"}
_TOTALS = {"total", "sum", "rowsum", "rowtotal"}
_AROUND_A_STATE = re.compile(r"(?:to|next|prob|probability|pr?|->|→)(?:[\s_.:]+(?:to[\s_.]+)?(.+)|\s*\((.+)\))", re.I)
_ZERO = re.compile(r"0*[.,]?0*\s*%?|[-\u2013\u2014]")  # with the dash that a spreadsheet shows for it


def as_frame(given: Any, columns: Columns) -> DataFrame:
    """With any index that holds labels as columns, and with the names that a list gives."""
    import pandas

    if isinstance(given, str | os.PathLike):
        raise ModelError("this takes a DataFrame, not a path; use fastrl.load for a model, and pandas to read a log")
    try:
        frame = given if isinstance(given, pandas.DataFrame) else pandas.DataFrame(given)
    except (ValueError, TypeError) as error:
        raise ModelError(f"a {type(given).__name__} cannot be read as a table: {error}") from None
    if isinstance(columns, list) and "file" not in frame.attrs:
        if len(columns) != frame.shape[1]:
            raise ModelError(f"columns= lists {len(columns)} names, but the table has {frame.shape[1]} columns")
        return frame.set_axis(columns, axis="columns")
    names = [name for name in frame.index.names if name is not None]
    return frame.reset_index() if meanings(names, columns, "the index") else frame


def _keys(cells: Collection[Any]) -> dict[str, Any]:
    """Each label by its text, and by that in lower case if no other label shares it."""
    exact = {without_point_zero(str(cell)): cell for cell in cells}
    n_sharing = Counter(map(str.lower, exact))
    return {text.lower(): cell for text, cell in exact.items() if n_sharing[text.lower()] == 1} | exact


def _label_in(header: Any, labels: dict[str, Any]) -> Any:
    """The label that a header names, or None."""
    text = without_point_zero(str(tidied(header)))
    wrapped = _AROUND_A_STATE.fullmatch(text)
    spellings = [text, wrapped[1] or wrapped[2]] if wrapped else [text]
    if column_name(header) is None:
        spellings.append(spellings[-1].lower())
    return next((labels[spelling] for spelling in spellings if spelling in labels), None)


def with_a_row_per_transition(
    frame: DataFrame, columns: Columns, title: str, states_elsewhere: Collection[Any] = ()
) -> DataFrame:
    """The same table, unless it has a column for each next state. A blank there is a probability of 0."""
    headers = list(frame.columns)
    known = {column_name(header) for header in headers} | set(columns if isinstance(columns, dict) else ())
    if known >= _TRANSITION:
        return frame
    of_state = [header for header in headers if column_name(header) == "state"]
    place = meanings(headers, columns, title).get("state") if not of_state or isinstance(columns, dict) else None
    place = headers.index(of_state[0]) if place is None and of_state else place
    if place is None:
        return frame
    states = _keys([*states_elsewhere, *coded(frame.iloc[:, place]).cells])
    next_states = {other: _label_in(header, states) for other, header in enumerate(headers) if other != place}
    next_states = {other: state for other, state in next_states.items() if state is not None}
    if not next_states:
        return frame
    rest = [None if other in next_states else header for other, header in enumerate(headers)]
    named = meanings(rest, columns, title)
    if named.keys() & {"next_state", "probability"}:
        return frame
    unread = [other for other, header in enumerate(rest) if header is not None and other not in named.values()]
    totals = [headers[other] for other in unread if spelling(headers[other]) in _TOTALS]
    if totals:  # the model checks the sums itself
        return with_a_row_per_transition(frame.drop(columns=totals), columns, title, states_elsewhere)
    for other in unread:  # a state that ends the process has a column, but no row
        if other > place and could_matter(str(headers[other]), frame.iloc[:, other]):
            next_states[other] = tidied(headers[other])
    return _stacked(frame, dict(sorted(next_states.items())), "next_state", "probability", drops_zeros=True)


def with_a_row_per_pair(frame: DataFrame, actions: Collection[Any]) -> DataFrame:
    """The same table of rewards, unless it has a column for each action. A blank there is no pair."""
    known = _keys(actions)
    by_place = {place: _label_in(header, known) for place, header in enumerate(frame.columns)}
    by_place = {place: action for place, action in by_place.items() if action is not None}
    others = [column_name(header) for place, header in enumerate(frame.columns) if place not in by_place]
    has_corner = 0 not in by_place and "state" not in others  # which may say what the grid holds
    if not by_place or {"reward", "cost"}.intersection(others[has_corner:]):
        return frame
    payoff = payoff_of_grid(frame, frame.columns[0] if has_corner else "")
    if not others:  # the states are in its index
        frame = frame.rename_axis("state").reset_index(allow_duplicates=True)
        by_place = {place + 1: action for place, action in by_place.items()}
    elif has_corner:
        frame = frame.set_axis(["state", *frame.columns[1:]], axis="columns")
    return _stacked(frame, by_place, "action", payoff, drops_zeros=False)


def payoffs_by_transition(matrix: DataFrame) -> DataFrame:
    """From a grid with the states in its first column and its header."""
    next_states = {place: tidied(header) for place, header in enumerate(matrix.columns) if place}
    named = matrix.set_axis(["state", *matrix.columns[1:]], axis="columns")
    return _stacked(named, next_states, "next_state", payoff_of_grid(matrix, matrix.columns[0]), drops_zeros=False)


def payoff_of_grid(grid: DataFrame, corner: Any) -> str:
    """Whether it holds "cost" or "reward", by its corner cell, or else by the name of its sheet or file."""
    for name in corner, grid.attrs.get("name", ""), grid.attrs.get("workbook", ""):
        payoffs = payoffs_named(str(name))
        if len(payoffs) > 1:
            advice = 'rename it, or write "reward" or "cost" in the corner of its grid'
            raise ModelError(f"{name!r} could hold rewards or costs; {advice}")
        if payoffs:
            return payoffs[0]
    return "reward"


def _stacked(frame: DataFrame, labels: dict[int, Any], label_name: str, name: str, drops_zeros: bool) -> DataFrame:
    """A row for each filled cell of the columns at these places. It keeps the number of the row that it came from."""
    cells = frame.iloc[:, list(labels)]
    are_numbers = all(dtype.kind in "iuf" for dtype in cells.dtypes)
    grid = cells.to_numpy(np.float64 if are_numbers else object)
    if are_numbers:
        is_filled = ~np.isnan(grid)
        is_zero = grid == 0
    else:
        import pandas

        column = coded(pandas.Series(grid.ravel()))
        is_filled = (column.codes >= 0).reshape(grid.shape)
        is_zero = column.by_row([bool(_ZERO.fullmatch(str(cell))) for cell in column.cells], False).reshape(grid.shape)
        is_zero = is_zero.astype(bool)
    is_kept = is_filled & ~is_zero if drops_zeros else is_filled
    has_only_zeros = is_filled.any(axis=1) & ~is_kept.any(axis=1)
    is_kept[has_only_zeros, is_filled[has_only_zeros].argmax(axis=1)] = True  # so that it is refused by name

    rows, places = is_kept.nonzero()
    others = [place for place in range(frame.shape[1]) if place not in labels]
    stacked = _with_blanks_repeated(frame.iloc[:, others]).iloc[rows]
    names = np.fromiter(labels.values(), object, len(labels))
    stacked = stacked.assign(**{label_name: names[places], name: grid[rows, places]})
    stacked.attrs = frame.attrs
    return stacked


def _with_blanks_repeated(frame: DataFrame) -> DataFrame:
    """A state's own row may be dropped as empty, so its first column is filled down beforehand."""
    if frame.shape[1] == 0 or column_name(frame.columns[0]) not in ("state", "action"):
        return frame
    is_filled = coded(frame.iloc[:, 0]).codes >= 0
    sources = np.maximum.accumulate(np.where(is_filled, np.arange(len(frame)), 0))
    frame = frame.copy()
    frame.isetitem(0, frame.iloc[sources, 0].array)
    return frame
