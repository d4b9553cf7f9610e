"""Listing the transitions of a function model."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel, uncached
from fastrl.core.arrays import Floats, Ints, offsets, signed
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, MAX_INDEX, Rows, listed
from fastrl.models.function.dynamics import END_ACTION, END_EVENT, FIRST_ACTION, FIRST_EVENT, Dynamics, reach_of
from fastrl.models.model import Model
from fastrl.models.reward_sums import expected_reward, two_sum
from fastrl.models.sparse.model import SparseMDP

# The rough peak of memory while a model is tabulated.
_PAIR_BYTES = 64
_ENTRY_BYTES = 28


class Counts(NamedTuple):
    """The size of the table, by state. Consecutive events with the same next state share an entry."""

    pairs: Ints
    entries: Ints
    reaches: Ints  # see `Reach`

    @staticmethod
    def zeros(n_states: int, most: int) -> Counts:
        """For up to `most` actions or events."""
        pairs, entries = np.zeros((2, n_states), np.uint32)
        return Counts(pairs, entries, np.zeros((n_states, 4), np.min_scalar_type(most)))

    @property
    def n_events(self) -> int:
        """Within reach, for one action in each state."""
        return int(self._lengths(FIRST_EVENT, END_EVENT).sum(dtype=np.int64))

    @property
    def n_calls(self) -> int:
        """Within reach, for all actions."""
        lengths = self._lengths(FIRST_ACTION, END_ACTION), self._lengths(FIRST_EVENT, END_EVENT)
        return int(np.einsum("i,i", *lengths, dtype=np.int64))

    def _lengths(self, first: int, end: int) -> Ints:
        return self.reaches[:, end] - self.reaches[:, first]

    @property
    def n_entries(self) -> int:
        return int(self.entries.sum(dtype=np.int64))

    @property
    def table_bytes(self) -> int:
        return _PAIR_BYTES * int(self.pairs.sum(dtype=np.int64)) + _ENTRY_BYTES * self.n_entries


class _PairTable(NamedTuple):
    """The available pairs, in order."""

    rows: Rows
    rewards: Floats  # or costs, as the user gave them
    reward_errors: Floats
    actions: Ints


def tabulate_pairs(
    model: Model, dynamics: Dynamics, whole: Counts, pace: Pace, states: Ints, actions: Ints
) -> SparseMDP:
    """With only these pairs, which are available and in order."""
    pairs = np.bincount(states).astype(np.uint32)
    reaches = whole.reaches.astype(np.int64)
    reaches[:, END_ACTION] = np.cumsum(pairs)
    reaches[:, FIRST_ACTION] = reaches[:, END_ACTION] - pairs
    counts = Counts(pairs, np.zeros_like(pairs), reaches)
    wanted = actions.astype(np.uint32)
    pace.map(Team(), uncached(_count_entries), model.n_states, dynamics, wanted, counts)
    return tabulate(model, dynamics, counts, pace, wanted)


def tabulate(model: Model, dynamics: Dynamics, counts: Counts, pace: Pace, wanted: Ints = ALL) -> SparseMDP:
    """With `wanted`, the actions in `counts.reaches` are places in that list."""
    from scipy.sparse import csr_array

    require_memory(counts.table_bytes, "tabulating this model", "pass store=False, with a discount below 1")
    first_pairs = offsets(counts.pairs).astype(np.int64)
    first_entries = offsets(counts.entries).astype(np.int64)
    n_pairs = first_pairs[-1]
    n_entries = first_entries[-1]
    if max(n_pairs, n_entries) > MAX_INDEX:
        raise ModelError(f"this model has over {MAX_INDEX:,} transitions, too many to tabulate; pass store=False")
    rows = Rows(np.zeros(n_pairs + 1, np.int32), np.empty(n_entries, np.int32), np.empty(n_entries))
    table = _PairTable(rows, np.empty(n_pairs), np.empty(n_pairs), np.empty(n_pairs, np.int64))

    def fill(start: int, stop: int) -> None:
        probabilities, rewards = np.empty((2, len(dynamics.events)))
        room = first_pairs, first_entries
        uncached(_fill)(start, stop, dynamics, counts.reaches, wanted, *room, table, probabilities, rewards)

    pace.map(Team(), fill, model.n_states)
    sparse = SparseMDP(
        csr_array((rows.weights, rows.columns, rows.starts), shape=(n_pairs, model.n_states)),
        table.rewards,
        np.repeat(np.arange(model.n_states), counts.pairs),
        table.actions,
        model.discount,
        minimize=model.minimize,
        normalize=True,  # the sums have been checked
        state_labels=model.state_labels,
        action_labels=model.action_labels,
        start=model.start,
    )
    return sparse.with_reward_errors(table.reward_errors)


@kernel
def _count_entries(start: int, stop: int, dynamics: Dynamics, wanted: Ints, counts: Counts) -> None:
    for state in range(start, stop):
        coordinates = dynamics.coordinates(state)
        reach = reach_of(dynamics, counts.reaches, state)
        for place in range(reach[FIRST_ACTION], reach[END_ACTION]):
            previous_state = -1
            for event in range(reach[FIRST_EVENT], reach[END_EVENT]):
                next_state, probability, _, _ = dynamics.outcome(coordinates, signed(wanted[place]), event)
                if probability > 0 and next_state != previous_state:
                    counts.entries[state] += 1
                    previous_state = next_state


@kernel
def _fill(
    start: int,
    stop: int,
    dynamics: Dynamics,
    reaches: Ints,
    wanted: Ints,
    first_pairs: Ints,
    first_entries: Ints,
    table: _PairTable,
    probabilities: Floats,
    rewards: Floats,
) -> None:
    """The last two arguments are scratch space, by event.

    An action is written out until it proves unavailable, and the next then overwrites it. No
    room was counted for it, so every write stays within the state's own room.
    """
    rows = table.rows
    for state in range(start, stop):
        coordinates = dynamics.coordinates(state)
        pair = first_pairs[state]
        row_start = first_entries[state]
        reach = reach_of(dynamics, reaches, state)
        for place in range(reach[FIRST_ACTION], reach[END_ACTION]):
            action = signed(listed(wanted, place))
            n_possible = 0  # events that can happen
            previous_state = -1
            row_end = row_start
            weight = 0.0  # of the last entry
            correction = 0.0  # what rounding took from that
            for event in range(reach[FIRST_EVENT], reach[END_EVENT]):
                next_state, probability, reward, _ = dynamics.outcome(coordinates, action, event)
                if reward == -math.inf and probability != 0:
                    n_possible = 0
                    break
                if probability > 0:
                    if next_state != previous_state and row_end < first_entries[state + 1]:
                        rows.columns[row_end] = next_state
                        previous_state = next_state
                        weight = 0.0
                        correction = 0.0
                        row_end += 1
                    if row_end > row_start:
                        weight, dropped = two_sum(weight, probability)
                        correction += dropped
                        rows.weights[row_end - 1] = weight + correction
                    probabilities[n_possible] = probability
                    rewards[n_possible] = reward
                    n_possible += 1

            if n_possible and pair < first_pairs[state + 1]:
                mean, error, _ = expected_reward(probabilities[:n_possible], rewards[:n_possible])
                table.rewards[pair] = dynamics.sign * mean
                table.reward_errors[pair] = error
                table.actions[pair] = action
                rows.starts[pair + 1] = row_end
                row_start = row_end
                pair += 1
