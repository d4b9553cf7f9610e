"""The options that the constructors of a sparse model pass on, as `help()` shows them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ArrayOptions:
    """For input in ids.

    Options:
        durations: The mean time that each pair takes, for a gain per unit of time.
        minimize: Whether the rewards are costs.
        normalize: Divide each row by its sum. That is right for rounded probabilities and for counts,
            and wrong for rates and for chances of survival.
        state_labels: Names for the ids, used in results and errors.
        action_labels: Likewise.
        start: Where simulations begin: a state, or probabilities by state.
    """

    durations: Any = None
    minimize: bool = False
    normalize: bool = False
    state_labels: Iterable[Hashable] | None = None
    action_labels: Iterable[Hashable] | None = None
    start: Any = None


@dataclass(frozen=True)
class TableOptions:
    """For input in labels.

    Options:
        columns: Your own headers, as in {"state": "Zustand"}, or where there are none, a name for each column.
        rewards: In place of the last column, a second table of rewards or costs: by state, by pair or by transition.
        terminal: The states that end the process, and so need no rows.
        minimize: Whether the numbers are costs. By default they are if their column is named so.
        normalize: Divide each pair's probabilities by their sum, as for `SparseMDP`.
        state_labels: The table's labels in the order wanted. It confirms that any which look alike are distinct.
        action_labels: Likewise.
        start: Where simulations begin: a state, or probabilities by state.
    """

    columns: Any = None
    rewards: Any = None
    terminal: Any = ()
    minimize: bool | None = None
    normalize: bool = False
    state_labels: Iterable[Hashable] | None = None
    action_labels: Iterable[Hashable] | None = None
    start: Any = None
