"""Jack's car rental, for any capacity and any number of sites."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, real_number, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.model import require_room
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.problems.poisson import poisson


def car_rental(
    capacity: int = 20,
    max_move: int = 5,
    requests: Sequence[float] = (3, 4),
    returns: Sequence[float] = (3, 2),
    *,
    price: float = 10.0,
    move_cost: float = 2.0,
    free_moves: int = 0,
    parking_fee: float = 0.0,
    parking_limit: int = 10,
    discount: float = 0.9,
) -> PostDecisionMDP:
    """Jack's car rental (Sutton and Barto, Example 4.2).

    A state is the number of cars at each site. Each night one truck moves cars from one site to
    another. The next day each site meets what it can of a Poisson number of requests, and then gets
    a Poisson number of cars back. A site cannot send cars it lacks, and cars over capacity are lost.

    With two sites, action ids 0 to 2 * max_move are labelled -max_move to max_move, positive from
    the first site to the second. With more, id 0 is "none" and the rest read "1>3:2": two cars
    from site 1 to site 3.

    Args:
        capacity: The most cars that a site holds.
        max_move: The most cars moved in a night.
        requests, returns: The daily means, one per site.
        price: Earned for each rental.
        move_cost: Paid for each car moved.
        free_moves: Cars that go from the first site to the second for nothing (1 in Exercise 4.7).
        parking_fee: Paid by each site that keeps more than `parking_limit` cars overnight
            (4 in Exercise 4.7).
        discount: For each day.

    >>> from fastrl import solve
    >>> solution = solve(car_rental())
    >>> solution[20, 0].action, round(solution[0, 0].value, 1)
    (5, 421.4)
    """
    capacity = whole_number(capacity, "capacity")
    max_move = whole_number(max_move, "max_move", 0)
    means = _checked_means(requests, returns)
    price = real_number(price, "price")
    move_cost = real_number(move_cost, "move_cost")
    free_moves = whole_number(free_moves, "free_moves", 0)
    parking_fee = real_number(parking_fee, "parking_fee")
    parking_limit = whole_number(parking_limit, "parking_limit", 0)
    n_sites = len(means)
    size = capacity + 1
    require_room(size**n_sites)
    matrix_bytes = 8 * size**2 * (2 * n_sites + 1)
    require_memory(matrix_bytes + 600 * max_move * n_sites**2, "this car rental")

    def decide(cars: Any, move: tuple[Ints, ...]) -> tuple[list[Ints], list[Floats]]:
        if n_sites == 1:
            cars = (cars,)
        morning = [held + change for held, change in zip(cars, move, strict=True)]
        charged = sum(np.maximum(change, 0) for change in move)
        if free_moves and n_sites > 1:
            first_to_second = np.minimum(-move[0], move[1])
            charged = charged - np.clip(first_to_second, 0, free_moves)
        unavailable = [np.where(held < 0, -np.inf, 0.0) for held in morning]
        kept = [np.minimum(held, capacity) for held in morning]
        return kept, [np.asarray(-move_cost * charged), *unavailable]

    moves = _moves(n_sites, max_move)
    days = [_day(size, requested, returned) for requested, returned in means]
    parking = np.where(np.arange(size) > parking_limit, parking_fee, 0.0)
    return PostDecisionMDP(
        shape={f"site_{site + 1}": size for site in range(n_sites)},
        actions=list(moves.values()),
        decide=decide,
        chance=[day.transitions for day in days],
        discount=discount,
        post_reward=[price * day.expected_rentals - parking for day in days],
        action_labels=list(moves),
    )


def _checked_means(requests: Any, returns: Any) -> list[tuple[float, float]]:
    """Each site's mean requests and mean returns."""
    if np.ndim(requests) != 1 or np.shape(requests) != np.shape(returns) or len(requests) == 0:
        found = f"are {requests} and {returns}"
        raise ModelError(f"requests and returns need one mean for each site, but {found}")
    are_labelled = hasattr(requests, "keys") and hasattr(returns, "keys")
    if are_labelled and list(requests.keys()) != list(returns.keys()):
        raise ModelError("requests and returns must list the same sites in the same order")
    return [
        (real_number(requested, "requests", 0), real_number(returned, "returns", 0))
        for requested, returned in zip(requests, returns, strict=True)
    ]


def _moves(n_sites: int, max_move: int) -> dict[Any, tuple[int, ...]]:
    """By each action's label, the cars that it adds to each site."""
    if n_sites == 2:
        return {cars: (-cars, cars) for cars in range(-max_move, max_move + 1)}
    moves = {"none": (0,) * n_sites}
    for source, target in itertools.permutations(range(n_sites), 2):
        for cars in range(1, max_move + 1):
            changes = [0] * n_sites
            changes[source] = -cars
            changes[target] = cars
            moves[f"{source + 1}>{target + 1}:{cars}"] = tuple(changes)
    return moves


class _Day(NamedTuple):
    """What happens at one site, by the number of cars that it has in the morning."""

    transitions: Floats  # to the number in the evening
    expected_rentals: Floats


def _day(size: int, mean_requests: float, mean_returns: float) -> _Day:
    """The Poisson tails are folded into "no car left" and "full", so nothing is cut off."""
    requests = poisson(mean_requests, size)
    returns = poisson(mean_returns, size)
    transitions = np.outer(requests.at_least, returns.exactly)  # on the days that leave none
    # The days that leave some of c cars are those with c - 1 requests, and those that would leave some of c - 1.
    with_some_left = np.zeros(size)
    for cars in range(1, size):
        with_some_left[1:] = with_some_left[:-1] + requests.exactly[cars - 1] * returns.exactly[:-1]
        transitions[cars] += with_some_left
    filling = returns.at_least[::-1]  # by the cars left, the chance that the site ends up full
    transitions[:, -1] = requests.at_least * filling[0]
    transitions[1:, -1] += np.convolve(requests.exactly, filling[1:])[: size - 1]
    # E[min(X, c)] = P(X >= 1) + ... + P(X >= c)
    expected_rentals = np.cumsum(requests.at_least) - requests.at_least[0]
    return _Day(transitions, expected_rentals)
