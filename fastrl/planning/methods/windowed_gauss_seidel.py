"""Gauss-Seidel in a window that moves through layers of states.

Where value flows one way, as from a goal, a state depends mostly on nearer states and a little on
its neighbours. Sweeping only a moving band of layers lets each converge while it is in the cache,
behind layers that are final. That takes some tens of backups a state, however deep the model is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Floats, Ints, unsigned
from fastrl.core.threads import PIECE_WORK
from fastrl.linalg.csr import expectation
from fastrl.planning.engine.metered import MeteredOperator
from fastrl.planning.graph.region import Region, cut_region

_SPEED = 2  # layers that join the window at each sweep
_WIDEST = 64  # layers in the window
_PATIENCE = 150  # sweeps without a layer converging, after which the window is stuck
_MOST_BACKUPS = 500  # for each state that has joined, likewise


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
    region = cut_region(operator.rows, order, values)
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
    region: Region, layers: Ints, threshold: float, limit: int, window: _Window, values: Floats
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
def _sweep(region: Region, start: int, stop: int, threshold: float, values: Floats) -> bool:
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
