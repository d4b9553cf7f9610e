"""Policy evaluation: moving the values towards the solution of v = r + discount * P v.

No one solver suits every chain. Each has a price, in sweeps for each digit that it gains: at first a
hopeful guess, and then what it last cost. The cheapest is used, so a dearer one is tried only when
those before it have proved slow, and is dropped again if it does no better.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.linalg.chain_solver import ChainSolver, Equations
from fastrl.linalg.csr import ALL
from fastrl.linalg.krylov import bicgstab
from fastrl.linalg.space import SAMPLE_SIZE
from fastrl.linalg.splitting import SplitSolver
from fastrl.models.structure import DenseStructure, Pairs
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.graph.backward_order import backward_order
from fastrl.planning.graph.reachability import make_proper
from fastrl.planning.methods.anderson import accelerated_sweeps
from fastrl.planning.methods.sweeps import SWEEPS_PER_SOLVE, sweep

_PLAIN_SWEEPS = 20  # left, up to which nothing else pays where there are rows
_ATTEMPTS = 4  # at one policy
_MANY_DIGITS = 5  # which take longer than looking for small components, whatever the solver
_SHORT_ROW = 4  # entries; chains with longer rows seldom have small components
_NEARBY = 16  # in state numbers
_FEW_LARGE = 0.1  # the share of the states in large components, below which elimination is likely to be cheapest
_PATIENCE = 2  # times the next solver's price, that one may spend before it gives way
_LONG_SOLVE = 800  # sweeps, after which the dearest solver is tried whatever its price
_FORGETTING = 0.8  # on the price of sweeps while they are not used: one bad policy says little, and a try is cheap
_LEAST_GAIN = 0.1  # digits that a solver is credited with, so that a failure is dear but not for ever
_ITERATIVE_ACCURACY = 8 * UNIT  # of the largest value; only elimination resolves small values beyond that
_MAX_KRYLOV_STEPS = 10 * SWEEPS_PER_SOLVE

# Costs in sweeps, as measured on queues of 10,000 to 250,000 states. Only the sweeps run on threads.
_SPLIT_COST = 8
_SPLIT_PRODUCT_COST = 3
_COMPONENTS_COST = 15
_ILU_PRODUCT_COST = 2.5
_DIFFERENCE_PRODUCT_COST = 2
_LISTING_COST = 15  # for each entry in a row of a policy that has to be listed first


class _Attempt(NamedTuple):
    values: Floats
    span: float  # of their residual, as far as the solver knows; 0 if no other solver could do better
    cost: float  # in sweeps


@dataclass
class _Solver:
    run: Callable[[MeteredOperator, Backup, float, float], _Attempt]  # of the tolerance, and the sweeps allowed
    price: float
    margin: float = 1.0  # on a rough tolerance: after a dear set-up, a little more accuracy is cheap


class Evaluator:
    """Evaluates one policy after another.

    At discount 1 the last state is the sink, and a policy that cannot reach it has no finite values.
    It is made proper first, and that becomes the operator's policy in use.
    """

    def __init__(self, operator: MeteredOperator, earlier: Evaluator | None = None) -> None:
        """The solvers start at the prices that they had for an `earlier` operator of the same model."""
        self._operator = operator
        self._spent: float = earlier._spent if earlier else 0.0  # in sweeps
        self._sweeps_are_slow = False
        self._components = _ByComponents(operator)
        self._dear_attempts = 0
        self._has_rows = bool(operator.explicit or operator.base.policy_row_length)
        self._solvers = [_Solver(_by_acceleration, price=0)]
        if operator.explicit is None:
            self._solvers.append(_Solver(_by_differences, price=200))
            if operator.base.policy_row_length:
                self._solvers.append(_Solver(self._components, _LISTING_COST * operator.base.policy_row_length, 10))
        else:
            self._solvers.append(_Solver(_BySplitting(), price=20, margin=3))
            self._solvers.append(_Solver(self._components, price=200, margin=10))
        for solver, known in zip(self._solvers, earlier._solvers if earlier else (), strict=False):
            solver.price = known.price

    def evaluate(self, backup: Backup, tolerance: float) -> Floats:
        """Values whose residual under the backup's policy has a span of about `tolerance`. It overwrites the backup."""
        operator = self._operator
        if not self._sweeps_are_slow:
            self._components.make_proper()
            has_cheap_solvers = operator.explicit and not self._needs_elimination(backup, tolerance)
            patience = _PLAIN_SWEEPS if has_cheap_solvers else SWEEPS_PER_SOLVE
            backup, _ = sweep(operator, backup, tolerance, 2 * SWEEPS_PER_SOLVE, patience)
            self._sweeps_are_slow = backup.residual.span > tolerance
        for _ in range(_ATTEMPTS):
            if backup.residual.span <= tolerance or operator.expired():
                break
            attempt = self._attempt(backup, tolerance, is_rough=False)
            if attempt.span <= tolerance:
                return attempt.values
            backup = operator.apply(operator.policy_operator(operator.policy), attempt.values)
        return backup.values

    def approach(self, backup: Backup, tolerance: float) -> Floats:
        """As `evaluate`, with one attempt. If that falls short, the next policy may well be easier."""
        operator = self._operator
        span = backup.residual.span
        attempt = self._attempt(backup, tolerance, is_rough=True)
        if attempt.span <= max(tolerance, span / 2):
            return attempt.values
        # Values that hardly moved would bring the same policy back. Plain sweeps always move them on.
        first = operator.apply(operator.policy_operator(operator.policy), attempt.values)
        return sweep(operator, first, tolerance, min(attempt.cost, SWEEPS_PER_SOLVE)).backup.values

    def _needs_elimination(self, backup: Backup, tolerance: float) -> bool:
        return self._operator.discount == 1 or tolerance < _ITERATIVE_ACCURACY * backup.residual.magnitude

    def _attempt(self, backup: Backup, tolerance: float, is_rough: bool) -> _Attempt:
        operator = self._operator
        if self._has_rows and self._needs_elimination(backup, tolerance):
            return self._components(operator, backup, tolerance / 10 if is_rough else tolerance, math.inf)
        span = backup.residual.span
        if span <= tolerance:
            return _Attempt(backup.values, span, 0.0)
        if not operator.space.has_spare_room:
            last, _ = sweep(operator, backup, tolerance, SWEEPS_PER_SOLVE)
            return _Attempt(last.values, last.residual.span, SWEEPS_PER_SOLVE)
        self._look_for_small_components(_digits(span, tolerance))
        solver, next_best, *_ = sorted(self._solvers, key=lambda solver: solver.price)
        aim = tolerance / solver.margin if is_rough else tolerance
        digits = max(_digits(span, aim), 1.0)
        attempt = solver.run(operator, backup, aim, _PATIENCE * next_best.price * digits)
        if self._spent < _LONG_SOLVE <= self._spent + attempt.cost and solver is not self._solvers[-1]:
            self._solvers[-1].price = min(self._solvers[-1].price, solver.price / 2)  # it is worth one try
        self._spent += attempt.cost
        if solver is not self._solvers[0]:
            self._solvers[0].price *= _FORGETTING
        if attempt.span <= aim:
            solver.price = (solver.price + attempt.cost / digits) / 2
        else:
            gained = max(_digits(span, attempt.span), _LEAST_GAIN)
            solver.price = max(attempt.cost / gained, _PATIENCE * next_best.price)
        return attempt

    def _look_for_small_components(self, digits: float) -> None:
        """They make elimination cheap. Looking costs a few sweeps, so it is done ever less often."""
        cheapest = min(self._solvers, key=lambda solver: solver.price)
        if self._operator.explicit is None or cheapest.run is self._components:
            return
        has_short_rows = self._operator.rows.structure.facts.longest <= _SHORT_ROW
        if cheapest.price < _COMPONENTS_COST and not (digits >= _MANY_DIGITS and has_short_rows):
            return
        self._dear_attempts += 1
        if self._dear_attempts.bit_count() == 1:
            large_share = self._components.equations().share_in_large_components()
            if large_share < _FEW_LARGE:
                self._solvers[-1].price = 0.0


