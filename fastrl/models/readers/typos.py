"""Slips in a table that would still leave a valid model, or an error that points elsewhere."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsInt

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.labels.lookalikes import lookalike_groups
from fastrl.models.readers.cells import InputTable
from fastrl.models.row_sums import MOST_ROUNDING
from fastrl.models.rows import ROW_SUM_SLACK


@dataclass(eq=False)
class TableRows:
    """A table's rows with ids in place of labels, and the checks that name a row at fault."""

    table: InputTable
    states: Ints
    actions: Ints
    next_states: Ints  # -1 where a row is done and names none
    probabilities: Floats

    @cached_property
    def _pairs(self) -> Ints:
        """The number of each row's pair, in the order that a model checks them."""
        keys = self.states * (self.actions.max() + 1) + self.actions
        return np.unique(keys, return_inverse=True)[1]

    @cached_property
    def _totals(self) -> Floats:
        """For each row, the sum of the probabilities of its pair."""
        by_pair = np.bincount(self._pairs, self.probabilities).astype(np.float64, copy=False)
        return by_pair[self._pairs]

    @cached_property
    def _is_complete(self) -> Bools:
        """For each row, whether its pair's probabilities sum to 1, but for rounding. A log cannot show that."""
        return (np.abs(self._totals - 1) <= MOST_ROUNDING) & (not self.table.is_log)

    @cached_property
    def _sorted_by_state(self) -> tuple[Ints, Ints]:
        rows = np.argsort(self.states, kind="stable")
        return rows, self.states[rows]

    def _rows_of(self, state: int) -> Ints:
        rows, states = self._sorted_by_state
        start, stop = np.searchsorted(states, [state, state + 1])
        return rows[start:stop]

    def check_states(self, labels: list[Any]) -> None:
        """Refuse two states that look alike, unless their rows show that both are meant."""
        for group in lookalike_groups(labels):
            for one, other in itertools.combinations(group, 2):
                if not self._really_differ(one, other):
                    rarer = min(self._rows_of(other), self._rows_of(one), key=len)
                    raise self._typo(rarer[0], "state", labels[one], labels[other])

    def _really_differ(self, one: int, other: int) -> bool:
        """A typo takes rows from the true state. Real ones share an action or reach each other."""
        ours = self._rows_of(one)
        theirs = self._rows_of(other)
        if len(ours) == 0 or len(theirs) == 0:  # one was declared to be terminal
            return True
        ours = ours[self._is_complete[ours]]
        theirs = theirs[self._is_complete[theirs]]
        if np.isin(self.actions[ours], self.actions[theirs]).any():
            return True
        return other in self.next_states[ours] and one in self.next_states[theirs]

    def check_actions(self, labels: list[Any]) -> None:
        """Refuse two actions that look alike, where they split one pair's outcomes between them."""
        for group in lookalike_groups(labels):
            for one, other in itertools.permutations(group, 2):
                state_offers_one = np.isin(self.states, self.states[self.actions == one])
                is_split_off = (self.actions == other) & state_offers_one & ~self._is_complete
                if is_split_off.any():
                    raise self._typo(is_split_off.argmax(), "action", labels[one], labels[other])

    def _typo(self, row: SupportsInt, kind: str, one: Any, other: Any) -> ModelError:
        return self.table.fault(
            row,
            f"the {kind}s {one!r} and {other!r} look like a typo; if they are one, "
            f"spell it one way; if they are two, list every {kind} in {kind}_labels=",
        )

    def check_repeats(self, rewards: Floats) -> None:
        """Refuse a copy of a row, where the pair is complete without it.

        Otherwise equal rows add up, as equally likely outcomes do.
        """
        rows = np.flatnonzero(self._totals > 1 + ROW_SUM_SLACK)
        if len(rows) == 0:
            return
        pairs = self._pairs[rows]
        probabilities = self.probabilities[rows]
        cells = np.column_stack([pairs, self.next_states[rows], probabilities, rewards[rows]])
        _, firsts, groups = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        originals = rows[firsts][groups.ravel()]  # the first row that is equal to each
        is_copy = originals != rows
        totals_without_copies = np.bincount(pairs, probabilities * ~is_copy)[pairs]
        is_slip = is_copy & (np.abs(totals_without_copies - 1) <= MOST_ROUNDING)
        is_slip &= probabilities < 1  # repeated 1s may be counts of observed transitions
        if is_slip.any():
            slip = is_slip.argmax()
            original = self.table.row_names[int(originals[slip])]
            cause = f"it repeats row {original}, and the probabilities sum to 1 without it"
            raise self.table.fault(rows[slip], f"{cause}; delete it")

    def located(self, error: ModelError, rewards: Floats) -> ModelError:
        """A model's complaint, with the row that it is about where its words tell which."""
        is_no_probability = ~(self.probabilities >= 0) | np.isinf(self.probabilities)
        suspects_by_words = {
            "(negative|infinite) probability": is_no_probability,
            "sum to 0,": self._totals == 0,
            "sum to": np.abs(self._totals - 1) > ROW_SUM_SLACK,
            "inf": np.isinf(rewards),
        }
        for words, is_suspect in suspects_by_words.items():
            if re.search(words, str(error)) and is_suspect.any():
                suspects = np.flatnonzero(is_suspect)
                first_checked = suspects[self._pairs[suspects].argmin()]
                cause = str(error).replace("normalize=True", "normalize=True (--normalize)")
                return self.table.fault(first_checked, cause)
        return error
