"""Listing the transitions of a function model."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel, uncached
from fastrl.core.arrays import Floats, Ints, offsets
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.linalg.csr import MAX_INDEX, Rows
from fastrl.models.function.dynamics import Dynamics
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


def tabulate(model: Model, dynamics: Dynamics, counts: Counts, pace: Pace) -> SparseMDP:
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
        uncached(_fill)(start, stop, dynamics, first_pairs, first_entries, table, probabilities, rewards)

    pace.map(Team(), fill, model.n_states)
    listed = SparseMDP(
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
    return listed.with_reward_errors(table.reward_errors)


@kernel
def _fill(
    start: int,
    stop: int,
    dynamics: Dynamics,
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
        for action in range(len(dynamics.actions)):
            n_possible = 0  # events that can happen
            previous_state = -1
            row_end = row_start
            weight = 0.0  # of the last entry
            correction = 0.0  # what rounding took from that
            for event in range(len(dynamics.events)):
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
