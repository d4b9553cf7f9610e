"""Slips in a table that would still leave a valid model, or an error that points elsewhere."""

from __future__ import annotations

import itertools
from functools import cached_property
from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.lookalikes import lookalike_groups
from fastrl.models.readers.cells import Table
from fastrl.models.row_sums import MOST_ROUNDING
from fastrl.models.rows import ROW_SUM_SLACK


class Transitions:
    """A table's rows, with ids in place of labels."""

    def __init__(self, table: Table, states: Ints, actions: Ints, targets: Ints, probabilities: Floats) -> None:
        self.table = table
        self.states = states
        self.actions = actions
        self.targets = targets
        self.probabilities = probabilities

    @cached_property
    def pairs(self) -> Ints:
        """The number of each row's pair, in the order that a model checks them."""
        return np.unique(self.states * (self.actions.max() + 1) + self.actions, return_inverse=True)[1]

    @cached_property
    def totals(self) -> Floats:
        """The sum of the probabilities of each row's pair."""
        return np.bincount(self.pairs, self.probabilities)[self.pairs]

    @cached_property
    def complete(self) -> Bools:
        return np.abs(self.totals - 1) <= MOST_ROUNDING

    @cached_property
    def _by_state(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.states, kind="stable")
        return order, self.states[order]

    def rows_of(self, state: int) -> Ints:
        order, states = self._by_state
        return order[np.searchsorted(states, state) : np.searchsorted(states, state, "right")]

    def check_states(self, labels: list[Any]) -> None:
        for group in lookalike_groups(labels):
            for one, other in itertools.combinations(group, 2):
                if not self._really_differ(one, other):
                    rarer = min(self.rows_of(other), self.rows_of(one), key=len)
                    raise self._typo(rarer[0], "state", labels[one], labels[other])

    def _really_differ(self, one: int, other: int) -> bool:
        """A mistyped state has rows that the true one lacks. Real ones offer the same action, or lead to each other."""
        ours = self.rows_of(one)
        theirs = self.rows_of(other)
        if len(ours) == 0 or len(theirs) == 0:  # one was declared to be terminal
            return True
        ours = ours[self.complete[ours]]
        theirs = theirs[self.complete[theirs]]
        if np.isin(self.actions[ours], self.actions[theirs]).any():
            return True
        return other in self.targets[ours] and one in self.targets[theirs]

    def check_actions(self, labels: list[Any]) -> None:
        """Two spellings matter only where they split the outcomes of one action in one state."""
        for group in lookalike_groups(labels):
            for one, other in itertools.permutations(group, 2):
                beside = np.isin(self.states, self.states[self.actions == one])
                split = (self.actions == other) & beside & ~self.complete
                if split.any():
                    raise self._typo(split.argmax(), "action", labels[one], labels[other])

    def _typo(self, position: Any, kind: str, one: Any, other: Any) -> ModelError:
        advice = f"if they are one, spell it one way; if they are two, list every {kind} in {kind}_labels="
        return self.table.fault(position, f"the {kind}s {one!r} and {other!r} look like a typo; {advice}")

    def check_repeats(self, rewards: Floats) -> None:
        """Equal rows add up, as equally likely outcomes do. They are a slip where the pair is complete without them."""
        rows = np.flatnonzero(self.totals > 1 + ROW_SUM_SLACK)
        if len(rows) == 0:
            return
        cells = np.column_stack([column[rows] for column in (self.pairs, self.targets, self.probabilities, rewards)])
        _, firsts, kinds = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        originals = rows[firsts][kinds.ravel()]
        distinct = np.bincount(self.pairs[rows], self.probabilities[rows] * (originals == rows))
        # Counts of 1 are the same as certain outcomes, so they prove nothing.
        repeats = (originals != rows) & (np.abs(distinct[self.pairs[rows]] - 1) <= MOST_ROUNDING)
        repeats &= self.probabilities[rows] < 1
        if repeats.any():
            original = self.table.rows[int(originals[repeats.argmax()])]
            cause = f"it repeats row {original}, and the probabilities sum to 1 without it; delete it"
            raise self.table.fault(rows[repeats.argmax()], cause)
