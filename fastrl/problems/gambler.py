"""The gambler's problem (Sutton and Barto, Example 4.3)."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import real_number, whole_number
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.regular import require_outcomes


def gambler(goal: int = 100, heads: float = 0.4, *, zero_stake: bool = False) -> SparseMDP:
    """Bet on coin flips until ruin, or until reaching `goal`, which pays 1. States are capitals, and actions stakes.

    `zero_stake` allows staking nothing, which ties with the best bet everywhere but never ends.
    """
    goal, heads = whole_number(goal, "goal", 2), real_number(heads, "heads", 0, 1)
    require_outcomes(goal, goal // 2, 2)
    capital, stake = np.indices((goal + 1, goal // 2 + 1))
    allowed = (stake >= (not zero_stake)) & (stake <= np.minimum(capital, goal - capital))
    capital, stake = np.tile(capital[allowed], 2), np.tile(stake[allowed], 2)
    won = np.arange(len(stake)) < len(stake) // 2
    after = np.where(won, capital + stake, capital - stake)
    chances, rewards = np.where(won, heads, 1 - heads), (after == goal) & (stake > 0)
    return SparseMDP.from_outcomes(capital, stake, after, chances, rewards, 1.0, terminal=[0, goal])
