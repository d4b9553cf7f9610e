"""Fourteen more kinds of MDP that people solve, in the form of `instances.py`, and under its rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrl.bench.instances import Instance, all_pairs, capped_poisson, from_successors, tauchen
from fastrl.core.arrays import Floats, Ints


def _normalised(successors: Ints, weights: ArrayLike, n_states: int) -> sparse.csr_matrix:
    table = np.broadcast_to(weights, successors.shape)
    return from_successors(successors, table / table.sum(axis=1, keepdims=True), n_states)


def _persistent_noise(size: int) -> tuple[Floats, Floats]:
    """An AR(1) process with unit variance and persistence 0.9. Chances under 1e-9 are dropped."""
    points, chain = tauchen(size, persistence=0.9, deviation=np.sqrt(1 - 0.9**2))
    return points, np.where(chain < 1e-9, 0.0, chain)


def _corners(point: Sequence[Floats], side: int) -> tuple[Ints, Floats]:
    """Multilinear interpolation: the cells around each point of a square grid, and their weights."""
    cells = np.zeros((point[0].size, 1), np.int64)
    weights = np.ones((point[0].size, 1))
    for coordinate in point:
        exact = coordinate.clip(0, side - 1)[:, None]
        low = np.minimum(exact.astype(np.int64), side - 2)
        cells = np.hstack([cells * side + low, cells * side + low + 1])
        weights = np.hstack([weights * (low + 1 - exact), weights * (exact - low)])
    return cells, weights


def routing(side: int = 15, discount: float = 0.999) -> Instance:
    """Send each arrival to one of four servers of unequal speed, at load 0.9. A lost job costs 50."""
    state, server = all_pairs(side**4, 4)
    queues = np.column_stack(np.unravel_index(state, (side,) * 4))
    strides = side ** np.arange(3, -1, -1)
    has_room = queues[np.arange(state.size), server] < side - 1
    after_arrival = state + strides[server] * has_room
    after_service = state[:, None] - strides * (queues > 0)
    P = _normalised(np.column_stack([after_arrival, after_service]), [9, 1, 2, 3, 4], side**4)
    return Instance(-queues.sum(axis=1) - 50.0 * ~has_room, P, state, server, discount)


def mountain_car(side: int = 300, discount: float = 0.999) -> Instance:
    """Mountain car interpolated bilinearly, at -1 a step. The cells at the right edge end it."""
    state, push = all_pairs(side * side, 3)
    position = np.linspace(-1.2, 0.5, side)[state // side]
    speed = np.linspace(-0.07, 0.07, side)[state % side]
    speed = (speed + 0.001 * (push - 1) - 0.0025 * np.cos(3 * position)).clip(-0.07, 0.07)
    position = position + speed
    speed = np.where(position < -1.2, 0.0, speed)
    cells, weights = _corners([(position + 1.2) / 1.7 * (side - 1), (speed + 0.07) / 0.14 * (side - 1)], side)
    has_ended = state // side == side - 1
    P = _normalised(np.where(has_ended[:, None], state[:, None], cells), weights, side**2)
    return Instance(has_ended - 1.0, P, state, push, discount)


def epidemic(people: int = 20_000, levels: int = 8, discount: float = 0.9995) -> Instance:
    """An SIS epidemic with imported cases, as a uniformised birth-death chain. Distancing cuts contacts at a cost."""
    infected, level = all_pairs(people + 1, levels)
    share = infected / people
    effort = level / levels
    up = (0.6 * (1 - effort) * share + 1e-3) * (1 - share)
    down = 0.25 * share
    successors = np.add(infected[:, None], [1, -1, 0]).clip(0, people)
    P = _normalised(successors, np.column_stack([up, down, 0.42 - up - down]), people + 1)
    R = -(share + 5 * np.maximum(share - 0.2, 0)) - 0.05 * effort**2 + 0.1 * (down - up)
    return Instance(R, P, infected, level, discount)


def maintenance(parts: int = 5, levels: int = 7, discount: float = 0.99) -> Instance:
    """Parts in series wear independently. Replace any subset, for one shared set-up cost."""
    n_states = levels**parts
    subsets = (np.arange(2**parts)[:, None] >> np.arange(parts)) & 1
    strides = levels ** np.arange(parts)
    wear = np.arange(n_states)[:, None] // strides % levels
    chance = np.linspace(0.05, 0.2, parts)
    worn = np.minimum(wear[:, None] + subsets, levels - 1) @ strides
    wearing = _normalised(worn, np.where(subsets, chance, 1 - chance).prod(axis=1), n_states)

    state, action = all_pairs(n_states, 2**parts)
    wear_left = wear[state] * (1 - subsets[action])
    has_failed = (wear[state] == levels - 1).any(axis=1)
    R = -20.0 * (action > 0) - subsets[action] @ np.linspace(10, 5, parts) - 100 * has_failed
    return Instance(R - 0.1 * wear_left.sum(axis=1), wearing[wear_left @ strides], state, action, discount)


def lost_sales(orders: int = 18, discount: float = 0.995) -> Instance:
    """Lost sales with a lead time of three periods, so the state is the stock and two orders on their way."""
    capacity = 3 * orders
    n_states = capacity * orders**2
    demand = capped_poisson(orders / 2.5, orders + 4)
    state, order = all_pairs(n_states, orders)
    stock, due, later = np.unravel_index(state, (capacity, orders, orders))
    left = (stock[:, None] - np.arange(demand.size)).clip(min=0)
    next_stock = np.minimum(left + due[:, None], capacity - 1)
    P = _normalised((next_stock * orders + later[:, None]) * orders + order[:, None], demand, n_states)
    return Instance(9 * stock - 10 * (left @ demand), P, state, order, discount)


def battery(charges: int = 41, prices: int = 11, discount: float = 0.9995) -> Instance:
    """Hourly arbitrage at 90% round-trip efficiency. Prices follow a daily cycle, so every policy has period 24."""
    n_states = 24 * charges * prices
    noise, chain = _persistent_noise(prices)
    state, action = all_pairs(n_states, 11)
    next_charge = state // prices % charges + action - 5
    fits = (next_charge >= 0) & (next_charge < charges)
    state = state[fits]
    action = action[fits]

    hour, charge, level = np.unravel_index(state, (24, charges, prices))
    bought = action - 5
    price = (50 + 20 * np.sin(hour * np.pi / 12)) * np.exp(0.3 * noise[level])
    successors = (((hour + 1) % 24 * charges + charge + bought) * prices)[:, None] + np.arange(prices)
    R = -price * bought * np.where(bought > 0, 1 / 0.95, 0.95)
    return Instance(R, _normalised(successors, chain[level], n_states), state, action, discount)


def job_search(wages: int = 700, discount: float = 0.99) -> Instance:
    """McCall's model with persistent offers and lay-offs: reject (0) or accept (1). The employed have no choice."""
    offers, chain = _persistent_noise(wages)
    redraw = _normalised(np.tile(np.arange(wages), (wages, 1)), chain, 2 * wages)
    work = 0.02 * redraw + 0.98 * sparse.eye(wages, 2 * wages, wages, format="csr")
    state, accepts = all_pairs(2 * wages, 2)
    is_available = (state < wages) | (accepts == 1)
    state = state[is_available]
    accepts = accepts[is_available]
    P = sparse.vstack([redraw, work], format="csr")[accepts * wages + state % wages]
    R = np.where(accepts == 1, np.exp(0.5 * offers[state % wages]), 0.8)
    return Instance(R, P, state, accepts, discount)


