"""The gambler's problem."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import real_number, whole_number
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.regular import require_memory_to_build


def gambler(goal: int = 100, heads: float = 0.4, *, zero_stake: bool = False) -> SparseMDP:
    """The gambler's problem (Sutton and Barto, Example 4.3), undiscounted.

    A state is the gambler's capital, and an action is a stake, of no more than they have or still
    need. Heads wins the stake and tails loses it, until ruin or the goal. Only reaching the goal
    pays, and it pays 1, so a state's value is the probability of getting there.

    Args:
        goal: The capital that wins.
        heads: The probability of winning a bet.
        zero_stake: Allow staking nothing, which ties with the best bet everywhere but never ends.

    >>> from fastrl import solve
    >>> halfway = solve(gambler())[50]
    >>> halfway.action, round(halfway.value, 4)
    (50, 0.4)
    """
    goal = whole_number(goal, "goal", 2)
    heads = real_number(heads, "heads", 0, 1)
    require_memory_to_build(goal, n_actions=goal // 2, n_outcomes=2)
    least_stake = 0 if zero_stake else 1
    capital, stake = np.indices((goal + 1, goal // 2 + 1))
    is_allowed = (least_stake <= stake) & (stake <= np.minimum(capital, goal - capital))

    # Each pair is listed twice: first all the wins, and then all the losses.
    is_win = np.repeat([True, False], is_allowed.sum())
    capital = np.tile(capital[is_allowed], 2)
    stake = np.tile(stake[is_allowed], 2)
    next_capital = np.where(is_win, capital + stake, capital - stake)
    reaches_goal = (next_capital == goal) & (stake > 0)
    return SparseMDP.from_outcomes(
        states=capital,
        actions=stake,
        next_states=next_capital,
        probabilities=np.where(is_win, heads, 1 - heads),
        rewards=np.where(reaches_goal, 1.0, 0.0),
        discount=1.0,
        terminal=[0, goal],
    )
