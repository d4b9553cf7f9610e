"""The `start` and `terminal` of `from_function`, which are given before any state is known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.labels.input_forms import as_collection, is_pandas, is_series
from fastrl.models.labels.lookalikes import appearance


def start_probabilities(start: Any) -> Mapping[Any, float]:
    """By state: from a mapping, a Series, a list of equally likely entries, or one state."""
    probabilities: Mapping[Any, float]
    if isinstance(start, Mapping):
        probabilities = start
    elif is_series(start):
        levels = list(range(start.index.nlevels))
        probabilities = start.groupby(level=levels, sort=False).sum().to_dict()
    elif _is_several(start):
        probabilities = _frequencies(start)
    else:
        probabilities = {start: 1.0}
    if not probabilities:
        raise ModelError("start lists no state")
    return probabilities


def _is_several(given: object) -> bool:
    """Whether it is a collection that could not itself be a state."""
    if isinstance(given, range | Iterator):
        return True
    return isinstance(given, Iterable) and not isinstance(given, Hashable)


def _frequencies(states: Iterable[Any]) -> dict[Any, float]:
    if isinstance(states, np.ndarray):
        states = states.tolist()
    try:
        counts = Counter(states)
    except TypeError as error:
        raise ModelError(f"the states in start must be hashable, such as tuples: {error}") from None
    total = counts.total()
    return {state: count / total for state, count in counts.items()}


class TerminalStates:
    """`terminal` as labels. A tuple may be one state or several, so both are taken until `check`."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, Mapping) or is_pandas(given):
            advice = "pay a final reward on the transitions that reach them"
            raise ModelError(f"terminal lists states, which are all worth 0; {advice}")
        self._given = given
        self._members = as_collection(given)
        try:
            self.labels = set(self._members)
        except TypeError as error:
            wanted = "hashable, such as tuples"
            raise ModelError(f"the states in terminal must be {wanted}: {error}") from None
        if isinstance(given, tuple | frozenset) and given:  # an empty tuple is the default
            self.labels.add(given)

    def check(self, states: Collection[Any]) -> None:
        """Refuse what was probably meant for other `states` than it names.

        A terminal state that is merely never reached is harmless.
        """
        if self._members:
            self._check_one_or_several(states)
            self._check_flags(states)
            self._check_near_misses(states)

    def _check_one_or_several(self, states: Collection[Any]) -> None:
        given = self._given
        is_member_reached = any(label in states for label in self._members)
        if isinstance(given, list) and tuple(given) in states and not is_member_reached:
            advice = f"for the state {tuple(given)!r}, write [{tuple(given)!r}]"
            raise ModelError(f"terminal={given!r} lists no state; {advice}")
        if isinstance(given, tuple | frozenset) and given in states and is_member_reached:
            advice = "put the state or states in a list"
            raise ModelError(f"terminal={given!r} could be one state or several; {advice}")

    def _check_flags(self, states: Collection[Any]) -> None:
        """A mask by state would be read as the states 0 and 1."""
        if _has_flags(self._members) and not _has_flags(states):
            advice = "list the states, or give a function of the state"
            raise ModelError(f"terminal holds True or False; {advice}")

    def _check_near_misses(self, states: Collection[Any]) -> None:
        unreached = {appearance(label): label for label in self._members if label not in states}
        if not unreached:
            return
        for state in states:
            if state not in self.labels and appearance(state) in unreached:
                label = unreached[appearance(state)]
                raise ModelError(
                    f"terminal names {label!r}, which is never reached, but {state!r} is; "
                    "make them equal, or give terminal as a function if they really differ"
                )


def _has_flags(labels: Iterable[Any]) -> bool:
    return any(isinstance(label, bool | np.bool_) for label in labels)
