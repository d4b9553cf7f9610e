"""A policy's rows, padded to one width so that the next policy need copy only those that change."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, index_type, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows, look_ahead, opaque_one
from fastrl.models.structure import Pairs, Structure

_MOST_PADDING = 1.4  # padded entries for each real one: every backup multiplies the padding too
_COPY_WORK = 5.0  # rough nanoseconds for an entry


def padding_pays(structure: Structure) -> bool:
    """Whether the rows are of nearly equal length."""
    return structure.facts.longest * structure.n_pairs <= _MOST_PADDING * len(structure.rows.columns)


class PaddedRows:
    def __init__(self, pairs: Pairs, width: int, team: Team) -> None:
        n_states = len(pairs.first) - 1
        entries = width * n_states
        starts = np.arange(0, entries + width, width, dtype=index_type(entries))
        self._pairs = pairs
        self._width = width
        self._team = team
        self._rows = Rows(starts, np.empty(entries, np.uint32), np.empty(entries))
        self._rewards = np.empty(n_states)
        no_pair = len(pairs.rewards)
        self._policy = np.full(n_states, no_pair, np.uint32)  # whose rows are held

    def of(self, policy: Ints) -> tuple[Rows, Floats]:
        """The policy's rows and rewards, by state. The next call overwrites them."""
        states = np.flatnonzero(policy != self._policy)
        new_pairs = policy.take(states)
        self._policy[states] = new_pairs
        arguments = self._pairs, states, new_pairs, self._rows, self._rewards
        self._team.map(_replace_rows, len(states), _COPY_WORK * self._width * len(states), *arguments)
        return self._rows, self._rewards


@kernel
def _replace_rows(
    start: int, stop: int, pairs: Pairs, states: Ints, new_pairs: Ints, rows: Rows, rewards: Floats
) -> None:
    """Padding has probability 0, and leads to the state itself."""
    source = pairs.rows
    step = opaque_one(rows)
    for index in range(start, stop):
        look_ahead(source, new_pairs, index, stop)
        state = states[index]
        pair = new_pairs[index]
        slot = unsigned(rows.starts[state])
        entry = unsigned(source.starts[pair])
        end = source.starts[pair + 1]
        rewards[state] = pairs.rewards[pair]
        while slot < rows.starts[state + 1]:
            is_padding = entry >= end
            rows.columns[slot] = np.uint32(state) if is_padding else source.columns[entry]
            rows.weights[slot] = 0.0 if is_padding else source.weights[entry]
            slot += step
            entry += step
