"""Gauss-Seidel in a window that travels outwards.

Where value flows one way, as from a goal, a state depends mostly on nearer states and a little on
its neighbours. Sweeping only a moving band of layers lets each converge while it is in the cache,
behind layers that are final. That takes some tens of backups a state, however deep the model is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Floats, Ints, offsets
from fastrl.core.threads import PIECE_WORK
from fastrl.linalg.csr import Rows, expectation, listed
from fastrl.models.sparse.operator import SparseOperator
from fastrl.models.structure import Pairs
from fastrl.planning.engine.loop import Search

_SPEED = 2  # layers that join the window per sweep
_WINDOW = 64  # layers at most
_PATIENCE = 150  # sweeps without a layer converging
_MOST_BACKUPS = 500  # per state that has joined


class _Region(NamedTuple):
    """Some states in their own numbering, with the discount, self-loops and other states' values folded in."""

    first: Ints
    rewards: Floats
    rows: Rows


def travel(search: Search, operator: SparseOperator, order: Ints, layers: Ints, threshold: float) -> bool:
    """Update the states of `order` until none changes by more than `threshold`. Layer k starts at `layers[k]`.

    Returns False if the window got stuck, as it does where states recur. The rest then get one backup each.
    """
    region, values = _renumbered(operator, order, search.values), search.values.take(order)
    budget = int(PIECE_WORK / (10 + 2 * len(region.rows.columns) / len(order))) + 1
    cursor = np.zeros(5, np.int64)  # tail, head, furthest tail, sweeps since that, backups
    while cursor[0] < len(layers) - 1 and cursor[3] < _PATIENCE and not search.expired():
        _advance(region, layers, threshold, budget, cursor, values)
    search.backups += int(cursor[4])
    for start in range(layers[cursor[1]], len(order), budget):
        _sweep(region, start, stop := min(start + budget, len(order)), 0.0, values)
        search.backups += stop - start
    search.values[order] = values
    return bool(cursor[0] == len(layers) - 1)


def _renumbered(operator: SparseOperator, order: Ints, values: Floats) -> _Region:
    pairs, size = operator.pairs, len(order)
    place = np.zeros(operator.n_states, np.uint32)  # counts from 1
    place[order] = np.arange(1, size + 1, dtype=np.uint32)
    first = offsets(pairs.first[1:].take(order) - pairs.first.take(order))
    n_pairs, width = int(first[-1]), operator.structure.facts.longest
    if width * len(pairs.rewards) <= 2 * pairs.entries and width * n_pairs < 2**32:
        starts = np.arange(0, width * (n_pairs + 1), width, dtype=np.uint32)  # equal lengths are predictable
    else:
        chosen = np.repeat(pairs.first.take(order) - first[:-1], np.diff(first)) + np.arange(n_pairs, dtype=np.uint32)
        starts = offsets(np.diff(pairs.rows.starts).take(pairs.rows_of(chosen)))
    region = _Region(first, np.empty(n_pairs), Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1])))
    operator.team.map(_fill, size, 20.0 * int(starts[-1]), pairs, operator.discount, order, place, values, region)
    return region


@kernel
def _fill(
    start: int, stop: int, pairs: Pairs, discount: float, order: Ints, place: Ints, values: Floats, region: _Region
) -> None:
    given, rows = pairs.rows, region.rows
    for index in range(start, stop):
        state, new = order[index], np.uint64(region.first[index])
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            row, at = listed(pairs.row, pair), np.uint64(rows.starts[new])
            reward, leaving = pairs.rewards[pair], 1 - discount
            for entry in range(given.starts[row], given.starts[row + 1]):
                target = given.columns[entry]
                weight = discount * given.weights[entry] * (target != state)
                if place[target]:
                    rows.columns[at], rows.weights[at] = place[target] - 1, weight
                    at += np.uint64(1)
                else:
                    reward += weight * values[target]
                leaving += weight
            scale = 1 / leaving if leaving > 0 else 0.0
            for entry in range(rows.starts[new], rows.starts[new + np.uint64(1)]):
                if np.uint64(entry) < at:
                    rows.weights[entry] *= scale
                else:
                    rows.columns[entry], rows.weights[entry] = index, 0.0
            region.rewards[new] = reward * scale if leaving > 0 or reward == 0 else -np.inf
            new += np.uint64(1)


@kernel
def _sweep(region: _Region, start: int, stop: int, threshold: float, values: Floats) -> bool:
    """Returns whether any value moved by more than `threshold` and rounding."""
    moved = False
    for state in range(np.uint64(start), np.uint64(stop)):
        best = -np.inf
        for pair in range(region.first[state], region.first[state + np.uint64(1)]):
            value = region.rewards[pair] + expectation(region.rows, pair, values)
            best = value if value > best else best
        moved |= abs(best - values[state]) > threshold + 4 * UNIT * abs(best)
        values[state] = best
    return moved


@kernel
def _advance(region: _Region, layers: Ints, threshold: float, budget: int, cursor: Ints, values: Floats) -> None:
    tail, head, furthest, idle, backups = cursor[0], cursor[1], cursor[2], cursor[3], cursor[4]
    count, stop = len(layers) - 1, backups + budget
    while tail < count and idle < _PATIENCE and backups < stop:
        head = max(head, min(head + _SPEED, tail + _WINDOW, count))
        first_moved = head
        for layer in range(tail, head):
            if _sweep(region, layers[layer], layers[layer + 1], threshold, values):
                first_moved = min(first_moved, layer)
        backups += layers[head] - layers[tail]
        tail = count if first_moved == count else max(first_moved - 1, 0)
        furthest, idle = (tail, 0) if tail > furthest else (furthest, idle + 1)
        if backups > _MOST_BACKUPS * layers[head]:
            idle = _PATIENCE
    cursor[0], cursor[1], cursor[2], cursor[3], cursor[4] = tail, head, furthest, idle, backups
