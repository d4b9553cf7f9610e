"""Topological value iteration (Dai and Goldsmith): one strongly connected component of the model at a time.

A component comes after all that it leads to, so once it has converged it is final. Most components of
a game or of a plan with a deadline are single states, which take one backup.
"""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Floats
from fastrl.linalg.components import Components
from fastrl.models.structure import Pairs
from fastrl.planning.engine.metered import MeteredOperator
from fastrl.planning.methods.state_backup import backups_per_call, state_backup

_MOST_SWEEPS = 200  # of one component, after which it is left to another method
_STEADY = 0.02  # of 1 - rate: two rates in a row that agree this well are extrapolated


def solve_components(operator: MeteredOperator, components: Components, threshold: float, values: Floats) -> bool:
    """Update the values in place, until none changes by more than `threshold`. Returns whether all converged."""
    pairs = operator.rows.pairs
    changes = np.empty(int(np.diff(components.first).max()))
    component = 0
    while 0 <= component < len(components.first) - 1 and not operator.expired():
        arguments = pairs, operator.discount, components, threshold, values, changes
        component, backups = _solve_from(component, backups_per_call(pairs), *arguments)
        operator.charge(backups)
    return component >= 0


@kernel
def _solve_from(
    start: int,
    limit: int,
    pairs: Pairs,
    discount: float,
    components: Components,
    threshold: float,
    values: Floats,
    changes: Floats,
) -> tuple[int, int]:
    """Returns the next component, or -1 if one did not converge, and the number of backups."""
    backups = 0
    for component in range(start, len(components.first) - 1):
        if backups > limit:
            return component, backups
        members = components.members[components.first[component] : components.first[component + 1]]
        previous_total = np.inf
        previous_rate = 0.0
        for sweep in range(_MOST_SWEEPS + 1):
            if sweep == _MOST_SWEEPS:
                return -1, backups
            has_moved = False
            total = 0.0
            for index, state in enumerate(members):
                value = state_backup(pairs, discount, values, state)
                changes[index] = value - values[state]
                values[state] = value
                has_moved |= abs(changes[index]) > threshold + 4 * UNIT * abs(value)
                total += changes[index]
            backups += len(members)
            if len(members) == 1 or not has_moved:
                break

            # Where the changes shrink at a steady rate, add up all those to come (Aitken).
            rate = total / previous_total
            previous_total = total
            if rate > 0 and abs(rate - previous_rate) < _STEADY * (1 - rate):
                for index, state in enumerate(members):
                    values[state] += changes[index] * rate / (1 - rate)
                previous_total = np.inf
            previous_rate = rate
    return len(components.first) - 1, backups
