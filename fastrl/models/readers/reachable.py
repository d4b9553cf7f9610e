"""Listing a model that plain Python functions describe, by breadth-first search from its start."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np

from fastrl.core.arrays import Ints, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.progress import progress_bar
from fastrl.models.labels.labels import in_label_order
from fastrl.models.readers.outcomes import Transitions
from fastrl.models.readers.starts_and_ends import TerminalStates, start_probabilities

_MOST_OUTCOMES = 10**7  # of one state, so that an endless generator stops too
_STATES_PER_REPORT = 1024
_OUTCOME = "(next state, probability, reward)"


def explore(
    actions: Callable[[Any], Iterable[Any]],
    transitions: Callable[[Any, Any], Any],
    start: Any,
    terminal: Any,
    max_states: int,
) -> tuple[Transitions, dict[str, Any]]:
    """From the arguments of `from_function`, the transitions and options for `from_outcomes`."""
    start = start_probabilities(start)
    listing = _Listing(transitions, whole_number(max_states, "max_states"))
    found = listing.state_numbers
    for state in start:
        found[state]  # looking a state up numbers it
    declared = None if callable(terminal) else TerminalStates(terminal)
    is_terminal = terminal if declared is None else declared.labels.__contains__

    ends = []
    with progress_bar("Exploring") as report:
        for number, state in enumerate(found.labels):  # the queue, which grows meanwhile
            if number % _STATES_PER_REPORT == 0:
                listing.store_numbers()
                report(None, f"{number:,} states done, {len(found):,} found")
            if is_terminal(state):
                ends.append(number)
            else:
                listing.expand(number, state, actions(state))
    listing.store_numbers()
    if declared is not None:
        declared.check(found)

    state_labels, state_ids = found.in_model_order()
    action_labels, action_ids = listing.action_numbers.in_model_order()
    options = {
        "terminal": state_ids[ends],
        "state_labels": state_labels,
        "action_labels": action_labels or None,
        "start": start,
    }
    return listing.renumbered(state_ids, action_ids), options


class _Numbering(dict[Any, int]):
    """Gives each label the next number when it is first looked up."""

    def __init__(self, limit: float = math.inf) -> None:
        self.labels: list[Any] = []
        self._limit = limit

    def __missing__(self, label: Any) -> int:
        number = self[label] = len(self)
        self.labels.append(label)
        if number >= self._limit:
            raise ModelError(
                f"exploring passed max_states={self._limit:,}, last finding {label!r}; look for a part of "
                "the state that has no bound or that gathers rounding errors, or else raise max_states"
            )
        return number

    def in_model_order(self) -> tuple[list[Any], Ints]:
        """The labels in the model's order, and the id that each number has there."""
        labels = in_label_order(self.labels)
        if labels == self.labels:
            return labels, np.arange(len(labels))
        numbers = [self[label] for label in labels]
        return labels, np.argsort(numbers).astype(np.int64)


