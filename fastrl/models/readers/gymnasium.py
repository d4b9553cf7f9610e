"""Listing the transitions of a Gymnasium environment, from its `P`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.labels.labels import as_labels, ending_label, in_label_order
from fastrl.models.readers.environment_starts import start_distribution
from fastrl.models.readers.outcomes import Transitions
from fastrl.models.readers.wrappers import unwrap

_FORM_OF_P = "P[state][action] must list (probability, next state, reward, terminated)"


class _Transition(NamedTuple):
    state: int
    action: int
    next_state: int
    probability: float
    reward: float


def make_environment(name: str) -> Any:
    """`gymnasium.make`, with its failures as `ModelError`."""
    try:
        import gymnasium
    except ImportError:
        raise ModelError("this needs Gymnasium; run: pip install gymnasium") from None
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise ModelError(f"Gymnasium cannot make {name}: {error}") from None


def read_environment(env: Any, start: Any = None) -> tuple[Transitions, dict[str, Any], int | None]:
    """The transitions and options for `SparseMDP.from_outcomes`, and the time limit.

    One state is added after the environment's own, and outcomes that terminate lead to it.
    """
    unwrapped = unwrap(env)
    by_state = _as_mapping(unwrapped.P, "P")
    P = {state: _as_mapping(by_action, f"P[{state!r}]") for state, by_action in by_state.items()}
    states = in_label_order(P)
    actions = in_label_order(action for by_action in P.values() for action in by_action)
    if all(isinstance(action, int | np.integer) and action >= 0 for action in actions):
        actions = list(range(max(actions, default=0) + 1))  # they keep their numbers as ids
    listed = _listed_transitions(P, states, actions)
    listed += _ending_loops(listed, end=len(states))

    if start is None:
        probabilities = start_distribution(unwrapped.layers, as_labels(states, len(states), "state"))
        if probabilities is not None:
            start = np.append(probabilities, 0.0)
    are_actions_ids = actions == list(range(len(actions)))
    options = {
        "state_labels": [*states, ending_label(P)],
        "action_labels": None if are_actions_ids else actions,
        "start": start,
    }
    return Transitions._make(zip(*listed, strict=True)), options, unwrapped.time_limit


def _as_mapping(given: Any, name: str) -> Mapping[Any, Any]:
    if isinstance(given, Mapping):
        return given
    if not isinstance(given, list | tuple | np.ndarray):
        raise ModelError(f"{name} is {given!r}, but {_FORM_OF_P}")
    return dict(enumerate(given))


def _listed_transitions(
    P: Mapping[Any, Mapping[Any, Any]],
    states: list[Any],
    actions: list[Any],
) -> list[_Transition]:
    state_ids = {state: index for index, state in enumerate(states)}
    action_ids = {action: index for index, action in enumerate(actions)}
    end = len(states)
    listed = []
    for state, by_action in P.items():
        for action, outcomes in by_action.items():
            pair = state_ids[state], action_ids[action]
            try:
                for probability, next_state, reward, terminated in outcomes:
                    # An outcome that ends, or that cannot happen, may name any next state.
                    next_id = end if terminated or probability == 0 else state_ids[next_state]
                    listed.append(_Transition(*pair, next_id, probability, reward))
            except KeyError as error:
                fault = f"leads to {error.args[0]!r}, which P does not list"
                raise ModelError(f"P[{state!r}][{action!r}] {fault}") from None
            except (TypeError, ValueError):
                fault = f"is {outcomes!r}, but {_FORM_OF_P}"
                if isinstance(outcomes, np.ndarray):
                    fault += "; for matrices, use SparseMDP.from_arrays"
                raise ModelError(f"P[{state!r}][{action!r}] {fault}") from None
    if not listed:
        raise ModelError(f"P is empty; {_FORM_OF_P}")
    return listed


def _ending_loops(listed: list[_Transition], end: int) -> list[_Transition]:
    """Every action stays put and pays nothing in the states where episodes have ended.

    Those are `end`, and each state that lists no transition and is entered only by ending an episode.
    """
    in_use = {transition.state for transition in listed}
    in_use |= {transition.next_state for transition in listed}
    ending = (set(range(end)) - in_use) | {end}
    actions = sorted({transition.action for transition in listed})
    return [_Transition(state, action, state, 1.0, 0.0) for state in ending for action in actions]
