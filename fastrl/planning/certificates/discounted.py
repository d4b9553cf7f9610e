"""The proof for discounted models.

For any v, with d = Tv - v and π greedy for v (MacQueen, Porteus):

    Tv + γ/(1-γ) min d  ≤  v^π  ≤  v*  ≤  Tv + γ/(1-γ) max d

So one greedy backup and one rounding allowance bound every state. That nearly always meets the
tolerance. Where values differ so much in size that it cannot, sharper bounds by state take over.

The proof needs only that T is monotone, and that T(v + c) = Tv + γc for a constant c.
"""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.linalg.chain_solver import ChainSolver, Equations
from fastrl.linalg.components import greatest_reachable
from fastrl.linalg.csr import Rows
from fastrl.linalg.rounding import round_down, round_up
from fastrl.models.operator import BellmanOperator, ExplicitOperator, PolicyOperator
from fastrl.planning.certificates.residuals import enclose_residuals, greatest_by_run
from fastrl.planning.engine.bounds import Bounds, width_suffices
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.reductions import Shift
from fastrl.planning.graph.successors import policy_successors, successors

_TIGHTENING_WORK = 1e9  # nanoseconds that tightening may take, if the solve itself took less
_CALL_WORK = 1e5  # nanoseconds that one of its sweeps takes, however small the model
_TIGHTENING_HORIZONS = 80  # by when the error that it started from has shrunk by e^80
_SWEEPS_PER_LOOK = 8
_MARGINS = 2  # times the rounding
_MOST_ROUNDS = 4
_ALIKE = 4  # the factor within which values have much the same rounding


def macqueen_offsets(
    least: float, greatest: float, magnitude: float, allowance: float, discount: float
) -> tuple[float, float, float, float]:
    """What to add to Tv for the lower bound, the upper bound and the estimate, and then the width."""
    horizon = discount / (1 - discount)
    below = horizon * (least - allowance) - allowance
    above = horizon * (greatest + allowance) + allowance
    slack = 8 * UNIT * (magnitude + max(abs(below), abs(above)))  # for this arithmetic, and the additions
    # The estimate is the middle. But values that lie within the bounds stay put, so an ending is worth exactly 0.
    offset = 0.0 if below - slack <= 0 <= above + slack else (below + above) / 2
    return below - slack, above + slack, offset, above - below + 3 * slack


class DiscountedCertificate(Certificate):
    """The tolerance applies to the model's values, which lie `shift.level` above the operator's."""

    width: float

    def __init__(self, operator: MeteredOperator, backup: Backup, tol: float, shift: Shift) -> None:
        super().__init__(operator, backup, tol)
        self.shift = shift
        self.resolution = UNIT * abs(shift.constant)
        self._typical_size: float | None = None

        least, greatest, magnitude, _ = backup.residual
        offsets = macqueen_offsets(least, greatest, magnitude, self.allowance, operator.discount)
        self.below, self.above, self.offset, self.width = offsets

    def bounds(self) -> Bounds:
        self.operator.release()  # only a solve that is ending asks
        candidate = self.operator.space.fetch(self.backup.values)
        size = len(candidate)
        bounds = Bounds(np.empty(size), np.empty(size), np.empty(size), self.width)

        def fill(start: int, stop: int) -> None:
            np.add(candidate[start:stop], self.offset, out=bounds.values[start:stop])
            np.add(candidate[start:stop], self.below, out=bounds.lower[start:stop])
            np.add(candidate[start:stop], self.above, out=bounds.upper[start:stop])

        self.operator.base.team.map(fill, size, 3.0 * size)
        return bounds

    def is_promising(self) -> bool:
        largest = self.backup.residual.magnitude + abs(self.offset + self.shift.level)
        return self.shift.expand_width(self.width) <= self.tol * largest

    def meets_tolerance(self) -> bool:
        offset = self.offset + self.shift.level
        width = self.shift.expand_width(self.width)
        return width_suffices(self.operator.base, self.backup.values, offset, width, self.tol)

    def is_narrow(self, bounds: Bounds) -> bool:
        return super().is_narrow(self.shift.expand_bounds(bounds))

    def error_tolerance(self) -> float:
        if self._typical_size is None:
            sizes = np.abs(self.operator.space.sample(self.backup.values) + (self.offset + self.shift.level))
            middle = len(sizes) // 2
            sizes.partition(middle)
            self._typical_size = float(sizes[middle])
        return self.tol * self._typical_size

    def span_tolerance(self, at_floor: bool) -> float:
        discount = self.operator.discount
        span = self.error_tolerance() * (1 - discount) / max(discount, 0.01)
        if at_floor:  # only the small values are left to settle, and rounding is small for them
            return span
        return max(span - 2 * self.allowance, self.allowance / 4)

    def lower_offset(self) -> float:
        return self.below

    def sharp_bounds(self) -> Bounds:
        operator = self.operator
        values = self.backup.values
        bounds = Bounds(values + self.offset, values + self.below, values + self.above, self.width)
        if operator.explicit is None and operator.base.policy_row_length:
            return bounds.narrowed(operator.space, *bounds_by_margins(operator, values, self.backup.policy))
        if operator.explicit is None:
            return bounds
        operator.charge(operator.n_states)
        return bounds.narrowed(operator.space, *bounds_by_reach(operator.explicit, values, self.backup.policy))

    def is_settled(self) -> bool:
        """Whether no state still moves by more than the tolerance, or its own rounding, can notice."""
        operator = self.operator
        sizes = abs(self.backup.values + self.shift.level)
        if _ALIKE * operator.space.least(sizes) > operator.space.largest(sizes):  # then all are on the floor together
            return True
        noticeable = self.error_tolerance() * (1 - operator.discount) / 4
        noise = operator.rounding.relative * abs(self.backup.values)
        return operator.space.sum((abs(self.residuals()) > noticeable + noise).sum()) == 0

    def tightened(self, bounds: Bounds) -> Bounds:
        """Back up the bounds themselves, for as long as they shrink."""
        operator = self.operator
        space = operator.space
        affordable = _TIGHTENING_WORK / (operator.base.work + _CALL_WORK)
        affordable = max(affordable, operator.budget.backups / operator.n_states)
        useful = _TIGHTENING_HORIZONS / (1 - operator.discount)
        slowest_rate = 1 - (1 - operator.discount) / 8  # an eighth of what the discount alone would give
        policy_operator = operator.policy_operator(self.backup.policy)
        for sweep in range(int(min(useful, affordable))):
            earlier = bounds
            lower, upper = back_up_bounds(operator.base, policy_operator, bounds.lower, bounds.upper)
            operator.charge(2 * operator.n_states)
            bounds = bounds.narrowed(space, lower, upper)
            if sweep % _SWEEPS_PER_LOOK == 0:
                is_shrinking = bounds.upper - bounds.lower < slowest_rate * (earlier.upper - earlier.lower)
                if self.is_narrow(bounds) or not space.sum(is_shrinking.sum()) or operator.expired():
                    break
        return bounds

    def is_acceptable(self, bounds: Bounds) -> bool:
        return super().is_acceptable(self.shift.expand_bounds(bounds))


