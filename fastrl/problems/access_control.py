"""The access-control queue (Sutton and Barto, Example 10.2)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrl.core.arrays import as_floats, real_number, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.post_decision.model import PostDecisionMDP


def access_control(
    servers: int = 10,
    priorities: Sequence[float] = (1, 2, 4, 8),
    free: float = 0.06,
    *,
    frees_at_once: bool = True,
    discount: float = 0.99,
) -> PostDecisionMDP:
    """Reject each customer, or accept and earn their priority if a server is free. It is meant for `solve_average`.

    A state is (free servers, index of the priority). Priorities are equally likely. After each decision,
    every busy server comes free with probability `free`: with `frees_at_once`, even the one just taken.
    """
    from scipy.stats import binom

    size = whole_number(servers, "servers") + 1
    free = real_number(free, "free", 0, 1)
    pay = as_floats(priorities, "priorities")
    if pay.ndim != 1 or len(pay) == 0 or not np.isfinite(pay).all():
        raise ModelError(f"priorities must list what each kind of customer pays, such as (1, 2), not {priorities!r}")
    require_memory(200 * size**2, f"a queue of {servers:,} servers")
    idle = np.arange(size)
    rejected = binom.pmf(idle - idle[:, None], servers - idle[:, None], free)
    accepted = np.roll(rejected, 1, axis=0) if frees_at_once else np.roll(rejected, -1, axis=1)

    def decide(state: Any, accept: Any) -> Any:
        idle, priority = state
        return (idle + size * accept, 0), [accept * pay[priority], np.where(idle >= accept, 0.0, -np.inf)]

    chance = [np.vstack([rejected, accepted]), np.full((1, len(pay)), 1 / len(pay))]
    shape = {"free_servers": size, "priority": len(pay)}
    return PostDecisionMDP(shape, 2, decide, chance, discount, action_labels=["reject", "accept"])
