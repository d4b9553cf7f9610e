"""A model from a table with a row per transition."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.labels import as_collection
from fastrl.models.protocol import check_discount
from fastrl.models.rows import ROW_SUM_SLACK
from fastrl.models.table_cells import LABELS, Table


def model_from_table(
    kind: Any, given: Any, second: Any, terminal: Any, discount: float, options: dict[str, Any]
) -> Any:
    check_discount(discount)
    table = Table(given, (*LABELS, "probability"), "the table")
    paying = table if second is None else Table(second, LABELS[:2], "the table of rewards")
    if paying.gain is None:
        raise ModelError(f"{paying.title} has no reward or cost column; add one, or give the rewards as a second table")
    if second is not None and (table.gain or "next_state" in paying.columns):
        raise ModelError("a second table gives one reward per state and action, to a first table that has none")
    (states, sources), (actions, names), (after, targets) = (table.labels(name) for name in LABELS)
    known = {*sources, *targets}
    ends = [label if label in known else str(label) for label in as_collection(terminal)]
    for label in (label for label in ends if label not in known):
        raise ModelError(f"the terminal state {label!r} is not in {table.title}")
    state_ids, action_ids = _numbered([*sources, *ends]), _numbered(names)
    for code, label in enumerate(targets):
        if label not in state_ids:
            advice = "correct it if it is a typo, or declare it with terminal= (--terminal)"
            raise table.fault(np.argmax(after == code), f"the next state {label!r} has no rows of its own; {advice}")
    states, actions, after = (
        _ids(states, sources, state_ids),
        _ids(actions, names, action_ids),
        _ids(after, targets, state_ids),
    )
    probabilities, keys = table.numbers("probability"), states * len(action_ids) + actions
    rewards = table.numbers(paying.gain) if second is None else _joined(table, keys, paying, state_ids, action_ids)
    options = {"minimize": paying.gain == "cost", "state_labels": state_ids, "action_labels": action_ids} | options
    ending = [state_ids[label] for label in ends]
    for position in (
        np.flatnonzero(np.isin(states, ending) & ((after != states) | (rewards != 0)))[:1] if ending else ()
    ):
        raise table.fault(
            position, f"the terminal state {list(state_ids)[states[position]]!r} has a transition that moves or pays"
        )
    try:
        return kind.from_outcomes(states, actions, after, probabilities, rewards, discount, terminal=ending, **options)
    except ModelError as error:
        pair = np.unique(keys, return_inverse=True)[1]
        uneven = (np.abs(np.bincount(pair, probabilities) - 1) > ROW_SUM_SLACK)[pair] & (not options.get("normalize"))
        suspects = {
            "negative|infinite prob": ~(probabilities >= 0) | np.isinf(probabilities),
            "sum to": uneven,
            "inf": np.isinf(rewards),
        }
        rows = next((mask for sign, mask in suspects.items() if re.search(sign, str(error)) and mask.any()), None)
        if rows is None:
            raise
        position = np.flatnonzero(rows)[keys[rows].argmin()]  # pairs are checked in order
        cause = re.sub(r"successor (\d+)", lambda found: f"successor {list(state_ids)[int(found[1])]!r}", str(error))
        raise table.fault(position, cause.replace("normalize=True", "normalize=True (--normalize)")) from None


def _numbered(labels: list[Any]) -> dict[Any, int]:
    """Whole numbers go in their order, and anything else in order of appearance."""
    labels = list(dict.fromkeys(labels))
    if all(re.fullmatch(r"-?[0-9]{1,18}", str(label)) for label in labels):
        labels.sort(key=int)
    return {label: index for index, label in enumerate(labels)}


def _ids(codes: Ints, labels: list[Any], ids: dict[Any, int]) -> Ints:
    return np.array([ids.get(label, -1) for label in labels]).take(codes)


def _joined(table: Table, keys: Ints, paying: Table, state_ids: dict[Any, int], action_ids: dict[Any, int]) -> Floats:
    """Each transition's reward, from its pair's row in the second table."""
    states, actions = _ids(*paying.labels("state"), state_ids), _ids(*paying.labels("action"), action_ids)
    paid = np.where((states < 0) | (actions < 0), -1, states * len(action_ids) + actions)
    for position in np.flatnonzero(~np.isin(paid, keys))[:1]:
        raise paying.fault(position, f"this state and action have no transitions in {table.title}")
    order = np.argsort(paid, kind="stable")
    for position in order[1:][np.diff(paid[order]) == 0][:1]:
        raise paying.fault(position, "this state and action already have a row")
    found = order[np.searchsorted(paid[order], keys).clip(max=len(paid) - 1)]
    for position in np.flatnonzero(paid[found] != keys)[:1]:
        raise table.fault(position, f"this state and action have no row in {paying.title}")
    return paying.numbers(str(paying.gain))[found]
