"""The best action in every state of a model with `Budgets`, by divide and conquer (Gordon and Qiu).

A concave u(cash - spent) has increasing differences. So with the states of a group sorted by cash, and
the actions by what they spend, the best action never falls from one state to the next, whatever follows it.
The middle state's best then halves the range for the states on either side.

A state passes on the range of all the actions that rounding cannot tell from its best. So the search loses nothing.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding, improves
from fastrl.models.operator import NO_RESIDUAL, Residual, accumulate
from fastrl.models.post_decision.budgets import Budgets
from fastrl.models.post_decision.tables import PostRewards

_MOST_MULTIPLIED = 10  # a whole risk aversion, up to which multiplying is quicker than a power
_PARTS = 2  # of each group
_SEARCH_WORK = 30.0  # nanoseconds for a state
_FIRST, _LAST = range(2)


class _Sorted(NamedTuple):
    """Each array has a row for each group."""

    states: Ints  # by cash
    actions: Ints  # by what they spend
    spent: Floats  # in that order
    place: Ints  # of each action in that order


class MonotoneSearch:
    """Threads share out the halves of the groups: the poorer ones first, so that each writes to its own memory."""

    def __init__(self, budgets: Budgets, rounding: Rounding, team: Team) -> None:
        self.rounding = rounding
        self.work = _SEARCH_WORK * budgets.n_states
        self._team = team
        self._n_groups = len(budgets.spent)
        groups = budgets.group.astype(np.min_scalar_type(self._n_groups))  # narrow types are sorted by counting
        states: Ints = np.argsort(groups, kind="stable").astype(np.uint32).reshape(self._n_groups, -1)
        states, _ = _in_order(states, budgets.cash.take(states))
        ids = np.tile(np.arange(budgets.n_actions, dtype=np.uint32), (self._n_groups, 1))
        actions, spent = _in_order(ids, budgets.spent)
        place, _ = _in_order(ids, actions)
        order = _Sorted(states, actions, spent, place)
        self._problem = budgets, order, rounding.relative

    def __call__(self, post_values: Floats, values: Floats, out: Floats, policy: Ints) -> Residual:
        pieces = self._team.map(
            self._search_groups, _PARTS * self._n_groups, self.work, post_values, values, out, policy
        )
        return Residual.merge(pieces)

    def _search_groups(
        self, start: int, stop: int, post_values: Floats, values: Floats, out: Floats, policy: Ints
    ) -> tuple[float, float, float, int]:
        budgets, order, _ = self._problem
        scratch = np.empty(budgets.n_actions), np.empty((order.states.shape[1], 2), np.int32)
        return _search(start, stop, *self._problem, post_values, values, out, policy, *scratch)


def _in_order(items: Ints, keys: Any) -> tuple[Ints, Any]:
    """Both, with each row sorted by its keys. Most grids come sorted."""
    if (keys[:, 1:] >= keys[:, :-1]).all():
        return items, keys
    order = np.argsort(keys, kind="stable")
    return np.take_along_axis(items, order, axis=1), np.take_along_axis(keys, order, axis=1)


@inline
def utility_and_slope(consumption: float, risk_aversion: float, weight: float) -> tuple[float, float]:
    if weight == 0:
        return 0.0, 0.0
    inverse = 1 / consumption
    if risk_aversion == 1:
        return weight * math.log(consumption), weight * inverse
    if 1 < risk_aversion <= _MOST_MULTIPLIED and risk_aversion == math.floor(risk_aversion):
        power = inverse
        for _ in range(int(risk_aversion) - 2):
            power *= inverse
    else:
        power = consumption ** (1 - risk_aversion)
    return weight * power / (1 - risk_aversion), weight * power * inverse


@kernel
def _search(
    start: int,
    stop: int,
    budgets: Budgets,
    order: _Sorted,
    rounding: float,
    post_values: Floats,
    values: Floats,
    out: Floats,
    policy: Ints,
    later: Floats,
    ranges: Ints,
) -> tuple[float, float, float, int]:
    """The last two arguments are scratch space: what follows each sorted action, and each sorted state's best ones."""
    n_groups, group_size = order.states.shape
    residual = NO_RESIDUAL
    switched = 0
    for piece in range(start, stop):
        part = piece // n_groups
        group = unsigned(piece % n_groups)
        states = order.states[group, part * group_size // _PARTS : (part + 1) * group_size // _PARTS]
        size = len(states)
        spent = order.spent[group]
        tastes = budgets.risk_aversion[group], budgets.weight[group], rounding
        for place in range(unsigned(len(later))):
            action = order.actions[group, place]
            later[place] = budgets.choice_reward[group, action] + post_values[budgets.post_state[group, action]]

        # The two ends come first. After that, each state lies midway between two that are done.
        ends = max(size - 1, 1)
        half = 1
        while half < ends:
            half *= 2
        are_ends = True
        while half:
            for rank in range(0, size, ends) if are_ends else range(half, size - 1, 2 * half):
                low = 0 if are_ends else ranges[unsigned(rank - half), _FIRST]
                high = len(later) - 1 if are_ends else ranges[unsigned(min(rank + half, size - 1)), _LAST]
                state = states[unsigned(rank)]
                cash = budgets.cash[state]
                in_use = order.place[group, unsigned(policy[state])]
                best, best_place, first, last = _best_between(low, high, in_use, cash, spent, later, *tastes)
                ranges[unsigned(rank), _FIRST] = first
                ranges[unsigned(rank), _LAST] = last
                if best_place != in_use:
                    consumption = cash - spent[in_use]
                    value_in_use = -np.inf
                    if consumption > 0 and first <= in_use <= last:
                        value_in_use = utility_and_slope(consumption, tastes[0], tastes[1])[0] + later[in_use]
                    if improves(best, value_in_use):
                        policy[state] = order.actions[group, best_place]
                        switched += 1
                out[state] = best + budgets.state_reward[state]
                residual = accumulate(residual, values[state], out[state])
            half //= 2
            are_ends = False
    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched


@inline
def _best_between(
    low: int,
    high: int,
    guess: int,
    cash: float,
    spent: Floats,
    later: Floats,
    aversion: float,
    weight: float,
    rounding: float,
) -> tuple[float, int, int, int]:
    """The best value, its place, and the first and last places that may be as good.

    The utility lies below its tangent at the best so far. That rules most actions out without computing it.
    """
    guess = guess if low <= guess <= high else (low + high) // 2
    if not (spent[unsigned(guess)] < cash and later[unsigned(guess)] > -np.inf):
        guess = low
        while guess < high and later[unsigned(guess)] == -np.inf:
            guess += 1
        if not (spent[unsigned(guess)] < cash and later[unsigned(guess)] > -np.inf):  # it can afford no safe action
            return -np.inf, signed(guess), signed(low), signed(guess)
    best_place = first = last = signed(guess)
    best_spent = spent[unsigned(guess)]
    best_later = later[unsigned(guess)]
    utility, slope = utility_and_slope(cash - best_spent, aversion, weight)
    best = utility + best_later
    best_size = abs(utility) + abs(best_later) + weight * (aversion == 1)
    end = unsigned(high + 1)
    onward = unsigned(low)
    while True:
        place = _next_above_tangent(onward, end, spent, later, best_spent, best_later, slope, rounding)
        onward = place + unsigned(1)
        if place == end:
            break
        if signed(place) == guess:
            continue
        if not spent[place] < cash:
            break
        utility, new_slope = utility_and_slope(cash - spent[place], aversion, weight)
        value = utility + later[place]
        if not value > -np.inf:
            continue
        size = abs(utility) + abs(later[place]) + weight * (aversion == 1)
        doubt = rounding * (size + best_size)
        if value > best + doubt or best == -np.inf:
            first = last = signed(place)
        elif value >= best - doubt:
            first = min(first, signed(place))
            last = max(last, signed(place))
        if value > best:
            best, best_size, best_place = value, size, signed(place)
            best_spent, best_later, slope = spent[place], later[place], new_slope
    return best, best_place, first, last


@inline
def _next_above_tangent(
    place: int,
    end: int,
    spent: Floats,
    later: Floats,
    best_spent: float,
    best_later: float,
    slope: float,
    rounding: float,
) -> int:
    """The first place from here on that the tangent does not rule out, or `end`."""
    while place < end:
        price = slope * (spent[place] - best_spent)
        if not later[place] - best_later < price - rounding * abs(price):
            break
        place += unsigned(1)
    return place


@kernel
def tabulate_budget_policy(
    start: int, stop: int, budgets: Budgets, post_rewards: PostRewards, policy: Ints, post_states: Ints, rewards: Floats
) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        post_state, reward = decision(budgets, state, unsigned(policy[state]))
        outer, inner = divmod(post_state, unsigned(len(post_rewards.inner)))
        post_states[state] = post_state
        rewards[state] = reward + (post_rewards.outer[outer] + post_rewards.inner[inner])


@inline
def decision(budgets: Budgets, state: int, action: int) -> tuple[int, float]:
    """The post-decision state and the reward of one pair."""
    group = budgets.group[state]
    consumption = budgets.cash[state] - budgets.spent[group, action]
    reward = -np.inf
    if consumption > 0:
        utility, _ = utility_and_slope(consumption, budgets.risk_aversion[group], budgets.weight[group])
        reward = utility + budgets.choice_reward[group, action] + budgets.state_reward[state]
    return unsigned(budgets.post_state[group, action]), reward