def _neighbours_are_alike(pairs: Pairs) -> bool:
    """Whether consecutive states mostly lead to nearby ones, as on a grid. Only then does their order help a sweep."""
    n_states = len(pairs.first) - 1
    states = np.arange(0, n_states - 1, n_states // SAMPLE_SIZE | 1)
    here, next_door = (
        pairs.rows.columns[pairs.rows.starts[pairs.rows_of(pairs.first[chosen])]].astype(np.int64)
        for chosen in (states, states + 1)
    )
    return bool(2 * np.count_nonzero(np.abs(next_door - here) <= _NEARBY) >= len(states))


def _digits(span: float, smaller_span: float) -> float:
    return math.log10(span) - math.log10(max(smaller_span, UNIT * span))


def _by_acceleration(operator: MeteredOperator, backup: Backup, tolerance: float, patience: float) -> _Attempt:
    start = backup.values.copy()
    backups_before = operator.budget.backups
    last = accelerated_sweeps(operator, backup.values, tolerance, min(patience, _MAX_KRYLOV_STEPS))
    sweeps = (operator.budget.backups - backups_before) / operator.n_states
    if last.residual.span < backup.residual.span:
        return _Attempt(last.values, last.residual.span, sweeps)
    return _Attempt(start, backup.residual.span, sweeps)


class _BySplitting:
    def __init__(self) -> None:
        self._solver: SplitSolver | None = None

    def __call__(self, operator: MeteredOperator, backup: Backup, tolerance: float, patience: float) -> _Attempt:
        if self._solver is None:
            structure = operator.rows.structure
            order: Ints = ALL
            is_ordered = isinstance(structure, DenseStructure) or _neighbours_are_alike(structure.pairs)
            if not is_ordered:  # then go by layers, as in reverse Cuthill-McKee
                order = backward_order(structure, backup.values).order[::-1].copy()
            self._solver = SplitSolver(operator.n_states, operator.expired, order)
        rows, _ = operator.rows.policy_rows(operator.policy)
        residual = backup.residual
        correction = self._solver.solve(
            rows,
            operator.discount,
            backup.values - backup.previous - residual.least,
            reduction=tolerance / residual.span,
            max_products=int(min(patience / _SPLIT_PRODUCT_COST, _MAX_KRYLOV_STEPS)),
        )
        operator.charge(correction.products * operator.n_states)
        values = backup.previous
        values += correction.step
        cost = _SPLIT_COST + _SPLIT_PRODUCT_COST * correction.products
        return _Attempt(values, correction.reduction * residual.span, cost)


class _ByComponents:
    def __init__(self, operator: MeteredOperator) -> None:
        self._operator = operator
        self._solver = ChainSolver(operator.expired)
        self._known_proper: Ints = np.empty(0, np.uint32)

    def __call__(self, operator: MeteredOperator, backup: Backup, tolerance: float, patience: float) -> _Attempt:
        equations = self.equations()
        if operator.discount == 1 and equations.closed_classes() > 1:
            self.make_proper()
            equations = self.equations()
        most_backups = operator.n_states * patience / _ILU_PRODUCT_COST
        backups = self._solver.solve(equations, backup.values, tolerance / 2, most_backups)
        operator.charge(backups)
        products = backups / operator.n_states - 1
        span = backup.residual.span if backups > most_backups else 0.0
        length = operator.base.policy_row_length  # such a model's own sweeps cost little more for longer rows
        cost = _LISTING_COST * length + (_COMPONENTS_COST + _ILU_PRODUCT_COST * products) * max(length, 1)
        return _Attempt(backup.values, span, cost)

    def equations(self) -> Equations:
        rows, rewards = self._operator.base.policy_rows(self._operator.policy)
        return Equations.of(rows, rewards, self._operator.discount)

    def make_proper(self) -> None:
        operator = self._operator
        if operator.discount == 1 and not np.array_equal(operator.policy, self._known_proper):
            operator.adopt(make_proper(operator.rows.structure, operator.policy))
            self._known_proper = operator.policy.copy()


def _by_differences(operator: MeteredOperator, backup: Backup, tolerance: float, patience: float) -> _Attempt:
    """BiCGStab. With no matrix to factor, differences of backups give the product with I - discount * P."""
    space = operator.space
    backups_before = operator.budget.backups
    policy_operator = operator.policy_operator(operator.policy)
    backup = operator.apply(policy_operator, backup.values)
    start = backup.previous
    size = max(space.largest(start), space.largest(backup.values))

    def multiply(vector: Floats) -> Floats:
        scale = size / max(space.largest(vector), 1e-200)  # as large as the values, or it would drown in them
        moved = space.zeros()
        policy_operator(start + scale * vector, moved)
        operator.charge(operator.n_states)
        return vector - (moved - backup.values) / scale

    attainable = max(tolerance / 2, operator.rounding.allowance(size) / 16)  # the allowance is a worst case
    step, error = bicgstab(
        multiply,
        backup.values - start,
        space,
        tolerance=attainable,
        max_steps=_MAX_KRYLOV_STEPS,
        expired=operator.expired,
    )
    start += step
    span = 0.0
    if error > attainable:  # it stalled, and sweeps cannot
        last, _ = sweep(operator, operator.apply(policy_operator, start), tolerance, SWEEPS_PER_SOLVE)
        start = last.values
        span = last.residual.span
    products = (operator.budget.backups - backups_before) / operator.n_states
    return _Attempt(start, span, _DIFFERENCE_PRODUCT_COST * products)


def evaluate_from(operator: MeteredOperator, start: Floats, accuracy: float) -> Floats:
    """The values of the policy in use, to an `accuracy` that is relative to the residual of `start`."""
    first = operator.apply(operator.policy_operator(operator.policy), start)
    scale = max(abs(first.residual.least), abs(first.residual.greatest))
    values = Evaluator(operator).evaluate(first, accuracy * scale)
    _, values, _, residual = operator.apply(operator.policy_operator(operator.policy), values)
    if operator.discount < 1:  # a small span leaves the level open; take the middle of MacQueen's bounds
        values += operator.discount / (1 - operator.discount) * (residual.least + residual.greatest) / 2
    return values
