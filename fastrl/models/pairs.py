"""The available (state, action) pairs of a sparse model, checked and sorted by state."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, MAX_INDEX
from fastrl.models.model import Model


class Listing(NamedTuple):
    first: Ints
    rewards: Floats
    actions: Ints
    source: Ints  # where each pair stood in the user's arrays, or ALL


def list_pairs(model: Model, rewards: Floats, states: Ints, actions: Ints, team: Team) -> Listing:
    """Sort the pairs and drop the unavailable ones. `model` gives the labels and the sense."""
    source = ALL
    while True:
        size = len(rewards)
        listing = Listing(np.empty(model.n_states + 1, np.uint32), np.empty(size), np.empty(size, np.int32), source)
        ends = states[0] == 0 and states[-1] == model.n_states - 1
        if ends and all(team.map(_copy_sorted, size, 3.0 * size, rewards, states, actions, model.sign, listing)):
            listing.first[0], listing.first[-1] = 0, size
            return listing
        source = _sorted_available(model, rewards, states, actions)
        rewards, states, actions = rewards[source], states[source], actions[source]


@kernel
def _copy_sorted(
    start: int, stop: int, rewards: Floats, states: Ints, actions: Ints, sign: float, out: Listing
) -> bool:
    """Copy pairs that are valid and in order. Returns whether they were."""
    sound = True
    state, action = (states[start - 1], actions[start - 1]) if start else (0, -1)
    for pair in range(np.uint64(start), np.uint64(stop)):
        if states[pair] != state:
            if states[pair] != state + 1 or not 0 <= state < len(out.first) - 2:
                return False
            state, action = state + 1, -1
            out.first[state] = pair
        sound &= (action < actions[pair]) & (abs(rewards[pair]) < np.inf)
        action = actions[pair]
        out.rewards[pair], out.actions[pair] = sign * rewards[pair], action
    return sound


def _sorted_available(model: Model, rewards: Floats, states: Ints, actions: Ints) -> Ints:
    """The available pairs in order. Raises at the first fault."""
    outside = (states < 0) | (states >= model.n_states)
    if outside.any():
        pair = outside.argmax()
        span = f"P has {model.n_states} columns, so the states are 0 to {model.n_states - 1}"
        raise ModelError(f"pair {pair}: state {states[pair]} is out of range; {span}")
    if (actions < 0).any():
        pair = (actions < 0).argmax()
        advice = "action ids count from 0; use action_labels for other names"
        raise ModelError(f"{model.place(states[pair])}: action {actions[pair]} is out of range; {advice}")
    sound = model.sign * rewards < np.inf
    if not sound.all():
        pair = sound.argmin()
        raise ModelError(f"{model.place(states[pair], actions[pair])}: {reward_fault(model, rewards[pair])}")
    keys = states * (MAX_INDEX + 1) + actions
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    if len(repeats):
        pair, again = order[repeats[0] : repeats[0] + 2]
        where = model.place(states[pair], actions[pair])
        raise ModelError(f"{where} is repeated, in rows {pair} and {again}; give each pair one row")
    order = order[np.isfinite(rewards[order])]
    present = np.append(-1, np.append(states[order], model.n_states))
    gaps = np.flatnonzero(np.diff(present) > 1)
    if len(gaps):
        raise no_action(model, present[gaps[0]] + 1)
    return order.astype(np.uint32)


def require_pair_for_each_state(model: Model, states: Ints) -> None:
    """Refuse more states than pairs before anything is allocated by state, since one stray id can make billions."""
    if model.n_states > len(states):
        without = np.setdiff1d(np.arange(len(states) + 1), states)[0]
        count = f"The ids run up to {model.n_states - 1:,}, and each one below that is a state too"
        raise ModelError(f"{no_action(model, without)}. {count}")


def reward_fault(model: Model, reward: float) -> str:
    word = "cost" if model.minimize else "reward"
    shown = "NaN" if np.isnan(reward) else f"{reward:+}"
    return f"the {word} is {shown}; it must be finite, or {-model.sign * np.inf:+} to mark the action unavailable"


def no_action(model: Model, state: int) -> ModelError:
    causes = "its rows may be missing or misnumbered (ids count from 0), or all its actions marked unavailable"
    ending = "if it ends the process, give it one action that stays there and pays what it is worth a step"
    advice = f"{ending}: 0 for a plain ending, and a large penalty for a state that must be avoided"
    return ModelError(f"{model.place(state)} has no action available; {causes}; {advice}")
