"""The method behind `solve`: a series of stages, each of which goes on only while it pays.

What they measure is counts and rates, never times, so a solve does the same work on every run.
Each stage takes the latest greedy backup, yields its own, and returns the last.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from typing import TypeAlias

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.linalg.space import SAMPLE_SIZE
from fastrl.models.structure import DenseStructure
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal, Method
from fastrl.planning.engine.spread import Spread
from fastrl.planning.graph.backward_order import backward_order
from fastrl.planning.graph.successors import model_components, neighbourhood
from fastrl.planning.methods.by_components import solve_components
from fastrl.planning.methods.crawling import DEEP, Crawling
from fastrl.planning.methods.evaluation import Evaluator
from fastrl.planning.methods.modified_policy_iteration import Forcing, sweep_while_fast
from fastrl.planning.methods.multigrid import coarse_to_fine
from fastrl.planning.methods.policy_iteration import policy_iteration
from fastrl.planning.methods.windowed_gauss_seidel import windowed_gauss_seidel

Stage: TypeAlias = Generator[Backup, None, Backup]

_SMALL_WORK = 5e5  # nanoseconds for a greedy backup, below which solving costs less than measuring a rate
_MOST_SHARING = 8  # pairs for each row; updating one state at a time gives up what sharing them saves
_LARGEST_COMPONENT = 1 / 16  # of the states, up to which the components are solved one at a time
_ROUGH_START = 10  # times the largest reward
_GRAPH_WORK = 8.0  # nanoseconds for a transition, to find the components and an order
_ROUND = 8  # policies. Unless the least span of a round falls to this share of the last one's,
_PROGRESS = 0.7
_TIGHTENING = 0.2  # the tolerance of all later evaluations shrinks by this factor.
_REPAIRS = 6  # attempts, each with at least twice the room of the one before
_FIRST_REPAIR_SHARE = 1 / 24  # of the states


def auto(operator: MeteredOperator, values: Floats, goal: Goal, evaluator: Evaluator | None = None) -> Iterator[Backup]:
    may_reorder = _may_reorder(operator)
    is_warm = may_reorder and bool(values.any())
    grid = operator.base.coarse_grid()
    if grid:
        backup = yield from coarse_to_fine(operator, grid, values, auto)
    else:
        backup = operator.greedy_backup(values)
        yield backup

    if is_warm and _is_worse_than_none(operator, backup):
        is_warm = False
        backup = operator.greedy_backup(operator.space.zeros())
        yield backup
    if is_warm:
        backup = yield from _repair(operator, backup, goal, largest_share=0.25)
    rate = 1.0
    is_small_and_undiscounted = operator.discount == 1 and operator.base.work < _SMALL_WORK
    if not (is_small_and_undiscounted or (may_reorder and _seems_acyclic(operator))):
        backup, rate = yield from sweep_while_fast(operator, backup, goal)
    # Where the chain mixes, sweeps converge much faster than the discount alone would make them.
    value_has_far_to_go = may_reorder and (rate >= operator.discount**1.5 or operator.discount == 1)
    evaluator = evaluator or Evaluator(operator)
    if value_has_far_to_go:
        backup = yield from _while_graph_is_dearer(operator, backup, goal, evaluator)
        backup = yield from _work_backwards(operator, backup, goal, is_warm)
    yield from _inexact_policy_iteration(operator, backup, goal, evaluator)


class AutoForSeries:
    """For a series of like problems on one model. After the first, it goes straight to the solver that paid."""

    def __init__(self) -> None:
        self._evaluator: Evaluator | None = None

    def __call__(self, operator: MeteredOperator, values: Floats, goal: Goal) -> Iterator[Backup]:
        earlier = self._evaluator
        self._evaluator = Evaluator(operator, earlier)
        if earlier is None:
            yield from auto(operator, values, goal, self._evaluator)
        backup = operator.greedy_backup(values)
        yield backup
        yield from _inexact_policy_iteration(operator, backup, goal, self._evaluator)


def _may_reorder(operator: MeteredOperator) -> bool:
    """Whether updating one state at a time is possible, and not wasteful."""
    if operator.explicit is None:
        return False
    structure = operator.explicit.structure
    is_mostly_dense = 2 * structure.facts.longest > operator.n_states and isinstance(structure, DenseStructure)
    return len(structure.row) <= _MOST_SHARING * structure.n_rows and not is_mostly_dense


def _is_worse_than_none(operator: MeteredOperator, backup: Backup) -> bool:
    """Whether a start is so rough that its greedy policies would wander. From 0, the residuals are just the rewards."""
    sample = operator.space.sample
    residuals = sample(backup.values) - sample(backup.previous)
    return Spread.of(residuals).deviation > _ROUGH_START * operator.space.largest(
        operator.rows.rewards.take(backup.policy)
    )


def _seems_acyclic(operator: MeteredOperator) -> bool:
    """Whether sampled transitions all lead up the state numbers, or all down, as where a state holds the time."""
    if operator.base.work < _SMALL_WORK or len(operator.rows.structure.row):
        return False
    first, _, _, rows = operator.rows.pairs
    entries = np.arange(0, len(rows.columns), len(rows.columns) // SAMPLE_SIZE | 1, dtype=rows.starts.dtype)
    pairs = rows.starts.searchsorted(entries, "right") - 1
    states = first.searchsorted(pairs.astype(first.dtype), "right") - 1
    steps = rows.columns[entries] - states
    return bool(steps.min() >= 0 or steps.max() <= 0)


def _while_graph_is_dearer(operator: MeteredOperator, backup: Backup, goal: Goal, evaluator: Evaluator) -> Stage:
    """Where rows are shared, a sweep costs so much less than a look at the graph that the whole solve may too."""
    structure = operator.rows.structure
    if len(structure.row) == 0 or operator.discount == 1:
        return backup
    mean_entries = structure.n_entries / structure.n_rows
    sweeps = _GRAPH_WORK * mean_entries * structure.n_pairs / operator.base.policy_work
    steps = _inexact_policy_iteration(operator, backup, goal, evaluator)
    while operator.budget.backups < sweeps * operator.n_states:
        backup = next(steps)
        yield backup
    return backup


def _work_backwards(operator: MeteredOperator, backup: Backup, goal: Goal, is_warm: bool) -> Stage:
    """Gauss-Seidel, in an order that starts where value comes from: by components, or by distance from an ending."""
    structure = operator.rows.structure
    threshold = 0.2 * goal.span_tolerance()  # the errors of several layers add up
    components = structure.remembered(model_components)
    sizes = np.diff(components.first)
    if sizes.max() <= _LARGEST_COMPONENT * operator.n_states:
        values = backup.values.copy()
        converged = solve_components(operator, components, threshold, values)
    elif sizes[0] > 1:  # the first is closed, and no ending
        return backup
    else:
        order, depth = backward_order(structure, backup.values)
        if depth[order[-1]] < DEEP:
            return backup
        # From a lower bound the values only rise, so the states beyond the window lure none inside it.
        values = backup.values + goal.lower_offset()
        layers = np.append(0, np.cumsum(np.bincount(depth)))
        converged = windowed_gauss_seidel(operator, order, layers, threshold, values)
    operator.budget.method = "gauss_seidel"
    backup = operator.greedy_backup(values if converged or not is_warm else backup.values)
    yield backup
    if converged:
        backup = yield from _repair(operator, backup, goal, largest_share=1.0)
    return backup


def _repair(operator: MeteredOperator, backup: Backup, goal: Goal, largest_share: float) -> Stage:
    """Rework only the neighbourhood of the states that still change, while they are few enough."""
    n_states = operator.n_states
    first_size = int(_FIRST_REPAIR_SHARE * n_states) + 64
    for attempt in range(_REPAIRS):
        threshold = 0.3 * goal.span_tolerance()  # changes of both signs must fit in the span
        changing = np.flatnonzero(np.abs(backup.values - backup.previous) > threshold)
        if not 0 < len(changing) <= largest_share * n_states:
            break
        size = min(n_states, max(4 * len(changing), first_size * 2**attempt))
        region = neighbourhood(operator.rows.pairs, changing, size)
        best_first = region[np.argsort(-backup.values[region], kind="stable")]
        layers = np.append(np.arange(0, len(region), math.isqrt(len(region))), len(region))

        operator.budget.method = "gauss_seidel"
        converged = windowed_gauss_seidel(operator, best_first, layers, threshold / 2, backup.values)
        backup = operator.greedy_backup(backup.values)
        yield backup
        if not converged:
            break
    return backup


def _inexact_policy_iteration(
    operator: MeteredOperator, backup: Backup, goal: Goal, evaluator: Evaluator
) -> Iterator[Backup]:
    operator.budget.method = "policy_iteration"
    forcing = Forcing(operator, goal)
    can_be_helped = _may_reorder(operator) and operator.discount < 1
    approach = Crawling(operator, evaluator).approach if can_be_helped else evaluator.approach
    spans: list[float] = []
    roughness = 1.0

    def evaluate(backup: Backup) -> Floats:
        # With rough evaluations, policy iteration can cycle. So they grow closer whenever a round makes no progress.
        nonlocal roughness
        spans.append(backup.residual.span)
        if len(spans) == 2 * _ROUND:
            if min(spans[_ROUND:]) > _PROGRESS * min(spans[:_ROUND]):
                roughness *= _TIGHTENING
            del spans[:_ROUND]
        tolerance = forcing.tolerance(backup)
        return approach(backup, max(roughness * tolerance, min(tolerance, goal.noise() / 2)))

    yield from policy_iteration(operator, evaluate(backup), evaluate)


AUTO = Method("modified_policy_iteration", auto)
