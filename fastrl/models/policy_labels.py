"""Reading a policy that is given in labels. Only a plain array of numbers holds action ids."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.by_label import (
    distinct_ids,
    grid_cells,
    indexed_by_state,
    is_grid_picture,
    is_labelled,
    is_pandas,
    keyed_like,
    pair_entries,
    require_all,
    state_entries,
)
from fastrl.models.labelled_matrices import has_labels
from fastrl.models.labels import as_whole_number
from fastrl.models.model import Model

_NAME = "the policy"


class Choices:
    """Where a policy need not say what to do. It takes a table by state and action, so is worked out only if asked."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def _marks(self) -> Floats:
        """Actions that are worth the same under random values do the same."""
        return np.random.default_rng(0).random(self.model.n_states)

    @cached_property
    def _worth(self) -> Floats:
        return self.model.with_discount(1).action_values(self._marks)

    @cached_property
    def any_action(self) -> Ints:
        return self._worth.argmax(axis=1)

    @cached_property
    def alike(self) -> Bools:
        """The states in which every available action does the same."""
        best = self._worth.max(axis=1, keepdims=True)
        return np.asarray(((self._worth == best) | (self._worth == -np.inf)).all(axis=1))

    @cached_property
    def ending(self) -> Bools:
        return self.alike & np.isclose(self._worth.max(axis=1), self._marks, rtol=1e-14, atol=0)


def policy_array(model: Model, given: Any, choices: Choices) -> Any:
    """Action ids (S,) or probabilities (S, A), to be checked. What is not in labels is returned as it is."""
    if isinstance(getattr(given, "model", None), Model):
        given = _of_solution(model, given)
        if not isinstance(given, Mapping):
            return _from_entries(model, np.arange(model.n_states), given, choices)
    if not is_labelled(given):
        if (
            isinstance(given, np.ndarray)
            and given.size == model.n_states
            and given.shape == getattr(model, "shape", ())
        ):
            is_one_column = given.shape == (model.n_states, 1) and model.n_actions == 1  # which is of probabilities
            given = given if is_one_column and given.all() else given.ravel()
        if _holds_labels(given) and len(given) == model.n_states:
            return _from_entries(model, np.arange(model.n_states), given, choices)
        return given
    if callable(given):
        entries = [_ask(given, state, label, choices) for state, label in enumerate(model.state_labels)]
        return _from_entries(model, np.arange(model.n_states), entries, choices)
    if is_pandas(given) and given.ndim == 2:
        given = _simplified(model, given)
    if _is_by_pair(model, given):
        states, actions, probabilities = pair_entries(model.state_labels, model.action_labels, given, _NAME)
        table = np.zeros((model.n_states, model.n_actions))
        table[states, actions] = np.where(np.isnan(probabilities), 0.0, probabilities)  # the gaps of a pandas table
        _require_choices(model, states, choices)
        return table
    if _is_solution_column(model, given):
        return _from_entries(model, given.index.to_numpy(), given.to_numpy(), choices)
    return _from_entries(model, *state_entries(model.state_labels, given, _NAME), choices)


def _of_solution(model: Model, solution: Any) -> Any:
    if solution.policy.shape != (solution.model.n_states,):
        raise ModelError("this solution has no single action for each state; for a finite horizon, pass one stage")
    actions = [solution.model.action_labels[action] for action in solution.policy.tolist()]
    return keyed_like(solution.model.state_labels, model.state_labels, actions)


def _holds_labels(given: Any) -> bool:
    if isinstance(given, np.ndarray) and (given.ndim != 1 or given.dtype.kind not in "UO"):
        return False
    if not isinstance(given, list | tuple | np.ndarray):
        return False
    return any(isinstance(entry, str | Mapping) or has_labels(entry) for entry in given)


