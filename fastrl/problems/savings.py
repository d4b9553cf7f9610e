"""Two savings problems from macroeconomics. A state is what is held and a shock, and an action what to hold next."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, real_number, whole_number
from fastrl.models.model import require_room
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.post_decision.utility import utility

# As Aruoba and Fernández-Villaverde give them.
_CAPITAL_SHARE = 0.33333333333
_PRODUCTIVITY = np.array([0.9792, 0.9896, 1.0, 1.0106, 1.0212])
_PERSISTENCE = [0.9727, 0.9806, 0.9837, 0.9806, 0.9727]
_RISING = [0.0273, 0.0153, 0.0082, 0.0041]
_GRID_WIDTH = 0.1782
_GROWTH_DISCOUNT = 0.95


def growth(points: int = 17_820, *, discount: float = _GROWTH_DISCOUNT) -> PostDecisionMDP:
    """The stochastic growth benchmark of Aruoba and Fernández-Villaverde (2015).

    Output is productivity × capital^(1/3), and is eaten or becomes the next capital. The reward is
    (1 - discount) × log consumption. A state is (capital, productivity), as numbers of grid points.
    An action is the next capital's point, and its label is that capital.

    Args:
        points: Of capital, from half of the steady state at discount 0.95 to one and a half times it.
        discount: For each period.

    >>> from fastrl import solve
    >>> round(solve(growth())[999, 2].value, 5)
    -0.97003
    """
    points = whole_number(points, "points", 2)
    discount = real_number(discount, "discount", 0, 1)
    require_room(points * len(_PRODUCTIVITY))
    steady_state = (_CAPITAL_SHARE * _GROWTH_DISCOUNT) ** (1 / (1 - _CAPITAL_SHARE))
    capital = steady_state / 2 + _GRID_WIDTH / points * np.arange(points)
    chain = np.diag(_PERSISTENCE) + np.diag(_RISING, 1) + np.diag(_RISING[::-1], -1)
    weight = 1 - discount or 1.0

    def decide(state: tuple[Ints, Ints], kept: Ints) -> tuple[tuple[Ints, Ints], Any]:
        held, shock = state
        output = _PRODUCTIVITY[shock] * capital[held] ** _CAPITAL_SHARE
        return (kept, shock), utility(output, capital[kept], weight=weight)

    shape = {"capital": points, "productivity": len(chain)}
    # The published middle row sums to 1.0001.
    return PostDecisionMDP(shape, points, decide, [None, chain], discount, normalize=True, action_labels=capital)


def household(
    points: int = 1000,
    *,
    interest: float = 0.028,
    wage: float = 1.2,
    risk_aversion: float = 3.0,
    most_assets: float = 100.0,
    income_states: int = 7,
    income_sd: float = 0.4,
    persistence: float = 0.6,
    discount: float = 0.96,
) -> PostDecisionMDP:
    """A household that saves against income risk, and cannot borrow (Aiyagari, 1994).

    It consumes (1 + interest) × assets + wage × income, less the assets that it keeps. A state is
    (assets, income), as numbers of grid points. An action is the next assets' point, and its label is those assets.

    Args:
        points: Of assets, from 0 to `most_assets`. They lie closer together near 0, as squares do.
        interest, wage: For each period. Income has a mean of 1.
        risk_aversion: μ in the utility c^(1 - μ) / (1 - μ).
        income_states, income_sd, persistence: Log income is an AR(1) process with this standard deviation and
            autocorrelation, on this many points (Tauchen, 1986).
        discount: For each period.

    >>> from fastrl import solve
    >>> round(solve(household())[0, 6].action, 2)
    2.32
    """
    points = whole_number(points, "points", 2)
    interest = real_number(interest, "interest", -1, above=True)
    wage = real_number(wage, "wage", 0, above=True)
    risk_aversion = real_number(risk_aversion, "risk_aversion", 0)
    most_assets = real_number(most_assets, "most_assets", 0, above=True)
    income_states = whole_number(income_states, "income_states", 2)
    require_room(max(points, income_states) * income_states)
    income_sd = real_number(income_sd, "income_sd", 0, above=True)
    income = tauchen(income_states, income_sd, real_number(persistence, "persistence", -0.9999, 0.9999))
    assets = most_assets * np.linspace(0, 1, points) ** 2

    def decide(state: tuple[Ints, Ints], kept: Ints) -> tuple[tuple[Ints, Ints], Any]:
        held, shock = state
        cash = (1 + interest) * assets[held] + wage * income.levels[shock]
        return (kept, shock), utility(cash, assets[kept], risk_aversion)

    shape = {"assets": points, "income": income_states}
    return PostDecisionMDP(shape, points, decide, [None, income.chain], discount, action_labels=assets)


class Income(NamedTuple):
    levels: Floats  # with a long-run mean of 1
    chain: Floats


def tauchen(size: int, sd: float, persistence: float) -> Income:
    """Log income on evenly spaced points within three standard deviations."""
    logs = np.linspace(-3 * sd, 3 * sd, size)
    edges = np.concatenate([[-np.inf], (logs[1:] + logs[:-1]) / 2, [np.inf]])
    scores = (edges - persistence * logs[:, None]) / (sd * math.sqrt(1 - persistence**2))
    chain = np.diff(np.vectorize(math.erfc)(-scores / math.sqrt(2)) / 2)
    long_run = np.linalg.matrix_power(chain, 2**20)[size // 2]
    return Income(np.exp(logs) * long_run.sum() / (long_run @ np.exp(logs)), chain)
