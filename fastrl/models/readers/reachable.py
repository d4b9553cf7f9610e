"""Listing a model that plain Python functions describe."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fastrl.core.arrays import Ints, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.progress import progress_bar
from fastrl.models.by_label import is_pandas
from fastrl.models.labels import as_collection, in_label_order
from fastrl.models.lookalikes import appearance
from fastrl.models.outcomes import Columns

_MOST_OUTCOMES = 10**7  # of one state, so that an endless generator stops too
_REPORT_EVERY = 1024  # states
_OUTCOME = "(next state, probability, reward)"


class _Numbering(dict[Any, int]):
    """Gives each label the next number when it is first looked up."""

    def __init__(self) -> None:
        self.labels: list[Any] = []

    def __missing__(self, label: Any) -> int:
        self[label] = len(self.labels)
        self.labels.append(label)
        return self[label]

    def ordered(self) -> tuple[list[Any], Ints]:
        """The labels in the model's order, and the id that each number has there."""
        labels = in_label_order(self.labels)
        return labels, np.argsort([self[label] for label in labels]).astype(np.int64)


def explore(
    actions: Callable[[Any], Iterable[Any]],
    transitions: Callable[[Any, Any], Any],
    start: Any,
    terminal: Any,
    max_states: int,
) -> tuple[Columns, dict[str, Any]]:
    """Breadth first. Returns the arguments of `SparseMDP.from_outcomes`."""
    start = _start_weights(start)
    listing = _Listing(transitions, whole_number(max_states, "max_states"))
    found = listing.states
    for state in start:
        found[state]  # looking a state up numbers it
    declared = None if callable(terminal) else _TerminalStates(terminal)
    is_terminal = terminal if declared is None else declared.labels.__contains__
    ends = []
    with progress_bar("Exploring") as report:
        for number, state in enumerate(found.labels):  # the list grows meanwhile
            if number % _REPORT_EVERY == 0:
                report(None, f"{number:,} states done, {len(found):,} found")
            if is_terminal(state):
                ends.append(number)
            else:
                listing.expand(state, actions(state))
    if declared is not None:
        declared.check(found)

    state_labels, state_ids = found.ordered()
    action_labels, action_ids = listing.actions.ordered()
    sources, choices, targets, probabilities, rewards = map(np.asarray, listing.columns)
    columns = state_ids[sources], action_ids[choices], state_ids[targets], probabilities, rewards
    return columns, {
        "terminal": state_ids[ends],
        "state_labels": state_labels,
        "action_labels": action_labels or None,
        "start": start,
    }


class _Listing:
    """The transitions found so far, with states and actions numbered in order of discovery."""

    def __init__(self, transitions: Callable[[Any, Any], Any], max_states: int) -> None:
        self.transitions = transitions
        self.max_states = max_states
        self.states = _Numbering()
        self.actions = _Numbering()
        self.columns: Columns = array("q"), array("q"), array("q"), array("d"), array("d")

    def expand(self, state: Any, actions: Iterable[Any] | None) -> None:
        states = self.states
        sources, choices, targets, probabilities, rewards = self.columns
        number = states[state]
        limit = len(sources) + _MOST_OUTCOMES
        tried = set()
        for action in () if actions is None else actions:
            listed = len(sources)
            for outcome in self._outcomes(state, action):
                try:
                    after, probability, reward = outcome
                    if probability == 0:  # what cannot happen is not explored
                        continue
                    sources.append(number)
                    choices.append(self.actions[action])
                    targets.append(states[after])
                    probabilities.append(probability)
                    rewards.append(reward)
                except (TypeError, ValueError) as error:
                    cause = f"{outcome!r} must be {_OUTCOME}, with states and actions hashable: {error}"
                    raise ModelError(f"state {state!r}, action {action!r}: {cause}") from None
                if len(states) > self.max_states:
                    raise ModelError(
                        f"exploring passed max_states={self.max_states:,}, last finding {after!r}; look for a part of "
                        "the state that has no bound or that gathers rounding errors, or else raise max_states"
                    )
                if len(sources) > limit:
                    raise ModelError(f"state {state!r} has over {_MOST_OUTCOMES:,} outcomes; is their listing endless?")
            if len(sources) == listed:
                advice = f"list each as {_OUTCOME}, or leave the action out where it is unavailable"
                raise ModelError(f"state {state!r}, action {action!r} has no transitions; {advice}")
            if action in tried:
                raise ModelError(f"state {state!r}, action {action!r} is repeated")
            tried.add(action)
        if not tried:
            raise ModelError(f"state {state!r} has no action; if it ends the process, say so with terminal=")

    def _outcomes(self, state: Any, action: Any) -> Any:
        outcomes = self.transitions(state, action)
        if outcomes is None or isinstance(outcomes, dict):  # the keys of a dict could pass for outcomes
            cause = f"transitions returned {outcomes!r}, but must list or yield {_OUTCOME}"
            raise ModelError(f"state {state!r}, action {action!r}: {cause}")
        return outcomes


def _start_weights(start: Any) -> Mapping[Any, float]:
    if is_pandas(start) and start.ndim == 1:
        start = start.groupby(level=list(range(start.index.nlevels)), sort=False).sum().to_dict()
    elif _is_several(start) and not isinstance(start, Mapping):
        try:
            counts = Counter(start.tolist() if isinstance(start, np.ndarray) else start)
        except TypeError as error:
            raise ModelError(f"the states in start must be hashable, such as tuples: {error}") from None
        total = counts.total()
        start = {state: count / total for state, count in counts.items()}
    elif not isinstance(start, Mapping):
        start = {start: 1.0}
    if not start:
        raise ModelError("start lists no state")
    return start


def _is_several(given: Any) -> bool:
    """Whether it is a collection that could not itself be a state."""
    return isinstance(given, range | Iterator) or (isinstance(given, Iterable) and not isinstance(given, Hashable))


class _TerminalStates:
    """`terminal=` as labels. A tuple may be one state or several, which only the states found can tell."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, Mapping) or is_pandas(given):
            raise ModelError(
                "terminal lists states, which are all worth 0; pay a final reward on the transitions that reach them"
            )
        self.given = given
        self.members = as_collection(given)
        try:
            self.labels = set(self.members)
        except TypeError as error:
            raise ModelError(f"the states in terminal must be hashable, such as tuples: {error}") from None
        if isinstance(given, tuple | frozenset) and given:  # an empty tuple is the default
            self.labels.add(given)

    def check(self, states: _Numbering) -> None:
        """Refuse what was probably meant for other states than it names. One that is never reached is harmless."""
        reached = [label for label in self.members if label in states]
        whole = tuple(self.members) if isinstance(self.given, list) else self.given
        if self.members and isinstance(whole, tuple | frozenset) and whole in states:
            if isinstance(self.given, list) and not reached:
                raise ModelError(f"terminal={self.given!r} lists no state; for the state {whole!r}, write [{whole!r}]")
            if not isinstance(self.given, list) and reached:
                raise ModelError(f"terminal={whole!r} could be one state or several; put the state or states in a list")
        flags = [label for label in self.members if isinstance(label, bool | np.bool_)]
        if flags and not any(isinstance(state, bool | np.bool_) for state in states):
            raise ModelError("terminal holds True or False; list the states, or give a function of the state")
        unreached = {appearance(label): label for label in self.members if label not in states}
        for state in states if unreached else ():
            if state not in self.labels and appearance(state) in unreached:
                label = unreached[appearance(state)]
                raise ModelError(
                    f"terminal names {label!r}, which is never reached, but {state!r} is; make them equal, "
                    "or give terminal as a function if they really differ"
                )