def growth(n: int = 2500, discount: float = 0.98) -> Instance:
    """Deterministic neoclassical growth with log utility. The action is the next capital stock."""
    capital = np.linspace(0.5, 12, n)
    state, kept = all_pairs(n, n)
    consumption = (capital**0.36 + 0.92 * capital)[state] - capital[kept]
    feasible = consumption > 0
    P = _normalised(kept[feasible, None], 1.0, n)
    return Instance(np.log(consumption[feasible]), P, state[feasible], kept[feasible], discount)


def power_law(n: int = 100_000, discount: float = 0.95, seed: int = 0) -> Instance:
    """A web-like graph: the numbers of actions and of successors are heavy-tailed, and links favour hubs."""
    rng = np.random.default_rng(seed)
    n_actions = np.minimum(1 + rng.zipf(2.2, n), 200)
    state = np.arange(n).repeat(n_actions)
    action = np.arange(state.size) - (n_actions.cumsum() - n_actions)[state]
    pair = np.arange(state.size).repeat(np.minimum(rng.zipf(1.9, state.size), 1000))
    successor = rng.permutation(n)[(n * rng.random(pair.size) ** 3).astype(np.int64)]
    weights = rng.exponential(size=pair.size)
    P = sparse.csr_matrix((weights / np.bincount(pair, weights)[pair], (pair, successor)), shape=(state.size, n))
    return Instance(rng.random(state.size), P, state, action, discount)


