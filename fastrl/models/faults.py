"""The faults that any kind of model can have, in the same words for all."""

from __future__ import annotations

import math

from fastrl.core.errors import ModelError
from fastrl.models.model import Model


def reward_fault(model: Model, reward: float) -> str:
    """For a reward or cost, as the user gave it, that is NaN or infinitely good."""
    word = "cost" if model.minimize else "reward"
    shown = "NaN" if math.isnan(reward) else f"{reward:+}"
    worst = -model.sign * math.inf
    return f"the {word} is {shown}; it must be finite, or {worst:+} to mark the action unavailable"


def no_action(model: Model, state: int) -> ModelError:
    return ModelError(
        f"{model.describe(state)} has no action available; its rows may be missing or misnumbered "
        "(ids count from 0), or all its actions marked unavailable; if it ends the process, "
        "give it one action that stays there and pays what it is worth a step: "
        "0 for a plain ending, and a large penalty for a state that must be avoided"
    )


def off_grid(model: Model, state: int, action: int, point: tuple[int, ...], shape: tuple[int, ...]) -> ModelError:
    mark = "cost of inf" if model.minimize else "reward of -inf"
    return ModelError(
        f"{model.describe(state, action)}: the decision leads to {point}, off the grid {shape}; "
        f"clip it, or give the action a {mark} there"
    )
