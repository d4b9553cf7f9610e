"""Total reward in a few compiled passes over the model's components, for models in which value flows mostly one way.

That is most games, plans and protocols. It accepts only what the general stopping rule would.
Whatever it leaves in doubt, such as a free loop or an infinite value, goes to graph analysis and the loop.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import PIECE_WORK
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.ordered import bounds_hold
from fastrl.planning.engine.bounds import Bounds, within_tolerance
from fastrl.planning.engine.budget import Budget, Report
from fastrl.planning.engine.decisiveness import REWARD_SPREADS
from fastrl.planning.engine.spread import Spread
from fastrl.planning.graph.region import cut_region
from fastrl.planning.graph.successors import model_components
from fastrl.planning.methods.ordered_sweeps import GAVE_UP, Task, solve_components

_MARGINS = 1e-2, 1e-4, 0.0  # shares of the tolerance, to try in turn. The first allows for a few dozen cycles.
_LEAST_MARGIN = 16  # times the rounding
_MOST_SWEEPS = 300  # of the whole model, which is about what the general path costs
_FREE_BACKUPS = 50_000  # which take as long as its Python does
_BACKUP_WORK = 20.0  # nanoseconds


class Found(NamedTuple):
    bounds: Bounds
    policy: Ints


def solve_in_order(operator: ExplicitOperator, budget: Budget) -> Found | None:
    settings = budget.settings
    has_start = not (settings.initial is settings.initial_policy is settings.checkpoint is None)
    if has_start or operator.reward_errors.absolute:
        return None
    passes = _Passes(operator, budget)
    for share in _MARGINS:
        bounds = passes.bounds(share * settings.tol)
        if bounds is None:
            return None
        if within_tolerance(operator.space, bounds, settings.tol) and (share == 0 or passes.is_decisive(bounds)):
            return _reported(passes.in_model_order(bounds), operator, budget)
    return None


def _reported(found: Found, operator: ExplicitOperator, budget: Budget) -> Found:
    values, _, _, width = found.bounds
    budget.method = "gauss_seidel"
    budget.record(Report(width, lambda: width, 0, lambda: values, lambda: operator.action_ids(found.policy)))
    return found


class _Passes:
    """Everything here is in the region's numbering."""

    def __init__(self, operator: ExplicitOperator, budget: Budget) -> None:
        size = operator.n_states
        self._operator = operator
        self._budget = budget
        self._rounding = 2 * operator.rounding.relative  # folding a self-loop in rounds the row again
        self._components = operator.structure.remembered(model_components)
        self._values = np.zeros(size)
        self._region = cut_region(operator, self._components.members, self._values)
        self._policy = np.empty(size, np.uint32)
        self._changes = np.empty(size)
        self._backups_left = _MOST_SWEEPS * size + _FREE_BACKUPS

    def bounds(self, margin: float) -> Bounds | None:
        values = self._values
        margin = max(margin, _LEAST_MARGIN * self._rounding)
        if not self._solve(values, 0, margin):
            return None
        lower = values.copy()
        upper = values.copy()
        if not (self._solve(upper, 1, margin) and self._solve(lower, -1, margin)):
            return None
        self._budget.backups += 2 * len(values)
        arguments = self._region, self._policy, lower, upper, self._rounding
        if not all(self._operator.team.map(bounds_hold, len(values), 2 * self._operator.work, *arguments)):
            return None
        np.minimum(np.maximum(values, lower, out=values), upper, out=values)
        return Bounds(values, lower, upper, float((upper - lower).max()))

    def _solve(self, values: Floats, direction: int, margin: float) -> bool:
        edges = self._components.first
        problem = self._region, edges, Task(direction, margin, 3 * self._rounding), values, self._policy, self._changes
        component = 0
        while component < len(edges) - 1:
            component, backups = solve_components(
                component, int(PIECE_WORK / _BACKUP_WORK), self._backups_left, *problem
            )
            self._backups_left -= backups
            self._budget.backups += backups
            if component == GAVE_UP or self._budget.expired(self._operator.space):
                return False
        return True

    def is_decisive(self, bounds: Bounds) -> bool:
        """As in `Decisiveness`. The policy is greedy for the upper bound, so it loses less than the width in a step."""
        if len(self._policy) in (len(self._region.rewards), len(self._components.first) - 1):
            return True  # there is no choice, or no error but rounding
        sample = self._operator.space.sample
        reward_spread = Spread.of(self._region.rewards.take(sample(self._policy))).deviation
        spread = min(Spread.of(sample(bounds.values)).deviation, REWARD_SPREADS * reward_spread or math.inf)
        return bounds.width <= self._budget.settings.tol * spread

    def in_model_order(self, bounds: Bounds) -> Found:
        position = np.empty(len(self._policy), np.intp)
        position[self._components.members] = np.arange(len(position))
        values, lower, upper = (array.take(position) for array in bounds[:3])
        choices = (self._policy - self._region.first[:-1]).take(position)
        return Found(Bounds(values, lower, upper, bounds.width), self._operator.structure.first[:-1] + choices)
