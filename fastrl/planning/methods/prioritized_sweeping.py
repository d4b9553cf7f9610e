"""Prioritized sweeping."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.linalg.csr import Rows
from fastrl.linalg.heap import Heap, new_heap, pop, raise_key
from fastrl.models.model import Model
from fastrl.models.structure import Pairs
from fastrl.planning.driver import run
from fastrl.planning.engine.loop import Search
from fastrl.planning.engine.options import Options
from fastrl.planning.graph.backward_order import outward
from fastrl.planning.methods.by_state import backup, backups_per_call, listed_pairs
from fastrl.planning.solution import Solution

_BACKUPS_PER_CHECK = 40  # per state


class _Queue(NamedTuple):
    heap: Heap
    errors: Floats  # by state, a bound on its Bellman error
    error_bits: Ints  # the same memory, for its exponents
    delays: Floats


def prioritized_sweeping(model: Model, **options: Unpack[Options]) -> Solution:
    """Back up one state at a time from a priority queue, and queue the predecessors that this unsettles.

    A state is queued while its Bellman error may exceed what the tolerance allows. A larger error
    raises its priority. Distance from the source of value lowers it, and so does each backup that
    it has had: by error alone, far states would be recomputed for every ripple from nearer ones.
    Options are as for `solve`.
    """
    return run(model, "prioritized_sweeping", steps, options)


def steps(search: Search) -> Iterator[None]:
    pairs, size, discount = listed_pairs(search), search.operator.n_states, search.operator.discount
    predecessors, _, depth, _ = search.outward or outward(pairs, search.values)
    budget = backups_per_call(pairs) // 4 + 1
    while True:
        threshold, errors = search.judge.goal() / 3, search.values - search.spare
        search.values[:] = search.spare  # whose Bellman errors the check has just measured
        if discount < 1 and (search.change.least > 0 or (search.iterations == 1 and not search.warm)):
            search.values += search.change.least / (1 - discount)  # from below, only good news has to travel
            errors -= search.change.least
        queue = _Queue(new_heap(size), np.abs(errors, out=errors), errors.view(np.int64), depth.astype(np.float64))
        _fill(queue, threshold)
        stop = search.backups + _BACKUPS_PER_CHECK * size
        while queue.heap.states[0] and search.backups < stop and not search.expired():
            count = min(budget, stop - search.backups)
            search.backups += _drain(queue, threshold, count, pairs, predecessors, discount, search.values)
        yield
        if search.backups < stop:  # the queue ran dry short of the proof, so let a plain backup through
            yield


@inline
def _enqueue(queue: _Queue, state: int) -> None:
    raise_key(queue.heap, state, (queue.error_bits[state] >> 55) / 4 - queue.delays[state])


@kernel
def _fill(queue: _Queue, threshold: float) -> None:
    for state in range(len(queue.errors)):
        if queue.errors[state] > threshold:
            _enqueue(queue, state)


@kernel
def _drain(
    queue: _Queue, threshold: float, budget: int, pairs: Pairs, predecessors: Rows, discount: float, values: Floats
) -> int:
    for count in range(budget):
        if queue.heap.states[0] == 0:
            return count
        state = pop(queue.heap)
        value = backup(pairs, discount, values, state)
        change = discount * abs(value - values[state])
        values[state], queue.errors[state] = value, 0.0
        queue.delays[state] += 0.5
        if change > 2 * UNIT * abs(value):
            for entry in range(predecessors.starts[state], predecessors.starts[state + 1]):
                source = predecessors.columns[entry]
                if source != state:
                    queue.errors[source] += change * predecessors.weights[entry]
                    if queue.errors[source] > threshold:
                        _enqueue(queue, source)
    return budget
