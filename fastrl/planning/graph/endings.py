"""The states in which a listed model has ended."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Bools
from fastrl.linalg.csr import listed
from fastrl.models.operator import ExplicitOperator
from fastrl.models.structure import Pairs


def ending_states(operator: ExplicitOperator) -> Bools:
    """By state, whether every action there stays put and pays nothing."""
    if operator.rewards.all():  # which spares a dense model its list of rows
        return np.zeros(operator.n_states, np.bool_)
    is_ending = np.empty(operator.n_states, np.bool_)
    operator.team.map(_find_endings, len(is_ending), 3.0 * len(is_ending), operator.pairs, is_ending)
    if len(operator.reward_errors.by_pair):
        is_ending[operator.pairs.states[operator.reward_errors.by_pair > 0]] = False
    return is_ending


@kernel
def _find_endings(start: int, stop: int, pairs: Pairs, is_ending: Bools) -> None:
    rows = pairs.rows
    for state in range(start, stop):
        stays = True
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            stays &= pairs.rewards[pair] == 0
            if not stays:
                break
            row = listed(pairs.row, pair)
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                stays &= (rows.columns[entry] == state) | (rows.weights[entry] == 0)
        is_ending[state] = stays
