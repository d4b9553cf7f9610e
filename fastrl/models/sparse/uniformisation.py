"""Steps of unequal length, made equal by letting the longer ones stay put (Jensen; Schweitzer).

If a pair takes its step only with some chance, and earns that share of its reward, it is the same pair in
slower motion. So one discount, or one duration, can serve for all, with the same states and the same best policies.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints, offsets
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows
from fastrl.models.rows import read_matrix
from fastrl.models.structure import RowFacts, Structure, states_of_pairs

ROUNDINGS = 8  # of a probability or a reward, in slowing it down
_LEAST_INTEREST = 1e-13  # of the fastest rate
_GENERATOR_SLACK = 1e-6  # of a total rate, by which a negative entry on the diagonal may differ from it


def with_extra_entries(rows: Rows, shares: Floats, columns: Ints) -> Rows:
    """Each row is scaled by its share, and the rest of its probability goes to its entry of `columns`."""
    lengths = np.diff(rows.starts)
    starts = rows.starts.astype(np.int64) + np.arange(len(rows.starts))
    ends = rows.starts[1:].astype(np.int64)
    weights = np.insert(rows.weights * shares.repeat(lengths), ends, 1 - shares)
    is_possible = weights > 0
    kept_before = offsets(is_possible)
    return Rows(kept_before[starts], np.insert(rows.columns, ends, columns)[is_possible], weights[is_possible])


def redirected(structure: Structure, shares: Floats, columns: Ints) -> Structure:
    """Each pair takes its step with the chance `shares`, and otherwise goes to its entry of `columns`."""
    rows = structure.rows_of_pairs(np.arange(structure.n_pairs, dtype=np.uint32), Team())
    facts = RowFacts(structure.facts.longest + 1 + ROUNDINGS, consecutive=False)
    return Structure(structure.first, structure.actions, ALL, with_extra_entries(rows, shares, columns), facts)


def slowed(structure: Structure, shares: Floats) -> Structure:
    return redirected(structure, shares, states_of_pairs(structure.first))


def with_ending_state(structure: Structure, surviving: Floats) -> Structure:
    """One more state, which stays put, and to which each pair leads unless it survives."""
    ending = structure.n_states
    leaking = redirected(structure, surviving, np.full(structure.n_pairs, ending))
    starts, columns, weights = leaking.rows
    rows = Rows(_and_one_more(starts), np.append(columns, np.uint32(ending)), np.append(weights, 1.0))
    actions = np.append(structure.actions, structure.actions.dtype.type(0))
    return Structure(_and_one_more(structure.first), actions, ALL, rows, leaking.facts)


def _and_one_more(starts: Ints) -> Ints:
    return np.concatenate([starts, starts[-1:] + 1])


class Slowing(NamedTuple):
    """By pair."""

    moving: Floats  # the chance of taking the step
    earning: Floats  # the share of the reward that one tick earns


def for_discounts(discounts: Floats) -> Slowing:
    """To the greatest of them, which must be below 1."""
    greatest = discounts.max()
    earning = (1 - greatest) / (1 - discounts)
    return Slowing(np.minimum(earning * discounts / greatest, 1.0), earning)


def for_durations(durations: Floats) -> Slowing:
    """To the shortest of them."""
    shares = durations.min() / durations
    return Slowing(shares, shares)


class Ticks(NamedTuple):
    """A process in continuous time, looked at when a fast clock ticks."""

    P: Any
    discount: float
    length: float  # the discounted time of one tick, by which a reward per unit of time is multiplied


def uniformise(rates: Any, states: Ints, interest: float, name_row: Callable[[int], str]) -> Ticks:
    """`rates` has a row for each of `states`. What leads from a state to itself changes nothing, and is ignored."""
    from scipy import sparse

    given, n_states = read_matrix(rates, "rates")
    n_rows = len(given.starts) - 1
    if states.shape != (n_rows,) or n_rows == 0 or states.min() < 0 or states.max() >= n_states:
        raise ModelError(f"states must hold an id below {n_states:,} for each of the {n_rows:,} rows of rates")
    entries = given.to_scipy(n_states).tocoo()
    leaves = entries.col != states[entries.row]
    is_faulty = ~np.isfinite(entries.data) | (leaves & (entries.data < 0))
    if is_faulty.any():
        entry = is_faulty.argmax()
        raise ModelError(
            f"{name_row(entries.row[entry])}: a rate is {entries.data[entry]}, but must be finite and not negative"
        )
    row, column, rate = entries.row[leaves], entries.col[leaves], entries.data[leaves]
    totals = np.bincount(row, rate, n_rows)
    _check_diagonal(np.bincount(entries.row[~leaves], entries.data[~leaves], n_rows), totals, name_row)

    clock, discount = _clock(float(totals.max()) or 1.0, interest)
    weights = np.append(rate / clock, np.maximum(1 - totals / clock, 0.0))
    places = np.append(row, np.arange(n_rows)), np.append(column, states)
    return Ticks(sparse.csr_array((weights, places), shape=(n_rows, n_states)), discount, 1 / (clock + interest))


def _check_diagonal(diagonal: Any, totals: Any, name_row: Callable[[int], str]) -> None:
    is_faulty = (diagonal < 0) & (np.abs(diagonal + totals) > _GENERATOR_SLACK * totals)
    if is_faulty.any():
        row = int(is_faulty.argmax())
        found = f"its own entry is {diagonal[row]:g}, but the rates to other states add up to {totals[row]:g}"
        advice = "a generator's rows sum to 0, so transpose it if its columns do, or give a rate to an ending state"
        raise ModelError(f"{name_row(row)}: {found}; {advice}")


def _clock(fastest: float, interest: float) -> tuple[float, float]:
    """A rate a little above `fastest`, so that no chain is periodic, and the discount of a tick.

    The discount is chosen first, since 1 less it would otherwise carry a large relative error.
    """
    clock = 1.02 * fastest
    if interest == 0:
        return clock, 1.0
    if interest < _LEAST_INTEREST * fastest:
        raise ModelError(
            f"interest is under {_LEAST_INTEREST:g} of the fastest rate; leave it out, and use solve_average"
        )
    discount = math.nextafter(clock / (clock + interest) * (1 + 2 * UNIT), 1.0)
    return interest * discount / (1 - discount), discount
