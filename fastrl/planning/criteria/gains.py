"""The optimal gain where it is the same from every state: in an end component, or in a model that communicates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, offsets
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator, ExplicitOperator
from fastrl.planning.certificates.average import GainCertificate, Rebasing
from fastrl.planning.certificates.residuals import enclose_residuals
from fastrl.planning.criteria.operators import can_list
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.loop import Outcome, iterate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import GaveUp, Goal, Method, Problem
from fastrl.planning.engine.reductions import Reduction
from fastrl.planning.graph.end_components import EndComponents
from fastrl.planning.graph.quotient import Quotient, quotient
from fastrl.planning.methods.relative_values import Segments, improve_bias

METHOD = "relative_value_iteration"
NEEDS_LISTING = "sweeps are slow on this model, which is small enough to list"
_UNEVEN = "the gain seems to differ from state to state, which needs the transitions listed; pass model.to_sparse()"
# Sweeps count as slow after this many iterations, plus enough to cross the model's grid a few times.
_SLOW_ITERATIONS = 200
_CROSSINGS = 4
_STILL = 1e-6  # of the span; residuals that move less while the iterations double have converged


class Gains(NamedTuple):
    lower: Floats  # by component
    upper: Floats
    bias: Floats  # by state
    policy: Ints  # by state, in the operator's coding
    failure: str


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
    n_outside = np.count_nonzero(components.label < 0)
    members = np.argsort(components.label, kind="stable")[n_outside:]
    node = np.zeros(operator.n_states, np.int64)
    node[members] = np.arange(len(members))
    inner = quotient(operator, node, components.inside)
    segments = Segments(offsets(np.bincount(components.label[members])).astype(np.intp))
    problem = GainProblem(
        operator=inner.operator,
        method=Method(METHOD, partial(improve_bias, segments=segments)),
        tol=tol,
        reduction=shown or _WithinComponents(inner, operator),
        start=None if start is None else start[members],
        segments=segments,
    )
    found = _gains(iterate(problem, budget))
    return found._replace(bias=found.bias[node], policy=inner.origin[found.policy][node])


def uniform_gain(model: Model, operator: BellmanOperator, budget: Budget, start: Floats | None) -> Gains:
    """For a model whose transitions are not listed, so that its components are unknown."""
    segments = Segments(np.array([0, operator.n_states]))

    def sweep_until_slow(metered: MeteredOperator, bias: Floats, goal: Goal) -> Iterator[Backup]:
        backups = improve_bias(metered, bias, goal, segments)
        return backups if metered.explicit else _until_slow(backups, model)

    problem = GainProblem(
        operator=operator,
        method=Method(METHOD, sweep_until_slow),
        tol=budget.settings.tol,
        reduction=Reduction(operator),
        start=None if start is None else start.copy(),
        segments=segments,
    )
    return _gains(iterate(problem, budget))


def _until_slow(backups: Iterator[Backup], model: Model) -> Iterator[Backup]:
    """Give up when listing the model would be faster, or when its residuals converge to different gains."""
    due = _SLOW_ITERATIONS + _CROSSINGS * sum(getattr(model, "shape", ()))
    earlier: Floats | float = 0.0
    for iteration, backup in enumerate(backups, 1):
        yield backup
        if iteration < due:
            continue
        if can_list(model):
            raise GaveUp(NEEDS_LISTING)
        residuals = backup.values - backup.previous
        if np.abs(residuals - earlier).max() <= _STILL * backup.residual.span:
            raise GaveUp(_UNEVEN)
        earlier = residuals
        due *= 2


def _gains(outcome: Outcome) -> Gains:
    problem = outcome.problem
    assert isinstance(problem, GainProblem)
    bias = problem.segments.centred(problem.coarse_bias + outcome.backup.previous)
    return Gains(outcome.bounds.lower, outcome.bounds.upper, bias, outcome.backup.policy, outcome.failure)


@dataclass(frozen=True, kw_only=True, eq=False)
class GainProblem(Problem):
    """Its values are a bias, less `coarse_bias`."""

    segments: Segments
    coarse_bias: Floats | float = 0.0
    rebasing: Rebasing | None = None

    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        return GainCertificate(operator, backup, self.tol, self.segments, self.rebasing)

    def reformulated(self, certificate: Certificate, at_floor: bool) -> Problem | None:
        """A long queue's bias is so large that its last bit exceeds the tolerance. Set it aside, and go on from 0."""
        stated = self.operator.explicit
        if not at_floor or stated is None or self.rebasing or certificate.is_narrow(certificate.sharp_bounds()):
            return None
        coarse_bias = certificate.backup.previous
        rewards = enclose_residuals(stated, coarse_bias)
        sweeps_are_slow = certificate.operator.budget.method != METHOD
        return replace(
            self,
            operator=stated.variant(stated.structure, rewards.low),
            method=Method(METHOD, partial(improve_bias, segments=self.segments, sweeps_are_slow=sweeps_are_slow)),
            reduction=_Rebased(self.reduction, coarse_bias),
            start=None,
            policy=certificate.backup.policy,
            must_be_decisive=False,  # the coarse bias is as good for choosing actions as float64 allows
            coarse_bias=coarse_bias,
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


class _Rebased(Reduction):
    def __init__(self, before: Reduction, coarse_bias: Floats) -> None:
        super().__init__(before.operator)
        self._before = before
        self._coarse_bias = coarse_bias

    def expand_values(self, values: Floats) -> Floats:
        return self._before.expand_values(self._coarse_bias + values)

    def expand_policy(self, policy: Ints) -> Ints:
        return self._before.expand_policy(policy)

    def expand_width(self, width: float) -> float:
        return self._before.expand_width(width)
