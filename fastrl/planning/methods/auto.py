"""The method behind `solve`: each stage goes on only while what it measures says that it pays."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterator

import numpy as np

from fastrl.models.operator import BellmanOperator
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.engine.loop import Search
from fastrl.planning.graph.backward_order import outward, surroundings
from fastrl.planning.methods.evaluation import SWEEPS_PER_SOLVE, Evaluator, sweep, sweeps_left
from fastrl.planning.methods.modified_policy_iteration import Pace
from fastrl.planning.methods.windowed_gauss_seidel import travel

_DEEP = 32  # layers, from which the order of updates matters
_REPAIRS = 6
_SMALL_WORK = 5e5  # nanoseconds for a greedy sweep
_SUBSTITUTION = 30  # sweeps that finding the components of a policy and substituting may replace
_SLOW_WITHOUT_A_MATRIX = 2000  # sweeps; unpreconditioned BiCGStab takes many steps itself


def steps(search: Search) -> Iterator[None]:
    operator = search.operator
    if search.warm and _suits_ordering(operator):
        yield from _repair(search, share=0.25)
    sparse = isinstance(operator, SparseOperator)
    # Undiscounted, the rate of sweeps says little, and a small model's equations cost less than finding that out.
    if not (sparse and operator.discount == 1 and operator.work < _SMALL_WORK):
        yield from _sweep_while_fast(search, 3 * SWEEPS_PER_SOLVE if sparse else _SLOW_WITHOUT_A_MATRIX)
    if _suits_ordering(operator) and (yield from _work_outwards(search)):
        yield from _repair(search, share=1.0)
    search.method = "policy_iteration"
    evaluate, pace = Evaluator(search, slow=True), Pace(search)
    while True:
        evaluate(0.1 * pace.goal())
        yield


def _suits_ordering(operator: BellmanOperator) -> bool:
    """Updating one state at a time needs rows, and gives up whatever sharing them saves."""
    if not isinstance(operator, SparseOperator):
        return False
    return len(operator.pairs.row) <= 8 * len(operator.pairs.rows.starts)


def _sweep_while_fast(search: Search, patience: float) -> Iterator[None]:
    search.method, pace, slow_rounds = "modified_policy_iteration", Pace(search), 0
    may_substitute = isinstance(search.operator, SparseOperator)
    history: deque[tuple[float, int]] = deque(maxlen=5)
    while slow_rounds < 2:
        if search.iterations > 1:  # the first change says more about the start than about the model
            history.append((search.change.span, search.backups))
        goal = pace.goal()
        rate = sweep(search, goal, pace.limit(), _SUBSTITUTION if may_substitute else patience)
        if may_substitute and sweeps_left(search.span, goal, rate) > _SUBSTITUTION:
            may_substitute = Evaluator(search).try_substitution()
        if len(history) == history.maxlen and history[0][0] > 0:  # policies may settle while the optimum does not
            sweeps = (history[-1][1] - history[0][1]) / search.operator.n_states
            rate = max(rate, min(history[-1][0] / history[0][0], 1.0) ** (1 / sweeps))
        left = sweeps_left(search.change.span, search.judge.goal(), rate)
        unmixed = rate > search.operator.discount**1.5 and _suits_ordering(
            search.operator
        )  # as when value has far to go
        slow_rounds = slow_rounds + 1 + (left > 20 * patience) if left > (patience / 4 if unmixed else patience) else 0
        yield


def _work_outwards(search: Search) -> Generator[None, None, bool]:
    """Returns whether a wave went all the way. Even one that does not leaves a policy that heads for the sources."""
    assert isinstance(search.operator, SparseOperator)
    _, order, depth, _ = search.outward or outward(search.operator.pairs, search.values)
    if depth[order[-1]] < _DEEP:
        return False
    search.method = "gauss_seidel"
    promising = search.values.copy() if search.warm else None
    threshold = 0.2 * search.judge.goal()
    search.values += search.judge.shortfall()  # from below, only good news has to travel
    layers = np.concatenate([[0], np.cumsum(np.bincount(depth))])
    arrived = travel(search, search.operator, order, layers, threshold)
    if promising is not None and not arrived:
        search.values[:] = promising
    yield
    return arrived


def _repair(search: Search, share: float) -> Iterator[None]:
    """Rework only the surroundings of the states that still change, best first, while they are a small `share`."""
    assert isinstance(search.operator, SparseOperator)
    n_states = search.operator.n_states
    for attempt in range(_REPAIRS):
        threshold = 0.3 * search.judge.goal()
        changing = np.flatnonzero(np.abs(search.values - search.spare) > threshold)
        if not 0 < len(changing) <= share * n_states:
            return
        size = min(n_states, max(4 * len(changing), (n_states // 24 + 64) * 2**attempt))
        region = surroundings(search.operator.pairs, changing, size)
        order = region[np.argsort(-search.values[region], kind="stable")]
        layers = np.append(np.arange(0, len(order), math.isqrt(len(order))), len(order))
        search.method = "gauss_seidel"
        arrived = travel(search, search.operator, order, layers, threshold / 2)
        yield
        if not arrived:
            return
