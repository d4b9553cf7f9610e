"""The access-control queue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, real_number, whole_number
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
    """The access-control queue (Sutton and Barto, Example 10.2), which is meant for `solve_average`.

    At each step a customer arrives, with any of the priorities equally likely. "reject" pays 0.
    "accept" needs a free server, and pays the priority. Then each busy server may come free.
    A state is (free servers, index of the customer's priority).

    Args:
        servers: How many there are.
        priorities: What each kind of customer pays.
        free: The probability that a busy server comes free in a step.
        frees_at_once: Whether that applies even to the server that has just been taken.
        discount: Not used by `solve_average`.

    >>> from fastrl import solve_average
    >>> round(float(solve_average(access_control()).gain[0]), 3)
    2.748
    """
    size = whole_number(servers, "servers") + 1
    free = real_number(free, "free", 0, 1)
    payments = as_floats(priorities, "priorities")
    if payments.ndim != 1 or len(payments) == 0 or not np.isfinite(payments).all():
        wanted = "what each kind of customer pays, such as (1, 2)"
        raise ModelError(f"priorities must list {wanted}, not {priorities!r}")
    require_memory(200 * size**2, f"a queue of {servers:,} servers")

    def decide(state: tuple[Ints, Ints], accept: Ints) -> tuple[Any, list[Floats]]:
        idle, priority = state
        unavailable = np.where(idle >= accept, 0.0, -np.inf)
        # The row of `_freeing`, and the one row of `arrival`: the priority is then forgotten.
        post_state = idle + size * accept, 0
        return post_state, [accept * payments[priority], unavailable]

    arrival = np.full((1, len(payments)), 1 / len(payments))
    return PostDecisionMDP(
        shape={"free_servers": size, "priority": len(payments)},
        actions=2,
        decide=decide,
        chance=[_freeing(size - 1, free, frees_at_once), arrival],
        discount=discount,
        action_labels=["reject", "accept"],
    )


def _freeing(servers: int, free: float, frees_at_once: bool) -> Floats:
    """From free servers before the decision to those a step later: rows for reject, then accept."""
    from scipy.stats import binom

    after = np.arange(servers + 1)
    before = after[:, None]
    rejected = binom.pmf(after - before, servers - before, free)
    # Accepting with no free server is unavailable, so the row that wraps round is never read.
    if frees_at_once:  # as if one fewer had been free
        return np.vstack([rejected, np.roll(rejected, 1, axis=0)])
    return np.vstack([rejected, np.roll(rejected, -1, axis=1)])  # one fewer is free afterwards
