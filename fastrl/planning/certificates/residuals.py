"""Bellman residuals, enclosed pair by pair. That is far sharper than one allowance for all states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import TINY, UNIT, Floats, Ints
from fastrl.linalg.csr import listed
from fastrl.models.operator import ExplicitOperator
from fastrl.models.reward_sums import EXACT
from fastrl.models.structure import Pairs


class Enclosure(NamedTuple):
    """By pair."""

    low: Floats
    high: Floats


def enclose_residuals(operator: ExplicitOperator, values: Floats, rewards: Floats | None = None) -> Enclosure:
    """Bounds on r + discount * E[v] - v(s), by default with the operator's own rewards.

    Differences are taken before the sum, so the error is small beside them and not beside v.
    """
    pairs = operator.pairs
    errors = operator.reward_errors
    if rewards is not None:
        pairs = operator.structure.with_rewards(rewards)
        errors = EXACT
    found = Enclosure(np.empty(len(pairs.rewards)), np.empty(len(pairs.rewards)))
    work = 2.0 * pairs.entries + 10.0 * len(pairs.rewards)
    operator.team.map(_enclose, operator.n_states, work, pairs, operator.discount, errors.by_pair, values, found)
    return found


def greatest_by_run(by_pair: Floats, first: Ints) -> Floats:
    """The greatest in each run of consecutive pairs, such as a state's. `first` ends with the number of pairs."""
    return np.maximum.reduceat(by_pair, first[:-1].astype(np.intp))


@kernel
def _enclose(
    start: int, stop: int, pairs: Pairs, discount: float, reward_errors: Floats, values: Floats, out: Enclosure
) -> None:
    rows = pairs.rows
    for state in range(start, stop):
        own = values[state]
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            row = listed(pairs.row, pair)
            row_sum = 0.0
            mean_change = 0.0
            mean_distance = 0.0
            is_level = True
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                weight = rows.weights[entry]
                change = values[rows.columns[entry]] - own
                row_sum += weight
                mean_change += weight * change
                mean_distance += weight * abs(change)
                is_level &= (change == 0) | (weight == 0)
            reward = pairs.rewards[pair]
            residual = reward + discount * (mean_change / row_sum) - (1 - discount) * own

            is_exact = is_level and reward == 0 and (own == 0 or discount == 1)
            size = abs(reward) + mean_distance + (1 - discount) * abs(own)
            # Twice for the sums, twice for weights that were themselves rounded when rows were mixed or rescaled.
            roundings = 4.0 * (rows.starts[row + 1] - rows.starts[row]) + 16
            error = 0.0 if is_exact else roundings * UNIT * (size + TINY)
            if len(reward_errors):
                error += reward_errors[pair]
            out.low[pair] = residual - error
            out.high[pair] = residual + error