def _ask(policy: Any, state: int, label: Any, choices: Choices) -> Any:
    try:
        return policy(label)
    except Exception as error:
        if choices.ending[state]:  # a rule need not cover the states where nothing is left to decide
            return None
        raise ModelError(f"state {label!r}: the policy raised {error!r}") from error


def _simplified(model: Model, frame: Any) -> Any:
    """A DataFrame as a Series, unless it is a table of probabilities with a column for each action."""
    frame = indexed_by_state(model.state_labels, frame)
    if "action" in frame.columns:
        others = frame.columns.drop("action")
        if len(others) == 1 and str(others[0]).lower() in ("p", "prob", "probability"):
            return frame.set_index("action", append=True).iloc[:, 0]
        return frame["action"]
    if is_grid_picture(model.state_labels, frame):
        return grid_cells(frame)
    if frame.shape[1] == 1 and model.action_labels.find(frame.columns[0]) is None:
        return frame.iloc[:, 0]
    return frame


def _is_by_pair(model: Model, given: Any) -> bool:
    if is_pandas(given) and given.ndim == 2:
        return True
    keys = given.keys()
    if is_pandas(given) and "action" in keys.names:
        return True
    return len(keys) > 0 and all(isinstance(key, tuple) and model.state_labels.find(key) is None for key in keys)


def _is_solution_column(model: Model, given: Any) -> bool:
    """Whether it is `solution.to_frame()["action"]`, whose index holds state ids and not labels."""
    if not is_pandas(given) or given.name != "action" or given.index.name is not None or given.index.dtype.kind != "i":
        return False
    if not np.array_equal(np.sort(given.index), np.arange(model.n_states)):
        return False
    as_labels = model.state_labels.find_all(given.index)
    if (as_labels >= 0).all() and not np.array_equal(as_labels, given.index):
        raise ModelError("the policy's index could be row numbers or states; index it by a column named state")
    return True


def _from_entries(model: Model, states: Ints, entries: Any, choices: Choices) -> Any:
    """Each entry is an action, or probabilities by action. Those of ending states may be anything."""
    entries = [entry.item() if isinstance(entry, np.generic) else entry for entry in entries]
    actions = model.action_labels.find_all(entries)
    # Where no action is labelled by a number, a number can only be an id.
    if not any(isinstance(label, float) or as_whole_number(label) is not None for label in model.action_labels):
        for position in np.flatnonzero(actions < 0):
            if isinstance(entries[position], int) and 0 <= entries[position] < model.n_actions:
                actions[position] = entries[position]
    if len(states) == model.n_states and (actions >= 0).all():
        ids = actions[np.argsort(states)]
        if model.offers(np.arange(model.n_states), ids).all():
            return ids
    _require_choices(model, states, choices)
    table = np.zeros((model.n_states, model.n_actions))
    for state, action, entry in zip(states.tolist(), actions.tolist(), entries, strict=True):
        if choices.ending[state] or (entry is None and choices.alike[state]):
            continue
        if action >= 0:
            table[state, action] = 1.0
        else:
            table[state] = _probabilities(model, state, entry)
    return table


def _probabilities(model: Model, state: int, entry: Any) -> Floats:
    name = f"the policy in {model.place(state)}"
    if isinstance(entry, Mapping) or is_pandas(entry):
        row = np.zeros(model.n_actions)
        actions = distinct_ids(model.action_labels, entry.keys(), name, "action")
        row[actions] = as_floats([probability for _, probability in entry.items()], name)
        return row
    if isinstance(entry, list | tuple | np.ndarray) and len(np.atleast_1d(entry)) == model.n_actions:
        return as_floats(entry, name)
    wanted = f"one of the actions {model.action_labels!r}, or a mapping from them to probabilities"
    raise ModelError(f"{name} is {entry!r}, but must be {wanted}")


def _require_choices(model: Model, states: Ints, choices: Choices) -> None:
    if len(np.unique(states)) < model.n_states:
        require_all(model.state_labels, np.append(states, np.flatnonzero(choices.alike)), _NAME)
