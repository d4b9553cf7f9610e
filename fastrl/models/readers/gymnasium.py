"""Listing a Gymnasium environment."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.models.by_label import read_by_state
from fastrl.models.labels import Labels, as_labels, ending_label, in_label_order
from fastrl.models.outcomes import Columns
from fastrl.models.readers.wrappers import Described, describe, has_users_reset, own_attribute, same_table

_FORM = "P[state][action] must list (probability, next state, reward, terminated)"
_RESETS = 1000  # to see where a user's `reset` starts: a state with a 1% chance is missed once in 23,000 times
_DEVIATIONS = 6  # how far, in standard deviations, its starts may stray from the listed distribution


def make_environment(name: str) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise ModelError("this needs Gymnasium; run: pip install gymnasium") from None
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise ModelError(f"Gymnasium cannot make {name}: {error}") from None


def read_environment(env: Any, start: Any = None) -> tuple[Columns, dict[str, Any], int | None]:
    """The arguments of `SparseMDP.from_outcomes`, and the time limit."""
    described = describe(env)
    table = {state: _entries(offered, f"P[{state!r}]") for state, offered in _entries(described.table, "P").items()}
    states = in_label_order(table)
    actions = in_label_order(action for offered in table.values() for action in offered)
    if all(isinstance(action, int | np.integer) and action >= 0 for action in actions):
        actions = list(range(max(actions, default=0) + 1))  # they keep their numbers
    sources, choices, targets, probabilities, rewards = zip(*_outcomes(table, states, actions), strict=True)
    if start is None:
        weights = _start(described, as_labels(states, len(states), "state"))
        start = None if weights is None else np.append(weights, 0.0)
    options = {
        "state_labels": [*states, ending_label(table)],
        "action_labels": None if actions == list(range(len(actions))) else actions,
        "start": start,
    }
    return (sources, choices, targets, probabilities, rewards), options, described.time_limit


def _entries(given: Any, name: str) -> Mapping[Any, Any]:
    if isinstance(given, Mapping):
        return given
    if not isinstance(given, list | tuple | np.ndarray):
        raise ModelError(f"{name} is {given!r}, but {_FORM}")
    return dict(enumerate(given))


def _outcomes(table: Mapping[Any, Any], states: list[Any], actions: list[Any]) -> list[tuple[Any, ...]]:
    """(state, action, next state, probability, reward) in ids. The last state is the one that episodes end in."""
    state_ids = {state: index for index, state in enumerate(states)}
    action_ids = {action: index for index, action in enumerate(actions)}
    end = len(states)
    outcomes = []
    for state, offered in table.items():
        for action, listed in offered.items():
            try:
                for probability, after, reward, terminated in listed:
                    target = end if terminated or probability == 0 else state_ids[after]
                    outcomes.append((state_ids[state], action_ids[action], target, probability, reward))
            except KeyError as error:
                raise ModelError(
                    f"P[{state!r}][{action!r}] leads to {error.args[0]!r}, which P does not list"
                ) from None
            except (TypeError, ValueError):
                advice = "; for matrices, use SparseMDP.from_arrays" if isinstance(listed, np.ndarray) else ""
                raise ModelError(f"P[{state!r}][{action!r}] is {listed!r}, but {_FORM}{advice}") from None
    if not outcomes:
        raise ModelError(f"P is empty; {_FORM}")
    used = sorted({outcome[1] for outcome in outcomes})
    # A state that lists nothing, and that no episode goes on in, can only be one where episodes end.
    unused = set(range(end + 1)) - {outcome[0] for outcome in outcomes} - {outcome[2] for outcome in outcomes}
    return outcomes + [(state, action, state, 1.0, 0.0) for state in unused | {end} for action in used]


def _start(described: Described, states: Labels) -> Floats | None:
    """The distribution of the first state, or None where it cannot be known exactly."""
    listed = _listed_start(described.layers, states)
    if not any(map(has_users_reset, described.layers)):
        return listed
    counts = _count_starts(described, states)
    if counts is None:
        return listed
    if listed is not None:
        expected = _RESETS * listed
        allowed = _DEVIATIONS * np.sqrt(np.abs(expected * (1 - listed))) + _DEVIATIONS * (listed > 0)
        if (np.abs(counts - expected) <= allowed).all():
            return listed
    return counts / _RESETS if counts.max() == _RESETS else None


def _listed_start(layers: Iterable[Any], states: Labels) -> Floats | None:
    for layer in layers:
        for name in "initial_state_distrib", "isd":
            given = own_attribute(layer, name)
            if given is not None:
                added = states.size - len(given)
                if added > 0 and isinstance(given, np.ndarray | list):  # a wrapper's P may have more states
                    given = np.pad(given, (0, added))
                return read_by_state(states, given, f"the environment's {name}", missing=0.0)
    return None


def _count_starts(described: Described, states: Labels) -> Floats | None:
    """How often `reset` starts in each state. It runs on a copy, so that the user's environment is left as it was."""
    # Wrappers of the libraries do not change the start, and some of them record videos.
    depth = next(depth for depth, layer in enumerate(described.layers) if has_users_reset(layer))
    original = described.layers[depth]
    counts = np.zeros(states.size)
    try:
        env = copy.deepcopy(original)
        getattr(env, "unwrapped", env).render_mode = None
        env.np_random = np.random.default_rng(0)
        for _ in range(_RESETS):
            first = env.reset()
            has_info = isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)
            counts[states.index(first[0] if has_info else first)] += 1
    except Exception:  # the start is optional, and P is of use even where reset does not run or returns no state
        return None
    if not same_table(own_attribute(env, "P"), own_attribute(original, "P")):
        cause = f"the reset of {type(original).__name__} changes P, so P is not the whole problem"
        raise ModelError(f"{cause}; to solve the present episode alone, pass types.SimpleNamespace(P=env.unwrapped.P)")
    return counts
