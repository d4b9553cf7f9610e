"""Budgets and inventories, against an expert's own loops. The clock covers building the model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl import AverageSolution, FunctionMDP, problems, solve, solve_average, state_distribution
from fastrl.bench import hand_tuned
from fastrl.bench.case import FULL_ONLY, TOLERANCE, Case, Entry, require, require_close
from fastrl.core.arrays import Floats, Ints

_LOST_SALES = "geometric", 19, 4
_LOST_SALES_COST = 22.953003  # Zipkin (2008) publishes 22.95
_EXACT = 1e-12


class _Savings(NamedTuple):
    arguments: tuple[Any, ...]  # of `hand_tuned.savings`
    values: Floats
    choice: Ints

    @staticmethod
    def of(*arguments: Any) -> _Savings:
        return _Savings(arguments, *hand_tuned.savings(*arguments, _EXACT))  # type: ignore[call-arg]


def _household(points: int) -> _Savings:
    assets = 100 * np.linspace(0, 1, points) ** 2
    income, chain = hand_tuned.income_process()
    return _Savings.of(1.028 * assets + 1.2 * income[:, None], assets, 3.0, chain, 0.96)


def _growth_case() -> Case:
    def data() -> _Savings:
        output, capital, chain = hand_tuned.growth_model()
        return _Savings.of(output, capital, 1.0, chain, 0.95)

    return Case(
        "structure/growth, 17,820 × 5",
        data,
        ours=Entry(
            lambda _: solve(problems.growth()), lambda known, found: require_close(found.values, 0.05 * known.values.T)
        ),
        rivals={
            "by hand": Entry(
                lambda known: hand_tuned.growth_as_published(
                    known.arguments[0], known.arguments[1], known.arguments[3]
                ),
                # The paper stops at a change of 1e-7, which leaves an error of about 2e-6.
                lambda known, values: require_close(values, 0.05 * known.values, 3 * TOLERANCE),
            )
        },
        targets={"by hand": 20},
    )


def _household_case(points: int, target: float) -> Case:
    return Case(
        f"structure/household, {points:,} × 7",
        data=lambda: _household(points),
        ours=Entry(
            lambda _: solve(problems.household(points)),
            lambda known, found: require_close(found.values, known.values.T),
        ),
        rivals={
            "by hand": Entry(
                lambda known: hand_tuned.savings(*known.arguments, TOLERANCE)[0],  # type: ignore[call-arg]
                lambda known, values: require_close(values, known.values),
            )
        },
        targets={"by hand": target},
    )


def _distribution_case(points: int) -> Case:
    def check(known: _Savings, shares: Floats) -> None:
        truth = hand_tuned.stationary(known.choice, known.arguments[3], _EXACT)
        require(np.abs(shares - truth).sum() < TOLERANCE, "the distribution is off")

    return Case(
        f"structure/long run of the household, {points:,} × 7",
        data=lambda: _household(points),
        ours=Entry(
            setup=lambda known: (problems.household(points), known.choice.T.ravel()),
            run=lambda job: state_distribution(*job).reshape(points, -1).T,
            check=check,
        ),
        rivals={"by hand": Entry(lambda known: hand_tuned.stationary(known.choice, known.arguments[3]), check)},
        targets={"by hand": 1},
    )


def _as_function(numbers: tuple[int, int, Floats, Floats, Floats]) -> AverageSolution:
    position, most_ordered, exactly, at_least, costs = numbers

    def step(state: Any, order: int, demand: int) -> tuple[Any, float, float]:
        stock = state[0]
        if order > 0 and sum(state) + order > position:
            return state, 0.0, np.inf
        chance = exactly[demand] if demand < stock else at_least[stock] if demand == stock else 0.0
        next_stock = min(max(stock - demand, 0) + state[1], position)
        return (next_stock, state[2], state[3], order), chance, costs[stock]

    shape = (position + 1,) + (most_ordered + 1,) * 3
    return solve_average(FunctionMDP(shape, most_ordered + 1, position + 1, step, 1, minimize=True))


def _lost_sales_case(name: str, run: Any, target: float) -> Case:
    def check(_: Any, cost: float) -> None:
        require_close([cost], [_LOST_SALES_COST])

    return Case(
        f"structure/lost sales, {name}",
        data=lambda: hand_tuned.lost_sales_model(*_LOST_SALES),
        ours=Entry(lambda numbers: run(numbers).gain[0], check),
        rivals={"by hand": Entry(lambda numbers: hand_tuned.lost_sales(_LOST_SALES[2], *numbers), check)},
        targets={"by hand": target},
        suites=FULL_ONLY,
    )


CASES = [
    _growth_case(),
    _household_case(1000, 2),
    _household_case(10_000, 3),
    _distribution_case(1000),
    _distribution_case(10_000),
    _lost_sales_case("built in", lambda _: solve_average(problems.lost_sales(*_LOST_SALES)), 3),
    _lost_sales_case("as a function", _as_function, 0.5),
]
