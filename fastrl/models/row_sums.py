"""Saying why a row of probabilities is no distribution, from what it looks like.

Rescaling such a row silences the error, but solves another problem unless the cause is rounding.
"""

from __future__ import annotations

from decimal import Decimal

import numpy as np
from numpy.typing import ArrayLike

from fastrl.core.arrays import Floats

MOST_ROUNDING = 0.02  # probabilities typed to two decimals rarely miss 1 by more
_NOISE = 1e-6  # relative; covers single precision

_UNIFORMISE = "uniformise them with SparseMDP.from_rates"
_SURVIVAL = (
    "if the rest is the chance that the process ends, send it to an ending state, "
    "or move the chance of survival from the rows into the discount, which may differ by pair"
)


def row_sum_fault(
    probabilities: ArrayLike,
    all_sums: ArrayLike = (),
    *,
    columns_sum_to_one: bool = False,
) -> str:
    """The fault in a row that does not sum to 1, with its likely causes.

    Args:
        probabilities: The row.
        all_sums: The sums of all the rows, if known, since `normalize=True` rescales them all.
        columns_sum_to_one: Whether those of the row's matrix do.
    """
    row = np.asarray(probabilities, np.float64)
    fault = f"the probabilities sum to {row.sum():.10g}, not 1"
    if columns_sum_to_one:
        convention = "a row is where you are, and a column where you go"
        return f"{fault}; the columns do, so transpose the matrix: {convention}"
    return f"{fault}; {_likely_causes(row[row != 0], np.asarray(all_sums, np.float64))}"


def negative_causes(probabilities: ArrayLike) -> str:
    """What may have put a negative entry in this row."""
    row = np.asarray(probabilities, np.float64)
    sums_to_one = abs(row.sum() - 1) <= _NOISE
    sums_to_zero = abs(row.sum()) <= _NOISE * -row.min()
    if sums_to_one and row.min() > -_NOISE:
        return "it looks like rounding in 1 minus the others; clip it at 0"
    if sums_to_zero and (row < 0).sum() == 1:
        return f"the row sums to 0, as in a generator of rates; {_UNIFORMISE}"
    if sums_to_one:
        advice = "rates need a shorter step, or a larger constant"
        return f"if it is 1 minus the others, they are too large: {advice}"
    return "check that rewards, rates or logarithms are not in the place of probabilities"


def _likely_causes(row: Floats, all_sums: Floats) -> str:
    total = row.sum()
    if total == 0:
        return (
            "mark an unavailable action with a reward of -inf (a cost of inf), "
            "lead an ending state to itself, and give rates to SparseMDP.from_rates"
        )
    if _could_be_rounding(row):
        advice = "they look rounded, so give more digits"
        if (np.abs(all_sums - 1) <= MOST_ROUNDING).all():
            advice += ", or pass normalize=True if every row is off by rounding alone"
        if total < 1:
            advice += f"; but {_SURVIVAL}"
        return advice
    if abs(total / 100 - 1) <= MOST_ROUNDING:
        return f"if they are percentages, divide them by 100; if they are rates, {_UNIFORMISE}"
    rates = f"if they are rates, {_UNIFORMISE}"
    if total < 1:
        tail = "a cut-off tail to add to the last outcome"
        return f"look for a missing outcome, a mistyped label, or {tail}; {_SURVIVAL}; {rates}"
    slips = "look for a mistyped number, an outcome listed twice, or two actions under one label"
    if (row == np.rint(row)).all():
        counts = "if they are counts of observed transitions, divide each row by its own total"
        return f"{slips}; {counts}; {rates}"
    return f"{slips}; {rates}"


def _could_be_rounding(row: Floats) -> bool:
    """Whether rounding each entry to as many decimals as the longest has could explain the sum."""
    miss = abs(row.sum() - 1)
    if not miss <= MOST_ROUNDING:
        return False
    decimals = max(map(_decimals, row))
    return bool(miss < (1 - _NOISE) * len(row) * 0.5 * 10.0**-decimals)


def _decimals(number: float) -> int:
    """How many it was typed with, going by the seven digits that single precision keeps."""
    return -int(Decimal(f"{number:.7g}").as_tuple().exponent)
