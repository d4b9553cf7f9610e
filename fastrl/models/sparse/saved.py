"""A sparse model's dynamics in a file."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, as_floats, as_integers
from fastrl.core.threads import Team
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.readers.outcomes import Outcomes
from fastrl.models.reward_sums import RewardErrors
from fastrl.models.saved_state import SavedState, expect, named_arrays
from fastrl.models.sparse.pairs import SortedPairs, list_pairs
from fastrl.models.structure import Structure

KIND = "sparse"


class SparseDynamics(NamedTuple):
    """The attributes that a `SparseMDP` adds to `Model`."""

    structure: Structure
    pair_rewards: Floats
    reward_errors: RewardErrors
    outcomes: Outcomes | None


def write_dynamics(model: ExplicitModel, outcomes: Outcomes | None) -> SavedState:
    structure = model.structure
    arrays = {
        "first": structure.first,
        "rewards": model.sign * model.pair_rewards,
        "actions": structure.actions,
        "row": structure.row,
        **named_arrays("rows", structure.rows),
    }
    if len(model.reward_errors.by_pair):
        arrays["reward_errors"] = model.reward_errors.by_pair
    if outcomes is not None:
        arrays |= named_arrays("outcomes", outcomes.rows)
        arrays["outcome_rewards"] = outcomes.rewards
    return SavedState({"kind": KIND}, arrays)


def read_dynamics(outline: Model, saved: SavedState) -> SparseDynamics:
    pairs = _read_pairs(outline, saved)
    structure = _read_structure(outline, saved, pairs)
    errors = RewardErrors.of(pairs.rewards, saved.errors("reward_errors", pairs.rewards))
    return SparseDynamics(structure, pairs.rewards, errors, _read_outcomes(saved, structure))


def _read_pairs(outline: Model, saved: SavedState) -> SortedPairs:
    rewards = as_floats(saved.arrays["rewards"], "rewards")
    actions = as_integers(saved.arrays["actions"], "actions")
    first = saved.arrays["first"]
    expect(len(first) == outline.n_states + 1 and first.max() == len(rewards), "the states")
    states = np.repeat(np.arange(outline.n_states), np.diff(as_integers(first, "first")))
    expect(states.shape == rewards.shape == actions.shape, "the pairs")
    expect(actions.max() < outline.n_actions, "the pairs")
    return list_pairs(outline, rewards, states, actions, Team())


def _read_structure(outline: Model, saved: SavedState, pairs: SortedPairs) -> Structure:
    rows, facts = saved.rows("rows", outline.n_states)
    n_rows = len(rows.starts) - 1
    row = saved.arrays["row"].astype(np.uint32)
    expect(len(pairs.source) == 0, "the rows")  # pairs that had to be sorted have lost their rows
    if row.size:
        expect(row.shape == pairs.rewards.shape and row.max() < n_rows, "the rows")
    else:
        expect(n_rows == len(pairs.rewards), "the rows")
    return Structure(pairs.first, pairs.actions, row.ravel(), rows, facts)


def _read_outcomes(saved: SavedState, structure: Structure) -> Outcomes | None:
    if "outcome_rewards" not in saved.arrays:
        return None
    rows, _ = saved.rows("outcomes", structure.n_states)
    rewards = as_floats(saved.arrays["outcome_rewards"], "rewards")
    expect(len(rows.starts) == structure.n_pairs + 1, "the outcomes")
    expect(rewards.shape == rows.weights.shape, "the outcomes")
    return Outcomes(rows, rewards)
