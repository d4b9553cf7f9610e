"""The recycling robot."""

from __future__ import annotations

from fastrl.core.arrays import real_number
from fastrl.models.sparse.model import SparseMDP


def recycling_robot(
    alpha: float = 0.8,
    beta: float = 0.6,
    r_search: float = 2.0,
    r_wait: float = 1.0,
    *,
    r_rescue: float = -3.0,
    discount: float = 0.9,
) -> SparseMDP:
    """The recycling robot (Sutton and Barto, Example 3.3).

    A robot whose battery is "high" or "low" may "search" for cans or "wait" for them. When low, it
    may also "recharge", which pays nothing. If a search runs the battery flat, the robot is rescued
    and recharged.

    Args:
        alpha: The probability that a search leaves a high battery high, and not low.
        beta: The probability that a search leaves a low battery low, and not flat.
        r_search, r_wait: The rewards for searching and for waiting.
        r_rescue: The reward, in place of `r_search`, for a search that ends in a rescue.
        discount: For each step.

    >>> from fastrl import solve
    >>> solution = solve(recycling_robot())
    >>> solution["high"].action, solution["low"].action
    ('search', 'recharge')
    """
    alpha = real_number(alpha, "alpha", 0, 1)
    beta = real_number(beta, "beta", 0, 1)
    pairs = [  # state, action, probabilities of high and low, expected reward
        ("high", "search", [alpha, 1 - alpha], r_search),
        ("high", "wait", [1, 0], r_wait),
        ("low", "search", [1 - beta, beta], beta * r_search + (1 - beta) * r_rescue),
        ("low", "wait", [0, 1], r_wait),
        ("low", "recharge", [1, 0], 0),
    ]
    states, actions, P, R = zip(*pairs, strict=True)
    return SparseMDP(P, R, states, actions, discount, state_labels=["high", "low"])
