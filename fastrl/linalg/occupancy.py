"""Where a Markov chain spends its time, with a proved bound on the L1 error.

There are two proofs. An iterative solution x leaves a residual ρ in its balance equations, which acts
as mass put in the wrong place: the error is at most Σ |ρ(s)| × how long mass from s stays. That is
too wide where the chain mixes very slowly. Elimination without subtraction (Grassmann, Taksar and
Heyman) does not care about mixing: each rounding changes one row by a relative ε, and by the Markov
chain tree theorem that changes every probability by a relative 2ε at most (O'Cinneide).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.core.threads import interruptible
from fastrl.linalg.banding import Banding, banding
from fastrl.linalg.csr import Rows
from fastrl.linalg.gth import Factors, Subchain, factorize_exactly, substitute_transposed
from fastrl.linalg.ilu_solver import IluSolver

_CHEAP = 3e6  # multiplications that take about as long as starting the iterative solver
_CHEAP_PER_ENTRY = 100  # and as its iterations take
_MOST_MULTIPLICATIONS = 2e10  # about a minute, by when their roundings add up to 1e-6 anyway
_TANGLED = 5  # successors of a state, on average
_UNDERFLOW = 1e-290  # products above this keep their relative accuracy
_ROUGH_EXIT = 1e-10  # makes the balance equations regular, to find where the mass lies
_ROUGH = 1e-6  # the imbalance that will do for that, where the mean share is 1


class Estimate(NamedTuple):
    by_state: Floats
    error: float


class Flows(NamedTuple):
    """A chain without its self-loops, in an order that suits incomplete elimination."""

    moves: Any  # a SciPy CSR array of the probabilities of going to each other state
    exits: Floats  # the probability of leaving these states altogether
    rounding: float  # the relative error of each probability, and of a sum over one row

    def among(self, states: Ints) -> Flows:
        outside = np.ones(len(self.exits))
        outside[states] = 0.0
        rows = self.moves[states]
        return Flows(rows[:, states], self.exits[states] + rows @ outside, self.rounding)

    def subchain(self) -> Subchain:
        moves = self.moves
        return Subchain(Rows(moves.indptr.astype(np.int64), moves.indices.astype(np.uint32), moves.data), self.exits)

    def outflow(self) -> Floats:
        return self.moves.sum(axis=1) + self.exits


def visits(flows: Flows, start: Floats, tol: float) -> Estimate:
    """The expected visits to each state before the chain exits. The error is that of where it exits from."""

    def by_iteration(solver: IluSolver, flows: Flows, order: Ints) -> Estimate:
        found = _iterated_visits(solver, flows, start[order], np.zeros(len(start)))
        return Estimate(found, float(_imbalance(flows, start[order], found).sum()))

    def by_elimination(band: Banding) -> Estimate:
        factors, error = _eliminated(flows, band)
        found = np.empty(len(start))
        interruptible(5.0 * band.entries, substitute_transposed, factors, start[band.order], found)
        found[band.order] = found.copy()
        return Estimate(found, error + _UNDERFLOW * float(found.sum()))

    return _cheaper_first(flows, by_iteration, by_elimination, tol)


def stationary(flows: Flows, classes: Ints, tol: float) -> Estimate:
    """The stationary distribution of each closed class, which `classes` numbers. The error is that of the worst."""

    def by_iteration(solver: IluSolver, flows: Flows, order: Ints) -> Estimate:
        label = classes[order]
        leaking = flows._replace(exits=np.full(len(label), _ROUGH_EXIT))
        shares = _iterated_visits(solver, leaking, leaking.exits, np.ones(len(label)), _ROUGH) + _UNDERFLOW
        # Fix the share of each class's likeliest state. The others' are then visits between two returns to it.
        by_share = np.lexsort((shares, label))
        is_fixed = np.zeros(len(label), np.bool_)
        is_fixed[by_share[np.cumsum(np.bincount(label)) - 1]] = True
        others = np.flatnonzero(~is_fixed)
        excursions = flows.among(others)
        inflow = ((shares * is_fixed) @ flows.moves)[others]
        shares[others] = _iterated_visits(solver, excursions, inflow, shares[others])
        typical_time = shares[others].sum() / inflow.sum()
        misplaced = _imbalance(excursions, inflow, shares[others]) * _time_to_exit(solver, excursions, typical_time)
        totals = np.bincount(label, shares)
        errors = 2 * np.bincount(label[others], misplaced, len(totals)) / totals
        return Estimate(shares / totals[label], float(errors.max()))

    def by_elimination(band: Banding) -> Estimate:
        factors, error = _eliminated(flows, band)
        fractions = np.zeros(len(classes))
        exponents = np.zeros(len(classes), np.int64)
        accurate = interruptible(20.0 * band.entries, _weigh_states, factors, fractions, exponents)
        label = classes[band.order]
        greatest = np.full(label.max() + 1, exponents.min())
        np.maximum.at(greatest, label, exponents)
        shares = np.empty(len(classes))
        shares[band.order] = np.ldexp(fractions, exponents - greatest[label])
        return Estimate(shares / np.bincount(classes, shares)[classes], error if accurate else math.inf)

    if flows.moves.nnz == 0:
        return Estimate(np.ones(len(classes)), 0.0)
    return _cheaper_first(flows, by_iteration, by_elimination, tol)


def _cheaper_first(
    flows: Flows,
    by_iteration: Callable[[IluSolver, Flows, Ints], Estimate],
    by_elimination: Callable[[Banding], Estimate],
    tol: float,
) -> Estimate:
    band = banding(flows.moves)
    solver = IluSolver(diagonal_first=flows.moves.nnz > _TANGLED * len(flows.exits))

    def iterated() -> Estimate:
        """In the band's order, which suits incomplete elimination however the states were numbered."""
        shares, error = by_iteration(solver, flows.among(band.order), band.order)
        shares[band.order] = shares.copy()
        return Estimate(shares, error)

    attempts: list[Callable[[], Estimate]] = [iterated, lambda: by_elimination(band)]
    if band.multiplications <= _CHEAP + _CHEAP_PER_ENTRY * flows.moves.nnz:
        attempts.reverse()
    elif band.multiplications > _MOST_MULTIPLICATIONS:
        attempts.pop()
    best = Estimate(np.zeros(len(flows.exits)), math.inf)
    for attempt in attempts:
        with np.errstate(all="ignore"):  # a failed attempt ends with an error that is infinite or NaN
            found = attempt()
        if found.error < best.error:
            best = found
        if best.error <= tol:
            break
    return best


