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
from fastrl.core.arrays import TINY, Floats, Ints, unsigned
from fastrl.linalg.csr import expectation, opaque_one
from fastrl.linalg.rounding import improves
from fastrl.planning.graph.region import Region
from fastrl.planning.methods.by_components import extrapolation

_STILL = 0.5  # of the margin, by which no value may change in the last sweep
_FORECAST = 16  # sweeps between two looks at how many are left

GAVE_UP = -1


class Task(NamedTuple):
    direction: int  # 0 for the values; 1 for an upper bound and a policy; -1 for a lower bound on that policy
    margin: float  # a share of the values that are not yet swept, which also sets the accuracy
    rounding: float  # a share of all the terms of a pair's value


@kernel
def solve_components(
    start: int,
    pause: int,
    limit: int,
    region: Region,
    edges: Ints,
    task: Task,
    values: Floats,
    policy: Ints,
    changes: Floats,
) -> tuple[int, int]:
    """Go on from component `start`, and stop at the next one after `pause` backups.

    Returns the next component, or `GAVE_UP` if it would take over `limit` backups, and their number.
    """
    n_components = len(edges) - 1
    backups = 0
    component = start
    while component < n_components and backups < pause:
        low = np.int64(edges[component])
        high = np.int64(edges[component + 1])
        component += 1
        is_single = high - low == 1
        while is_single and component < n_components and edges[component + 1] == high + 1:  # one sweep serves them all
            high += 1
            component += 1
        noise = 0.0
        previous_total = earlier_excess = np.inf
        previous_rate = 0.0
        for sweep in range(1, limit + 2):
            excess, total, magnitude = _sweep(region, low, high, task, noise, values, policy, changes)
            backups += high - low
            if not magnitude < np.inf:
                return GAVE_UP, backups
            if is_single or excess <= 0:
                break
            if task.direction == 0:  # a value that is 0 by cancellation never settles beside its own size
                noise = task.rounding * magnitude
            if sweep % _FORECAST == 0:
                digits_left = math.log(excess / (task.margin * magnitude + TINY) + 2)
                digits_gained = math.log(earlier_excess / excess)
                if _FORECAST * digits_left * (high - low) > (limit - backups) * max(digits_gained, 0.1):
                    return GAVE_UP, backups
                earlier_excess = min(earlier_excess, excess)

            rate = total / previous_total
            previous_total = total
            factor = extrapolation(rate, previous_rate)
            previous_rate = rate
            if factor:
                for state in range(unsigned(low), unsigned(high)):
                    values[state] += factor * changes[state]
                previous_total = np.inf
        if backups > limit:
            return GAVE_UP, backups
    return component, backups


@inline
def _sweep(
    region: Region, low: int, high: int, task: Task, noise: float, values: Floats, policy: Ints, changes: Floats
) -> tuple[float, float, float]:
    """Returns the most by which a change was too large, the sum of the changes, and the largest |value|."""
    excess = 0.0
    total = 0.0
    magnitude = 0.0
    for state in range(unsigned(low), unsigned(high)):
        if task.direction == 0:
            best = -np.inf
            for pair in range(region.first[state], region.first[state + unsigned(1)]):
                value = region.rewards[pair] + expectation(region.rows, pair, values)
                best = value if value > best else best
        else:
            best = _bound(region, state, task, values, policy)
        change = best - values[state]
        values[state] = best
        changes[state] = change
        excess = max(excess, abs(change) - _STILL * task.margin * abs(best) - noise)
        total += change
        magnitude = max(magnitude, abs(best))
    return excess, total, magnitude


@inline
def _bound(region: Region, state: int, task: Task, values: Floats, policy: Ints) -> float:
    """The best raised value, whose pair becomes the policy's; or the lowered value of the policy's pair."""
    is_upper = task.direction > 0
    first_pair = unsigned(region.first[state] if is_upper else policy[state])
    end = unsigned(region.first[state + unsigned(1)]) if is_upper else first_pair + unsigned(1)
    best = -np.inf
    for pair in range(first_pair, end):
        value, size, unswept = pair_terms(region, pair, state, values)
        underflow = TINY * (size > 0)
        value += task.direction * (task.margin * unswept + task.rounding * size + underflow)
        if improves(value, best):  # NaN, from a reward of -inf, does not
            policy[state] = pair
        best = value if value > best else best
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
