"""A safe step towards the optimal bias: a discounted problem that falls back on the bias so far.

Let the process stop with a small chance ε at each step, and then be paid the old bias h. Its values are

    u = max over a of  r - g + ε h + (1 - ε) P u

That is value iteration from h for a random number of steps, 1/ε on average. Like value iteration it cannot
widen the range of Th - h, and repeating it converges, whatever chains the policies make on the way. Unlike
value iteration it takes only as long as a discounted solve. It is the proximal point method, and it becomes
Howard's iteration as ε goes to 0.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.models.operator import BellmanOperator
from fastrl.planning.certificates.discounted import DiscountedCertificate
from fastrl.planning.engine.bounds import Bounds
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.loop import iterate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.payments import PaidOperator
from fastrl.planning.engine.problem import Method, Problem
from fastrl.planning.engine.reductions import Reduction, Shift


@dataclass(frozen=True)
class Step:
    method: Method
    stopping: float  # ε
    roughness: float  # the residual that is left, as a share of what stopping itself leaves in Th - h
    least_span: float  # that is ever asked for


def anchored_step(
    operator: MeteredOperator, bias: Floats, gains: Floats | float, step: Step, shown: Reduction
) -> Floats:
    """The new bias, given a guess at the gain of each state. The operator's policy in use is improved too."""
    discount = 1 - step.stopping
    anchor = bias / discount  # u is the bias over the discount
    payments = (1 - discount) * anchor - gains
    explicit = operator.explicit
    anchored: BellmanOperator
    if explicit:
        rewards = explicit.rewards + payments.repeat(np.diff(explicit.structure.first))
        anchored = explicit.discounted(rewards, discount)
    else:
        anchored = PaidOperator(operator.base, payments, discount)
    problem = _AnchoredProblem(
        operator=anchored,
        method=step.method,
        tol=0.0,
        reduction=shown,
        start=anchor.copy(),
        policy=operator.policy.copy(),
        must_be_decisive=False,
        anchor=anchor,
        step=step,
    )
    last = iterate(problem, operator.budget).backup
    operator.adopt(last.policy)
    return discount * last.values


@dataclass(frozen=True, kw_only=True, eq=False)
class _AnchoredProblem(Problem):
    anchor: Floats
    step: Step

    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        moved = float(np.ptp(backup.values - self.anchor))
        target = max(self.step.roughness * self.step.stopping * moved, self.step.least_span)
        return _CloseEnough(operator, backup, target)


class _CloseEnough(DiscountedCertificate):
    """It proves nothing that is used, and only says when the step is done."""

    def __init__(self, operator: MeteredOperator, backup: Backup, target: float) -> None:
        super().__init__(operator, backup, 0.0, Shift(operator.base))
        self._target = max(target, self.allowance / 4)

    def is_promising(self) -> bool:
        return self.span <= self._target

    def meets_tolerance(self) -> bool:
        return True

    def error_tolerance(self) -> float:
        return self._target

    def span_tolerance(self, at_floor: bool) -> float:
        return self._target

    def bounds(self) -> Bounds:
        values = self.backup.values
        return Bounds(values, values, values, self.width)

    def sharp_bounds(self) -> Bounds:
        return self.bounds()

    def is_narrow(self, bounds: Bounds) -> bool:
        return True  # on the rounding floor, which is as close as it gets