def back_up_bounds(
    operator: BellmanOperator, policy_operator: PolicyOperator, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """A backup of `lower` under a policy and a greedy one of `upper`, each state rounded outwards by its own size."""
    space = operator.space
    margin = operator.rounding.margin
    out = space.zeros()
    policy_operator(lower - margin(lower, space), out)
    lower = out - margin(out, space)
    operator.greedy_backup(upper + margin(upper, space), out, operator.first_policy())
    return lower, out + margin(out, space)


def bounds_by_margins(operator: MeteredOperator, values: Floats, policy: Ints) -> tuple[Floats, Floats]:
    """It needs only one policy's rows at a time. A bound is infinite where none is found.

    Any u with Tu ≤ u is an upper bound, and any l that the policy's backup does not lower is a lower one.
    They are sought by policy iteration, with each state's reward moved by a little more than its own rounding.
    """
    base = operator.base
    solver = ChainSolver(operator.expired)
    own_margins = base.rounding.margin(values, operator.space)

    def moved(bound: Floats, backed_up: Floats, chosen: Ints, side: float) -> Floats:
        rows, _ = base.policy_rows(chosen)
        margins = _MARGINS * (own_margins + rows.to_scipy(len(values)) @ own_margins)
        step = np.zeros(len(values))
        equations = Equations.of(rows, backed_up - bound + side * margins, base.discount)
        operator.charge(solver.solve(equations, step, margins / 16))
        return bound + step

    lower = upper = values
    greedy = policy.copy()
    out = np.empty(len(values))
    policy_operator = operator.policy_operator(policy)
    for _ in range(_MOST_ROUNDS):
        policy_operator(lower, out)
        lower = moved(lower, out, policy, -1)
        base.greedy_backup(upper, out, greedy)
        upper = moved(upper, out, greedy, 1)
        raised, lowered = back_up_bounds(base, policy_operator, lower, upper)
        operator.charge(4 * len(values))
        if ((raised >= lower) & (lowered <= upper)).all():
            return lower, upper
    return np.full(len(values), -np.inf), np.full(len(values), np.inf)


def bounds_by_reach(operator: ExplicitOperator, values: Floats, policy: Ints) -> tuple[Floats, Floats]:
    """MacQueen's bounds, with each state answering only for the states that it can reach.

    The lower bound follows the policy. The upper follows every pair that is not proved to be suboptimal.
    """
    pairs = operator.pairs
    horizon = operator.discount / (1 - operator.discount)
    low, high = enclose_residuals(operator, values)

    def greatest_total(residuals: Floats, graph: Rows) -> Floats:
        return round_up(residuals + round_up(horizon * greatest_reachable(graph, residuals)))

    below = -greatest_total(-low[policy], policy_successors(pairs, policy))
    may_be_optimal = round_up(high + round_up(horizon * high.max())) >= below[pairs.states]
    may_be_optimal[policy] = True
    above = greatest_total(greatest_by_run(high, pairs.first), successors(pairs, may_be_optimal))
    return round_down(values + below), round_up(values + above)
