"""Reading a table with a row per transition, and perhaps a second with a reward per pair."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.labels.input_forms import as_collection
from fastrl.models.labels.keys import ids_of
from fastrl.models.labels.labels import Labels, as_labels, ending_label, in_label_order
from fastrl.models.labels.lookalikes import lookalikes_of
from fastrl.models.readers.cells import LABEL_COLUMNS, CodedColumn, InputTable
from fastrl.models.readers.outcomes import Transitions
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
    given: Any,
    given_rewards: Any,
    terminal: Any,
    /,
    *,
    state_labels: Any = None,
    action_labels: Any = None,
    **options: Any,
) -> TableReading:
    """Read the arguments of `SparseMDP.from_table`. The other `options` are passed on."""
    table, reward_table = _opened(given, given_rewards)
    done = table.done()
    state_column = table.labels("state")
    action_column = table.labels("action")
    next_column = table.labels("next_state", may_be_empty=done)
    ends = _declared_ends(table, terminal, [*state_column.cells, *next_column.cells])
    ends += _implied_ends(table, next_column, done, [*state_column.cells, *ends])

    states = _labels([*state_column.cells, *ends], state_labels, "state")
    actions = _labels(action_column.cells, action_labels, "action")
    rows = TableRows(
        table,
        _column_ids(table, state_column, states, "state"),
        _column_ids(table, action_column, actions, "action"),
        _column_ids(table, next_column, states, "state"),
        table.numbers("probability"),
    )
    # Labels that the user lists are meant, however alike they look.
    if state_labels is None:
        rows.check_states(list(states))
    if action_labels is None:
        rows.check_actions(list(actions))
    rewards = _rewards(rows, reward_table, states, actions)

    end_ids = ids_of(states, ends, "terminal")
    next_states = _next_states(rows, done, rewards, end_ids, states)
    if (next_states == states.size).any():
        end_ids = np.append(end_ids, states.size)
        states = Labels(states.size + 1, [*states, ending_label(set(states))])
    if options.get("normalize"):  # which would hide a repeated row
        rows.check_repeats(rewards)

    found = {
        "terminal": end_ids,
        "minimize": reward_table.payoff_column == "cost",
        "state_labels": states,
        "action_labels": actions,
    }
    transitions = Transitions(rows.states, rows.actions, next_states, rows.probabilities, rewards)
    return TableReading(transitions, found | options, rows)


def _opened(given: Any, given_rewards: Any) -> tuple[InputTable, InputTable]:
    """The table of transitions, and the one that holds the rewards, which may be the same."""
    table = InputTable(given, (*LABEL_COLUMNS, "probability"), "the table")
    reward_table = table
    if given_rewards is not None:
        reward_table = InputTable(given_rewards, ("state", "action"), "the table of rewards")
    if reward_table.payoff_column is None:
        advice = "add one, or give the rewards as a second table"
        raise ModelError(f"{reward_table.title} has no reward or cost column; {advice}")
    table.check_other_columns()
    if reward_table is not table:
        surplus = reward_table.columns.keys() - {"state", "action", reward_table.payoff_column}
        if surplus or table.payoff_column is not None:
            rule = "a second table gives only a reward per state and action"
            raise ModelError(f"{rule}, to a first table that has none")
        reward_table.check_other_columns()
    return table, reward_table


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


def _column_ids(table: InputTable, column: CodedColumn, labels: Labels, kind: str) -> Ints:
    return column.by_row(ids_of(labels, column.cells, table.title, kind), empty=-1)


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


def _rewards(rows: TableRows, reward_table: InputTable, states: Labels, actions: Labels) -> Floats:
    """Each transition's reward or cost."""
    assert reward_table.payoff_column is not None
    if reward_table is rows.table:
        return reward_table.numbers(reward_table.payoff_column)
    reward_rows = _matching_rows(rows, reward_table, states, actions)
    return reward_table.numbers(reward_table.payoff_column)[reward_rows]


def _matching_rows(
    rows: TableRows,
    reward_table: InputTable,
    state_labels: Labels,
    action_labels: Labels,
) -> Ints:
    """For each transition, its pair's row in the second table. The pairs must match one to one."""
    state_column = reward_table.labels("state")
    action_column = reward_table.labels("action")
    states = state_labels.find_all(state_column.cells)[state_column.codes]
    actions = action_labels.find_all(action_column.cells)[action_column.codes]
    paid_pairs = states * action_labels.size + actions
    pairs = rows.states * action_labels.size + rows.actions

    is_unknown = (states < 0) | (actions < 0) | ~np.isin(paid_pairs, pairs)
    if is_unknown.any():
        cause = f"this state and action have no transitions in {rows.table.title}"
        raise reward_table.fault(is_unknown.argmax(), cause)
    order = np.argsort(paid_pairs, kind="stable")
    sorted_pairs = paid_pairs[order]
    repeats = order[1:][np.diff(sorted_pairs) == 0]
    if len(repeats):
        raise reward_table.fault(repeats[0], "this state and action already have a row")
    reward_rows = order[np.searchsorted(sorted_pairs, pairs).clip(max=len(order) - 1)]
    is_unpaid = paid_pairs[reward_rows] != pairs
    if is_unpaid.any():
        cause = f"this state and action have no row in {reward_table.title}"
        raise rows.table.fault(is_unpaid.argmax(), cause)
    return reward_rows
