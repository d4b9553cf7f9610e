"""The available (state, action) pairs of a sparse model, checked and sorted by state."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, MAX_INDEX
from fastrl.models.faults import no_action, reward_fault
from fastrl.models.model import Model

_COPY_WORK = 3.0  # rough nanoseconds for a pair


class SortedPairs(NamedTuple):
    first: Ints  # each state's first pair, and then the number of pairs
    rewards: Floats  # to maximise
    actions: Ints
    source: Ints  # where each pair stood in the user's arrays, or ALL


def list_pairs(model: Model, rewards: Floats, states: Ints, actions: Ints, team: Team) -> SortedPairs:
    """Sort the pairs and drop the unavailable ones. `model` gives the labels and the sense."""
    pairs = _copy_if_in_order(model, rewards, states, actions, team)  # the usual case, in one pass
    if pairs is not None:
        return pairs
    _check_each_pair(model, rewards, states, actions)
    source = _sorted_available(model, rewards, states, actions)
    pairs = _copy_if_in_order(model, rewards[source], states[source], actions[source], team)
    assert pairs is not None
    return pairs._replace(source=source)


def require_pair_for_each_state(model: Model, states: Ints) -> None:
    """Refuse more states than pairs before anything is allocated by state.

    One stray id can make billions of them.
    """
    if model.n_states > len(states):
        without = np.setdiff1d(np.arange(len(states) + 1), states)[0]
        count = f"The ids run up to {model.n_states - 1:,}, and each one below that is a state too"
        raise ModelError(f"{no_action(model, without)}. {count}")


def _copy_if_in_order(model: Model, rewards: Floats, states: Ints, actions: Ints, team: Team) -> SortedPairs | None:
    """None unless the pairs are all valid, available and sorted, and every state has one."""
    if states[0] != 0 or states[-1] != model.n_states - 1:
        return None
    size = len(rewards)
    pairs = SortedPairs(
        first=np.empty(model.n_states + 1, np.uint32),
        rewards=np.empty(size),
        actions=np.empty(size, np.int32),
        source=ALL,
    )
    arguments = rewards, states, actions, model.sign, pairs
    if not all(team.map(_copy_sorted, size, _COPY_WORK * size, *arguments)):
        return None
    pairs.first[0] = 0
    pairs.first[-1] = size
    return pairs


@kernel
def _copy_sorted(
    start: int, stop: int, rewards: Floats, states: Ints, actions: Ints, sign: float, out: SortedPairs
) -> bool:
    """Copy pairs that are valid and in order. Returns whether they were."""
    state = 0  # with `action`, the pair before
    action = -1
    if start:
        state = states[start - 1]
        action = actions[start - 1]
    is_sound = True
    for pair in range(np.uint64(start), np.uint64(stop)):
        if states[pair] != state:
            if states[pair] != state + 1 or not 0 <= state < len(out.first) - 2:
                return False
            state += 1
            action = -1
            out.first[state] = pair
        reward = rewards[pair]
        is_sound &= (action < actions[pair]) & (abs(reward) < np.inf)  # with no branch
        action = actions[pair]
        out.rewards[pair] = sign * reward
        out.actions[pair] = action
    return is_sound


def _check_each_pair(model: Model, rewards: Floats, states: Ints, actions: Ints) -> None:
    is_outside = (states < 0) | (states >= model.n_states)
    if is_outside.any():
        pair = is_outside.argmax()
        span = f"P has {model.n_states} columns, so the states are 0 to {model.n_states - 1}"
        raise ModelError(f"pair {pair}: state {states[pair]} is out of range; {span}")
    is_negative = actions < 0
    if is_negative.any():
        pair = is_negative.argmax()
        where = model.describe(states[pair])
        advice = "action ids count from 0; use action_labels for other names"
        raise ModelError(f"{where}: action {actions[pair]} is out of range; {advice}")
    is_sound = model.sign * rewards < np.inf  # NaN is not
    if not is_sound.all():
        pair = is_sound.argmin()
        where = model.describe(states[pair], actions[pair])
        raise ModelError(f"{where}: {reward_fault(model, rewards[pair])}")


def _sorted_available(model: Model, rewards: Floats, states: Ints, actions: Ints) -> Ints:
    """The positions of the available pairs, in order. Refuses a repeat, and a state with none."""
    keys = states * (MAX_INDEX + 1) + actions
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    if len(repeats):
        pair, again = order[repeats[0] : repeats[0] + 2]
        where = model.describe(states[pair], actions[pair])
        raise ModelError(f"{where} is repeated, in rows {pair} and {again}; give each pair one row")
    order = order[np.isfinite(rewards[order])]
    present = np.concatenate([[-1], states[order], [model.n_states]])
    gaps = np.flatnonzero(np.diff(present) > 1)
    if len(gaps):
        raise no_action(model, present[gaps[0]] + 1)
    return order.astype(np.uint32)
