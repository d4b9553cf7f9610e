"""Reading what a sparse model holds by pair, besides its transitions."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, offsets
from fastrl.core.errors import ModelError
from fastrl.models.faults import no_action, reward_fault
from fastrl.models.labels.by_label import read_by_pair
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.structure import Structure


def read_rewards(model: ExplicitModel, given: Any) -> Floats:
    """To maximise, and -inf where a pair is no longer available."""
    rewards = model.sign * model.by_pair(given, "R")
    if not rewards.max() < np.inf:
        pair = int((rewards < np.inf).argmin())
        raise ModelError(f"{model.describe_pair(pair)}: {reward_fault(model, model.sign * rewards[pair])}")
    return rewards


def only_pairs(model: ExplicitModel, is_kept: Bools) -> Structure:
    """It shares the rows."""
    structure = model.structure
    kept = np.flatnonzero(is_kept)
    counts = np.bincount(structure.pairs.states[kept], minlength=model.n_states)
    if not counts.all():
        raise no_action(model, int(counts.argmin()))
    first = offsets(counts)
    return Structure(first, structure.actions[kept], structure.pairs.rows_of(kept), structure.rows, structure.facts)


def read_timing(model: Model, given: Any, name: str, states: Ints, actions: Ints, source: Ints) -> Floats:
    """Discounts or durations by pair. `source` picks the model's pairs from the user's `states` and `actions`."""
    numbers = read_by_pair(model.state_labels, model.action_labels, states, actions, given, name, missing=np.nan)
    if len(source):
        numbers, states, actions = numbers[source], states[source], actions[source]
    is_sound = (numbers >= 0) & (numbers <= 1) if name == "discount" else (numbers > 0) & (numbers < np.inf)
    if not is_sound.all():
        pair = is_sound.argmin()
        wanted = "in [0, 1]" if name == "discount" else "finite and above 0"
        raise ModelError(
            f"{model.describe(states[pair], actions[pair])}: {name} is {numbers[pair]}, but must be {wanted}"
        )
    return numbers.astype(np.float64)
