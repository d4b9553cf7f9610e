"""What an expert writes by hand for a model with structure: numba, with the usual tricks and no proof.

Our ratios are measured against these loops: an edit must not slow them down. Values are (income, assets) here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from scipy import special, stats

from fastrl.bench.baselines import F
from fastrl.core.arrays import Floats, Ints

compiled: Callable[[F], F] = numba.njit


def income_process(sigma: float = 0.4, rho: float = 0.6, n: int = 7) -> tuple[Floats, Floats]:
    """Levels with mean 1 and their chain, for AR(1) log income, by Tauchen's method."""
    points = np.linspace(-3 * sigma, 3 * sigma, n)
    edges = np.concatenate([[-np.inf], (points[1:] + points[:-1]) / 2, [np.inf]])
    chain = np.diff(special.ndtr((edges - rho * points[:, None]) / (sigma * np.sqrt(1 - rho**2))))
    return np.exp(points) / (np.linalg.matrix_power(chain, 4096)[0] @ np.exp(points)), chain


@compiled
def monotone_backup(cash: Floats, spent: Floats, aversion: float, later: Floats) -> tuple[Floats, Ints, Floats]:
    """The best of u(cash - spent[j]) + later[j], its j and its u. The best j rises with cash, so divide and conquer."""
    values, choice, reward = np.empty(cash.shape), np.zeros(cash.shape, np.int64), np.empty(cash.shape)
    n, gap = cash.shape[1], 1
    while gap <= n:
        gap *= 2
    while gap > 1:
        half = gap // 2
        for z in range(len(cash)):
            for i in range(half - 1, n, gap):
                low = choice[z, i - half] if i >= half else 0
                high = choice[z, i + half] if i + half < n else len(spent) - 1
                values[z, i] = -np.inf
                for j in range(low, high + 1):
                    c = cash[z, i] - spent[j]
                    if c <= 0:
                        break
                    u = (
                        np.log(c)
                        if aversion == 1
                        else -1 / c
                        if aversion == 2
                        else c ** (1 - aversion) / (1 - aversion)
                    )
                    if u + later[z, j] > values[z, i]:
                        values[z, i], choice[z, i], reward[z, i] = u + later[z, j], j, u
        gap = half
    return values, choice, reward


@compiled
def savings(
    cash: Floats, spent: Floats, aversion: float, chain: Floats, discount: float, tol: float
) -> tuple[Floats, Ints]:
    """Monotone search with 40 Howard steps, to a relative error of `tol`."""
    values: Floats = np.zeros(cash.shape)
    while True:
        new, choice, reward = monotone_backup(cash, spent, aversion, discount * chain @ values)
        change, values = discount / (1 - discount) * (new - values), new
        if change.max() - change.min() < tol * abs(values.mean() + change.mean()):
            return values + (change.max() + change.min()) / 2, choice
        for _ in range(40):
            later = discount * chain @ values
            for z in range(len(cash)):
                for i in range(cash.shape[1]):
                    values[z, i] = reward[z, i] + later[z, choice[z, i]]


@compiled
def stationary(choice: Ints, chain: Floats, tol: float = 1e-11) -> Floats:
    """The long-run distribution under a savings policy, by forward iteration."""
    mass, forward = np.full(choice.shape, 1 / choice.size), chain.T.copy()
    while True:
        moved = np.zeros(choice.shape)
        for z in range(len(choice)):
            for i in range(choice.shape[1]):
                moved[z, choice[z, i]] += mass[z, i]
        before, mass = mass, forward @ moved
        if np.abs(mass - before).sum() < tol:
            return mass


def growth_model(n: int = 17_820) -> tuple[Floats, Floats, Floats]:
    """Output, capital and the chain of Aruoba and Fernández-Villaverde's (2015) benchmark: discount 0.95, reward
    0.05 log c. The published middle row sums to 1.0001, and is normalised here."""
    alpha = 0.33333333333
    productivity = np.array([0.9792, 0.9896, 1.0, 1.0106, 1.0212])
    chain = np.diag([0.9727, 0.9806, 0.9837, 0.9806, 0.9727])
    chain += np.diag([0.0273, 0.0153, 0.0082, 0.0041], 1) + np.diag([0.0041, 0.0082, 0.0153, 0.0273], -1)
    capital = 0.5 * (alpha * 0.95) ** (1 / (1 - alpha)) + 0.1782 / n * np.arange(n)
    return productivity[:, None] * capital**alpha, capital, chain / chain.sum(axis=1, keepdims=True)


@compiled
def growth_as_published(output: Floats, capital: Floats, chain: Floats) -> Floats:
    """The paper's algorithm: value iteration that walks up from the last state's choice. It times as its C++ does."""
    values, change = np.zeros(output.shape), 1.0
    while change > 1e-7:
        later, change = 0.95 * chain @ values, 0.0
        for z in range(len(output)):
            choice = 0
            for i in range(len(capital)):
                best = -np.inf
                for j in range(choice, len(capital)):
                    value = 0.05 * np.log(output[z, i] - capital[j]) + later[z, j]
                    if value <= best:
                        break
                    best, choice = value, j
                change, values[z, i] = max(change, abs(best - values[z, i])), best
    return values


