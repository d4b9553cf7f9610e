"""Reading a policy that is given in labels. Only a plain array of numbers holds action ids."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.by_label import keyed_like, pair_entries, state_entries
from fastrl.models.labels.frames import (
    grid_cells,
    indexed_by_pair,
    indexed_by_state,
    is_grid_picture,
)
from fastrl.models.labels.input_forms import has_labels, is_frame, is_labelled, is_pandas, is_series
from fastrl.models.labels.keys import distinct_ids, require_all
from fastrl.models.labels.labels import as_python_objects, as_whole_number
from fastrl.models.model import Model

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_NAME = "the policy"
_PROBABILITY_HEADERS = ("p", "prob", "probability")


class Choices:
    """The states in which a policy need not say what to do.

    They are found by one undiscounted backup of random values: almost surely, two actions have the
    same value only if they have the same reward and transitions. That takes an (S, A) array, so it
    is done only if asked.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def _random_values(self) -> Floats:
        return np.random.default_rng(0).random(self.model.n_states)

    @cached_property
    def _action_values(self) -> Floats:
        return self.model.undiscounted().action_values(self._random_values)

    @cached_property
    def any_action(self) -> Ints:
        """An available action for each state."""
        return self._action_values.argmax(axis=1)

    @cached_property
    def alike(self) -> Bools:
        """The states in which every available action does the same."""
        is_best = self._action_values == self._action_values.max(axis=1, keepdims=True)
        is_unavailable = self._action_values == -np.inf
        return np.asarray((is_best | is_unavailable).all(axis=1))

    @cached_property
    def ending(self) -> Bools:
        """The states in which every available action stays put and pays nothing."""
        backed_up = self._action_values.max(axis=1)
        return self.alike & np.isclose(backed_up, self._random_values, rtol=1e-14, atol=0)


def policy_array(model: Model, given: Any, choices: Choices) -> Any:
    """Action ids (S,) or probabilities (S, A), yet to be checked. A plain array passes through."""
    if isinstance(getattr(given, "model", None), Model) and hasattr(given, "probabilities"):
        return _probabilities_of_solution(model, given)
    if isinstance(getattr(given, "model", None), Model):
        given = _actions_of_solution(model, given)
        if not isinstance(given, Mapping):
            return _from_entries_in_order(model, given, choices)
    if not is_labelled(given):
        given = _flattened_if_on_grid(model, given)
        if _holds_labels(given) and len(given) == model.n_states:
            return _from_entries_in_order(model, given, choices)
        return given
    if callable(given):
        labels = enumerate(model.state_labels)
        answers = [_ask(given, state, label, choices) for state, label in labels]
        return _from_entries_in_order(model, answers, choices)
    if is_frame(given):
        given = _as_series_if_possible(model, given)
    if _is_by_pair(model, given):
        return _from_pairs(model, given, choices)
    if _is_solution_column(model, given):
        return _from_entries(model, given.index.to_numpy(), given.to_numpy(), choices)
    states, entries = state_entries(model.state_labels, given, _NAME)
    return _from_entries(model, states, entries, choices)


def _probabilities_of_solution(model: Model, solution: Any) -> Any:
    solved = solution.model
    labels = (solved.state_labels, model.state_labels), (solved.action_labels, model.action_labels)
    if not all(theirs is ours or list(theirs) == list(ours) for theirs, ours in labels):
        raise ModelError(
            "this solution mixes actions, and has other labels than the model; pass a table of its probabilities"
        )
    return solution.probabilities


def _actions_of_solution(model: Model, solution: Any) -> list[Any] | dict[Any, Any]:
    """The labels of a solution's actions: in this model's order of states, or else by label."""
    solved = solution.model
    if solution.policy.shape != (solved.n_states,):
        advice = "for a finite horizon, pass one stage; under MPI, send every rank the policy of gather()"
        raise ModelError(f"this solution has no single action for each state; {advice}")
    actions = [solved.action_labels[action] for action in solution.policy.tolist()]
    return keyed_like(solved.state_labels, model.state_labels, actions)


def _flattened_if_on_grid(model: Model, given: Any) -> Any:
    """An array in the shape of the model's grid has an action in each cell."""
    if not isinstance(given, np.ndarray):
        return given
    if given.size != model.n_states or given.shape != getattr(model, "shape", ()):
        return given
    # The grid may be (S, 1) with one action. Its id is 0, so other numbers are probabilities.
    if given.shape == (model.n_states, model.n_actions) and given.all():
        return given
    return given.ravel()


def _holds_labels(given: object) -> bool:
    """Whether it lists, by state, actions' names or labelled probabilities."""
    if not isinstance(given, list | tuple | np.ndarray):
        return False
    if isinstance(given, np.ndarray) and (given.ndim != 1 or given.dtype.kind not in "UO"):
        return False
    return any(isinstance(entry, str | Mapping) or has_labels(entry) for entry in given)


def _ask(policy: Callable[[Any], Any], state: int, label: Any, choices: Choices) -> Any:
    try:
        return policy(label)
    except Exception as error:
        if choices.ending[state]:  # a rule need not cover a state where nothing is left to decide
            return None
        raise ModelError(f"state {label!r}: the policy raised {error!r}") from error


