"""Ordering a perishable product (De Moor, Gijsbrechts and Boute, 2022)."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.model import require_room
from fastrl.models.post_decision.model import PostDecisionMDP

LEVELS, MOST_DEMAND = 11, 100
ORDER_COST, SHORTAGE_COST, WASTE_COST, HOLDING_COST = 3.0, 5.0, 7.0, 1.0


def demand_probabilities() -> Floats:
    """A gamma variable with mean 4 and coefficient of variation 0.5, rounded and capped."""
    from scipy.special import gammaincc

    return -np.diff(gammaincc(4.0, np.arange(MOST_DEMAND) + 0.5), prepend=1.0, append=0.0)


def perishable_inventory(
    shelf_life: int = 2, lead_time: int = 1, issue: str = "fifo", *, discount: float = 0.99
) -> PostDecisionMDP:
    """Each day: order 0 to 10, meet demand, discard the oldest stock, and receive the oldest order.

    A state is the `lead_time - 1` orders in transit and then the stock by age, both newest first.
    Demand takes the oldest stock first ("fifo") or the newest ("lifo"). Costs, as negative rewards,
    are 3 per unit ordered, 5 per unit short, 7 per unit expired and 1 per other unit kept.
    """
    ages, transit = whole_number(shelf_life, "shelf_life"), whole_number(lead_time, "lead_time") - 1
    if issue not in ("fifo", "lifo"):
        raise ModelError(f'issue must be "fifo" or "lifo", not {issue!r}')
    require_room(LEVELS ** min(ages + transit, 300))
    require_memory(LEVELS**ages * 400 * ages + 8 * LEVELS ** (ages + transit + 1), "this inventory model")
    ageing, costs = _day(ages, issue)

    def decide(state: Any, order: Any) -> Any:
        state = state if ages + transit > 1 else (state,)
        stock = sum(units * LEVELS ** (ages - 1 - age) for age, units in enumerate(state[transit:]))
        return (order, *state[:transit], stock), -ORDER_COST * order

    # The orders move one axis along, so the oldest becomes the newest stock.
    shape = {f"transit_{k + 1}": LEVELS for k in range(transit)} | {f"age_{k}": LEVELS for k in range(ages)}
    orders = [None] * (transit + 1)
    return PostDecisionMDP(shape, LEVELS, decide, [*orders, ageing], discount, post_reward=[*orders, -costs])


def _day(ages: int, issue: str) -> tuple[Any, Floats]:
    """From the morning's stock: the distribution of what is kept overnight, and the expected cost."""
    from scipy.sparse import csr_array

    stock, demand, most = (
        np.indices((LEVELS,) * ages).reshape(ages, -1),
        demand_probabilities(),
        min((LEVELS - 1) * ages, MOST_DEMAND),
    )
    ahead = np.cumsum(stock, axis=0) - stock if issue == "lifo" else stock.sum(axis=0) - np.cumsum(stock, axis=0)
    chances, places = np.append(demand[:most], demand[most:].sum()), LEVELS ** np.arange(ages - 1)[::-1]
    unit_costs, levels = np.append(np.full(ages - 1, HOLDING_COST), WASTE_COST), np.arange((LEVELS - 1) * ages + 1)
    costs = SHORTAGE_COST * (np.maximum(np.arange(MOST_DEMAND + 1) - levels[:, None], 0) @ demand)[stock.sum(axis=0)]
    kept = np.empty((stock.shape[1], most + 1), np.int32)
    for asked, chance in enumerate(chances):
        left = np.clip(stock + ahead - asked, 0, stock)
        kept[:, asked] = (places[:, None] * left[:-1]).sum(axis=0)
        costs += chance * (unit_costs[:, None] * left).sum(axis=0)
    starts = (most + 1) * np.arange(len(kept) + 1)
    ageing = csr_array((np.tile(chances, len(kept)), kept.ravel(), starts), shape=(len(kept), LEVELS ** (ages - 1)))
    ageing.sum_duplicates()
    return ageing, costs
