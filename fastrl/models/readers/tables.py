"""A model from a table with a row per transition."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.by_label import ids_of
from fastrl.models.labels import Labels, as_collection, as_labels, ending_label, in_label_order
from fastrl.models.lookalikes import lookalikes_of
from fastrl.models.model import check_discount
from fastrl.models.readers.cells import LABELS, Table
from fastrl.models.readers.typos import Transitions
from fastrl.models.rows import ROW_SUM_SLACK


def model_from_table(
    kind: Any, given: Any, second: Any, terminal: Any, discount: float, options: dict[str, Any]
) -> Any:
    check_discount(discount)
    table, paying = _read_tables(given, second)
    done = table.done()
    state_codes, sources = table.labels("state")
    action_codes, choices = table.labels("action")
    target_codes, targets = table.labels("next_state", optional=done)
    declared_ends = _declared_ends(table, terminal, [*sources, *targets])
    ends = declared_ends + _implied_ends(table, done, declared_ends)

    listed_states = options.pop("state_labels", None)
    listed_actions = options.pop("action_labels", None)
    state_labels = _labels(listed_states, [*sources, *ends], "state")
    action_labels = _labels(listed_actions, choices, "action")
    rows = Transitions(
        table,
        ids_of(state_labels, sources, table.title)[state_codes],
        ids_of(action_labels, choices, table.title, "action")[action_codes],
        np.append(ids_of(state_labels, targets, table.title), -1)[target_codes],
        table.numbers("probability"),
    )
    if listed_states is None:
        rows.check_states(list(state_labels))
    if listed_actions is None:
        rows.check_actions(list(action_labels))
    rewards = table.numbers(str(table.gain)) if paying is table else _joined(rows, paying, state_labels, action_labels)

    end_ids = ids_of(state_labels, ends, "terminal")
    goes_on = np.isin(rows.states, end_ids) & (((rows.targets != rows.states) & ~done) | (rewards != 0))
    if goes_on.any():
        state = state_labels[rows.states[goes_on.argmax()]]
        raise table.fault(goes_on.argmax(), f"the terminal state {state!r} has a transition that moves or pays")
    # Where an episode ends in a state that others go on from, it needs a state of its own to end in.
    cut_short = done & ~np.isin(rows.targets, end_ids)
    next_states = np.where(cut_short, state_labels.size, rows.targets)
    next_states = np.where(np.isin(rows.states, end_ids), rows.states, next_states)
    if (next_states == state_labels.size).any():
        end_ids = np.append(end_ids, state_labels.size)
        state_labels = Labels(state_labels.size + 1, [*state_labels, ending_label(set(state_labels))])

    if options.get("normalize"):
        rows.check_repeats(rewards)
    options = {
        "minimize": paying.gain == "cost",
        "state_labels": state_labels,
        "action_labels": action_labels,
    } | options
    columns = rows.states, rows.actions, next_states, rows.probabilities, rewards
    try:
        return kind.from_outcomes(*columns, discount, terminal=end_ids, **options)
    except ModelError as error:
        rows.check_repeats(rewards)
        raise _with_row(error, rows, rewards) from None


def _read_tables(given: Any, second: Any) -> tuple[Table, Table]:
    """The table of transitions, and the one that holds the rewards."""
    table = Table(given, (*LABELS, "probability"), "the table")
    paying = table if second is None else Table(second, LABELS[:2], "the table of rewards")
    if paying.gain is None:
        raise ModelError(f"{paying.title} has no reward or cost column; add one, or give the rewards as a second table")
    table.check_other_columns()
    if paying is not table:
        if table.gain or paying.columns.keys() - {"state", "action", paying.gain}:
            raise ModelError("a second table gives only a reward per state and action, to a first table that has none")
        paying.check_other_columns()
    return table, paying


def _declared_ends(table: Table, terminal: Any, known: list[Any]) -> list[Any]:
    distinct = list(dict.fromkeys(known))
    labels = Labels(len(distinct), distinct)
    is_one_state = isinstance(terminal, tuple) and labels.find(terminal) is not None
    if callable(terminal):
        return [label for label in distinct if terminal(label)]
    ends = []
    for label in [terminal] if is_one_state else as_collection(terminal):
        found = labels.find(label)
        if found is None:
            raise ModelError(f"the terminal state {label!r} is not in {table.title}")
        ends.append(distinct[found])
    return ends


def _implied_ends(table: Table, done: Bools, declared: list[Any]) -> list[Any]:
    """The next states that have no rows, and that only rows which are done reach. Any others are refused."""
    sources = table.labels("state")[1]
    codes, targets = table.labels("next_state", optional=done)
    known = {*sources, *declared}
    rowless = [code for code, label in enumerate(targets) if label not in known]
    stranded = np.isin(codes, rowless) & ~done
    if stranded.any():
        label = targets[codes[stranded.argmax()]]
        alike = lookalikes_of(label, [*sources, *declared])
        advice = (
            "correct it if it is a typo, add its rows, or if it ends the process say so with terminal= (--terminal)"
        )
        if alike:
            advice = f"if it means {alike[0]!r}, spell it that way"
        raise table.fault(stranded.argmax(), f"the next state {label!r} has no rows of its own; {advice}")
    return [targets[code] for code in rowless]


def _labels(listed: Any, found: list[Any], kind: str) -> Labels:
    if listed is None:
        names = in_label_order(found)
        return Labels(len(names), names)
    labels = as_labels(listed, 0, kind, or_more=True)
    if kind == "state" and labels.size != len(set(found)):
        raise ModelError(f"the table has {len(set(found)):,} states, but state_labels lists {labels.size:,}")
    return labels


def _with_row(error: ModelError, rows: Transitions, rewards: Floats) -> ModelError:
    """The model's complaint, with the row of the table that it is about."""
    suspects = {
        "(negative|infinite) probability": ~(rows.probabilities >= 0) | np.isinf(rows.probabilities),
        "sum to 0,": rows.totals == 0,
        "sum to": np.abs(rows.totals - 1) > ROW_SUM_SLACK,
        "inf": np.isinf(rewards),
    }
    for sign, faulty in suspects.items():
        if re.search(sign, str(error)) and faulty.any():
            position = np.flatnonzero(faulty)[rows.pairs[faulty].argmin()]
            return rows.table.fault(position, str(error).replace("normalize=True", "normalize=True (--normalize)"))
    return error


def _joined(rows: Transitions, paying: Table, state_labels: Labels, action_labels: Labels) -> Floats:
    """Each transition's reward, from its pair's row in the second table."""
    states = _column_ids(paying, "state", state_labels)
    actions = _column_ids(paying, "action", action_labels)
    keys = rows.states * action_labels.size + rows.actions
    paid = np.where((states < 0) | (actions < 0), -1, states * action_labels.size + actions)
    unknown = ~np.isin(paid, keys)
    if unknown.any():
        raise paying.fault(unknown.argmax(), f"this state and action have no transitions in {rows.table.title}")
    order = np.argsort(paid, kind="stable")
    repeated = order[1:][np.diff(paid[order]) == 0]
    if len(repeated):
        raise paying.fault(repeated[0], "this state and action already have a row")
    found = order[np.searchsorted(paid[order], keys).clip(max=len(paid) - 1)]
    unpaid = paid[found] != keys
    if unpaid.any():
        raise rows.table.fault(unpaid.argmax(), f"this state and action have no row in {paying.title}")
    return paying.numbers(str(paying.gain))[found]


def _column_ids(table: Table, name: str, labels: Labels) -> Ints:
    codes, found = table.labels(name)
    return labels.find_all(found)[codes]
