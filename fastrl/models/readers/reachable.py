"""Listing a model that plain Python functions describe, by breadth-first search from its start."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable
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
                report(None, f"{number:,} states done, {len(found):,} found")
            if is_terminal(state):
                ends.append(number)
            else:
                listing.expand(state, actions(state))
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

    def __init__(self) -> None:
        self.labels: list[Any] = []

    def __missing__(self, label: Any) -> int:
        self[label] = len(self.labels)
        self.labels.append(label)
        return self[label]

    def in_model_order(self) -> tuple[list[Any], Ints]:
        """The labels in the model's order, and the id that each number has there."""
        labels = in_label_order(self.labels)
        numbers = [self[label] for label in labels]
        return labels, np.argsort(numbers).astype(np.int64)


class _Listing:
    """The transitions found so far, with states and actions numbered in order of discovery."""

    def __init__(self, transitions: Callable[[Any, Any], Any], max_states: int) -> None:
        self._transitions = transitions
        self._max_states = max_states
        self.state_numbers = _Numbering()
        self.action_numbers = _Numbering()
        # Typed arrays take 8 bytes an entry, and refuse what is no number as it is appended.
        self._states = array("q")
        self._actions = array("q")
        self._next_states = array("q")
        self._probabilities = array("d")
        self._rewards = array("d")

    def expand(self, state: Any, actions: Iterable[Any] | None) -> None:
        """List the transitions of a state, and number the states that they reach."""
        if actions is None:
            actions = ()
        most_entries = len(self._states) + _MOST_OUTCOMES
        tried = set()
        for action in actions:
            n_before = len(self._states)
            self._list_outcomes(state, action, most_entries)
            if len(self._states) == n_before:
                advice = f"list each as {_OUTCOME}, or leave the action out where it is unavailable"
                raise ModelError(f"{_place(state, action)} has no transitions; {advice}")
            if action in tried:
                raise ModelError(f"{_place(state, action)} is repeated")
            tried.add(action)
        if not tried:
            advice = "if it ends the process, say so with terminal="
            raise ModelError(f"state {state!r} has no action; {advice}")

    def _list_outcomes(self, state: Any, action: Any, most_entries: int) -> None:
        outcomes = self._transitions(state, action)
        if outcomes is None or isinstance(outcomes, dict):  # a dict's keys could pass for outcomes
            cause = f"transitions returned {outcomes!r}, but must list or yield {_OUTCOME}"
            raise ModelError(f"{_place(state, action)}: {cause}")
        state_numbers = self.state_numbers
        number = state_numbers[state]
        for outcome in outcomes:
            try:
                next_state, probability, reward = outcome
                if probability == 0:  # what cannot happen is not explored
                    continue
                self._states.append(number)
                self._actions.append(self.action_numbers[action])
                self._next_states.append(state_numbers[next_state])
                self._probabilities.append(probability)
                self._rewards.append(reward)
            except (TypeError, ValueError) as error:
                cause = f"{outcome!r} must be {_OUTCOME}, with states and actions hashable: {error}"
                raise ModelError(f"{_place(state, action)}: {cause}") from None
            if len(state_numbers) > self._max_states:
                raise ModelError(
                    f"exploring passed max_states={self._max_states:,}, last finding "
                    f"{next_state!r}; look for a part of the state that has no bound or that "
                    "gathers rounding errors, or else raise max_states"
                )
            if len(self._states) > most_entries:
                cause = f"state {state!r} has over {_MOST_OUTCOMES:,} outcomes"
                raise ModelError(f"{cause}; is their listing endless?")

    def renumbered(self, state_ids: Ints, action_ids: Ints) -> Transitions:
        """All that was found, with these ids in place of the numbers."""
        return Transitions(
            state_ids[np.asarray(self._states)],
            action_ids[np.asarray(self._actions)],
            state_ids[np.asarray(self._next_states)],
            np.asarray(self._probabilities),
            np.asarray(self._rewards),
        )


def _place(state: Any, action: Any) -> str:
    return f"state {state!r}, action {action!r}"
