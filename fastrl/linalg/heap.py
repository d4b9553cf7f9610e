"""An indexed max-heap of states, for kernels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline
from fastrl.core.arrays import Floats, Ints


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
def _climb(heap: Heap, slot: np.uint64, state: int, key: float) -> None:
    while heap.keys[slot >> np.uint64(1)] < key:
        parent = slot >> np.uint64(1)
        heap.keys[slot], heap.states[slot] = heap.keys[parent], heap.states[parent]
        heap.slots[heap.states[slot]], slot = slot, parent
    heap.keys[slot], heap.states[slot], heap.slots[state] = key, state, slot


@inline
def raise_key(heap: Heap, state: int, key: float) -> None:
    """Insert a state, or raise its key if this one is higher."""
    slot = np.uint64(heap.slots[state])
    if slot == 0:
        heap.states[0] += 1
        _climb(heap, np.uint64(heap.states[0]), state, key)
    elif key > heap.keys[slot]:
        _climb(heap, slot, state, key)


@inline
def pop(heap: Heap) -> int:
    """Remove the state with the highest key."""
    top: int = heap.states[1]
    last, slot = np.uint64(heap.states[0]), np.uint64(1)
    state, key = heap.states[last], heap.keys[last]
    heap.states[0] -= 1
    heap.keys[last] = -np.inf
    while slot + slot < last:  # the gap sinks to a leaf, with no branch to mispredict
        child = slot + slot
        child += np.uint64(heap.keys[child + np.uint64(1)] > heap.keys[child])
        heap.keys[slot], heap.states[slot] = heap.keys[child], heap.states[child]
        heap.slots[heap.states[slot]], slot = slot, child
    if last > 1:
        _climb(heap, slot, state, key)
    heap.slots[top] = 0
    return top
