"""Ordering a perishable product."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.model import require_room
from fastrl.models.post_decision.model import PostDecisionMDP

MOST_ORDERED = 10
LEVELS = MOST_ORDERED + 1  # of an order, and so of the stock of one age
MOST_DEMAND = 100
# For each unit:
ORDER_COST = 3.0
SHORTAGE_COST = 5.0
WASTE_COST = 7.0
HOLDING_COST = 1.0


def perishable_inventory(
    shelf_life: int = 2,
    lead_time: int = 1,
    issue: str = "fifo",
    *,
    discount: float = 0.99,
) -> PostDecisionMDP:
    """Ordering a perishable product (De Moor, Gijsbrechts and Boute, 2022).

    Each day: order 0 to 10 units, meet what demand you can, discard the oldest stock, and receive
    the oldest order. Demand is gamma with mean 4 and standard deviation 2, rounded. Costs, as
    negative rewards, are 3 per unit ordered, 5 per unit short, 7 per unit expired and 1 per other
    unit kept.

    A state is the `lead_time - 1` orders in transit and then the stock by age, both newest first.
    So there are 11 ** (shelf_life + lead_time - 1) states.

    Args:
        shelf_life: The days on which a unit can be used.
        lead_time: The days from an order until it can be used.
        issue: Whether demand takes the oldest stock first ("fifo") or the newest ("lifo").
        discount: For each day.

    >>> inventory = perishable_inventory(shelf_life=2, lead_time=2)
    >>> inventory.n_states, inventory.state_labels.axes
    (1331, ('transit_1', 'age_0', 'age_1'))
    """
    n_ages = whole_number(shelf_life, "shelf_life")
    n_in_transit = whole_number(lead_time, "lead_time") - 1
    if issue not in ("fifo", "lifo"):
        raise ModelError(f'issue must be "fifo" or "lifo", not {issue!r}')
    n_axes = n_in_transit + n_ages
    require_room(LEVELS ** min(n_axes, 300))  # capped, so that the count itself is cheap to find
    day_bytes = 400 * n_ages * LEVELS**n_ages
    require_memory(day_bytes + 8 * LEVELS ** (n_axes + 1), "this inventory model")

    def decide(state: Any, order: Ints) -> tuple[tuple[Ints, ...], Floats]:
        """The orders move one axis along, so the oldest lands on the axis of the newest stock."""
        if n_axes == 1:
            state = (state,)
        in_transit = state[:n_in_transit]
        stock = _stock_index(state[n_in_transit:])
        return (order, *in_transit, stock), -ORDER_COST * order

    ageing, costs = _day(n_ages, issue)
    axes = [f"transit_{day + 1}" for day in range(n_in_transit)]
    axes += [f"age_{age}" for age in range(n_ages)]
    orders = [None] * (n_in_transit + 1)  # chance leaves them alone, and they cost nothing more
    return PostDecisionMDP(
        shape=dict.fromkeys(axes, LEVELS),
        actions=LEVELS,
        decide=decide,
        chance=[*orders, ageing],
        discount=discount,
        post_reward=[*orders, -costs],
    )


def demand_probabilities() -> Floats:
    """Of each demand up to `MOST_DEMAND`, which takes the whole tail."""
    from scipy.special import gammaincc

    # With shape 4 and scale 1, the mean is 4 and the standard deviation 2.
    exceeds = gammaincc(4.0, np.arange(MOST_DEMAND) + 0.5)
    return -np.diff(exceeds, prepend=1.0, append=0.0)


def _stock_index(by_age: Any) -> Any:
    """The flat position, in C order, of a stock by age."""
    index = 0
    for units in by_age:
        index = index * LEVELS + units
    return index


def _day(n_ages: int, issue: str) -> tuple[Any, Floats]:
    """By the morning's stock: the distribution of what is kept overnight, and the expected cost."""
    from scipy.sparse import csr_array

    stock = np.indices((LEVELS,) * n_ages).reshape(n_ages, -1)  # [age, stock index]
    n_stocks = stock.shape[1]
    total = stock.sum(axis=0)
    this_age_or_newer = np.cumsum(stock, axis=0)
    issued_before = this_age_or_newer - stock if issue == "lifo" else total - this_age_or_newer

    demand = demand_probabilities()
    most_stock = MOST_ORDERED * n_ages
    shortages = np.maximum(np.arange(MOST_DEMAND + 1) - np.arange(most_stock + 1)[:, None], 0)
    costs = SHORTAGE_COST * (shortages @ demand)[total]

    # Every demand of `most_stock` or more leaves nothing, so those make one outcome.
    last = min(most_stock, MOST_DEMAND)
    probabilities = np.append(demand[:last], demand[last:].sum())
    cost_by_age = np.append(np.full(n_ages - 1, HOLDING_COST), WASTE_COST)
    kept = np.empty((n_stocks, len(probabilities)), np.int32)
    for demanded, probability in enumerate(probabilities):
        left = np.clip(stock + issued_before - demanded, 0, stock)
        kept[:, demanded] = _stock_index(left[:-1])  # the oldest expires
        costs += probability * (cost_by_age[:, None] * left).sum(axis=0)

    starts = len(probabilities) * np.arange(n_stocks + 1)
    entries = np.tile(probabilities, n_stocks), kept.ravel(), starts
    ageing = csr_array(entries, shape=(n_stocks, LEVELS ** (n_ages - 1)))
    ageing.sum_duplicates()
    return ageing, costs
