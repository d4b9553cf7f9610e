"""Gauss-Seidel on one strongly connected component after another, each to a relative accuracy.

The region lists its states by component, and each component after all that it leads to.

The same sweeps find bounds, by raising or lowering each pair's value by a margin. After a sweep, a
state's equation is off only by what the states swept after it have changed since. So a margin has to
cover rounding and a share of those states' values, and the bounds lose it once a cycle, not once a step.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import TINY, Floats, Ints, signed, unsigned
from fastrl.linalg.csr import expectation, opaque_one
from fastrl.linalg.extrapolation import extrapolate
from fastrl.linalg.rounding import improves
from fastrl.planning.graph.region import Region

_STILL = 0.8  # of the margin, by which no value may change in the last sweep
_ROUND = 8  # sweeps, after which they are extrapolated, and those that are left are forecast
_SLOW = 2e-3  # of the changes. If a round leaves less, extrapolating would only unsettle the smallest values.
_MOST_SWEEPS = 200  # which is about what policy iteration would cost
_LEAST_GAIN = 0.1  # that a round is credited with, in the logarithm of the changes

GAVE_UP = -1


class Task(NamedTuple):
    direction: int  # 0 for the values and a policy; 1 for an upper bound; -1 for a lower bound on that policy's worth
    margin: float  # a share of the values that are not yet swept, which also sets the accuracy
    rounding: float  # a share of all the terms of a pair's value


class Scratch(NamedTuple):
    changes: Floats  # by sweep of a round, and by state of a component
    system: Floats

    @staticmethod
    def of(largest_component: int) -> Scratch:
        return Scratch(np.empty((_ROUND, largest_component)), np.empty((_ROUND, _ROUND + 1)))


@kernel
def solve_components(
    start: int,
    pause: int,
    spare: int,
    region: Region,
    edges: Ints,
    task: Task,
    values: Floats,
    policy: Ints,
    scratch: Scratch,
) -> tuple[int, int]:
    """Go on from component `start`, and stop at the next one after `pause` backups.

    Each component may take `_MOST_SWEEPS`, and all together `spare` backups beyond that. Returns the next one, or
    `GAVE_UP`, and the number of backups.
    """
    backups = 0
    component = start
    while component < len(edges) - 1 and backups < pause:
        low = signed(edges[component])
        high = signed(edges[component + 1])
        component += 1
        is_single = high - low == 1
        size = high - low
        while is_single and component < len(edges) - 1 and edges[component + 1] == high + 1:
            high += 1  # one sweep serves a run of single states
            component += 1

        most_sweeps = _MOST_SWEEPS + max(spare, 0) // size
        sweeps = 0
        noise = 0.0
        excess_before = np.inf  # at the end of the last round
        total_before = 0.0
        while True:
            turn = sweeps % _ROUND
            changes = scratch.changes[turn, : size * (not is_single)]
            excess, total, magnitude = _sweep(region, low, high, task, noise, values, policy, changes)
            sweeps += 1
            backups += high - low
            if not magnitude < np.inf:
                return GAVE_UP, backups
            if is_single or excess <= 0:
                break
            if task.direction == 0:  # a value that is 0 by cancellation never settles beside its own size
                noise = task.rounding * magnitude
            if turn == 0:
                total_before = total
            if turn < _ROUND - 1:
                continue
            digits_left = math.log(excess / (task.margin * magnitude + TINY) + 2)
            digits_gained = max(math.log(excess_before / excess), _LEAST_GAIN)
            if sweeps + _ROUND * digits_left / digits_gained > most_sweeps:
                return GAVE_UP, backups
            excess_before = excess
            if total > _SLOW * total_before:
                extrapolate(scratch.changes, size, values, low, scratch.system)
        spare -= max(sweeps - _MOST_SWEEPS, 0) * size
    return component, backups


@inline
def _sweep(
    region: Region, low: int, high: int, task: Task, noise: float, values: Floats, policy: Ints, changes: Floats
) -> tuple[float, float, float]:
    """Returns the most by which a change was too large, the sum of their sizes, and the largest |value|."""
    excess = 0.0
    total = 0.0
    magnitude = 0.0
    for state in range(unsigned(low), unsigned(high)):
        best = (
            _backup(region, state, values, policy)
            if task.direction == 0
            else _bound(region, state, task, values, policy)
        )
        change = best - values[state]
        values[state] = best
        if len(changes):
            changes[state - unsigned(low)] = change
        excess = max(excess, abs(change) - _STILL * task.margin * abs(best) - noise)
        total += abs(change)
        magnitude = max(magnitude, abs(best))
    return excess, total, magnitude


@inline
def _backup(region: Region, state: int, values: Floats, policy: Ints) -> float:
    best = -np.inf
    best_pair = region.first[state]
    for pair in range(region.first[state], region.first[state + unsigned(1)]):
        value = region.rewards[pair] + expectation(region.rows, pair, values)
        best_pair = pair if improves(value, best) else best_pair
        best = value if value > best else best
    policy[state] = best_pair
    return best


@inline
def _bound(region: Region, state: int, task: Task, values: Floats, policy: Ints) -> float:
    """The best of the raised values, or the lowered value of the policy's pair."""
    is_upper = task.direction > 0
    first_pair = unsigned(region.first[state] if is_upper else policy[state])
    end = unsigned(region.first[state + unsigned(1)]) if is_upper else first_pair + unsigned(1)
    best = -np.inf
    for pair in range(first_pair, end):
        value, size, unswept = pair_terms(region, pair, state, values)
        underflow = TINY * (size > 0)
        value += task.direction * (task.margin * unswept + task.rounding * size + underflow)
        best = value if value > best else best  # NaN, from a reward of -inf, never wins
    return best


@inline
def pair_terms(region: Region, pair: int, state: int, values: Floats) -> tuple[float, float, float]:
    """A pair's value, the sum of the sizes of its terms, and that of the terms for later states."""
    rows = region.rows
    value = region.rewards[pair]
    size = abs(value)
    unswept = 0.0
    entry = unsigned(rows.starts[pair])
    step = opaque_one(rows)
    while entry < rows.starts[pair + unsigned(1)]:
        term = rows.weights[entry] * values[rows.columns[entry]]
        value += term
        size += abs(term)
        unswept += abs(term) * (rows.columns[entry] > state)
        entry += step
    return value, size, unswept
