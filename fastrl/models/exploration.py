"""Listing a model that plain Python functions describe."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fastrl.core.arrays import whole_number
from fastrl.core.errors import ModelError
from fastrl.core.progress import progress_bar
from fastrl.models.labels import as_collection
from fastrl.models.outcomes import Columns

_MOST_OUTCOMES = 10**7  # of one state, so that an endless generator stops too


class _Numbering(dict[Any, int]):
    def __init__(self) -> None:
        self.labels: list[Any] = []

    def __missing__(self, label: Any) -> int:
        self[label] = len(self.labels)
        self.labels.append(label)
        return self[label]


def explore(
    actions: Callable[[Any], Iterable[Any]],
    transitions: Callable[[Any, Any], Any],
    start: Any,
    terminal: Any,
    max_states: int,
) -> tuple[Columns, dict[str, Any]]:
    """Breadth first. Returns the arguments of `SparseMDP.from_outcomes`."""
    max_states, states, names = whole_number(max_states, "max_states"), _Numbering(), _Numbering()
    if not isinstance(start, Mapping):
        firsts = list(dict.fromkeys(start)) if isinstance(start, list | set | range | Iterator) else [start]
        start = {state: 1 / len(firsts) for state in firsts}
    if not [states[state] for state in start]:
        raise ModelError("start lists no state")
    is_terminal = terminal if callable(terminal) else set(as_collection(terminal)).__contains__
    columns: Columns = array("q"), array("q"), array("q"), array("d"), array("d")
    ends = []
    with progress_bar("Exploring") as report:
        for number, state in enumerate(states.labels):
            if number % 1024 == 0:
                report(None, f"{number:,} states done, {len(states):,} found")
            if is_terminal(state):
                ends.append(number)
                continue
            before, tried = len(columns[0]), set()
            for action in actions(state):
                listed = len(columns[0])
                for outcome in transitions(state, action):
                    try:
                        after, probability, reward = outcome
                        if probability == 0:  # what cannot happen is not explored
                            continue
                        for column, item in zip(
                            columns, (number, names[action], states[after], probability, reward), strict=True
                        ):
                            column.append(item)
                    except (TypeError, ValueError) as error:
                        wanted = "(next state, probability, reward), with states and actions hashable"
                        raise ModelError(
                            f"state {state!r}, action {action!r}: {outcome!r} must be {wanted}: {error}"
                        ) from None
                    if len(states) > max_states or len(columns[0]) - before > _MOST_OUTCOMES:
                        limit = (
                            f"max_states={max_states:,}"
                            if len(states) > max_states
                            else f"{_MOST_OUTCOMES:,} outcomes of one state"
                        )
                        advice = "bound the states, or raise max_states"
                        raise ModelError(f"exploring passed {limit}, last finding {after!r}; {advice}")
                if len(columns[0]) == listed or action in tried:
                    fault = "is repeated" if action in tried else "has no transitions"
                    raise ModelError(f"state {state!r}, action {action!r} {fault}")
                tried.add(action)
            if not tried:
                raise ModelError(f"state {state!r} has no action; if it ends the process, say so with terminal=")
    return columns, {
        "terminal": ends,
        "state_labels": states.labels,
        "action_labels": names.labels or None,
        "start": start,
    }
