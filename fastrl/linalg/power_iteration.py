"""The distribution of a chain that mixes fast, by repeating x ← x P, with a proved bound on the L1 error.

Suppose that from every state, the chain is in one state z after k steps with probability at least m
(Doeblin's condition). Then it has one stationary distribution π, and k steps shrink any error by the
share m. So for any distribution x,

    |x - π|  ≤  k |x P - x| / m

A discount d is such a condition too, with k = 1 and m = 1 - d.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Floats, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows
from fastrl.linalg.occupancy import Estimate

_MOST_STEPS = 600  # beyond which elimination or a preconditioner is likely to be faster
_MOST_MIXING_STEPS = 60  # the distribution takes about ten times as many
_REACHED = 0.05  # the share of the states that must reach the state within a trial
_TRIAL = 12  # steps before their rate is believed
_SCOUTING = 3  # steps to find a likely state
_BANDS = 4  # a fixed number, so that the sums do not depend on the threads
_FEW_ENTRIES = 10**5
_LONG_ROW = 2 * _BANDS  # entries on average, from which adding up the bands costs little
_SUM_ERROR = 256 * UNIT  # of NumPy's pairwise sum
_MIXED = 0.1  # of the greatest chance of being in that state, that the least must reach


def stationary_by_iteration(P: Any, rounding: float, tol: float) -> Estimate | None:
    """None if the chain mixes too slowly, is periodic, or has several closed classes.

    `rounding` is the relative error of each probability, and of a sum over one row.
    """
    size = P.shape[0]
    forwards = _forwards(P)
    shares = np.full(size, 1 / size)
    for _ in range(_SCOUTING):
        shares = forwards(shares)
    indicator = np.zeros(size)
    indicator[shares.argmax()] = 1.0

    amplification = _doeblin(P, indicator, rounding)
    if amplification is None:
        return None
    # From that state, which recurs, no weight ever reaches a transient one.
    return _iterate(P, forwards, indicator, amplification, rounding, tol)


def _doeblin(P: Any, indicator: Floats, rounding: float) -> float | None:
    """k / m for the indicated state. Nothing is subtracted, so each chance is accurate however small it is."""
    chances = indicator
    for steps in range(1, _MOST_MIXING_STEPS):
        chances = P @ chances
        least = chances.min() * (1 - 2 * steps * rounding)
        if least > _MIXED * chances.max():
            return steps / least
        if steps == _TRIAL and np.count_nonzero(chances) < _REACHED * len(chances):
            return None
    return None


def discounted_by_iteration(P: Any, start: Floats, discount: float, rounding: float, tol: float) -> Estimate | None:
    """The solution of x = (1 - discount) start + discount x P. None if that converges too slowly."""
    forwards = _forwards(P)
    restarting = (1 - discount) * start
    return _iterate(
        P, lambda shares: restarting + discount * forwards(shares), start, 1 / (1 - discount), rounding, tol
    )


def _forwards(P: Any) -> Callable[[Floats], Floats]:
    """The step x ← x P. Each band of rows adds into a vector of its own, so that threads may share the work."""
    size = P.shape[0]
    if P.nnz < max(_FEW_ENTRIES, _LONG_ROW * size):
        return P.T.dot
    team = Team()
    rows = Rows(P.indptr.astype(np.int64), P.indices.astype(np.uint32), P.data)
    by_band = np.empty((_BANDS, size))

    def step(shares: Floats) -> Floats:
        team.map(_spread, _BANDS, 1.0 * P.nnz, rows, shares, by_band)
        return by_band.sum(axis=0)

    return step


@kernel
def _spread(start: int, stop: int, rows: Rows, shares: Floats, by_band: Floats) -> None:
    size = len(shares)
    for band in range(start, stop):
        out = by_band[band]
        for state in range(unsigned(size)):
            out[state] = 0.0
        for state in range(unsigned(size * band // _BANDS), unsigned(size * (band + 1) // _BANDS)):
            share = shares[state]
            if share > 0:
                for entry in range(unsigned(rows.starts[state]), unsigned(rows.starts[state + unsigned(1)])):
                    out[rows.columns[entry]] += share * rows.weights[entry]


def _iterate(
    P: Any, step: Callable[[Floats], Floats], shares: Floats, amplification: float, rounding: float, tol: float
) -> Estimate | None:
    """The error is at most `amplification` times the change that a step makes."""
    wanted = tol / (2 * amplification)
    changes: list[float] = []
    while not changes or changes[-1] > wanted:
        previous = shares
        shares = step(previous)
        changes.append(float(np.abs(shares - previous).sum()))
        if len(changes) > _TRIAL and _steps_needed(changes, wanted) > _MOST_STEPS:
            return None
    terms = np.bincount(P.indices, minlength=len(shares))  # in each state's sum
    step_error = 2 * rounding + UNIT * float(np.einsum("i,i", terms + (4.0 + _BANDS), shares))
    lost = abs(float(previous.sum()) - 1) + _SUM_ERROR  # so that `previous` is not quite a distribution
    error = 1.01 * (amplification * (changes[-1] + step_error) + lost + step_error)
    return Estimate(shares, error) if error <= tol else None


def _steps_needed(changes: list[float], wanted: float) -> float:
    """In all, at the rate of the later half of those so far."""
    half = len(changes) // 2
    fall = math.log(changes[-1 - half] / changes[-1]) / half if changes[-1] > 0 else math.inf
    if fall <= 0:
        return math.inf if len(changes) > 4 * _TRIAL else 0.0  # weight may still be on its way
    return len(changes) + math.log(max(changes[-1] / wanted, 1.0)) / fall
