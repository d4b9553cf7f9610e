"""The optimal gain of a model, or of each of its end components, with Odoni's proof.

For any h, with d = Th - h undiscounted and π greedy for h:  min d ≤ gain of π ≤ optimal gain ≤ max d.
It can close only where the optimal gain is the same throughout, as it is within an end component.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints, offsets
from fastrl.linalg.chain_solver import ChainSolver
from fastrl.linalg.components import closed_components, strong_components
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.certificates.discounted import BLUR, ROUNDING_FAILURE, typical_size
from fastrl.planning.certificates.residuals import down, residuals, up
from fastrl.planning.engine.decisiveness import Decisiveness
from fastrl.planning.engine.loop import Bounds, Outcome, Search
from fastrl.planning.engine.options import Settings
from fastrl.planning.graph.end_components import EndComponents
from fastrl.planning.graph.quotient import quotient
from fastrl.planning.methods.by_state import can_list
from fastrl.planning.methods.evaluation import SWEEPS_PER_SOLVE, sweeps_left

_LEAK = 2.0**-36  # makes the equations of any policy solvable, whatever its chains; each step corrects the last
_FIRST_SWEEPS = 20  # before their rate is believed
_FIRST_PATIENCE = 16  # steps of policy iteration, whose span may rise for a while on a long queue
_UNEVEN = "the gain seems to differ from state to state, which needs the transitions listed; pass model.to_sparse()"
NEEDS_LISTING = "sweeps are slow on this model, which is small enough to list"


class Gains(NamedTuple):
    lower: Floats  # by component
    upper: Floats
    bias: Floats  # by state
    policy: Ints  # by state, in the operator's coding
    search: Search
    failure: str


def component_gains(
    model: Model, operator: SparseOperator, ends: EndComponents, settings: Settings, start: Floats | None = None
) -> Gains:
    """All components are solved at once. Outside them, the bias and policy mean nothing."""
    members = np.argsort(ends.label, kind="stable")[np.count_nonzero(ends.label < 0) :]
    node = np.zeros(operator.n_states, np.int64)
    node[members] = np.arange(len(members))
    inner = quotient(operator, node, ends.inside, np.empty(0, np.int64))
    search = Search(
        model, inner.operator, settings, None if start is None else start[members], "relative_value_iteration"
    )
    search.expand_values = lambda values: values[node]
    search.expand_policy = lambda policy: operator.action_ids(inner.origin[policy][node])
    found = _run(search, offsets(np.bincount(ends.label[members])))
    return found._replace(bias=found.bias[node], policy=inner.origin[found.policy][node])


def uniform_gain(model: Model, operator: BellmanOperator, settings: Settings) -> Gains:
    search = Search(model, operator, settings, settings.start(model), "relative_value_iteration")
    return _run(search, np.array([0, operator.n_states]))


def _run(search: Search, edges: Ints) -> Gains:
    search.judge = judge = _GainJudge(search, edges.astype(np.intp))
    (_, lower, upper, _), failure, _ = search.run(_steps(search, judge))
    return Gains(lower, upper, judge.centred(judge.coarse + search.spare), search.policy, search, failure)


class _GainJudge:
    """Components are consecutive states, from `edges[k]`.

    A long queue's bias is so large that its last bit exceeds the tolerance. So where rounding stops
    progress, the bias so far is set aside as `coarse`, its residuals become the rewards, and the search goes on from 0.
    """

    def __init__(self, search: Search, edges: Ints) -> None:
        self.search, self.edges, self.tol, self.width = search, edges, search.settings.tol, math.inf
        self.coarse: Floats | float = 0.0
        self._rewards: tuple[Floats, Floats] | None = None  # bounds on the rewards in use, once they are residuals
        self._least, self._least_at = math.inf, 0
        self._stated = search.operator
        self._decisiveness = Decisiveness(search)
        self._milestone, self._earlier = 200 + 4 * sum(getattr(search.model, "shape", ())), search.values.copy()

    def by_state(self, by_component: Floats) -> Floats:
        return np.repeat(by_component, np.diff(self.edges))

    def centred(self, values: Floats) -> Floats:
        return values - self.by_state(values[self.edges[:-1]])

    def examine(self) -> Outcome | None:
        search, starts = self.search, self.edges[:-1]
        change, allowance = search.values - search.spare, search.operator.rounding.allowance(search.change.magnitude)
        self.least, self.greatest = np.minimum.reduceat(change, starts), np.maximum.reduceat(change, starts)
        self.span = float((self.greatest - self.least).max())
        if self.span < 0.9 * self._least:
            self._least, self._least_at = self.span, search.iterations
        at_floor = self.span <= allowance or (search.iterations > self._least_at + 20 and self.span < 1e3 * allowance)
        self._enclose(self.least - allowance, self.greatest + allowance, sharp=at_floor)
        sizes = np.maximum(self.lower, -self.upper)
        if (self.upper - self.lower <= self.tol * sizes).all():
            decisive = at_floor or self._rewards is not None or self._decisiveness.suffices(self.span)
            return Outcome(self.best()) if decisive else None
        if at_floor:
            return self._at_rounding_floor(sizes)
        if search.iterations >= self._milestone and not isinstance(search.operator, SparseOperator):
            if can_list(search.model):
                return Outcome(self.best(), NEEDS_LISTING)
            if np.abs(change - self._earlier).max() <= 1e-6 * self.span:
                return Outcome(self.best(), _UNEVEN)
            self._milestone, self._earlier = 2 * self._milestone, change
        return None

    def _enclose(self, lower: Floats, upper: Floats, sharp: bool) -> None:
        search, operator = self.search, self.search.operator
        if isinstance(operator, SparseOperator) and (sharp or self._rewards):
            low, high = residuals(operator, search.spare, self._rewards and self._rewards[0])
            high = residuals(operator, search.spare, self._rewards[1])[1] if self._rewards else high
            lower = np.minimum.reduceat(low[search.policy], self.edges[:-1])
            upper = np.maximum.reduceat(high, operator.pairs.first[self.edges[:-1]].astype(np.intp))
        self.lower, self.upper = down(lower), up(upper)
        self.width = float((self.upper - self.lower).max())

    def _at_rounding_floor(self, sizes: Floats) -> Outcome | None:
        search, old = self.search, self.search.operator
        if self._rewards is None and isinstance(old, SparseOperator):
            self.coarse, self._rewards = search.spare.copy(), residuals(old, search.spare)
            search.operator = old.variant(old.structure, self._rewards[0])
            search.values, search.spare = search.values - search.spare, search.space.zeros()
            search.adopt(search.policy)
            self._least = math.inf
            return None
        scales = np.where(sizes > 0, sizes, self._scale_of_zero_gain())
        widths = self.upper - self.lower
        passes = (widths <= self.tol * scales.max()).all() and (widths <= max(self.tol, BLUR) * scales).all()
        return Outcome(self.best(), "" if passes else ROUNDING_FAILURE)

    def _scale_of_zero_gain(self) -> float:
        """A gain of 0 has no size of its own. The rewards that cancel in it give one, but not those met only once."""
        if not isinstance(self._stated, SparseOperator):
            return _least_size(self.search.policy_rewards())
        rows, rewards = self._stated.policy_rows(self.search.policy)
        components = strong_components(rows)
        recurrent = closed_components(rows, components)[components.label]
        stakes = self._stated.reward_errors.stakes(self._stated.pairs.rewards)
        return max(typical_size(rewards[recurrent]) or _least_size(self._stated.pairs.rewards), stakes)

    def best(self) -> Bounds:
        return Bounds(self.lower, self.lower, self.upper, self.width)

    def target(self) -> float:
        return self.tol * float(np.abs(self.least + self.greatest).min()) / 2

    def goal(self) -> float:
        wanted = self.target() if self._rewards else min(self.target(), self._decisiveness.target())
        return min(max(wanted / 2, self.noise()), self.span / 2)

    def noise(self) -> float:
        return UNIT * self.search.change.magnitude

    def shortfall(self) -> float:
        return 0.0

    def mend_policy(self) -> None:
        pass


def _least_size(rewards: Floats) -> float:
    """Of those that are not 0."""
    return float(np.abs(rewards[rewards != 0]).min()) if rewards.any() else 0.0


def _steps(search: Search, judge: _GainJudge) -> Iterator[None]:
    """Sweeps, which always converge, in turn with policy iteration, which is fast but may not."""
    least_sweeps, patience = _FIRST_SWEEPS, _FIRST_PATIENCE
    while True:
        yield from _damped_sweeps(search, judge, least_sweeps)
        yield from _policy_iteration(search, judge, patience)
        least_sweeps *= 16
        patience *= 2


def _damped_sweeps(search: Search, judge: _GainJudge, least: int) -> Iterator[None]:
    """Damped, so that periodic chains converge too."""
    search.method, spent = "relative_value_iteration", 0
    while not isinstance(search.operator, SparseOperator) or spent < least or _may_finish(search, judge, spent):
        sweeps = int(4 + min(3 * search.operator.work / search.operator.policy_work, 40))
        _damp(search)
        for _ in range(sweeps):
            search.follow()
            _damp(search)
        search.values[:] = judge.centred(search.values)
        spent += sweeps + 1
        yield


def _policy_iteration(search: Search, judge: _GainJudge, patience: int) -> Iterator[None]:
    """Goes back to its best bias, and ends, after `patience` steps that do not improve on that."""
    search.method, rung = "policy_iteration", 0
    operator, best, least_span, idle = search.operator, search.spare.copy(), judge.span, 0
    while idle < patience:
        assert isinstance(search.operator, SparseOperator)
        rows, _ = search.operator.policy_rows(search.policy)
        excess = search.values - search.spare - judge.by_state(judge.least + judge.greatest) / 2
        solver, step = ChainSolver(rows, 1 - _LEAK, search.expired, rung), np.zeros(len(excess))
        solver.solve(excess, step, max(judge.goal() / 8, 1e-4 * judge.span))
        search.values[:] = search.spare + judge.centred(step)
        search.backups, rung = search.backups + solver.blocks.backups, solver.blocks.rung
        yield
        idle += 1
        if judge.span < least_span or search.operator is not operator:
            operator, best, least_span, idle = search.operator, search.spare.copy(), judge.span, 0
    search.values[:] = best
    yield


def _damp(search: Search) -> None:
    search.values *= 3.0
    search.values += search.spare
    search.values /= 4.0


def _may_finish(search: Search, judge: _GainJudge, spent: int) -> bool:
    back = min(2, len(search.trace) - 1)
    rate = min(search.trace[-1] / search.trace[-1 - back], 1.0) ** (len(search.trace) / back / spent)
    return sweeps_left(judge.span, judge.goal(), rate) < SWEEPS_PER_SOLVE and spent < 4 * SWEEPS_PER_SOLVE
