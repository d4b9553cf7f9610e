"""A compact copy of some states, in the order in which they will be swept, so that sweeps stream through memory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, offsets, unsigned
from fastrl.linalg.csr import Rows, listed
from fastrl.models.operator import ExplicitOperator
from fastrl.models.structure import Pairs

_MOST_PADDING = 1.8  # padded entries for each real one


class Region(NamedTuple):
    """Some states in their own numbering, with the discount, self-loops and other states' values folded in."""

    first: Ints
    rewards: Floats
    rows: Rows


def cut_region(operator: ExplicitOperator, order: Ints, values: Floats) -> Region:
    """The states of `order`. `values` is read only for the others."""
    pairs = operator.pairs
    position = np.zeros(operator.n_states, np.uint32)  # in the order, counting from 1; 0 outside it
    position[order] = np.arange(1, len(order) + 1, dtype=np.uint32)
    first = offsets(pairs.first[1:].take(order) - pairs.first.take(order))
    n_pairs = int(first[-1])

    width = operator.structure.facts.longest
    if width * len(pairs.rewards) <= _MOST_PADDING * pairs.entries and width * n_pairs < 2**32:
        starts: Ints = np.arange(0, width * (n_pairs + 1), width, dtype=np.uint32)  # equal lengths are predictable
    else:
        old_pairs = np.repeat(pairs.first.take(order) - first[:-1], np.diff(first))
        old_pairs += np.arange(n_pairs, dtype=np.uint32)
        starts = offsets(np.diff(pairs.rows.starts).take(pairs.rows_of(old_pairs)))
    entries = int(starts[-1])
    region = Region(first, np.empty(n_pairs), Rows(starts, np.empty(entries, np.uint32), np.empty(entries)))
    operator.team.map(_fill, len(order), 20.0 * entries, pairs, operator.discount, order, position, values, region)
    return region


@kernel
def _fill(
    start: int, stop: int, pairs: Pairs, discount: float, order: Ints, position: Ints, values: Floats, region: Region
) -> None:
    given = pairs.rows
    rows = region.rows
    for index in range(start, stop):
        state = order[index]
        new_pair = unsigned(region.first[index])
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            row = listed(pairs.row, pair)
            written = unsigned(rows.starts[new_pair])
            reward = pairs.rewards[pair]
            leaving = 1 - discount
            for entry in range(given.starts[row], given.starts[row + 1]):
                target = given.columns[entry]
                weight = discount * given.weights[entry] * (target != state)
                if position[target]:
                    rows.columns[written] = position[target] - 1
                    rows.weights[written] = weight
                    written += unsigned(1)
                else:
                    reward += weight * values[target]
                leaving += weight

            # The action is repeated until it leaves the state. What is left of the row is padding.
            scale = 1 / leaving if leaving > 0 else 0.0
            for entry in range(rows.starts[new_pair], rows.starts[new_pair + unsigned(1)]):
                if unsigned(entry) < written:
                    rows.weights[entry] *= scale
                else:
                    rows.columns[entry] = index
                    rows.weights[entry] = 0.0
            is_endless = leaving == 0 and reward != 0
            region.rewards[new_pair] = reward * (np.inf if is_endless else scale)
            new_pair += unsigned(1)
