"""Total reward in a few compiled passes over the model's components, for models in which value flows mostly one way.

That is most games, plans and protocols. It accepts only what the general stopping rule would.
Whatever it leaves in doubt, such as a free loop or an infinite value, goes to graph analysis and the loop.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import TINY, Floats, Ints
from fastrl.core.threads import PIECE_WORK
from fastrl.linalg.space import SAMPLE_SIZE
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.certificates.ordered import bounds_hold
from fastrl.planning.engine.bounds import Bounds, within_tolerance
from fastrl.planning.engine.budget import Budget, Report
from fastrl.planning.engine.decisiveness import REWARD_SPREADS
from fastrl.planning.engine.spread import Spread
from fastrl.planning.graph.region import cut_region
from fastrl.planning.graph.successors import model_components
from fastrl.planning.methods.ordered_sweeps import GAVE_UP, Scratch, Task, solve_components

_MARGINS = 1e-2, 1e-4, 0.0  # shares of the tolerance, to try in turn. The first allows for a few dozen cycles.
_LEAST_MARGIN = 16  # times the rounding
# Extra, for slow components: a few sweeps of the model, and as long as the general path spends in Python.
_SPARE_SWEEPS = 5
_SPARE_BACKUPS = 100_000
_SMALL = 5000  # states or pairs, up to which trying costs little
_MOST_SHARING = 8  # pairs for each row
_BACKWARD_SHARE = 0.25
_BACKUP_WORK = 20.0  # nanoseconds


class Found(NamedTuple):
    bounds: Bounds
    policy: Ints


def solve_in_order(operator: ExplicitOperator, budget: Budget) -> Found | None:
    settings = budget.settings
    has_start = not (settings.initial is settings.initial_policy is settings.checkpoint is None)
    if has_start or operator.reward_errors.absolute or not _flows_one_way(operator):
        return None
    passes = _Passes(operator, budget)
    for share in _MARGINS:
        bounds = passes.bounds(share * settings.tol)
        if bounds is None:
            return None
        if within_tolerance(operator.space, bounds, settings.tol):
            return _reported(passes.in_model_order(bounds), operator, budget)
    return None


def _flows_one_way(operator: ExplicitOperator) -> bool:
    """Sweeps are slow in a large component whose transitions lead back in the order as often as on, as in a maze."""
    structure = operator.structure
    if structure.n_pairs > _MOST_SHARING * structure.n_rows:  # the region would copy a row for each pair
        return structure.n_pairs <= _SMALL
    components = structure.remembered(model_components)
    if operator.n_states <= _SMALL or 2 * np.diff(components.first).max() < operator.n_states:
        return True
    position = np.empty(operator.n_states, np.uint32)
    position[components.members] = np.arange(operator.n_states, dtype=np.uint32)
    pairs = np.arange(0, structure.n_pairs, structure.n_pairs // SAMPLE_SIZE | 1, dtype=np.uint32)
    rows = structure.rows_of_pairs(pairs, operator.team)
    own_positions = position[structure.first.searchsorted(pairs, "right") - 1].repeat(np.diff(rows.starts))
    return bool(rows.weights[position[rows.columns] > own_positions].sum() < _BACKWARD_SHARE * len(pairs))


def _reported(found: Found, operator: ExplicitOperator, budget: Budget) -> Found:
    values, _, _, width = found.bounds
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
        self._largest_component = int(np.diff(self._components.first).max())

    def bounds(self, margin: float) -> Bounds | None:
        least_margin = _LEAST_MARGIN * self._rounding
        margin = max(margin, least_margin)
        values = self._values
        if not self._solve([(values, 0)], margin):
            return None
        decisive_margin = max(self._decisive_margin(), least_margin)
        if decisive_margin < margin and not self._solve([(values, 0)], decisive_margin):
            return None

        lower = values.copy()
        upper = values.copy()
        if not self._solve([(upper, 1), (lower, -1)], margin):
            return None
        self._budget.backups += 2 * len(values)
        arguments = self._region, self._policy, lower, upper, self._rounding
        if not all(self._operator.team.map(bounds_hold, len(values), 2 * self._operator.work, *arguments)):
            return None
        np.minimum(np.maximum(values, lower, out=values), upper, out=values)
        return Bounds(values, lower, upper, float((upper - lower).max()))

    def _solve(self, jobs: list[tuple[Floats, int]], margin: float) -> bool:
        """Each job is a vector to work on, and its direction. They run side by side."""

        def run(start: int, stop: int) -> list[tuple[bool, int]]:
            return [self._run(values, Task(way, margin, 3 * self._rounding)) for values, way in jobs[start:stop]]

        pieces = self._operator.team.map(run, len(jobs), len(jobs) * _BACKUP_WORK * len(self._policy))
        results = [result for piece in pieces for result in piece]
        self._budget.backups += sum(backups for _, backups in results)
        return all(is_done for is_done, _ in results)

    def _run(self, values: Floats, task: Task) -> tuple[bool, int]:
        """Returns whether it came to the end, and its backups."""
        edges = self._components.first
        pause = int(PIECE_WORK / _BACKUP_WORK)
        spare = _SPARE_SWEEPS * len(values) + _SPARE_BACKUPS
        problem = self._region, edges, task, values, self._policy, Scratch.of(self._largest_component)
        component = 0
        spent = 0
        while component < len(edges) - 1:
            component, backups = solve_components(component, pause, spare, *problem)
            spent += backups
            if component == GAVE_UP or self._budget.expired(self._operator.space):
                return False, spent
        return True, spent

    def _decisive_margin(self) -> float:
        """At which the policy loses as little in a step as `Decisiveness` asks."""
        if self._largest_component == 1 or len(self._region.rewards) == len(self._policy):
            return math.inf  # there is no error but rounding, or no choice
        sample = self._operator.space.sample
        values = sample(self._values)
        reward_spread = Spread.of(sample(self._region.rewards.take(self._policy))).deviation
        spread = min(Spread.of(values).deviation, REWARD_SPREADS * reward_spread or math.inf)
        return self._budget.settings.tol * spread / (2 * self._operator.space.largest(self._values) + TINY)

    def in_model_order(self, bounds: Bounds) -> Found:
        position = np.empty(len(self._policy), np.intp)
        position[self._components.members] = np.arange(len(position))
        values, lower, upper = (array.take(position) for array in bounds[:3])
        choices = (self._policy - self._region.first[:-1]).take(position)
        return Found(Bounds(values, lower, upper, bounds.width), self._operator.structure.first[:-1] + choices)
