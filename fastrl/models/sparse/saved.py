"""A sparse model's dynamics in a file."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers, real_number
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.reward_sums import RewardErrors
from fastrl.models.saved_state import SavedState, expect, named_arrays
from fastrl.models.sparse.pairs import SortedPairs, list_pairs
from fastrl.models.sparse.uniformisation import ROUNDINGS
from fastrl.models.sparse.variants import read_timing
from fastrl.models.structure import Outcomes, Structure

KIND = "sparse"


class SparseDynamics(NamedTuple):
    """The attributes that a `SparseMDP` adds to `Model`."""

    structure: Structure
    pair_rewards: Floats
    reward_errors: RewardErrors
    outcomes: Outcomes | None
    pair_discounts: Floats | None
    durations: Floats | None
    tick: float | None
    counts: Ints | None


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
    for name, timing in ("discount", model.pair_discounts), ("durations", model.durations):
        if timing is not None:
            arrays[f"pair_{name}"] = timing
    if model.counts is not None:
        arrays["counts"] = model.counts
    return SavedState({"kind": KIND, "tick": model.tick}, arrays)


def read_dynamics(outline: Model, saved: SavedState) -> SparseDynamics:
    pairs = _read_pairs(outline, saved)
    structure = _read_structure(outline, saved, pairs)
    errors = RewardErrors.of(pairs.rewards, saved.errors("reward_errors", pairs.rewards))
    discounts, durations = (_read_timing(outline, saved, structure, name) for name in ("discount", "durations"))
    expect(discounts is None or discounts.max() == outline.discount, "the discount")
    tick = saved.header.get("tick")
    if tick is not None:
        tick = real_number(tick, "tick", 0, above=True)
        structure = replace(structure, facts=structure.facts._replace(longest=structure.facts.longest + ROUNDINGS))
    outcomes = _read_outcomes(saved, structure)
    counts = saved.arrays.get("counts")
    expect(counts is None or counts.shape == (outline.n_states, outline.n_actions), "the counts")
    return SparseDynamics(structure, pairs.rewards, errors, outcomes, discounts, durations, tick, counts)


def _read_timing(outline: Model, saved: SavedState, structure: Structure, name: str) -> Floats | None:
    if f"pair_{name}" not in saved.arrays:
        return None
    return read_timing(outline, saved.arrays[f"pair_{name}"], name, structure.pairs.states, structure.actions, ALL)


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
