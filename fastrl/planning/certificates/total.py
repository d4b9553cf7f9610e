"""The proof for total reward, on a model in which every policy that fails to end is worth -inf somewhere.

Let d be the residuals of v, take any w ≥ 0 with w = v = 0 at the sink, and let m = w(s) - E[w].
If m > 0 along a policy, that policy ends, and is worth at least v - δw for δ = max(-d / m).
If d ≤ εm for every pair, no policy is worth more than v + εw. Where no such w is found, the bound
is infinite: successive iterates being close proves nothing.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.linalg.chain_solver import ChainSolver
from fastrl.linalg.components import greatest_reachable, strong_components
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.certificates.discounted import accept_rounding, within_tolerance
from fastrl.planning.certificates.residuals import down, residuals, up
from fastrl.planning.engine.decisiveness import Decisiveness
from fastrl.planning.engine.loop import Bounds, Outcome, Search
from fastrl.planning.graph.end_components import Arrivals, arrivals, steer
from fastrl.planning.graph.successors import successors

_ROUNDS = 200  # of policy iteration on w


class TotalJudge:
    """The sink is the last state. A proof costs about as much as a solve, so it is tried only when it may pass."""

    def __init__(self, search: Search) -> None:
        assert isinstance(search.operator, SparseOperator)
        self.search, self.operator, self.tol, self.width = search, search.operator, search.settings.tol, math.inf
        self._ceiling, self._floor_looks, self._next_look = math.inf, 0, 0
        self._least, self._least_at = math.inf, 0
        self._sound_policy = np.empty(0)
        self._decisiveness = Decisiveness(search)

    def examine(self) -> Outcome | None:
        search, change = self.search, self.search.change
        if change.span < 0.9 * self._least:
            self._least, self._least_at = change.span, search.iterations
        allowance = self.operator.rounding.allowance(change.magnitude)
        stalled = search.iterations > 2 * self._least_at + 50 and change.span < 1e4 * allowance
        at_floor = change.span <= allowance or stalled
        if search.iterations < self._next_look or (change.span > self._proof_goal() and not at_floor):
            return None
        if not self._decisiveness.reached():
            return None
        bounds = self.best()
        self.width = bounds.width
        if within_tolerance(search.space, bounds, self.tol):
            return Outcome(bounds)
        self._ceiling = change.span * min(0.25, max(0.5 * self.target() / self.width, 1e-3))
        if at_floor:
            self._floor_looks += 1
            self._next_look = search.iterations + 1 + search.iterations // 4
            moving = np.abs(search.values - search.spare) > self.operator.rounding.relative * np.abs(search.values)
            if self._floor_looks > 6 or not moving.any():
                return accept_rounding(self.operator, bounds, self.tol, search.policy_rewards)
        return None

    def target(self) -> float:
        sizes = np.abs(self.search.space.sample(self.search.values))
        return self.tol * float(np.median(sizes[sizes > 0]) if sizes.any() else self.search.change.magnitude)

    def noise(self) -> float:
        return self._decisiveness.noise()

    def goal(self) -> float:
        return min(self._proof_goal(), self._decisiveness.goal())

    def _proof_goal(self) -> float:
        return min(self.target() / math.sqrt(self.operator.n_states), self._ceiling)  # a guess at the steps to the end

    def shortfall(self) -> float:
        """Not always enough, but only speed depends on it."""
        return -self.operator.n_states * float(np.abs(self.operator.pairs.rewards.take(self.search.policy)).max())

    @functools.cached_property
    def _arrivals(self) -> Arrivals:
        return arrivals(self.operator.pairs, np.ones(len(self.operator.structure.actions), np.bool_))

    def mend_policy(self) -> None:
        policy = self.search.policy
        if not np.array_equal(policy, self._sound_policy):
            if not (ending := self._ending(policy)).all():
                kept, every = (
                    np.where(ending, policy.astype(np.int64), -1),
                    np.ones(len(self.operator.structure.actions), np.bool_),
                )
                self.search.adopt(steer(self.operator.pairs, self._arrivals, every, kept).astype(np.uint32))
            self._sound_policy = self.search.policy.copy()

    def _ending(self, policy: Ints) -> Floats:
        """1 where the policy can reach the sink."""
        chosen, sink = np.zeros(len(self.operator.structure.actions), np.bool_), np.zeros(len(policy))
        chosen[policy], sink[-1] = True, 1.0
        graph = successors(self.operator.pairs, chosen)
        return greatest_reachable(graph, strong_components(graph), sink)

    def best(self) -> Bounds:
        values = self.search.values.copy()
        values[-1] = 0.0
        low, high = residuals(self.operator, values)
        self.search.backups += len(values)
        if (self.operator.pairs.rewards[:-1] < 0).all() and (values <= 0).all():  # costs themselves count the steps
            bounds = self._bounds(values, low, high, -values)
            if within_tolerance(self.search.space, bounds, self.tol):
                return bounds
        return self._bounds(values, low, high, self._accumulated_error(values, low, high))

    def _accumulated_error(self, values: Floats, low: Floats, high: Floats) -> Floats:
        """The most that the residuals, each raised by a margin of its own size, can add up to before the sink."""
        search, pairs, policy = self.search, self.operator.pairs, self.search.policy.copy()
        greatest = np.maximum.reduceat(high, pairs.first[:-1].astype(np.intp))
        margins = 2 * np.maximum(np.abs(low[policy]), np.abs(greatest)) + UNIT * np.abs(values)
        margins += 1e-8 * margins.max() + 1e-300
        margins[-1] = 0.0
        inflated = pairs._replace(rewards=high + margins.take(pairs.states))
        inflated.rewards[-1] = 0.0
        errors = self.operator.variant(self.operator.structure, inflated.rewards)
        w, improved, rung = np.zeros(len(values)), np.empty(len(values)), 0
        for _ in range(_ROUNDS):
            rows, rewards = errors.policy_rows(policy)
            solver = ChainSolver(rows, 1.0, search.expired, rung)
            solver.solve(rewards, w, margins / 16)
            switched, rung = errors.full_backup(w, improved, policy).switched, solver.blocks.rung
            search.backups += solver.blocks.backups + len(w)
            if not switched or (improved - w <= margins / 4).all() or solver.closed > 1 or search.expired():
                break
        return np.maximum(w, 0.0)

    def _bounds(self, values: Floats, low: Floats, high: Floats, w: Floats) -> Bounds:
        policy, scale = self.search.policy[:-1], float(w.max())
        lower, upper = np.full(len(w), -math.inf), np.full(len(w), math.inf)
        if scale < 1e300:
            drops = -residuals(self.operator, w, np.zeros(len(low)))[1]
            self.search.backups += len(w)
            with np.errstate(over="ignore", invalid="ignore"):
                if (drops[policy] > 0).all():
                    lower = np.fmax(lower, down(values - up(up((-low[policy] / drops[policy]).max(initial=0.0)) * w)))
                falling = drops > 0
                epsilon = up((high[falling] / drops[falling]).max(initial=0.0))
                if (high[~falling] <= down(epsilon * drops[~falling]))[:-1].all():
                    upper = np.fmin(upper, up(values + up(epsilon * w)))
        lower[-1] = upper[-1] = 0.0
        return Bounds(values, lower, upper, float((upper - lower).max()))
