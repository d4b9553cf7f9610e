"""Rewards that are given by label: whether by state or by pair, and which labels they name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.labels.by_label import read_by_pair, read_by_state
from fastrl.models.labels.frames import indexed_by_state, is_named_actions_by_states
from fastrl.models.labels.input_forms import is_default_index, is_frame, is_pandas, is_series
from fastrl.models.labels.labels import Labels


def labelled_rewards(
    R: Any,
    state_labels: Labels,
    action_labels: Labels,
    states: Ints,
    actions: Ints,
) -> Floats:
    """The reward of each of these pairs, from rewards by state or by pair."""
    if is_frame(R):
        R = indexed_by_state(state_labels, R)
    if _is_by_state(R, state_labels):
        return read_by_state(state_labels, R, "R")[states]
    return read_by_pair(state_labels, action_labels, states, actions, R, "R")


def _is_by_state(R: Any, state_labels: Labels | None) -> bool:
    """Whether there is one number for each state, and not for each pair."""
    if callable(R):
        return _takes_only_a_state(R)
    if is_frame(R):
        return len(R.columns) == 1
    if isinstance(R, Mapping):
        if any(isinstance(entry, Mapping) or np.ndim(entry) > 0 for entry in R.values()):
            return False
        keys = R.keys()
    else:
        keys = R.index

    def is_state(key: Any) -> bool:
        """A tuple is a pair, unless it is known to be a state."""
        if not isinstance(key, tuple):
            return True
        return state_labels is not None and state_labels.find(key) is not None

    return any(map(is_state, keys))


def _takes_only_a_state(function: Callable[..., Any]) -> bool:
    parameters = list(inspect.signature(function).parameters.values())
    required = [parameter for parameter in parameters if parameter.default is parameter.empty]
    if len(required) not in (1, 2):
        advice = "to pay by transition, use from_function"
        raise ModelError(f"R as a function takes (state) or (state, action); {advice}")
    names_an_action = any(parameter.name in ("a", "action") for parameter in parameters[1:])
    return len(required) == 1 and not names_an_action


class RewardKeys(NamedTuple):
    """The states and the actions that rewards name. Either may repeat, or be unknown."""

    states: Iterable[Any] | None = None
    actions: Iterable[Any] | None = None


def reward_keys(R: Any, state_labels: Labels | None, n_states: int) -> RewardKeys:
    """What labelled rewards name, for a model that has no other labels."""
    if callable(R):
        return RewardKeys()
    if is_frame(R):
        R = indexed_by_state(Labels(0), R)
    if _is_by_state(R, state_labels):
        return RewardKeys(R.index if is_pandas(R) else R.keys())
    if is_pandas(R):
        return _pandas_keys(R, state_labels, n_states)
    if all(isinstance(entry, Mapping) for entry in R.values()):  # {state: {action: reward}}
        return RewardKeys(R.keys(), [action for entry in R.values() for action in entry])
    if all(np.ndim(entry) == 0 for entry in R.values()):  # {(state, action): reward}
        return RewardKeys([pair[0] for pair in R], [pair[-1] for pair in R])
    return RewardKeys(R.keys())  # {state: rewards in the order of the actions}


def _pandas_keys(R: Any, state_labels: Labels | None, n_states: int) -> RewardKeys:
    if is_series(R):
        action_level = "action" if "action" in R.index.names else -1
        distinct = R[~R.index.duplicated()]  # a repeated pair is named when the rewards are read
        R = distinct.unstack(action_level, sort=False)
    if "action" in R.columns:  # a row per pair
        return RewardKeys(R.index, R["action"])
    is_transposed = len(R) != n_states or is_named_actions_by_states(R)
    if not is_transposed and state_labels is not None and not is_default_index(R.columns):
        no_row_is_a_state = (state_labels.find_all(R.index) < 0).all()
        is_transposed = bool(no_row_is_a_state and (state_labels.find_all(R.columns) >= 0).all())
    if is_transposed:
        return RewardKeys(states=R.columns, actions=R.index)
    return RewardKeys(states=R.index, actions=R.columns)
