"""A step function as kernels call it, and the action values that follow from it on any device."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol, Self

from fastrl.compilation.jit import inline
from fastrl.core.arrays import Floats, Ints, signed, unsigned


class Dynamics(Protocol):
    """A `compiled` NamedTuple around the user's `step`, which takes actions and events by number.

    It carries users' code, so a kernel that takes it is always called as `uncached(kernel)`.
    """

    @property
    def actions(self) -> Floats:
        """What `step` is given for each action."""

    @property
    def events(self) -> Floats:
        """What `step` is given for each event."""

    @property
    def parameters(self) -> tuple[Any, ...]:
        """What `step` is given last, if anything."""

    @property
    def sign(self) -> float:
        """The model's."""

    @property
    def shift(self) -> float:
        """What is taken off every reward."""

    def coordinates(self, state: int) -> Any:
        """What `step` is given for this state."""

    def outcome(self, coordinates: Any, action: int, event: int) -> tuple[int, float, float, bool]:
        """The next state's number, the probability, the reward to maximise, and whether it is on the grid."""

    def _with_tables(self, place_table: Callable[[Floats], Any]) -> Dynamics:
        """For another device: the same, with `step` reading each of its arrays from where this puts it."""

    def _replace(self, **changes: Any) -> Self: ...


# A state's *reach* is a tuple of these. Outside it, its actions are unavailable and its events have no chance.
FIRST_ACTION, END_ACTION, FIRST_EVENT, END_EVENT = range(4)
Reach = tuple[int, int, int, int]


@inline
def reach_of(dynamics: Dynamics, reaches: Ints, state: int) -> Reach:
    """From a table with a row for each state."""
    end_event = min(signed(reaches[state, END_EVENT]), len(dynamics.events))
    first_event = signed(reaches[state, FIRST_EVENT])
    return signed(reaches[state, FIRST_ACTION]), signed(reaches[state, END_ACTION]), first_event, end_event


@inline
def whole_reach(dynamics: Dynamics) -> Reach:
    return 0, len(dynamics.actions), 0, len(dynamics.events)


@inline
def action_value(
    dynamics: Dynamics, coordinates: Any, reach: Reach, action: int, discount: float, values: Floats
) -> float:
    """The mean over the events of reward + discount * next value, or -inf if the action is unavailable."""
    total = 0.0
    mass = 0.0
    last_state = unsigned(len(values) - 1)
    for event in range(reach[FIRST_EVENT], reach[END_EVENT]):
        next_state, probability, reward, _ = dynamics.outcome(coordinates, action, event)
        if reward == -math.inf and probability != 0:
            return reward
        if probability > 0:
            next_value = values[min(unsigned(next_state), last_state)]  # never read out of bounds
            total += probability * (reward + discount * next_value)
            mass += probability
    return total / mass if mass > 0 else -math.inf


@inline
def best_action(
    dynamics: Dynamics, state: int, reach: Reach, in_use: int, discount: float, values: Floats
) -> tuple[float, float, int]:
    """The best value, that of the action in use, and the best action."""
    coordinates = dynamics.coordinates(state)
    best = -math.inf
    value_in_use = -math.inf
    choice = 0
    for action in range(reach[FIRST_ACTION], reach[END_ACTION]):
        value = action_value(dynamics, coordinates, reach, action, discount, values)
        # Selections in place of branches, which could not be predicted.
        value_in_use = value if action == in_use else value_in_use
        choice = action if value > best else choice
        best = max(best, value)
    return best, value_in_use, choice


@inline
def policy_value(dynamics: Dynamics, state: int, reach: Reach, action: int, discount: float, values: Floats) -> float:
    return action_value(dynamics, dynamics.coordinates(state), reach, signed(action), discount, values)
