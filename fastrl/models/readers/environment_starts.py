"""Where a Gymnasium environment starts: what it lists, checked against what its `reset` does."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.by_label import read_by_state
from fastrl.models.labels.labels import Labels
from fastrl.models.readers.wrappers import are_same_transitions, has_users_reset, own_attribute

_RESETS = 1000  # a start with a 1% chance is then missed once in 23,000 times
_DEVIATIONS = 6  # how far the count of a start may stray from what is listed, in standard deviations


def start_distribution(layers: list[Any], states: Labels) -> Floats | None:
    """The distribution of the first state, or None where it cannot be known exactly.

    `layers` runs from the outermost wrapper to the environment itself.
    """
    listed = _listed_start(layers, states)
    # The libraries' own wrappers do not change the start, and some record videos when reset.
    resetting = next(filter(has_users_reset, layers), None)
    if resetting is None:
        return listed
    counts = _count_starts(resetting, states)
    if counts is None or (listed is not None and _are_likely(counts, listed)):
        return listed
    if counts.max() == _RESETS:  # it always starts in one state
        return counts / _RESETS
    return None


def _listed_start(layers: Iterable[Any], states: Labels) -> Floats | None:
    for layer in layers:
        for name in "initial_state_distrib", "isd":
            given = own_attribute(layer, name)
            if given is None:
                continue
            n_added = states.size - len(given)  # a wrapper's P may have more states
            if n_added > 0 and isinstance(given, np.ndarray | list):
                given = np.pad(given, (0, n_added))
            return read_by_state(states, given, f"the environment's {name}", missing=0.0)
    return None


def _are_likely(counts: Floats, probabilities: Floats) -> bool:
    """Whether these counts could well be a sample from this distribution."""
    expected = _RESETS * probabilities
    deviation = np.sqrt(np.abs(expected * (1 - probabilities)))
    deviation[probabilities > 0] += 1  # the normal approximation is too tight for a rare start
    return bool((np.abs(counts - expected) <= _DEVIATIONS * deviation).all())


def _count_starts(original: Any, states: Labels) -> Floats | None:
    """How often `reset` starts in each state. It runs on a copy, to leave the user's as it was."""
    counts = np.zeros(states.size)
    try:
        env = copy.deepcopy(original)
        getattr(env, "unwrapped", env).render_mode = None
        env.np_random = np.random.default_rng(0)
        for _ in range(_RESETS):
            counts[states.index(_observation(env.reset()))] += 1
    except Exception:  # the start is optional, and P is of use even if reset fails or gives no state
        return None
    if not are_same_transitions(own_attribute(env, "P"), own_attribute(original, "P")):
        raise ModelError(
            f"the reset of {type(original).__name__} changes P, so P is not the whole problem; "
            "to solve the present episode alone, pass types.SimpleNamespace(P=env.unwrapped.P)"
        )
    return counts


def _observation(returned: Any) -> Any:
    """Gymnasium's `reset` returns (observation, info), and the older Gym's only the observation."""
    has_info = isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], dict)
    return returned[0] if has_info else returned
