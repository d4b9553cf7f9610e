"""Reading a table with a row per transition, and perhaps a second with the rewards."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.labels.labels import Labels, ending_label
from fastrl.models.readers.cells import InputTable
from fastrl.models.readers.column_names import LABEL_COLUMNS, Columns, checked_columns, option
from fastrl.models.readers.numbering import number_labels
from fastrl.models.readers.outcomes import Transitions
from fastrl.models.readers.reward_tables import matched_rewards, open_rewards
from fastrl.models.readers.shapes import as_frame, with_a_row_per_transition
from fastrl.models.readers.typos import TableRows


class TableReading(NamedTuple):
    """The arguments of `SparseMDP.from_outcomes`, and the rows that they came from."""

    transitions: Transitions
    options: dict[str, Any]
    rows: TableRows

    @contextlib.contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Build the model within this, so that its errors name a row of the table."""
        try:
            yield
        except ModelError as error:
            self.rows.check_repeats(self.transitions.rewards)
            raise self.rows.located(error, self.transitions.rewards) from None


def read_table(
    given: Any, given_rewards: Any, terminal: Any, /, *, columns: Any = None, **options: Any
) -> TableReading:
    """Read the arguments of `SparseMDP.from_table`. The `options` that are not about the table are passed on."""
    columns = checked_columns(columns)
    frame = as_frame(given, columns)
    frame = with_a_row_per_transition(frame, columns, frame.attrs.get("file", "the table"))
    table = InputTable(frame, (*LABEL_COLUMNS, "probability"), "the table", columns)
    if table.payoff_column or given_rewards is not None:  # otherwise, one of the others may be the reward
        table.check_other_columns()
    return read_rows(table, table.numbers("probability"), given_rewards, terminal, columns, **options)


def read_rows(
    table: InputTable,
    probabilities: Floats,
    given_rewards: Any,
    terminal: Any,
    columns: Columns,
    /,
    *,
    state_labels: Any = None,
    action_labels: Any = None,
    minimize: bool | None = None,
    **options: Any,
) -> TableReading:
    unknown = sorted(options.keys() - {"normalize", "start", "durations"})
    if unknown:
        raise TypeError(f"unknown option {unknown[0]!r} for a table; help(fastrl.load) lists them")
    if given_rewards is None and table.payoff_column is None:
        advice = f"name it with {option('reward')}, or likewise as the cost, or give the rewards as a second table"
        raise ModelError(f"{table.title} has no reward or cost column; its columns are {table.headers}; {advice}")
    if given_rewards is not None and table.payoff_column is not None:
        raise ModelError(f"{table.title} has a {table.payoff_column} column, and a second table has some too; keep one")
    done = table.done()
    numbering = number_labels(table, done, terminal, state_labels, action_labels)
    states = numbering.state_labels
    actions = numbering.action_labels
    rows = TableRows(table, numbering.states, numbering.actions, numbering.next_states, probabilities)
    # Labels that the user lists are meant, however alike they look.
    if state_labels is None and not numbering.are_numbers:
        rows.check_states(list(states))
    if action_labels is None and not numbering.are_numbers:
        rows.check_actions(list(actions))
    reward_table = table if given_rewards is None else open_rewards(given_rewards, columns, actions)
    assert reward_table.payoff_column is not None
    if reward_table is table:
        rewards = table.numbers(reward_table.payoff_column)
    else:
        rewards = matched_rewards(rows, reward_table, states, actions)

    end_ids = numbering.ends
    next_states = rows.next_states
    if len(end_ids) or done.any():
        next_states = _next_states(rows, done, rewards, end_ids, states)
        if (next_states == states.size).any():
            end_ids = np.append(end_ids, states.size)
            states = Labels(states.size + 1, [*states, ending_label(set(states))])
    if options.get("normalize"):  # which would hide a repeated row
        rows.check_repeats(rewards)

    found = {
        "terminal": end_ids,
        "minimize": reward_table.payoff_column == "cost" if minimize is None else minimize,
        "state_labels": states,
        "action_labels": actions,
    }
    transitions = Transitions(rows.states, rows.actions, next_states, rows.probabilities, rewards)
    return TableReading(transitions, found | options, rows)


def _next_states(rows: TableRows, done: Bools, rewards: Floats, ends: Ints, labels: Labels) -> Ints:
    """Where each row leads. One more state, `labels.size`, is added for episodes to end in."""
    is_from_end = np.isin(rows.states, ends)
    moves = (rows.next_states != rows.states) & ~done
    goes_on = is_from_end & (moves | (rewards != 0))
    if goes_on.any():
        row = goes_on.argmax()
        state = labels[rows.states[row]]
        cause = f"the terminal state {state!r} has a transition that moves or pays"
        raise rows.table.fault(row, cause)
    # An episode cannot end in a state that others go on from.
    needs_added_state = done & ~np.isin(rows.next_states, ends)
    next_states = np.where(needs_added_state, labels.size, rows.next_states)
    return np.where(is_from_end, rows.states, next_states)
