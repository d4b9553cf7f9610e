"""Estimating a model from a log, which has a row for each transition that was observed."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.readers.cells import InputTable
from fastrl.models.readers.column_names import LABEL_COLUMNS, checked_columns
from fastrl.models.readers.outcomes import Transitions
from fastrl.models.readers.shapes import as_frame
from fastrl.models.readers.tables import TableReading, read_rows

_MAYBE_A_COUNT = re.compile(r"(n|0|size|weights?|total|times|cases)$|(n|num|number)[\W_]|.*\bcounts?$", re.IGNORECASE)


def read_log(
    given: Any, rewards: Any, terminal: Any, columns: Any, options: dict[str, Any]
) -> tuple[TableReading, Ints]:
    """The transitions with their shares and their mean rewards, and the counts by state and action."""
    columns = checked_columns(columns)
    table = InputTable(as_frame(given, columns), LABEL_COLUMNS, "the log", columns, is_log=True)
    if "probability" in table.columns:
        raise ModelError(f"{table.title} has probabilities; use from_table for a model, or drop that column")
    if "count" not in table.columns:
        _refuse_doubtful_counts(table)
    counts: Floats = np.ones(len(table.row_names))
    if "count" in table.columns:
        counts = table.numbers("count")
        is_count = (counts >= 1) & (counts == np.floor(counts)) & (counts < 2**53)
        if not is_count.all():
            raise table.fault(is_count.argmin(), "the count must be a whole number of at least 1")

    reading = read_rows(table, counts, rewards, terminal, columns, **options)
    observed = reading.transitions
    if not np.isfinite(observed.rewards).all():
        raise table.fault(np.isfinite(observed.rewards).argmin(), "an observed reward must be finite")
    shape = reading.options["state_labels"].size, reading.options["action_labels"].size
    require_memory(16 * shape[0] * shape[1], "the counts by state and action")
    pairs = observed.states * shape[1] + observed.actions
    by_pair = np.bincount(pairs, counts, minlength=shape[0] * shape[1])

    _, firsts, groups = np.unique(pairs * shape[0] + observed.next_states, return_index=True, return_inverse=True)
    seen = np.bincount(groups, counts)
    first_rewards = observed.rewards[firsts]  # measured from one of them, equal rewards keep their exact value
    means = first_rewards + np.bincount(groups, counts * (observed.rewards - first_rewards[groups])) / seen
    distinct = observed.states[firsts], observed.actions[firsts], observed.next_states[firsts]
    estimate = Transitions(*distinct, seen / by_pair[pairs[firsts]], means)
    return reading._replace(transitions=estimate), by_pair.astype(np.int64).reshape(shape)


def _refuse_doubtful_counts(table: InputTable) -> None:
    """Such a column may say how often each row was seen, or be a fact about the row."""
    for column in table.other_columns:
        if _MAYBE_A_COUNT.match(str(column.name).strip()):
            as_count = f'if it says how often each row was seen, pass columns={{"count": {column.name!r}}}'
            raise ModelError(f"{table.title} has a column {column.name!r}; {as_count}, and otherwise drop it")
