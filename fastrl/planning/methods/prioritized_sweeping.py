"""Prioritized sweeping (Moore and Atkeson; Sutton and Barto, section 8.4).

A state is queued while its Bellman error may exceed what the tolerance allows. A larger error
raises its priority. Distance from the source of value lowers it, and so does each backup that it has
had: by error alone, far states would be recomputed for every ripple from nearer ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.linalg.csr import Rows
from fastrl.linalg.heap import Heap, is_empty, new_heap, pop, raise_key
from fastrl.linalg.transposition import transposed
from fastrl.models.structure import Pairs
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal, Method
from fastrl.planning.graph.backward_order import backward_order
from fastrl.planning.graph.successors import successors
from fastrl.planning.methods.state_backup import backups_per_call, state_backup

_BACKUPS_PER_CHECK = 40  # for each state
_MARGIN = 3  # errors of both signs must fit in the span that the proof needs, with some to spare
_QUEUE_COST = 4  # of a backup with its work on the queue, in plain backups
# Priorities are counted in steps from the source of value.
_DELAY_PER_BACKUP = 0.5
_PRIORITY_PER_MAGNITUDE = 0.25  # where a magnitude is a factor of 2^8 in the error
_MAGNITUDE_SHIFT = 55  # leaves the top 8 of a float64's 11 bits of exponent


class _Queue(NamedTuple):
    heap: Heap
    threshold: float  # the error above which a state is queued
    errors: Floats  # by state, a bound on its Bellman error
    error_bits: Ints  # the same memory, for its exponents
    delays: Floats


def prioritized_sweeping(operator: MeteredOperator, values: Floats, goal: Goal) -> Iterator[Backup]:
    should_drop = not values.any()  # to a lower bound: at once from a cold start, or when a warm one proves slow
    has_dropped = False
    backup = operator.greedy_backup(values)
    yield backup
    pairs = operator.rows.pairs
    depth = backward_order(operator.rows.structure, backup.values).depth
    predecessors = transposed(successors(pairs), operator.n_states)
    while True:
        # From a lower bound the values only rise, so a state that is not yet done lures no other.
        if should_drop and operator.discount == 1:
            backup = operator.greedy_backup(_below_total_reward(backup, goal))
            yield backup
        threshold = goal.span_tolerance() / _MARGIN
        values = backup.previous  # whose Bellman errors that backup has just measured
        errors = backup.values - backup.previous
        least = backup.residual.least
        if operator.discount < 1 and (should_drop or least > 0):
            values += least / (1 - operator.discount)  # MacQueen's lower bound
            errors -= least
        has_dropped |= should_drop

        np.abs(errors, out=errors)
        queue = _Queue(new_heap(len(values)), threshold, errors, errors.view(np.int64), depth.astype(np.float64))
        _fill(queue)
        ran_dry = _work_through(operator, queue, predecessors, values)
        should_drop = not (ran_dry or has_dropped)
        backup = operator.greedy_backup(values)
        yield backup
        if ran_dry:  # short of the proof, so let a plain backup through
            backup = operator.greedy_backup(backup.values)
            yield backup


def _below_total_reward(backup: Backup, goal: Goal) -> Floats:
    values = backup.values + goal.lower_offset()
    values[-1] = 0.0  # the sink
    return values


def _work_through(operator: MeteredOperator, queue: _Queue, predecessors: Rows, values: Floats) -> bool:
    """Back up the queued states until it is time for a check. Returns whether the queue ran dry before that."""
    pairs = operator.rows.pairs
    per_call = backups_per_call(pairs) // _QUEUE_COST + 1
    left = _BACKUPS_PER_CHECK * operator.n_states
    while left and not operator.expired():
        wanted = min(per_call, left)
        done = _drain(queue, wanted, pairs, predecessors, operator.discount, values)
        operator.charge(done)
        left -= done
        if done < wanted:
            return True
    return False


@inline
def _enqueue_if_unsettled(queue: _Queue, state: int) -> None:
    if queue.errors[state] > queue.threshold:
        magnitude = queue.error_bits[state] >> _MAGNITUDE_SHIFT
        raise_key(queue.heap, state, _PRIORITY_PER_MAGNITUDE * magnitude - queue.delays[state])


@kernel
def _fill(queue: _Queue) -> None:
    for state in range(len(queue.errors)):
        _enqueue_if_unsettled(queue, state)


@kernel
def _drain(queue: _Queue, limit: int, pairs: Pairs, predecessors: Rows, discount: float, values: Floats) -> int:
    """Make up to `limit` backups, and return how many."""
    for count in range(limit):
        if is_empty(queue.heap):
            return count
        state = pop(queue.heap)
        value = state_backup(pairs, discount, values, state)
        change = discount * abs(value - values[state])
        values[state] = value
        queue.errors[state] = 0.0
        queue.delays[state] += _DELAY_PER_BACKUP
        if change > 2 * UNIT * abs(value):
            for entry in range(predecessors.starts[state], predecessors.starts[state + 1]):
                earlier = predecessors.columns[entry]
                if earlier != state:
                    queue.errors[earlier] += change * predecessors.weights[entry]
                    _enqueue_if_unsettled(queue, earlier)
    return limit


PRIORITIZED_SWEEPING = Method("prioritized_sweeping", prioritized_sweeping, needs_rows=True)
