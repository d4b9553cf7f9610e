"""The recycling robot (Sutton and Barto, Example 3.3)."""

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
    """A robot with a high or low battery searches for cans, waits, or recharges.

    Searching keeps a high battery high with probability `alpha`, and a low one from running flat
    with probability `beta`. A flat battery earns `r_rescue`, and is recharged.
    """
    alpha, beta = real_number(alpha, "alpha", 0, 1), real_number(beta, "beta", 0, 1)
    P = [[alpha, 1 - alpha], [1, 0], [1 - beta, beta], [0, 1], [1, 0]]
    R = [r_search, r_wait, beta * r_search + (1 - beta) * r_rescue, r_wait, 0]
    states, actions = ["high", "low"], ["search", "wait", "recharge"]
    return SparseMDP(P, R, [0, 0, 1, 1, 1], [0, 1, 0, 1, 2], discount, state_labels=states, action_labels=actions)
