"""The best mixture of a few known policies: a tiny linear program."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints

_HIGHS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "presolve": False}
_LEAST_UNIT = 1e-6  # of a row's largest total
_AMPLE = 1e6  # units of room, which stand for any more


class Corner(NamedTuple):
    """A policy that mixes no actions."""

    actions: Ints
    totals: Floats  # what it earns, and then what it spends of each budget
    sizes: Floats  # likewise, with every term made positive


class Mixture(NamedTuple):
    shares: Floats  # by corner
    prices: Floats  # by budget
    is_within: bool  # if not, it exceeds the budgets least, and the prices only weigh those against each other


def best_mixture(corners: list[Corner], budgets: Floats, margins: Floats) -> Mixture:
    """It keeps `margins` below the budgets, or else, where they leave no room, as far above."""
    from scipy.optimize import linprog

    # Each row is measured from the last corner, in a unit that makes its entries about 1.
    totals = np.array([corner.totals for corner in corners]).T
    differences = totals - totals[:, -1:]
    units = np.maximum(np.abs(differences).max(axis=1), _LEAST_UNIT * np.abs(totals).max(axis=1))
    units[units == 0] = 1.0
    earnings, *spending = differences / units[:, None]
    count = len(corners)

    for limits in budgets - margins, budgets + margins:
        room = np.clip((limits - totals[1:, -1]) / units[1:], -_AMPLE, _AMPLE)
        found = linprog(-earnings, spending, room, np.ones((1, count)), [1], options=_HIGHS)
        if found.status == 0:
            prices = np.maximum(-found.ineqlin.marginals, 0.0) * units[0] / units[1:]
            return Mixture(np.maximum(found.x, 0.0), prices, is_within=True)

    with_excess = np.column_stack([spending, -np.ones(len(room))])
    only_excess = np.append(np.zeros(count), 1.0)
    any_excess = [(0, None)] * count + [(None, None)]
    found = linprog(only_excess, with_excess, room, [1 - only_excess], [1], any_excess, options=_HIGHS)
    prices = np.maximum(-found.ineqlin.marginals, 0.0) / units[1:]
    return Mixture(np.maximum(found.x[:-1], 0.0), prices, is_within=False)