def lost_sales_model(demand: str, penalty: float, lead_time: int) -> tuple[int, int, Floats, Floats, Floats]:
    """Zipkin's (2008) test bed: mean demand 5, holding cost 1.

    Returns the caps on the inventory position and on an order (newsvendor quantiles, which bind no
    optimal policy), P(demand = x), P(demand >= x) and the cost by stock.
    """

    def law(periods: int) -> Any:
        return stats.poisson(5 * periods) if demand == "poisson" else stats.nbinom(periods, 1 / 6)

    position, order = (int(law(k).ppf(penalty / (penalty + 1))) for k in (lead_time + 1, 1))
    stock = np.arange(position + 1)
    chance = law(1).pmf(stock)
    left = np.array([chance[: x + 1] @ (x - stock[: x + 1]) for x in stock])
    return position, order, chance, law(1).sf(stock - 1), left + penalty * (5 - stock + left)


@compiled
def lost_sales(lead_time: int, position: int, order: int, chance: Floats, tail: Floats, cost: Floats) -> float:
    """The least average cost, by relative value iteration over the states within the cap."""
    pipelines = (order + 1) ** (lead_time - 1)
    later, ordered = pipelines // (order + 1), np.zeros(pipelines, np.int64)
    for pipeline in range(1, pipelines):
        ordered[pipeline] = ordered[pipeline // (order + 1)] + pipeline % (order + 1)
    values, new, means = np.zeros((position + 1, pipelines)), np.zeros((position + 1, pipelines)), np.empty(order + 1)
    while True:
        least, most = np.inf, -np.inf
        for stock in range(position + 1):
            for pipeline in range(pipelines):
                choices = min(order, position - stock - ordered[pipeline]) + 1
                if choices < 1:
                    continue
                arriving, rest = pipeline // later, pipeline % later * (order + 1)
                means[:choices] = 0
                for sold in range(stock + 1):
                    weight = chance[sold] if sold < stock else tail[stock]
                    for amount in range(choices):
                        means[amount] += weight * values[stock - sold + arriving, rest + amount]
                new[stock, pipeline] = cost[stock] + means[:choices].min()
                change = new[stock, pipeline] - values[stock, pipeline]
                least, most = min(least, change), max(most, change)
        if most - least < 1e-6 * most:
            return (least + most) / 2
        values, new = new, values


AGES = np.arange(60)
EARNINGS = np.where(AGES < 40, np.exp(0.05 * AGES - 0.001 * AGES**2), 0.7)
PATIENCE = 0.97 * (1 - np.minimum(0.0005 * np.exp(0.09 * AGES), 1))  # the discount times the chance of surviving


def life_cycle(n: int = 500) -> Floats:
    """Values at the first of 60 ages, with 3% interest and risk aversion 2."""
    assets = 60 * np.linspace(0, 1, n) ** 2
    income, chain = income_process(rho=0.9)
    values: Floats = np.zeros((7, n))
    for age in AGES[::-1]:
        cash = 1.03 * assets + EARNINGS[age] * income[:, None]
        values = monotone_backup(cash, assets, 2.0, PATIENCE[age] * chain @ values)[0]
    return values


MOVES = np.arange(-10, 11)
BOUGHT = np.where(MOVES > 0, MOVES / 0.9, MOVES * 0.9)


def hourly_prices(hours: int) -> Floats:
    hour = np.arange(hours)
    return 50 + 20 * np.sin(2 * np.pi * hour / 24) + 10 * np.cos(2 * np.pi * hour / 8760)


def battery(hours: int = 8760, n: int = 101) -> Floats:
    """Arbitrage, by (charge, price level). The price is the hour's times a persistent level."""
    level, chain = income_process(rho=0.9)
    values, padded, reached = np.zeros((n, 7)), np.full((n + 20, 7), -np.inf), np.arange(n) + 10 + MOVES[:, None]
    for price in hourly_prices(hours)[::-1]:
        padded[10:-10] = values @ chain.T
        values = (padded[reached] - (price * BOUGHT[:, None] * level)[:, None]).max(axis=0)
    return values


def bus_engine(replacement: float, wear: float) -> tuple[Floats, Floats]:
    """P (S, A, S) and R (S, A) of Rust's (1987) bus group 4, with 90 mileage bins: keep (0) or replace (1)."""
    P, mileage = np.zeros((90, 2, 90)), np.arange(90)
    for step, count in enumerate((1682, 2555, 55)):
        P[mileage, 0, np.minimum(mileage + step, 89)] += count / 4292
    P[:, 1] = P[0, 0]
    return P, np.column_stack([-0.001 * wear * mileage, np.full(90, -replacement)])


def logit_newton(P: Floats, R: Floats, discount: float, scale: float = 1.0) -> tuple[Floats, Floats]:
    """Values (log-sums, with no Euler constant) and log choice probabilities, by Newton's method from zero."""
    values = np.zeros(len(R))
    while True:
        q = (R + discount * P @ values) / scale
        best = np.logaddexp.reduce(q, axis=1)
        log_chance, change = q - best[:, None], scale * best - values
        if np.abs(change).max() <= 1e-14 * np.abs(values).max():
            return values, log_chance
        chain = np.einsum("sa,sat->st", np.exp(log_chance), P)
        values = values + np.linalg.solve(np.eye(len(R)) - discount * chain, change)