def probability_header(action: object) -> str:
    return f"P({action})"


def _as_series_if_possible(model: Model, frame: DataFrame) -> Series | DataFrame:
    """Only probabilities with a column for each action stay a DataFrame."""
    frame = indexed_by_state(model.state_labels, frame)
    by_header = {probability_header(label): label for label in model.action_labels}
    if by_header.keys() <= set(frame.columns):  # the table of a solution that mixes actions
        return frame[list(by_header)].set_axis(list(by_header.values()), axis="columns")
    if "action" in frame.columns:
        others = frame.columns.drop("action")
        if len(others) == 1 and str(others[0]).lower() in _PROBABILITY_HEADERS:
            return indexed_by_pair(frame)
        return frame["action"]
    if is_grid_picture(model.state_labels, frame):
        return grid_cells(frame)
    if len(frame.columns) == 1 and model.action_labels.find(frame.columns[0]) is None:
        return frame.iloc[:, 0]
    return frame


def _is_by_pair(model: Model, given: Any) -> bool:
    """Whether it is keyed by state and action, and so holds probabilities."""
    if is_frame(given):
        return True
    keys = given.keys()
    if is_series(given) and "action" in keys.names:
        return True
    are_pairs = (isinstance(key, tuple) and model.state_labels.find(key) is None for key in keys)
    return len(keys) > 0 and all(are_pairs)


def _is_solution_column(model: Model, given: Any) -> bool:
    """Whether it is `solution.to_frame()["action"]`, whose index holds state ids and not labels."""
    if not is_series(given) or given.name != "action":
        return False
    index = given.index
    if index.name is not None or index.dtype.kind != "i":
        return False
    if not np.array_equal(np.sort(index), np.arange(model.n_states)):
        return False
    ids_if_labels = model.state_labels.find_all(index)
    if (ids_if_labels >= 0).all() and not np.array_equal(ids_if_labels, index):
        advice = "index it by a column named state"
        raise ModelError(f"the policy's index could be row numbers or states; {advice}")
    return True


def _from_pairs(model: Model, given: Any, choices: Choices) -> Floats:
    entries = pair_entries(model.state_labels, model.action_labels, given, _NAME)
    _require_every_choice(model, entries.states, choices)
    is_gap = np.isnan(entries.numbers)  # as pandas leaves them in a DataFrame
    probabilities = np.zeros((model.n_states, model.n_actions))
    probabilities[entries.states, entries.actions] = np.where(is_gap, 0.0, entries.numbers)
    return probabilities


def _from_entries_in_order(model: Model, entries: Iterable[Any], choices: Choices) -> Ints | Floats:
    return _from_entries(model, np.arange(model.n_states), entries, choices)


def _from_entries(
    model: Model,
    states: Ints,
    entries: Iterable[Any],
    choices: Choices,
) -> Ints | Floats:
    """Each entry is an action, or probabilities by action. An ending state's may be anything."""
    entries = as_python_objects(entries)
    actions = _action_ids(model, entries)
    if len(states) == model.n_states and (actions >= 0).all():
        actions_by_state = actions[np.argsort(states)]
        if model.offers(np.arange(model.n_states), actions_by_state).all():
            return actions_by_state

    _require_every_choice(model, states, choices)
    probabilities = np.zeros((model.n_states, model.n_actions))
    for state, action, entry in zip(states.tolist(), actions.tolist(), entries, strict=True):
        if choices.ending[state] or (entry is None and choices.alike[state]):
            continue  # the caller fills a row of zeros with any action
        if action >= 0:
            probabilities[state, action] = 1.0
        else:
            probabilities[state] = _action_probabilities(model, state, entry)
    return probabilities


def _action_ids(model: Model, entries: list[Any]) -> Ints:
    """The action that each entry names, or -1."""
    labels = model.action_labels
    actions = labels.find_all(entries)
    if any(isinstance(label, float) or as_whole_number(label) is not None for label in labels):
        return actions
    # No action is labelled by a number, so a number can only be an id.
    for position in np.flatnonzero(actions < 0):
        entry = entries[position]
        if isinstance(entry, int) and 0 <= entry < model.n_actions:
            actions[position] = entry
    return actions


def _action_probabilities(model: Model, state: int, entry: Any) -> Floats:
    name = f"the policy in {model.describe(state)}"
    if isinstance(entry, Mapping) or is_pandas(entry):
        actions = distinct_ids(model.action_labels, entry.keys(), name, "action")
        probabilities = np.zeros(model.n_actions)
        probabilities[actions] = as_floats([number for _, number in entry.items()], name)
        return probabilities
    is_listed = isinstance(entry, list | tuple | np.ndarray)
    if is_listed and len(np.atleast_1d(entry)) == model.n_actions:
        return as_floats(entry, name)
    wanted = f"one of the actions {model.action_labels!r}, or a mapping from them to probabilities"
    raise ModelError(f"{name} is {entry!r}, but must be {wanted}")


def _require_every_choice(model: Model, states: Ints, choices: Choices) -> None:
    """A policy may leave out only the states whose actions are all alike."""
    if len(np.unique(states)) < model.n_states:
        covered = np.append(states, np.flatnonzero(choices.alike))
        require_all(model.state_labels, covered, _NAME)
