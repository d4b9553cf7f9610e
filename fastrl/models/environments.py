"""Listing a Gymnasium environment."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.outcomes import Columns

_ALTERING = {
    "RewardWrapper",
    "ObservationWrapper",
    "ActionWrapper",
    "NormalizeReward",
    "DelayObservation",
    "RepeatAction",
}


def make_environment(name: str) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise ModelError("this needs Gymnasium; run: pip install gymnasium") from None
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise ModelError(f"Gymnasium cannot make {name}: {error}") from None


def read_environment(env: Any) -> tuple[Columns, dict[str, Any], int | None]:
    """The arguments of `SparseMDP.from_outcomes`, and the time limit."""
    core, limits = getattr(env, "unwrapped", env), []
    if not hasattr(core, "P"):
        raise ModelError(f"{type(core).__name__} does not list its transitions in P, as the toy-text environments do")
    while env is not core:
        if _ALTERING & {kind.__name__ for kind in type(env).__mro__}:
            raise ModelError(
                f"the wrapper {type(env).__name__} changes the problem in a way that P does not show; remove it"
            )
        limits += [env._max_episode_steps] if "_max_episode_steps" in vars(env) else []
        env = env.env
    if getattr(core, "fickle_passenger", False):
        raise ModelError("fickle_passenger=True changes the problem in a way that P does not show")
    end = len(core.P)
    outcomes = [
        (state, action, end if terminated else after, probability, reward)
        for state in range(end)
        for action, listed in (core.P[state].items() if isinstance(core.P[state], dict) else enumerate(core.P[state]))
        for probability, after, reward, terminated in listed
    ]
    outcomes += [(end, action, end, 1.0, 0.0) for action in sorted({outcome[1] for outcome in outcomes})]
    start = np.append(core.initial_state_distrib, 0.0) if hasattr(core, "initial_state_distrib") else None
    states, actions, next_states, probabilities, rewards = zip(*outcomes, strict=True)
    options = {"state_labels": [*range(end), "terminated"], "start": start}
    return (states, actions, next_states, probabilities, rewards), options, min(limits, default=None)
