"""Decisions whose reward has a `utility`. They take memory by state and by action, never by both.

The states fall into *groups*, by the axes on which anything but their cash depends together with the action.
Within a group every state faces the same choices, and differs only in what it can afford.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrl.core.arrays import UNIT, Floats, Ints, index_type
from fastrl.core.errors import ModelError
from fastrl.models.faults import no_action, off_grid, reward_fault
from fastrl.models.model import Model
from fastrl.models.post_decision.utility import Utility, utilities
from fastrl.models.reward_sums import add_terms

_LOGARITHMS = 750  # the most that |log c| can be, which is what a rounded exponent is multiplied by


class Budgets(NamedTuple):
    group: Ints  # by state
    cash: Floats
    state_reward: Floats
    spent: Floats  # by group and action
    post_state: Ints
    choice_reward: Floats  # -inf where unavailable
    risk_aversion: Floats  # by group
    weight: Floats

    @property
    def n_states(self) -> int:
        return len(self.cash)

    @property
    def n_actions(self) -> int:
        return self.spent.shape[1]

    @property
    def reward_tables(self) -> tuple[Floats, Floats]:
        return self.choice_reward, self.state_reward

    def with_reward_tables(self, choice_reward: Floats, state_reward: Floats) -> Budgets:
        return self._replace(choice_reward=choice_reward, state_reward=state_reward)

    def best_entries(self) -> tuple[Floats, Floats]:
        return self.choice_reward.max(axis=1), self.state_reward

    def entries(self, states: Ints, actions: Ints | int) -> tuple[Any, Any]:
        """Where these pairs stand in each of the `reward_tables`."""
        return (self.group[states], actions), states

    def utilities(self, states: Ints, actions: Ints | int) -> Floats:
        groups = self.group[states]
        consumption = self.cash[states] - self.spent[groups, actions]
        return utilities(consumption, self.risk_aversion[groups], self.weight[groups])

    def post_states(self, states: Ints, actions: Ints | int) -> Ints:
        return self.post_state[self.group[states], actions]

    def of(self, states: Ints, actions: Ints | int) -> tuple[Ints, Floats]:
        """The post-decision state and the reward of these pairs."""
        choices, _ = self.entries(states, actions)
        rewards = self.utilities(states, actions) + self.choice_reward[choices] + self.state_reward[states]
        return self.post_state[choices], rewards

    def utility_error(self) -> tuple[float, float]:
        """A computed utility is off by at most the first of these times its size, plus the second."""
        exponents = 1 - self.risk_aversion
        has_rounded_exponent = (1 - exponents != self.risk_aversion).any()
        roundings = 2 * float(np.abs(exponents).max()) + 8 + _LOGARITHMS * has_rounded_exponent
        of_logarithms = float(self.weight.max(where=self.risk_aversion == 1, initial=0.0))  # from rounding c
        return roundings * UNIT, 2 * UNIT * of_logarithms

    def least_spent(self) -> Floats:
        """By group."""
        return np.where(self.choice_reward > -np.inf, self.spent, np.inf).min(axis=1, initial=np.inf)

    def greatest_utility(self) -> float:
        return float(utilities(self.cash.max() - self.least_spent(), self.risk_aversion, self.weight).max())


def group_axes(utility: Utility, coordinates: Sequence[Ints], terms: Sequence[Floats]) -> tuple[int, ...] | None:
    """The shape of the groups, with 1 for each other axis. None if the best choice need not rise with the cash.

    All the arrays have an axis for the actions, and then the grid's.
    """
    if any(len(array) > 1 for array in (utility.cash, utility.risk_aversion, utility.weight)):
        return None
    of_choices = [*utility.parts[1:], *coordinates, *(term for term in terms if len(term) > 1)]
    groups = np.broadcast_shapes(*(array.shape[1:] for array in of_choices))
    cash_varies_within = any(size > n_groups for size, n_groups in zip(utility.cash.shape[1:], groups, strict=True))
    return groups if cash_varies_within else None


def read_budgets(
    model: Model,
    utility: Utility,
    coordinates: Sequence[Ints],
    terms: Sequence[Floats],
    shapes: tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]],
) -> tuple[Budgets, tuple[Floats, Floats]]:
    """With the errors of its reward tables. The shapes are of the grid, the groups and the post-decision grid."""
    shape, groups, post_shape = shapes
    n_groups = math.prod(groups)
    choices = model.n_actions, *groups

    def by_choice(array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, choices).reshape(model.n_actions, n_groups).T.copy()

    def by_state(array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, (1, *shape)).flatten()

    def by_group(array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, (1, *groups)).flatten()

    choice_reward, choice_errors = map(by_choice, add_terms([term for term in terms if len(term) > 1], choices))
    state_reward, state_errors = map(by_state, add_terms([term for term in terms if len(term) == 1], (1, *shape)))
    points = [by_choice(coordinate) for coordinate in coordinates]
    budgets = Budgets(
        group=by_state(np.arange(n_groups, dtype=np.uint32).reshape(groups)),
        cash=by_state(utility.cash),
        state_reward=state_reward,
        spent=by_choice(utility.spent),
        post_state=np.ravel_multi_index(points, post_shape, mode="clip").astype(index_type(math.prod(post_shape))),
        choice_reward=choice_reward,
        risk_aversion=by_group(utility.risk_aversion),
        weight=by_group(utility.weight),
    )
    _settle_faulty_choices(model, budgets, points, post_shape)
    require_sound_states(model, budgets)
    return budgets, (choice_errors, state_errors)


def _settle_faulty_choices(model: Model, budgets: Budgets, points: Sequence[Ints], post_shape: tuple[int, ...]) -> None:
    """Refuse a choice that leaves the grid, or pays NaN or +inf. If no state can afford it, make it unavailable."""
    is_off_grid = np.zeros(budgets.spent.shape, np.bool_)
    for coordinate, size in zip(points, post_shape, strict=True):
        is_off_grid |= (coordinate < 0) | (coordinate >= size)
    is_faulty = (is_off_grid & (budgets.choice_reward != -np.inf)) | ~(budgets.choice_reward < np.inf)
    if not is_faulty.any():
        return
    can_afford = budgets.cash > budgets.spent.min(axis=1, where=is_faulty, initial=np.inf)[budgets.group]
    if can_afford.any():
        state = int(can_afford.argmax())
        group = budgets.group[state]
        action = int(np.where(is_faulty[group], budgets.spent[group], np.inf).argmin())
        if is_off_grid[group, action]:
            raise off_grid(model, state, action, tuple(int(point[group, action]) for point in points), post_shape)
        raise ModelError(
            f"{model.describe(state, action)}: {reward_fault(model, budgets.choice_reward[group, action])}"
        )
    budgets.choice_reward[is_faulty] = -np.inf


def require_sound_states(model: Model, budgets: Budgets) -> None:
    is_sound = budgets.state_reward < np.inf
    if not is_sound.all():
        state = int(is_sound.argmin())
        raise ModelError(f"{model.describe(state)}: {reward_fault(model, budgets.state_reward[state])}")
    least_spent = budgets.least_spent()[budgets.group]
    has_action = (budgets.cash > least_spent) & (budgets.state_reward > -np.inf)
    if not has_action.all():
        state = int(has_action.argmin())
        cause = f"Its cash is {budgets.cash[state]:g}, and the least that it can spend is {least_spent[state]:g}"
        raise ModelError(f"{no_action(model, state)}. {cause}")