class _Listing:
    """The transitions found so far, with states and actions numbered in order of discovery."""

    def __init__(self, transitions: Callable[[Any, Any], Any], max_states: int) -> None:
        self._transitions = transitions
        self.state_numbers = _Numbering(max_states)
        self.action_numbers = _Numbering()
        # By pair: its state, its action, and where its outcomes end.
        self._states: list[int] = []
        self._actions: list[int] = []
        self._ends: list[int] = [0]
        # By outcome. Lists are quicker to append to, and are emptied now and then into arrays, which are smaller.
        self._next_states: list[int] = []
        self._new_probabilities: list[Any] = []
        self._new_rewards: list[Any] = []
        self._probabilities = array("d")
        self._rewards = array("d")

    def expand(self, number: int, state: Any, actions: Iterable[Any] | None) -> None:
        """List the transitions of a state, and number the states that they reach.

        This loop is all that a user's search costs, so it is one function, and checks little for each outcome.
        """
        state_numbers = self.state_numbers
        next_states = self._next_states
        probabilities = self._new_probabilities
        rewards = self._new_rewards
        ends = self._ends
        most_entries = len(next_states) + _MOST_OUTCOMES
        tried: list[int] = []
        for action in () if actions is None else actions:
            outcomes = self._transitions(state, action)
            if type(outcomes) is not list:
                outcomes = _as_list(outcomes, state, action)
            try:
                for outcome in outcomes:
                    next_state, probability, reward = outcome
                    if probability != 0:  # what cannot happen is not explored
                        probabilities.append(probability)
                        rewards.append(reward)
                        next_states.append(state_numbers[next_state])
                end = len(next_states)
                if not ends[-1] < end <= most_entries:
                    raise _count_error(state, action, has_none=end == ends[-1])
                tried.append(self.action_numbers[action])
            except ModelError:
                raise
            except (TypeError, ValueError) as error:
                raise _outcome_error(_place(state, action), outcome, error) from None
            ends.append(end)
        if not 0 < len(tried) == len(set(tried)):
            raise self._actions_error(state, tried)
        self._actions += tried
        self._states += [number] * len(tried)

    def store_numbers(self) -> None:
        """Empty the lists into the arrays, which refuse what is no number."""
        n_before = len(self._rewards)
        try:
            self._probabilities.fromlist(self._new_probabilities)
            self._rewards.fromlist(self._new_rewards)
        except TypeError:
            for index, numbers in enumerate(zip(self._new_probabilities, self._new_rewards, strict=True), n_before):
                try:
                    array("d", numbers)
                except TypeError as error:
                    pair = bisect_right(self._ends, index) - 1
                    labels = self.state_numbers.labels
                    where = _place(labels[self._states[pair]], self.action_numbers.labels[self._actions[pair]])
                    raise _outcome_error(where, (labels[self._next_states[index]], *numbers), error) from None
        self._new_probabilities.clear()
        self._new_rewards.clear()

    def _actions_error(self, state: Any, tried: list[int]) -> ModelError:
        if not tried:
            return ModelError(f"state {state!r} has no action; if it ends the process, say so with terminal=")
        repeated, _ = Counter(tried).most_common(1)[0]
        return ModelError(f"{_place(state, self.action_numbers.labels[repeated])} is repeated")

    def renumbered(self, state_ids: Ints, action_ids: Ints) -> Transitions:
        """All that was found, with these ids in place of the numbers."""
        counts = np.diff(_as_ints(self._ends))
        return Transitions(
            state_ids[_as_ints(self._states)].repeat(counts),
            action_ids[_as_ints(self._actions)].repeat(counts),
            state_ids[_as_ints(self._next_states)],
            np.asarray(self._probabilities),
            np.asarray(self._rewards),
        )


def _as_ints(numbers: list[int]) -> Ints:
    return np.fromiter(numbers, np.int64, len(numbers))


def _as_list(outcomes: Any, state: Any, action: Any) -> list[Any]:
    if outcomes is None or isinstance(outcomes, dict):  # a dict's keys could pass for outcomes
        cause = f"transitions returned {outcomes!r}, but must list or yield {_OUTCOME}"
        raise ModelError(f"{_place(state, action)}: {cause}")
    listed = list(islice(outcomes, _MOST_OUTCOMES + 1))
    if len(listed) > _MOST_OUTCOMES:
        raise _count_error(state, action, has_none=False)
    return listed


def _outcome_error(where: str, outcome: Any, error: Exception) -> ModelError:
    return ModelError(f"{where}: {outcome!r} must be {_OUTCOME}, with states and actions hashable: {error}")


def _count_error(state: Any, action: Any, has_none: bool) -> ModelError:
    if has_none:
        advice = f"list each as {_OUTCOME}, or leave the action out where it is unavailable"
        return ModelError(f"{_place(state, action)} has no transitions; {advice}")
    return ModelError(f"state {state!r} has over {_MOST_OUTCOMES:,} outcomes; is their listing endless?")


def _place(state: Any, action: Any) -> str:
    return f"state {state!r}, action {action!r}"
