"""Each kind of model as an environment, sampled as it stands.

The protocol is `reset(rng) -> state` and `step(state, action, rng) -> (state, reward, ended)`, with
rewards to maximise. Running out of time is the loop's business, not the environment's.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Bools, Floats, Ints, signed, unsigned
from fastrl.core.memory import require_memory
from fastrl.experiments.random import Stream, pick
from fastrl.linalg.csr import Rows, listed
from fastrl.models.function.model import FunctionMDP
from fastrl.models.model import Model
from fastrl.models.post_decision.decisions import Bonus, Decisions
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.rows import read_matrix


@inline
def draw_entry(rows: Rows, row: int, rng: Stream) -> int:
    first, last = unsigned(rows.starts[row]), unsigned(rows.starts[row + np.uint32(1)])
    return first if last - first == 1 else first + unsigned(pick(rows.weights[first:last], rng.random()))


@compiled
class _Listed(NamedTuple):
    pair: Ints  # by state and action
    row: Ints
    rows: Rows
    rewards: Floats
    by_entry: bool

    def sample(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        pair = self.pair[state, action]
        entry = draw_entry(self.rows, listed(self.row, pair), rng)
        return unsigned(self.rows.columns[entry]), self.rewards[entry if self.by_entry else unsigned(pair)]


@compiled
class _Certain(NamedTuple):
    """With no chance, one look-up replaces a chain of three."""

    after: Ints  # by state and action
    rewards: Floats

    def sample(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        return unsigned(self.after[state, action]), self.rewards[state, action]


@compiled
class _Factored(NamedTuple):
    tables: Decisions
    bonus: Bonus
    factors: Rows  # one below the other
    sizes: Ints  # by factor: its first row there, its rows and its columns

    def sample(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        tables, (outer, inner) = self.tables, divmod(signed(state), self.tables.inner_index.shape[1])
        post = tables.outer_index[outer, action] + signed(tables.inner_index[action, inner])
        reward = tables.outer_reward[outer, action] + tables.inner_reward[action, inner]
        reward += self.bonus.outer[post // len(self.bonus.inner)] + self.bonus.inner[post % len(self.bonus.inner)]
        after, stride = 0, 1
        for axis in range(len(self.sizes) - 1, -1, -1):
            post, row = divmod(post, self.sizes[axis, 1])
            after += stride * signed(self.factors.columns[draw_entry(self.factors, self.sizes[axis, 0] + row, rng)])
            stride *= self.sizes[axis, 2]
        return unsigned(after), reward


@compiled
class _Computed(NamedTuple):
    dynamics: Any

    def sample(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        place, mass, drawn = self.dynamics.locate(state), 0.0, (signed(state), 0.0)
        for event in range(len(self.dynamics.events)):
            mass += self.dynamics.outcome(place, action, event)[1]
        mass *= rng.random()
        for event in range(len(self.dynamics.events)):
            after, probability, reward, on_grid = self.dynamics.outcome(place, action, event)
            if probability > 0 and on_grid:
                drawn, mass = (after, reward), mass - probability
                if mass < 0:
                    break
        return unsigned(drawn[0]), drawn[1]


@compiled
class ModelEnvironment(NamedTuple):
    sampler: Any
    starts: Ints
    cumulative: Floats
    ending: Bools
    point: Floats  # only simulators have one

    def rewind(self) -> None:
        """Before each run."""

    def reset(self, rng: Stream) -> int:
        low, high, uniform = 0, len(self.starts) - 1, rng.random()
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.cumulative[middle] <= uniform else (low, middle)
        return unsigned(self.starts[low])

    def step(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        after, reward = self.sampler.sample(state, action, rng)
        return after, reward, self.ending[after]


def sampler(model: Model) -> Any:
    if isinstance(model, FunctionMDP):
        return _Computed(model.dynamics)
    if isinstance(model, PostDecisionMDP):
        from scipy import sparse

        stacked = sparse.block_diag([factor.to_scipy() for factor in model.factors], format="csr")
        heights, widths = np.array([(factor.n_rows, factor.n_columns) for factor in model.factors]).T
        rows = read_matrix(stacked, "chance")[0]
        columns = rows.columns - np.repeat(np.repeat(np.cumsum(widths) - widths, heights), np.diff(rows.starts))
        sizes = np.column_stack([np.cumsum(heights) - heights, heights, widths])
        return _Factored(model.decisions, model.bonus, rows._replace(columns=columns.astype(np.uint32)), sizes)
    listing = model.to_sparse()
    require_memory(4 * model.n_states * model.n_actions, "the table of this model's pairs")
    pairs, pair = listing.pairs, np.repeat(listing.pairs.first[:-1, None], model.n_actions, axis=1)
    pair[pairs.states, listing.structure.actions] = np.arange(listing.n_pairs)
    random_rewards = listing.outcomes is not None and len(listing.outcomes.rewards) > listing.n_pairs
    if listing.structure.facts.longest == 1 and not random_rewards:
        return _Certain(pairs.rows.columns[pairs.rows_of(pair)], pairs.rewards[pair])
    if listing.outcomes is None:
        return _Listed(pair, pairs.row, pairs.rows, pairs.rewards, False)
    return _Listed(pair, pairs.row[:0], listing.outcomes.rows, model.sign * listing.outcomes.rewards, True)
