"""Models listed a transition at a time, each with its own reward."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.linalg.csr import MAX_INDEX
from fastrl.models.labels.frames import aligned_rows
from fastrl.models.labels.input_forms import as_collection, is_pandas

_ID_BITS = MAX_INDEX.bit_length()  # so a state and an action fit side by side in an int64


class Transitions(NamedTuple):
    """The first five arguments of `SparseMDP.from_outcomes`, each with an entry per transition."""

    states: Ints
    actions: Ints
    next_states: Ints
    probabilities: Floats
    rewards: Floats


def outcome_form(
    states: Any,
    actions: Any,
    next_states: Any,
    probabilities: Any,
    rewards: Any,
    terminal: Any,
) -> tuple[Any, Floats, Ints, Ints]:
    """A matrix with a row per pair, the rewards of its entries, and each row's state and action."""
    given = _as_arrays(Transitions(states, actions, next_states, probabilities, rewards))
    transitions = _with_terminal_loops(given, _terminal_ids(terminal))
    if len(transitions.states) == 0:
        raise ModelError("there are no transitions")
    _require_ids(transitions.states, "state")
    _require_ids(transitions.actions, "action")
    _require_ids(transitions.next_states, "next state")
    return _grouped_by_pair(transitions)


def _as_arrays(given: Transitions) -> Transitions:
    columns = aligned_rows(given._asdict())
    arrays = Transitions(
        as_integers(columns["states"], "states"),
        as_integers(columns["actions"], "actions"),
        as_integers(columns["next_states"], "next_states"),
        as_floats(columns["probabilities"], "probabilities"),
        as_floats(columns["rewards"], "rewards"),
    )
    shapes = [array.shape for array in arrays]
    if len(set(shapes)) > 1 or arrays.states.ndim != 1:
        raise ModelError(f"the five arrays must be flat and equally long, but have shapes {shapes}")
    return arrays


def _terminal_ids(terminal: Any) -> Ints:
    """From ids, or from a mask by state."""
    if is_pandas(terminal) and terminal.dtype.kind == "b":
        terminal = terminal.index[terminal]
    listed = as_collection(terminal)
    if listed and all(isinstance(entry, bool | np.bool_) for entry in listed):
        return np.flatnonzero(listed)
    return as_integers(listed, "terminal")


def _with_terminal_loops(given: Transitions, terminal: Ints) -> Transitions:
    """Give each terminal state that has no transition one that stays there and pays nothing."""
    if len(terminal) == 0:
        return given
    moves_or_pays = (given.next_states != given.states) | (given.rewards != 0)
    goes_on = np.isin(given.states, terminal) & (given.probabilities != 0) & moves_or_pays
    if goes_on.any():
        state = given.states[goes_on.argmax()]
        fault = f"the terminal state {state} has a transition that moves or pays"
        raise ModelError(f"{fault}; leave its rows out")
    unlisted = np.unique(terminal[~np.isin(terminal, given.states)])
    loops = Transitions(
        states=unlisted,
        actions=np.zeros_like(unlisted),
        next_states=unlisted,
        probabilities=np.ones(len(unlisted)),
        rewards=np.zeros(len(unlisted)),
    )
    return Transitions._make(map(np.append, given, loops))


def _require_ids(ids: Ints, kind: str) -> None:
    extreme = ids.min() if ids.min() < 0 else ids.max()
    if not 0 <= extreme < MAX_INDEX:
        raise ModelError(f"{kind} {extreme} is out of range; ids count from 0")


def _grouped_by_pair(given: Transitions) -> tuple[Any, Floats, Ints, Ints]:
    from scipy.sparse import csr_array

    states, actions, next_states, probabilities, rewards = given
    keys = (states << _ID_BITS) | actions
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        next_states = next_states[order]
        probabilities = probabilities[order]
        rewards = rewards[order]
    later_starts = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    starts = np.concatenate([[0], later_starts, [len(keys)]])
    pair_keys = keys[starts[:-1]]
    pair_states = pair_keys >> _ID_BITS
    pair_actions = pair_keys & MAX_INDEX
    n_states = int(max(pair_states[-1], next_states.max())) + 1
    P = csr_array((probabilities, next_states, starts), shape=(len(pair_keys), n_states))
    return P, rewards, pair_states, pair_actions
