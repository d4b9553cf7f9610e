"""Models by period, logit shocks, budgets and doubt."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import fastrl
from fastrl.bench import hand_tuned
from fastrl.bench.case import FULL_ONLY, QUICK_AND_FULL, Case, Entry, require, require_close
from fastrl.bench.checks import build, check_solution
from fastrl.bench.instances import INSTANCES, Instance
from fastrl.core.arrays import Floats

_ASSET_POINTS = 5000
_HOURS = 8760
_CHARGES = 101
_RADIUS = 0.1
_HIGHS_PATIENCE = 60  # seconds


def _life_cycle(_: Floats) -> Floats:
    assets = 60 * np.linspace(0, 1, _ASSET_POINTS) ** 2
    income, chain = hand_tuned.income_process(rho=0.9)

    def decide(state: Any, saved: Any, wage: float) -> tuple[Any, Any]:
        held, shock = state
        return (saved, shock), fastrl.utility(1.03 * assets[held] + wage * income[shock], assets[saved], 2)

    model = fastrl.PostDecisionMDP((len(assets), 7), len(assets), decide, [None, chain], 1, parameters=1.0)
    wages = hand_tuned.EARNINGS
    plan = fastrl.solve_finite(
        lambda age: model.with_parameters(wages[age]), 60, discount=hand_tuned.PATIENCE, keep="first"
    )
    return plan.values.reshape(model.shape).T


def _battery(_: Floats) -> Floats:
    level, chain = hand_tuned.income_process(rho=0.9)
    prices = hand_tuned.hourly_prices(_HOURS)
    bought = hand_tuned.BOUGHT

    def decide(state: Any, move: Any, price: float) -> tuple[Any, Any]:
        charge, shock = state
        fits = (charge + move >= 0) & (charge + move < _CHARGES)
        return (charge + move, shock), [-price * bought[move + 10] * level[shock], np.where(fits, 0, -np.inf)]

    model = fastrl.PostDecisionMDP((_CHARGES, 7), hand_tuned.MOVES, decide, [None, chain], 1, parameters=0.0)
    return fastrl.solve_finite(lambda hour: model.with_parameters(prices[hour]), _HOURS, keep="first").values


def _by_period(name: str, ours: Any, by_hand: Any, target: float) -> Case:
    def check(truth: Floats, values: Floats) -> None:
        require_close(values, truth)

    rivals = {"by hand": Entry(lambda _: by_hand(), check)}
    return Case(f"dynamic programs/{name}", by_hand, Entry(ours, check), rivals, {"by hand": target}, FULL_ONLY)


def _bus_engine_case() -> Case:
    P, R = hand_tuned.bus_engine(10.075, 2.293)
    discount = 0.9999
    repeats = range(100)

    def check(truth: Floats, values: list[Floats]) -> None:
        require_close(values[-1], truth)

    return Case(
        "dynamic programs/Rust's bus engine, 100 solves",
        data=lambda: hand_tuned.logit_newton(P, R, discount)[0],
        ours=Entry(
            setup=lambda _: fastrl.SparseMDP.from_arrays(P, R, discount),
            run=lambda model: [fastrl.solve_logit(model.with_rewards(R)).values for _ in repeats],
            check=check,
        ),
        rivals={"by hand": Entry(lambda _: [hand_tuned.logit_newton(P, R, discount)[0] for _ in repeats], check)},
        targets={"by hand": 2},
    )


class _Budgeted(NamedTuple):
    model: fastrl.SparseMDP
    costs: Floats  # by budget and pair
    budgets: Floats


def _budgeted(n_states: int) -> _Budgeted:
    model = fastrl.problems.garnet(n_states)
    costs = np.random.default_rng(0).random((2, model.n_pairs))
    return _Budgeted(model, costs, np.full(2, 0.4 / (1 - model.discount)))


def _by_highs(job: _Budgeted) -> tuple[float, Floats]:
    from scipy.optimize import linprog

    P, R, states, _ = job.model.to_arrays()
    own_state = sparse.eye_array(job.model.n_states, format="csr")[states]
    start = np.eye(1, job.model.n_states)[0]
    found = linprog(-R, job.costs, job.budgets, (own_state - job.model.discount * P).T, start)
    return -found.fun, -found.ineqlin.marginals


def _by_prices(job: _Budgeted) -> tuple[float, Floats]:
    found = fastrl.solve_constrained(*job, start=0)
    return found.value, found.prices


def _check_duality(job: _Budgeted, found: tuple[float, Floats]) -> None:
    """The value must be the dual's, at the prices found. That is solved by plain value iteration."""
    value, prices = found
    P, R, states, _ = job.model.to_arrays()
    first = np.searchsorted(states, np.arange(job.model.n_states))
    charged = R - prices @ job.costs
    values = changes = np.zeros(len(first))
    for _ in range(100):
        changes = np.maximum.reduceat(charged + job.model.discount * (P @ values), first) - values
        values = values + changes
    dual = values[0] + changes.mean() * job.model.discount / (1 - job.model.discount) + prices @ job.budgets
    require_close([value], [dual], 1e-5)


def _budgets_case(n_states: int) -> Case:
    return Case(
        f"dynamic programs/two budgets, {n_states:,} states",
        data=lambda: _budgeted(n_states),
        ours=Entry(_by_prices, _check_duality),
        rivals={"HiGHS": Entry(_by_highs, _check_duality)},
        targets={"HiGHS": 10},
        suites=QUICK_AND_FULL if n_states <= 1000 else FULL_ONLY,
        patience=_HIGHS_PATIENCE,
    )


def _check_robust(model: Instance, solution: fastrl.Solution) -> None:
    """At a sample of states, the worst case of the best action must be the value."""
    values = solution.values
    for state in np.linspace(0, len(values) - 1, 20).astype(int):
        worths = []
        for pair in np.flatnonzero(model.s_indices == state):
            row = model.P[[pair]].toarray()[0]
            best_first = np.flatnonzero(row)[np.argsort(-values[row > 0])]
            moved = np.diff(np.minimum(np.cumsum(row[best_first]), _RADIUS / 2), prepend=0)
            worst_case = row @ values - moved @ (values[best_first] - values[best_first[-1]])
            worths.append(model.R[pair] + model.discount * worst_case)
        require(abs(max(worths) - values[state]) <= 2 * solution.error_bound, f"state {state} is off")


def _robust_case(name: str) -> Case:
    return Case(
        f"robust/{name}",
        data=INSTANCES[name],
        ours=Entry(lambda model: fastrl.solve_robust(build(model), _RADIUS), _check_robust),
        rivals={"solve": Entry(lambda model: fastrl.solve(build(model)), check_solution, peer=False)},
        targets={"solve": 0.1},
        suites=QUICK_AND_FULL if name == "forest" else FULL_ONLY,
    )


CASES = [
    _by_period("life cycle, 60 ages of 5,000 × 7", _life_cycle, lambda: hand_tuned.life_cycle(_ASSET_POINTS), 1),
    _by_period("battery, 8,760 hours", _battery, hand_tuned.battery, 0.7),
    _bus_engine_case(),
    _budgets_case(1000),
    _budgets_case(10_000),
    *map(_robust_case, INSTANCES),
]
