"""An inventory in which unmet demand is lost."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, real_number, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.model import require_room
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.problems.poisson import poisson

MEAN_DEMAND = 5
HOLDING_COST = 1.0
_LARGEST_PENALTY = 1e9
_REACH = 2000  # units, beyond which demand is negligible over any lead time that fits in memory


def lost_sales(
    demand: str = "poisson", penalty: float = 4.0, lead_time: int = 2, *, discount: float = 0.99
) -> PostDecisionMDP:
    """The lost-sales test bed of Zipkin (2008), as costs. His figures are those of `solve_average`.

    Each period: order, meet what demand you can, and receive the oldest order. Demand has a mean of 5.
    Each unit that is left over costs 1, and each that is short costs `penalty`.

    A state is the `lead_time - 1` orders in transit, newest first, and then the stock. Orders and stock are
    capped at newsvendor quantiles, which bind no optimal policy. A unit that does not fit is scrapped, for more
    than it would have cost to hold.

    Args:
        demand: "poisson" or "geometric".
        penalty: For each lost sale.
        lead_time: The periods from an order until it can be sold.
        discount: For each period.

    >>> from fastrl import solve_average
    >>> round(float(solve_average(lost_sales(lead_time=4)).gain[0]), 2)
    4.73
    """
    if demand not in ("poisson", "geometric"):
        raise ModelError(f'demand must be "poisson" or "geometric", not {demand!r}')
    penalty = real_number(penalty, "penalty", 0, _LARGEST_PENALTY, above=True)
    lead_time = whole_number(lead_time, "lead_time")
    require_room(2 ** min(lead_time, 300))
    law = _demand(demand, 1)
    n_orders = law.newsvendor(penalty) + 1
    n_stocks = _demand(demand, lead_time + 1).newsvendor(penalty) + 1
    require_room(n_stocks * n_orders ** (lead_time - 1))
    require_memory(32 * n_orders * n_stocks**2, "this inventory model")

    def decide(state: Any, order: Ints) -> tuple[tuple[Ints, ...], float]:
        """The orders move one axis along. The oldest shares an axis with the stock, as chance acts on both."""
        *in_transit, stock = state if lead_time > 1 else (state,)
        orders = [order, *in_transit]
        return (*orders[:-1], orders[-1] * n_stocks + stock), 0.0

    transitions, costs = _period(law, penalty, n_orders, n_stocks)
    orders = [None] * (lead_time - 1)  # chance leaves them alone, and they cost nothing
    shape = {f"transit_{age + 1}": n_orders for age in range(lead_time - 1)} | {"stock": n_stocks}
    chance = [*orders, transitions]
    return PostDecisionMDP(shape, n_orders, decide, chance, discount, post_reward=[*orders, costs], minimize=True)


class _Demand(NamedTuple):
    exactly: Floats
    at_least: Floats

    def newsvendor(self, penalty: float) -> int:
        """The least stock that runs out with a chance of at most h / (h + penalty)."""
        return int(np.argmax(self.at_least[1:] <= HOLDING_COST / (HOLDING_COST + penalty)))


def _demand(name: str, periods: int) -> _Demand:
    if name == "poisson":
        return _Demand(*poisson(MEAN_DEMAND * periods, _REACH))
    more = MEAN_DEMAND / (MEAN_DEMAND + 1)  # the chance of one more unit; a sum of geometrics is negative binomial
    units = np.arange(1, _REACH)
    exactly = math.pow(1 - more, periods) * np.cumprod(np.append(1.0, more * (units + periods - 1) / units))
    return _Demand(exactly, np.cumsum(exactly[::-1])[::-1])


def _period(law: _Demand, penalty: float, n_orders: int, n_stocks: int) -> tuple[Floats, Floats]:
    """By (arriving order, stock): the distribution of the next stock, and the expected cost."""
    stock = np.arange(n_stocks)
    sold = stock[:, None] - stock  # by the stock, and what is left of it
    left = np.where(sold >= 0, law.exactly[np.abs(sold)], 0.0)
    left[:, 0] = law.at_least[:n_stocks]
    mean_left = left @ stock
    costs = HOLDING_COST * mean_left + penalty * (MEAN_DEMAND - stock + mean_left)

    transitions = np.zeros((n_orders, n_stocks, n_stocks))
    scrapped = np.empty((n_orders, n_stocks))
    for arriving in range(n_orders):
        room = n_stocks - 1 - arriving
        transitions[arriving, :, arriving:] = left[:, : room + 1]
        transitions[arriving, :, -1] = left[:, room:].sum(axis=1)
        scrapped[arriving] = left @ np.maximum(stock - room, 0)
    scrapping_cost = HOLDING_COST * (n_stocks + n_orders)  # as if the units ahead of it sold at one a period
    return transitions.reshape(-1, n_stocks), (costs + scrapping_cost * scrapped).ravel()