def clusters(count: int = 40, size: int = 250, leak: float = 1e-3, discount: float = 0.999, seed: int = 0) -> Instance:
    """Nearly decomposable: random clusters of unequal worth, each left only with chance `leak`."""
    rng = np.random.default_rng(seed)
    n_states = count * size
    state, action = all_pairs(n_states, 4)
    within = (state - state % size)[:, None] + rng.integers(size, size=(state.size, 6))
    successors = np.column_stack([within, rng.integers(n_states, size=state.size)])
    weights = np.column_stack([(1 - leak) * rng.dirichlet(np.ones(6), state.size), np.full(state.size, leak)])
    R = rng.random(state.size) + rng.random(count)[state // size]
    return Instance(R, _normalised(successors, weights, n_states), state, action, discount)


def dense(n: int = 1500, actions: int = 15, discount: float = 0.9, seed: int = 0) -> Instance:
    """Every transition is possible, as in a model estimated with a prior."""
    rng = np.random.default_rng(seed)
    state, action = all_pairs(n, actions)
    weights = rng.random((state.size, n))
    weights *= weights
    weights /= weights.sum(axis=1, keepdims=True)
    columns = np.tile(np.arange(n, dtype=np.int32), state.size)
    P = sparse.csr_matrix((weights.ravel(), columns, np.arange(state.size + 1) * n), shape=weights.shape)
    return Instance(rng.random(state.size), P, state, action, discount)


def airline(periods: int = 600, seats: int = 150, fares: int = 8, discount: float = 0.9999) -> Instance:
    """Dynamic pricing with the time left in the state, so the graph has no cycle. State 0 is the end."""
    n_states = (periods + 1) * (seats + 1)
    state, action = all_pairs(n_states, fares)
    time, unsold = np.divmod(state, seats + 1)
    fare = np.linspace(50, 400, fares)[action]
    sale = 0.9 * np.exp(-fare / (250 - 150 * time / periods)) * (unsold > 0) * (time > 0)
    successors = np.subtract(state[:, None] - seats - 1, [1, 0]).clip(min=0) * (time > 0)[:, None]
    P = _normalised(successors, np.column_stack([sale, 1 - sale]), n_states)
    return Instance(fare * sale, P, state, action, discount)


def pig(target: int = 400, discount: float = 0.999) -> Instance:
    """The dice game Pig, alone: roll (0) or bank (1), to reach `target` in the fewest turns."""
    banked, total = np.triu_indices(target)
    won = banked.size  # the last state
    number = np.full((target, target + 6), won)
    number[banked, total] = np.arange(won)
    rolling = np.column_stack([number[banked, banked], number[banked[:, None], total[:, None] + np.arange(2, 7)]])
    banking = number[total, total][:, None].repeat(6, axis=1)
    successors = np.vstack([np.hstack([rolling, banking]).reshape(-1, 6), np.full((2, 6), won)])
    state, banks = all_pairs(won + 1, 2)
    R = np.where(banks, -1.0, -1 / 6) * (state < won)
    return Instance(R, _normalised(successors, 1.0, won + 1), state, banks, discount)


def river_swim(n: int = 2000, discount: float = 0.9999) -> Instance:
    """Drift left (0) to a small reward, or swim right (1) against the current to a large one."""
    state, swims = all_pairs(n, 2)
    successors = np.add(state[:, None], [-1, 0, 1]).clip(0, n - 1)
    P = _normalised(successors, np.array([[1, 0, 0], [0.05, 0.6, 0.35]])[swims], n)
    R = 0.005 * ((state == 0) & (swims == 0)) + ((state == n - 1) & (swims == 1))
    return Instance(R, P, state, swims, discount)


FAMILIES: dict[str, Callable[[], Instance]] = {
    family.__name__: family
    for family in (
        routing,
        mountain_car,
        epidemic,
        maintenance,
        lost_sales,
        battery,
        job_search,
        growth,
        power_law,
        clusters,
        dense,
        airline,
        pig,
        river_swim,
    )
}
