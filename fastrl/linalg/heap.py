"""An indexed max-heap of states, for kernels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline
from fastrl.core.arrays import Floats, Ints, unsigned


class Heap(NamedTuple):
    """Slots count from 1, so that a parent is at half the index."""

    keys: Floats  # by slot
    states: Ints  # by slot; slot 0 holds the number of entries
    slots: Ints  # by state; 0 when absent


def new_heap(size: int) -> Heap:
    keys = np.empty(size + 2)
    keys[0] = np.inf  # stops every climb
    return Heap(keys, np.zeros(size + 2, np.uint32), np.zeros(size, np.uint32))


@inline
def is_empty(heap: Heap) -> bool:
    return heap.states[0] == 0


@inline
def raise_key(heap: Heap, state: int, key: float) -> None:
    """Insert a state, or raise its key if this one is higher."""
    slot = unsigned(heap.slots[state])
    if slot == 0:
        heap.states[0] += 1
        _climb(heap, unsigned(heap.states[0]), state, key)
    elif key > heap.keys[slot]:
        _climb(heap, slot, state, key)


@inline
def pop(heap: Heap) -> int:
    """Remove the state with the highest key.

    The gap at the top sinks to a leaf, with no branch to mispredict. The last entry then climbs from there.
    """
    top: int = heap.states[1]
    last = unsigned(heap.states[0])
    last_state = heap.states[last]
    last_key = heap.keys[last]
    heap.states[0] -= 1
    heap.keys[last] = -np.inf
    gap = unsigned(1)
    while gap + gap < last:
        child = gap + gap
        child += unsigned(heap.keys[child + unsigned(1)] > heap.keys[child])
        _put(heap, gap, heap.states[child], heap.keys[child])
        gap = child
    if last > 1:
        _climb(heap, gap, last_state, last_key)
    heap.slots[top] = 0
    return top


@inline
def _climb(heap: Heap, gap: int, state: int, key: float) -> None:
    """Move the gap up past every lower key, and put the state in it."""
    while heap.keys[gap >> unsigned(1)] < key:
        parent = gap >> unsigned(1)
        _put(heap, gap, heap.states[parent], heap.keys[parent])
        gap = parent
    _put(heap, gap, state, key)


@inline
def _put(heap: Heap, slot: int, state: int, key: float) -> None:
    heap.keys[slot] = key
    heap.states[slot] = state
    heap.slots[state] = slot
