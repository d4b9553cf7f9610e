"""The structure of a model whose transitions are listed: everything but its rewards and its discount.

A pair is a state with one of its available actions. Pairs are numbered by state, and then by action.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows, take_rows
from fastrl.linalg.dense import compressed

T = TypeVar("T")


class RowFacts(NamedTuple):
    """What checking the rows of probabilities found out about them."""

    longest: int  # entries in a row
    consecutive: bool  # every row's columns count up by one, so a product needs no indices


class Pairs(NamedTuple):
    """A structure with rewards, as kernels see it. State s owns pairs `first[s]` to `first[s + 1] - 1`."""

    first: Ints
    rewards: Floats  # to maximise
    row: Ints  # each pair's row, or ALL when no row is shared
    rows: Rows

    @property
    def states(self) -> Ints:
        """The state of each pair."""
        return states_of_pairs(self.first)

    def rows_of(self, pairs: Ints) -> Ints:
        """The row of each of these pairs."""
        if len(self.row):
            return self.row.take(pairs)
        return pairs.astype(np.uint32, copy=False)

    @property
    def entries(self) -> int:
        """The number of transitions, counting a shared row once for each of its pairs."""
        if len(self.row):
            return int(np.diff(self.rows.starts)[self.row].sum(dtype=np.int64))
        return len(self.rows.columns)


class Outcomes(NamedTuple):
    """The transitions again, where the rewards differ among those of a pair."""

    rows: Rows  # one per pair
    rewards: Floats  # by entry, as the user gave them


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """The pairs and their transitions. The variants of a model share one, with all that is known of its graph."""

    first: Ints  # as in `Pairs`
    actions: Ints  # the action id of each pair
    row: Ints  # as in `Pairs`
    rows: Rows
    facts: RowFacts
    _findings: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def n_states(self) -> int:
        return len(self.first) - 1

    @property
    def n_pairs(self) -> int:
        return len(self.actions)

    @property
    def n_rows(self) -> int:
        return len(self.rows.starts) - 1

    @property
    def n_entries(self) -> int:
        """Of the rows as they are stored."""
        return len(self.rows.columns)

    def with_rewards(self, rewards: Floats) -> Pairs:
        return Pairs(self.first, rewards, self.row, self.rows)

    @property
    def pairs(self) -> Pairs:
        """For the kernels of graph analysis, which read no reward."""
        return self.with_rewards(np.empty(0))

    def rows_of_pairs(self, pairs: Ints, team: Team) -> Rows:
        """A copy, with a row for each of these pairs."""
        return take_rows(self.rows, self.pairs.rows_of(pairs), team)

    def remembered(self, analysis: Callable[[Structure], T]) -> T:
        """The result of `analysis(self)`, which is computed once. Callers must not change it."""
        if analysis not in self._findings:
            self._findings[analysis] = analysis(self)
        return self._findings[analysis]


class DenseStructure(Structure):
    """It has a row of a dense matrix for each pair. The compressed `rows` are made when first asked for."""

    matrix: Floats

    def __init__(self, first: Ints, actions: Ints, matrix: Floats, longest: int) -> None:
        """`longest` counts only the entries that are not 0."""
        facts = RowFacts(longest, consecutive=False)
        vars(self).update(first=first, actions=actions, row=ALL, matrix=matrix, facts=facts, _findings={})

    @cached_property
    def rows(self) -> Rows:
        return rows_of_matrix(self.matrix)

    @property
    def n_rows(self) -> int:
        return len(self.matrix)

    @property
    def n_entries(self) -> int:
        return self.matrix.size

    def rows_of_pairs(self, pairs: Ints, team: Team) -> Rows:
        return rows_of_matrix(self.matrix[pairs])


def rows_of_matrix(matrix: Floats) -> Rows:
    """With unsigned columns, as kernels take checked rows."""
    rows = compressed(matrix)
    return rows._replace(columns=rows.columns.view(np.uint32))


def states_of_pairs(first: Ints) -> Ints:
    return np.repeat(np.arange(len(first) - 1, dtype=np.uint32), np.diff(first))