def _iterated_visits(solver: IluSolver, flows: Flows, inflow: Floats, guess: Floats, tolerance: float = 0.0) -> Floats:
    return np.maximum(solver.solve(flows.subchain(), inflow, guess, tolerance, transpose=True), 0.0)


def _imbalance(flows: Flows, inflow: Floats, visits: Floats) -> Floats:
    """By state, a bound on |what flows in - what flows out|."""
    entering = inflow + visits @ flows.moves
    leaving = visits * flows.outflow()
    sum_error = UNIT * np.bincount(flows.moves.indices, minlength=len(visits))
    return np.abs(entering - leaving) + (flows.rounding + sum_error) * entering + flows.rounding * leaving


def _time_to_exit(solver: IluSolver, flows: Flows, guess: float) -> Floats:
    """An upper bound by state. Any w ≥ 0 that falls by at least m a step, on average, gives w / m."""
    ones = np.ones(len(flows.exits))
    times = np.maximum(solver.solve(flows.subchain(), ones, guess * ones, 0.1), 0.0)
    before = times * flows.outflow()
    after = flows.moves @ times
    least_fall = (before - after - flows.rounding * (before + after)).min()
    return times / least_fall if least_fall > 0 else np.full(len(times), np.inf)


def _eliminated(flows: Flows, band: Banding) -> tuple[Factors, float]:
    """Complete factors, and a bound on the relative error of the probabilities that they give."""
    size = len(band.order)
    factors = factorize_exactly(flows.among(band.order).subchain(), band.entries + 4 * size)
    starts = factors.rows.starts
    right_lengths = starts[1:] - factors.middle
    is_multiplier = np.arange(starts[-1]) < np.repeat(factors.middle, np.diff(starts))
    # Using a pivot rounds a row once for each term of the pivot's sum, and in a division, a product and a sum.
    roundings = float((right_lengths[factors.rows.columns[: starts[-1]][is_multiplier]] + 4).sum())
    return factors, 2.1 * (size * flows.rounding + UNIT * (roundings + starts[-1] + 4 * size))


@kernel
def _weigh_states(factors: Factors, fractions: Floats, exponents: Ints) -> bool:
    """Back-substitute from the last state of each class. Returns whether the factors escaped underflow.

    A state's weight is fraction × 2^exponent, since a valley between two wells may lie far below 1e-308.
    """
    rows = factors.rows
    least_left = 1.0
    least_right = 1.0
    for state in range(len(fractions) - 1, -1, -1):
        is_last = factors.middle[state] == rows.starts[state + 1]
        fraction, exponent = math.frexp(1.0 if is_last else fractions[state] * factors.inverse_pivot[state])
        fractions[state] = fraction
        exponents[state] += exponent
        for entry in range(factors.middle[state], rows.starts[state + 1]):
            least_right = min(least_right, rows.weights[entry])
        for entry in range(rows.starts[state], factors.middle[state]):
            earlier = rows.columns[entry]
            least_left = min(least_left, rows.weights[entry])
            common = max(exponents[earlier], exponents[state]) if fractions[earlier] else exponents[state]
            held = math.ldexp(fractions[earlier], exponents[earlier] - common)
            fractions[earlier] = held + math.ldexp(fraction * rows.weights[entry], exponents[state] - common)
            exponents[earlier] = common
    return least_left * least_right > _UNDERFLOW
