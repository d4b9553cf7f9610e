"""Gauss-Seidel in a window that moves through layers of states.

Where value flows one way, as from a goal, a state depends mostly on nearer states and a little on
its neighbours. Sweeping only a moving band of layers lets each converge while it is in the cache,
behind layers that are final. That takes some tens of backups a state, however deep the model is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Floats, Ints, offsets, unsigned
from fastrl.core.threads import PIECE_WORK
from fastrl.linalg.csr import Rows, expectation, listed
from fastrl.models.operator import ExplicitOperator
from fastrl.models.structure import Pairs
from fastrl.planning.engine.metered import MeteredOperator

_SPEED = 2  # layers that join the window at each sweep
_WIDEST = 64  # layers in the window
_PATIENCE = 150  # sweeps without a layer converging, after which the window is stuck
_MOST_BACKUPS = 500  # for each state that has joined, likewise


class _Region(NamedTuple):
    """Some states in their own numbering, with the discount, self-loops and other states' values folded in."""

    first: Ints
    rewards: Floats
    rows: Rows


class _Window(NamedTuple):
    tail: int = 0  # its first layer
    head: int = 0  # the layer after its last
    furthest_tail: int = 0
    idle_sweeps: int = 0  # since the tail was furthest
    backups: int = 0


def windowed_gauss_seidel(
    operator: MeteredOperator, order: Ints, layers: Ints, threshold: float, values: Floats
) -> bool:
    """Update the states of `order` in place, until none changes by more than `threshold`.

    Layer k starts at `order[layers[k]]`. Returns False if the window got stuck, as it does where
    states recur. The states beyond it then get one backup each.
    """
    region = _region(operator.rows, order, values)
    own_values = values.take(order)
    n_layers = len(layers) - 1
    per_call = int(PIECE_WORK / (10 + 2 * len(region.rows.columns) / len(order))) + 1
    window = _Window()
    while window.tail < n_layers and window.idle_sweeps < _PATIENCE and not operator.expired():
        window = _Window(*_advance(region, layers, threshold, per_call, window, own_values))
    unreached = int(layers[window.head])
    for start in range(unreached, len(order), per_call):
        _sweep(region, start, min(start + per_call, len(order)), 0.0, own_values)
    operator.charge(window.backups + len(order) - unreached)
    values[order] = own_values
    return window.tail == n_layers


@kernel
def _advance(
    region: _Region, layers: Ints, threshold: float, limit: int, window: _Window, values: Floats
) -> tuple[int, int, int, int, int]:
    """Move the window on for about `limit` backups, and return its new fields."""
    tail, head, furthest_tail, idle_sweeps, backups = window
    n_layers = len(layers) - 1
    while tail < n_layers and idle_sweeps < _PATIENCE and backups < window.backups + limit:
        head = max(head, min(head + _SPEED, tail + _WIDEST, n_layers))
        first_moved = head
        for layer in range(tail, head):
            if _sweep(region, layers[layer], layers[layer + 1], threshold, values):
                first_moved = min(first_moved, layer)
        backups += layers[head] - layers[tail]
        # The layer behind the first that moved may be unsettled by it.
        tail = n_layers if first_moved == n_layers else max(first_moved - 1, 0)
        idle_sweeps = 0 if tail > furthest_tail else idle_sweeps + 1
        furthest_tail = max(furthest_tail, tail)
        if backups > _MOST_BACKUPS * layers[head]:
            idle_sweeps = _PATIENCE
    return tail, head, furthest_tail, idle_sweeps, backups


@kernel
def _sweep(region: _Region, start: int, stop: int, threshold: float, values: Floats) -> bool:
    """Returns whether any value moved by more than `threshold` and rounding."""
    has_moved = False
    for state in range(unsigned(start), unsigned(stop)):
        best = -np.inf
        for pair in range(region.first[state], region.first[state + unsigned(1)]):
            value = region.rewards[pair] + expectation(region.rows, pair, values)
            best = value if value > best else best
        has_moved |= abs(best - values[state]) > threshold + 4 * UNIT * abs(best)
        values[state] = best
    return has_moved


def _region(operator: ExplicitOperator, order: Ints, values: Floats) -> _Region:
    pairs = operator.pairs
    position = np.zeros(operator.n_states, np.uint32)  # in the order, counting from 1; 0 outside it
    position[order] = np.arange(1, len(order) + 1, dtype=np.uint32)
    first = offsets(pairs.first[1:].take(order) - pairs.first.take(order))
    n_pairs = int(first[-1])

    width = operator.structure.facts.longest
    if width * len(pairs.rewards) <= 2 * pairs.entries and width * n_pairs < 2**32:
        starts: Ints = np.arange(0, width * (n_pairs + 1), width, dtype=np.uint32)  # equal lengths are predictable
    else:
        old_pairs = np.repeat(pairs.first.take(order) - first[:-1], np.diff(first))
        old_pairs += np.arange(n_pairs, dtype=np.uint32)
        starts = offsets(np.diff(pairs.rows.starts).take(pairs.rows_of(old_pairs)))
    entries = int(starts[-1])
    region = _Region(first, np.empty(n_pairs), Rows(starts, np.empty(entries, np.uint32), np.empty(entries)))
    operator.team.map(_fill, len(order), 20.0 * entries, pairs, operator.discount, order, position, values, region)
    return region


@kernel
def _fill(
    start: int, stop: int, pairs: Pairs, discount: float, order: Ints, position: Ints, values: Floats, region: _Region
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
            loses_for_ever = leaving == 0 and reward != 0
            region.rewards[new_pair] = -np.inf if loses_for_ever else reward * scale
            new_pair += unsigned(1)
