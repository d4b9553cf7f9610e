"""Discounted reward: the greatest expected sum of discount^t × reward."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.planning.certificates.discounted import DiscountedCertificate
from fastrl.planning.criteria.answers import conclude
from fastrl.planning.criteria.operators import listed_for, listing_may_help
from fastrl.planning.criteria.starts import from_users_start
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.loop import iterate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Method, Problem
from fastrl.planning.engine.reductions import Shift
from fastrl.planning.engine.spread import DOMINANT
from fastrl.planning.solution import Solution

OperatorOf = Callable[[Model], BellmanOperator]


def solve_discounted(budget: Budget, method: Method, operator_of: OperatorOf, form: Model | None = None) -> Solution:
    """The fixed point of an operator of the budget's model, or of another `form` of it, with proved bounds.

    `operator_of(form)` may be asked for other forms of the model too: with its transitions listed,
    or with a constant taken off its rewards.
    """
    form = form or budget.model
    budget.settings.refuse_must_end(f"discount {form.discount:g}")
    if method.needs_rows:
        form = listed_for(method.name, form, budget.settings)
    problem = DiscountedProblem.of(form, operator_of, method, budget.settings.tol)
    outcome = iterate(from_users_start(problem, budget), budget)
    if listing_may_help(form, budget.settings, outcome.failure):
        start = outcome.problem.reduction.expand_values(outcome.backup.values)
        problem = DiscountedProblem.of(form.to_sparse(), operator_of, method, budget.settings.tol)
        outcome = iterate(replace(problem, start=start), budget)
    return conclude(outcome, budget)


@dataclass(frozen=True, kw_only=True, eq=False)
class DiscountedProblem(Problem):
    reduction: Shift
    form: Model
    operator_of: OperatorOf
    has_true_size: bool = False  # whether the values were moved to the middle of their bounds

    @classmethod
    def of(cls, form: Model, operator_of: OperatorOf, method: Method, tol: float) -> Self:
        operator = operator_of(form)
        return cls(
            operator=operator, method=method, tol=tol, reduction=Shift(operator), form=form, operator_of=operator_of
        )

    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        return DiscountedCertificate(operator, backup, self.tol, self.reduction)

    def reformulated(self, certificate: Certificate, at_floor: bool) -> Problem | None:
        assert isinstance(certificate, DiscountedCertificate)
        _, values, policy, _ = certificate.backup
        level = self._level_to_remove(certificate)
        if level:
            return self._centred(level, values, policy)
        if at_floor and certificate.offset and not self.has_true_size:
            # Only the span has had to converge. But rounding is relative to the values, so their level matters now.
            return replace(self, start=values + certificate.offset, policy=policy, has_true_size=True)
        return None

    def _level_to_remove(self, certificate: DiscountedCertificate) -> float:
        """What the values have in common, if it is so large that its rounding hides their differences; else 0."""
        if self.reduction.level or self.form.pair_discounts is not None:
            return 0.0
        spread = certificate.spread._replace(median=certificate.spread.median + certificate.offset)
        is_known = abs(spread.median) >= DOMINANT * certificate.width
        return spread.median if is_known and spread.needs_centring(self.operator.rounding, self.tol) else 0.0

    def _centred(self, level: float, values: Floats, policy: Ints) -> DiscountedProblem:
        constant = (1 - self.operator.discount) * level
        operator = self.operator_of(self.form.less_constant(constant))
        # The values may still lack part of their level, so they are centred on what they have.
        start = values - float(np.median(operator.space.sample(values)))
        shift = Shift(operator, constant)
        return replace(self, operator=operator, reduction=shift, start=start, policy=policy, has_true_size=False)
