"""Listing every event of a function model with its own reward. Its table merges events, and keeps only the mean."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel, uncached
from fastrl.core.arrays import Floats, Ints, offsets, signed
from fastrl.core.memory import require_memory
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows
from fastrl.models.function.dynamics import Dynamics
from fastrl.models.model import ExplicitModel
from fastrl.models.rows import checked_rows
from fastrl.models.structure import Outcomes

_EVENT_BYTES = 32


def list_outcomes(table: ExplicitModel, dynamics: Dynamics) -> Outcomes | None:
    """For the pairs of the model's `table`. None if each pair has only one reward."""
    team = Team()
    pairs = table.pairs.states, table.structure.actions
    counts = np.zeros(table.n_pairs, np.int64)
    if not any(Pace(0.0).measure(team, lambda *span: uncached(_count)(*span, dynamics, *pairs, counts), len(counts))):
        return None
    size = int(counts.sum())
    require_memory(_EVENT_BYTES * size, "the reward of every event")
    rows = Rows(offsets(counts), np.empty(size, np.int32), np.empty(size))
    rewards = np.empty(size)
    Pace(0.0).measure(team, lambda *span: uncached(_fill)(*span, dynamics, *pairs, rows, rewards), len(counts))
    rows, _ = checked_rows(rows, ALL, table.n_states, True, str, team)
    return Outcomes(rows, table.sign * rewards)


@kernel
def _count(start: int, stop: int, dynamics: Dynamics, states: Ints, actions: Ints, counts: Ints) -> bool:
    """Returns whether the rewards differ within any pair."""
    differ = False
    for pair in range(start, stop):
        coordinates = dynamics.coordinates(signed(states[pair]))
        last_reward = 0.0
        for event in range(len(dynamics.events)):
            _, probability, reward, _ = dynamics.outcome(coordinates, signed(actions[pair]), event)
            if probability > 0:
                differ |= counts[pair] > 0 and reward != last_reward
                last_reward = reward
                counts[pair] += 1
    return differ


@kernel
def _fill(start: int, stop: int, dynamics: Dynamics, states: Ints, actions: Ints, rows: Rows, rewards: Floats) -> None:
    for pair in range(start, stop):
        coordinates = dynamics.coordinates(signed(states[pair]))
        entry = signed(rows.starts[pair])
        for event in range(len(dynamics.events)):
            next_state, probability, reward, _ = dynamics.outcome(coordinates, signed(actions[pair]), event)
            if probability > 0 and entry < rows.starts[pair + 1]:
                rows.columns[entry] = next_state
                rows.weights[entry] = probability
                rewards[entry] = reward
                entry += 1
