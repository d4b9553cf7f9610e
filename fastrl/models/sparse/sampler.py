"""Drawing the transitions of a sparse model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.memory import require_memory
from fastrl.experiments.random import Stream
from fastrl.linalg.csr import ALL, Rows, listed
from fastrl.models.model import ExplicitModel, Sampler
from fastrl.models.sampling import draw_entry
from fastrl.models.structure import Outcomes


@compiled
class _RowSampler(NamedTuple):
    pair: Ints  # by state and action
    row: Ints  # by pair, or ALL
    rows: Rows
    rewards: Floats
    by_entry: bool  # whether `rewards` has one for each transition, and not for each pair

    def sample(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        pair = self.pair[state, action]
        entry = draw_entry(self.rows, listed(self.row, pair), rng)
        next_state = unsigned(self.rows.columns[entry])
        return next_state, self.rewards[entry if self.by_entry else unsigned(pair)]


@compiled
class _DeterministicSampler(NamedTuple):
    """With no chance, one look-up replaces a chain of three."""

    next_states: Ints  # by state and action
    rewards: Floats

    def sample(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        return unsigned(self.next_states[state, action]), self.rewards[state, action]


def sparse_sampler(model: ExplicitModel, outcomes: Outcomes | None) -> Sampler:
    pairs = model.pairs
    pair = _pair_table(model)
    has_random_rewards = outcomes is not None and len(outcomes.rewards) > model.n_pairs
    if model.structure.facts.longest == 1 and not has_random_rewards:
        return _DeterministicSampler(pairs.rows.columns[pairs.rows_of(pair)], pairs.rewards[pair])
    if outcomes is None:
        return _RowSampler(pair, pairs.row, pairs.rows, pairs.rewards, by_entry=False)
    return _RowSampler(pair, ALL, outcomes.rows, model.sign * outcomes.rewards, by_entry=True)


def _pair_table(model: ExplicitModel) -> Ints:
    """By state and action. An unavailable action gets its state's first pair, to stay in range."""
    require_memory(4 * model.n_states * model.n_actions, "the table of this model's pairs")
    structure = model.structure
    table = np.repeat(structure.first[:-1, None], model.n_actions, axis=1)
    table[model.pairs.states, structure.actions] = np.arange(model.n_pairs)
    return table
