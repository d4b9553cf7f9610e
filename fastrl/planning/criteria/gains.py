"""The optimal gain where it is the same from every state: in an end component, or in a model that communicates.

The method improves a bias h, whose level means nothing, until Th - h is constant. It sweeps while
that is fast, and then takes anchored steps that look ever further ahead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, offsets
from fastrl.linalg.components import recurrent_classes
from fastrl.models.operator import BellmanOperator, ExplicitOperator
from fastrl.models.reward_sums import RewardErrors
from fastrl.planning.certificates.average import GainCertificate, Rebasing
from fastrl.planning.certificates.residuals import Enclosure, enclose_residuals, greatest_by_run
from fastrl.planning.criteria.anchoring import Step, anchored_step
from fastrl.planning.engine.bounds import ROUNDING_FAILURE, WORST_ACCURACY
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.loop import iterate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import GaveUp, Goal, Method, Problem
from fastrl.planning.engine.reductions import Reduction, Shown
from fastrl.planning.engine.segments import Segments
from fastrl.planning.engine.spread import DOMINANT
from fastrl.planning.graph.end_components import EndComponents
from fastrl.planning.graph.quotient import Quotient, first_wanted_pairs, quotient
from fastrl.planning.methods.auto import AutoForSeries
from fastrl.planning.methods.modified_policy_iteration import sweep_while_fast

METHOD = "relative_value_iteration"
TOO_SLOW = "some states take so many steps to reach the others, over 1e13, that float64 cannot hold their bias"

# The chance of stopping, in an anchored step. Each is a power of two, so that 1 less it is exact.
_FIRST_STOPPING = 2.0**-13
_LEAST_STOPPING = 2.0**-46
_STOPPING_FACTOR = 2.0**11  # from one step to the next
_ROUGHNESS = 0.1  # see `Step`; it shrinks by this factor too, after each step that makes no progress
_UNSAFE = 1.5  # times the span; a step that ends above this has been spoilt by rounding
_MOST_IDLE_STEPS = 30
_PENALTY = 1e4  # times the typical best reward, beyond which a loss is taken for a penalty

# It is asked before each anchored step, with the number of steps in a row that failed to halve the span.
# A reason in reply ends the solve.
Objection = Callable[[int], str]


class Gains(NamedTuple):
    lower: Floats  # by component
    upper: Floats
    bias: Floats  # by state
    policy: Ints  # by state, in the operator's coding
    failure: str


def uniform_gain(
    operator: BellmanOperator, budget: Budget, tol: float, start: Floats | None, objection: Objection
) -> Gains:
    """It needs no graph analysis, and closes only if every state has the same gain. The bounds are by state."""
    size = operator.n_states
    problem = GainProblem.of(operator, tol, Reduction(operator), start, Segments(np.array([0, size])), objection)
    found = _solve(problem, budget)
    return found._replace(lower=found.lower.repeat(size), upper=found.upper.repeat(size))


def component_gains(
    operator: ExplicitOperator,
    components: EndComponents,
    budget: Budget,
    tol: float,
    start: Floats | None = None,
    shown: Reduction | None = None,
) -> Gains:
    """All components are solved at once. Outside them, the bias and the policy mean nothing.

    Callbacks and checkpoints see the bias, unless `shown` gives them something else.
    """
    found = _plain_gains(operator, components)
    is_hard = np.isnan(found.lower)
    if not is_hard.any():
        return found
    solved = _iterated_gains(operator, components.only(is_hard, operator.structure.first), budget, tol, start, shown)
    found.lower[is_hard] = solved.lower
    found.upper[is_hard] = solved.upper
    is_solved = np.append(is_hard, False)[components.label]
    bias = np.where(is_solved, solved.bias, 0.0)
    return Gains(found.lower, found.upper, bias, np.where(is_solved, solved.policy, found.policy), solved.failure)


def _plain_gains(operator: ExplicitOperator, components: EndComponents) -> Gains:
    """Of the components whose states all have the same best reward, known exactly. The bounds of the others are NaN."""
    first = operator.structure.first
    is_known = components.inside & (operator.reward_errors.take(np.arange(len(operator.rewards))) == 0)
    rewards = np.where(is_known, operator.rewards, np.where(components.inside, np.nan, -np.inf))
    best = greatest_by_run(rewards, first)
    members = np.flatnonzero(components.label >= 0)
    label = components.label[members]
    gains = np.empty(components.number)
    gains[label] = best[members]
    gains[label[best[members] != gains[label]]] = np.nan
    policy = first_wanted_pairs(operator.pairs, components.inside & (rewards == best[operator.pairs.states]))
    return Gains(gains, gains.copy(), np.zeros(operator.n_states), policy, "")


def _iterated_gains(
    operator: ExplicitOperator,
    components: EndComponents,
    budget: Budget,
    tol: float,
    start: Floats | None,
    shown: Reduction | None,
) -> Gains:
    n_outside = np.count_nonzero(components.label < 0)
    members = np.argsort(components.label, kind="stable")[n_outside:]
    node = np.zeros(operator.n_states, np.int64)
    node[members] = np.arange(len(members))
    inner = quotient(operator, node, components.inside)
    segments = Segments(offsets(np.bincount(components.label[members])).astype(np.intp))
    reduction = shown or _WithinComponents(inner, operator)

    def solve(form: ExplicitOperator, start: Floats | None) -> Gains:
        return _solve(GainProblem.of(form, tol, reduction, start, segments, lambda _: ""), budget)

    found = solve(inner.operator, None if start is None else start[members])
    if found.failure in (ROUNDING_FAILURE, TOO_SLOW):
        found = _with_milder_penalties(inner.operator, found, lambda form: solve(form, None))
    return found._replace(bias=found.bias[node], policy=inner.origin[found.policy][node])


def _with_milder_penalties(
    operator: ExplicitOperator, rough: Gains, solve: Callable[[ExplicitOperator], Gains]
) -> Gains:
    """A huge penalty swamps the bias. A milder one lowers no gain, and raises none if it is paid only in passing."""
    best_rewards = greatest_by_run(operator.rewards, operator.structure.first)
    sizes = np.abs(best_rewards[best_rewards != 0])
    least = -_PENALTY * max(float(sizes.min()) if len(sizes) else 0.0, float(best_rewards.max()))
    errors = operator.reward_errors.take(np.arange(len(operator.rewards)))
    is_penalty = operator.rewards + errors < least
    if least == 0 or not is_penalty.any():
        return rough
    rewards = np.where(is_penalty, least, operator.rewards)
    found = solve(operator.variant(operator.structure, rewards, RewardErrors.of(rewards, errors * ~is_penalty)))
    is_recurrent = recurrent_classes(operator.policy_rows(found.policy)[0]) >= 0
    if is_penalty[found.policy[is_recurrent]].any():
        return rough._replace(upper=np.minimum(rough.upper, found.upper))
    return found


def _solve(problem: GainProblem, budget: Budget) -> Gains:
    last, backup, bounds, failure = iterate(problem, budget)
    assert isinstance(last, GainProblem)
    bias = last.segments.centred(last.coarse_bias + backup.previous)
    found = Gains(bounds.lower, bounds.upper, bias, backup.policy, failure)
    if failure == ROUNDING_FAILURE and last.rebasing:
        return _with_own_upper_bias(found, last, last.rebasing, backup, budget)
    return found


def _with_own_upper_bias(found: Gains, problem: GainProblem, rebasing: Rebasing, last: Backup, budget: Budget) -> Gains:
    """The bias fits the low ends of the rebased rewards, so the widest of them sets the upper bound.

    With a bias that fits the high ends, each counts only as often as it is earned.
    """
    stated, (_, high) = rebasing
    hopeful = replace(
        problem,
        operator=stated.variant(stated.structure, high),
        start=last.previous.copy(),
        policy=last.policy.copy(),
        rebasing=Rebasing(stated, Enclosure(high, high)),
    )
    _, _, bounds, failure = iterate(hopeful, budget)
    upper = np.minimum(found.upper, bounds.upper)
    allowed = max(problem.tol, WORST_ACCURACY) * np.maximum(found.lower, -upper)
    if (upper - found.lower <= np.minimum(allowed, problem.tol * np.abs(upper).max())).all():
        return found._replace(upper=upper, failure="")
    return found._replace(upper=upper, failure=failure if budget.ran_out(failure) else found.failure)


@dataclass
class _ImproveBias:
    """The method. It remembers how far ahead its steps have come to look, in case the problem is rebased."""

    segments: Segments
    shown: Reduction
    objection: Objection
    stopping: float | None = None

    def __call__(self, operator: MeteredOperator, bias: Floats, goal: Goal) -> Iterator[Backup]:
        segments = self.segments
        backup = operator.greedy_backup(bias)
        yield backup
        if self.stopping is None and len(segments.edges) == 2:
            backup, _ = yield from sweep_while_fast(operator, backup, goal)
        self.stopping = self.stopping or _FIRST_STOPPING
        method = Method(METHOD, AutoForSeries())
        idle_steps = 0
        while True:
            reason = self.objection(idle_steps) or TOO_SLOW * (idle_steps > _MOST_IDLE_STEPS)
            if reason:
                raise GaveUp(reason)
            span = segments.span(backup)
            bias = segments.centred(backup.previous)
            step = Step(method, self.stopping, _ROUGHNESS ** (1 + idle_steps), goal.span_tolerance() / 2)
            shown = Shown(self.shown, width=span)
            stepped = anchored_step(operator, bias, segments.middles(backup), step, shown)
            backup = operator.greedy_backup(segments.centred(stepped))

            idle_steps = 0 if segments.span(backup) < span / 2 else idle_steps + 1
            if segments.span(backup) <= _UNSAFE * span or operator.budget.limit_reached(operator.space):
                self.stopping = max(self.stopping / _STOPPING_FACTOR, _LEAST_STOPPING)
            else:
                self.stopping = min(self.stopping * _STOPPING_FACTOR**2, _FIRST_STOPPING)
                backup = operator.greedy_backup(bias)
            yield backup


@dataclass(frozen=True, kw_only=True, eq=False)
class GainProblem(Problem):
    """Its values are a bias, less `coarse_bias`."""

    segments: Segments
    coarse_bias: Floats | float = 0.0
    rebasing: Rebasing | None = None
    has_true_size: bool = False  # whether it was centred again at the floor

    @staticmethod
    def of(
        operator: BellmanOperator,
        tol: float,
        reduction: Reduction,
        start: Floats | None,
        segments: Segments,
        objection: Objection,
    ) -> GainProblem:
        method = Method(METHOD, _ImproveBias(segments, reduction, objection))
        start = None if start is None else segments.centred(start)
        return GainProblem(
            operator=operator, method=method, tol=tol, reduction=reduction, start=start, segments=segments
        )

    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        return GainCertificate(operator, backup, self.tol, self.segments, self.rebasing)

    def reformulated(self, certificate: Certificate, at_floor: bool) -> Problem | None:
        """A long queue's bias is so large that its last bit exceeds the tolerance. Set it aside, and go on from 0."""
        stated = self.operator.explicit
        bias = certificate.backup.previous
        if at_floor and np.abs(bias).min() > DOMINANT * np.ptp(bias) and not self.has_true_size:
            # Sweeps have carried the bias to a level that means nothing, and that sets the floor.
            return replace(
                self, start=self.segments.centred(bias), policy=certificate.backup.policy, has_true_size=True
            )
        if not at_floor or stated is None or self.rebasing or certificate.is_narrow(certificate.sharp_bounds()):
            return None
        rewards = enclose_residuals(stated, bias)
        reduction = Shown(self.reduction, bias)
        assert isinstance(self.method.run, _ImproveBias)
        return replace(
            self,
            operator=stated.variant(stated.structure, rewards.low),
            method=Method(METHOD, replace(self.method.run, shown=reduction)),
            reduction=reduction,
            start=None,
            policy=certificate.backup.policy,
            must_be_decisive=False,  # the coarse bias is as good for choosing actions as float64 allows
            coarse_bias=bias,
            rebasing=Rebasing(stated, rewards),
        )


class _WithinComponents(Reduction):
    def __init__(self, inner: Quotient, outer: ExplicitOperator) -> None:
        super().__init__(inner.operator)
        self._inner = inner
        self._outer = outer

    def expand_values(self, values: Floats) -> Floats:
        return values[self._inner.node]

    def expand_policy(self, policy: Ints) -> Ints:
        """A state outside the components has no choice yet, and shows its first action."""
        chosen = self._inner.origin[policy]
        pairs = self._outer.first_policy()
        pairs[self._outer.pairs.states[chosen]] = chosen
        return self._outer.action_ids(pairs)
