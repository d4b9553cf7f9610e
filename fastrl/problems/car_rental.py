"""Jack's car rental (Sutton and Barto, Example 4.2), for any capacity and any number of sites."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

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
    """Move cars between rental sites overnight, ahead of Poisson requests and returns.

    A state is the number of cars at each site. Each night one truck moves up to `max_move` cars
    from one site to another. A site cannot send cars it lacks, and cars over capacity are lost.

    With two sites, action ids 0 to 2 * max_move are labelled -max_move to max_move, positive from
    the first site to the second. With more, id 0 is "none" and the rest read "1>3:2": two cars
    from site 1 to site 3.

    Args:
        requests, returns: The daily means, one per site.
        free_moves: Cars that go from the first site to the second for nothing (1 in Exercise 4.7).
        parking_fee: Paid by each site that keeps more than `parking_limit` cars (4 in Exercise 4.7).
    """
    size, max_move = whole_number(capacity, "capacity") + 1, whole_number(max_move, "max_move", 0)
    if np.ndim(requests) != 1 or np.shape(requests) != np.shape(returns) or len(requests) == 0:
        raise ModelError(f"requests and returns need one mean for each site, but are {requests} and {returns}")
    if hasattr(requests, "keys") and hasattr(returns, "keys") and list(requests.keys()) != list(returns.keys()):
        raise ModelError("requests and returns must list the same sites in the same order")
    sites = range(len(requests))
    means = [
        (real_number(asked, "requests", 0), real_number(back, "returns", 0))
        for asked, back in zip(requests, returns, strict=True)
    ]
    price, move_cost = real_number(price, "price"), real_number(move_cost, "move_cost")
    free_moves, parking_fee = whole_number(free_moves, "free_moves", 0), real_number(parking_fee, "parking_fee")
    require_room(size ** len(sites))
    require_memory(8 * (2 * len(sites) + 2) * size**2 + 600 * max_move * len(sites) ** 2, "this car rental")
    labels, moves = _moves(len(sites), max_move)

    def decide(cars: Any, move: tuple[Ints, ...]) -> tuple[list[Ints], list[Floats]]:
        after = [held + change for held, change in zip(cars if len(sites) > 1 else [cars], move, strict=True)]
        paid = sum(np.maximum(change, 0) for change in move)
        if free_moves and len(sites) > 1:
            paid = paid - np.clip(np.minimum(-move[0], move[1]), 0, free_moves)
        lacking = [np.where(held < 0, -np.inf, 0.0) for held in after]
        return [np.minimum(held, size - 1) for held in after], [np.asarray(-move_cost * paid), *lacking]

    days = [_day(size, *site) for site in means]
    parking = parking_fee * (np.arange(size) > whole_number(parking_limit, "parking_limit", 0))
    return PostDecisionMDP(
        {f"site_{site + 1}": size for site in sites},
        moves,
        decide,
        [chance for chance, _ in days],
        discount,
        post_reward=[price * rented - parking for _, rented in days],
        action_labels=labels,
    )


def _moves(sites: int, max_move: int) -> tuple[list[Any], list[tuple[int, ...]]]:
    """Each action's label, and what it adds to each site."""
    if sites == 2:
        signed = range(-max_move, max_move + 1)
        return list(signed), [(-cars, cars) for cars in signed]
    trips = list(itertools.product(itertools.permutations(range(sites), 2), range(1, max_move + 1)))
    labels = [f"{source + 1}>{target + 1}:{cars}" for (source, target), cars in trips]
    moves = [tuple(cars * ((k == target) - (k == source)) for k in range(sites)) for (source, target), cars in trips]
    return ["none", *labels], [(0,) * sites, *moves]


def _day(size: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    """One site's morning-to-evening matrix, and its expected rentals by morning stock."""
    (asked, asked_at_least), (back, back_at_least) = poisson(requests, size), poisson(returns, size)
    # left[c, k] = P(k of c cars are left), then full[k, e] = P(k cars become e)
    left, full = _toeplitz(asked), _toeplitz(back).T.copy()
    left[:, 0], full[:, -1] = asked_at_least, back_at_least[::-1]
    return left @ full, np.cumsum(asked_at_least) - asked_at_least[0]


def _toeplitz(column: Floats) -> Floats:
    padded = np.concatenate([column[::-1], np.zeros(len(column) - 1)])
    return np.lib.stride_tricks.sliding_window_view(padded, len(column))[::-1].copy()
