"""Models from functions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastrl import FunctionMDP, Solution, SparseMDP, solve
from fastrl.bench.case import FULL_ONLY, Case, Entry, require, require_close
from fastrl.core.arrays import Floats
from fastrl.problems.perishable_inventory import demand_probabilities, perishable_inventory


class InventorySize(NamedTuple):
    shelf_life: int
    lead_time: int


# The perishable inventory of De Moor et al. (2022).
_LEVELS = 11  # an order is of 0 to 10 units
_ORDER_COST = 3
_HOLDING_COST = 1
_WASTE_COST = 7
_SHORTAGE_COST = 5
_DISCOUNT = 0.99
_VALUE_OF_EMPTY_STATE = {InventorySize(4, 2): -1501.9648, InventorySize(5, 2): -1501.8085}

_MDPAX_PATIENCE = 400  # seconds


def as_function(shelf_life: int, lead_time: int, issue: str, store: bool | None = False) -> FunctionMDP:
    """Perishable inventory as a user would write it for any size.

    A state is the orders on their way, and then the stock by age, newest first. The next state is
    returned as a flat index, whose digits are those amounts.
    """
    probabilities = demand_probabilities()
    oldest_first = issue == "fifo"
    oldest = shelf_life - 1
    in_transit = lead_time - 1
    # By age, the place value of what is left, which is a day older. The oldest is thrown away.
    place_values = (*(_LEVELS ** (oldest - 1 - age) for age in range(oldest)), 0)

    def day(state: Any, order: int, demand: int) -> tuple[int, float, float]:
        unmet = demand
        cost = _ORDER_COST * order
        kept = 0
        for turn in range(shelf_life):
            age = oldest - turn if oldest_first else turn
            stock = state[in_transit + age]
            left = max(stock - unmet, 0)
            unmet = max(unmet - stock, 0)
            kept += place_values[age] * left
            cost += (_WASTE_COST if age == oldest else _HOLDING_COST) * left
        arriving = order
        for slot in range(in_transit):
            arriving = _LEVELS * arriving + state[slot]
        next_state = arriving * _LEVELS**oldest + kept
        return next_state, probabilities[demand], -1.0 * (cost + _SHORTAGE_COST * unmet)

    def day_on_one_axis(stock: int, order: int, demand: int) -> tuple[int, float, float]:
        return day((stock,), order, demand)

    shape = (_LEVELS,) * (in_transit + shelf_life)
    step = day if len(shape) > 1 else day_on_one_axis
    return FunctionMDP(shape, _LEVELS, len(probabilities), step, _DISCOUNT, store=store)


def _check_inventory(size: InventorySize, solution: Solution) -> None:
    empty = solution.values[0]
    require(abs(empty - _VALUE_OF_EMPTY_STATE[size]) < 2e-3, f"the empty state is worth {empty}")


def _check_against_factored(size: InventorySize, solution: Solution) -> None:
    require_close(solution.values, solve(perishable_inventory(*size, "fifo"), tol=1e-9).values)


def _mdpax(size: InventorySize) -> Floats:
    import jax

    jax.config.update("jax_enable_x64", True)  # before the problem is built, or its span test is never met
    from mdpax.problems import DeMoorSingleProductPerishable
    from mdpax.solvers import ValueIteration

    problem = DeMoorSingleProductPerishable(
        max_useful_life=size.shelf_life, lead_time=size.lead_time, issue_policy="fifo"
    )
    solver = ValueIteration(problem, gamma=_DISCOUNT, epsilon=3e-3, verbose=0)
    return np.array(solver.solve().values, np.float64)


def _check_mdpax(size: InventorySize, values: Floats) -> None:
    """It stops on the span, and leaves out the offset that this implies."""
    truth = solve(perishable_inventory(*size, "fifo")).values
    span = np.ptp(truth - values)
    require(span < 0.01, f"relative values are off by {span:.2g}")


_MDPAX = Entry(_mdpax, _check_mdpax, needs="mdpax")


def inventory_case(name: str, size: InventorySize, target: float, **options: Any) -> Case:
    """Compilation is on the clock for both sides."""
    return Case(
        name,
        data=lambda: size,
        ours=Entry(lambda _: solve(as_function(*size, "fifo"), **options), _check_inventory),
        rivals={"mdpax": _MDPAX},
        targets={"mdpax": target},
        suites=FULL_ONLY,
        cold=True,
        patience=_MDPAX_PATIENCE,
    )


_QUEUE_LIMIT = 315  # jobs in each of two queues, which makes about 100,000 states
_Queues = tuple[int, int]


def _admissions(queues: _Queues) -> tuple[str, ...]:
    return ("reject", "admit") if queues[0] < _QUEUE_LIMIT else ("reject",)


def _tandem_step(queues: _Queues, action: str) -> list[tuple[_Queues, float, float]]:
    first, second = queues
    admits = action == "admit"
    passes_on = first > 0 and second < _QUEUE_LIMIT
    cost = 0.01 * first + 0.015 * second
    return [
        ((first + admits, second), 0.35, 5 * admits - cost),
        ((first - passes_on, second + passes_on), 0.33, -cost),
        ((first, max(second - 1, 0)), 0.32, -cost),
    ]


def _plain_search(_: None) -> int:
    """Breadth first, into lists and then a SciPy matrix. It checks nothing, and returns the number of states."""
    found = [(0, 0)]
    numbers = {(0, 0): 0}
    pairs: list[int] = []
    successors: list[int] = []
    probabilities: list[float] = []
    rewards: list[float] = []
    for queues in found:
        for action in _admissions(queues):
            expected = 0.0
            for successor, probability, reward in _tandem_step(queues, action):
                if successor not in numbers:
                    numbers[successor] = len(found)
                    found.append(successor)
                pairs.append(len(rewards))
                successors.append(numbers[successor])
                probabilities.append(probability)
                expected += probability * reward
            rewards.append(expected)
    return int(sparse.csr_array((probabilities, (pairs, successors))).shape[1])


def _check_explored(_: None, n_states: int) -> None:
    require(n_states == (_QUEUE_LIMIT + 1) ** 2, f"it found {n_states} states")


CASES = [
    Case(
        "stating/from_function, 100,000 states",
        data=lambda: None,
        ours=Entry(
            lambda _: SparseMDP.from_function(_admissions, _tandem_step, (0, 0), 0.99).n_states, _check_explored
        ),
        rivals={"a plain search": Entry(_plain_search, _check_explored)},
        targets={"a plain search": 0.8},
        suites=FULL_ONLY,
    ),
    Case(
        "stating/inventory (2, 2) as a function, already compiled",
        data=lambda: InventorySize(2, 2),
        ours=Entry(
            solve, _check_against_factored, setup=lambda size: as_function(size.shelf_life, size.lead_time, "fifo")
        ),
    ),
    inventory_case("stating/inventory (4, 2) as a function, compiling included", InventorySize(4, 2), target=10),
    Case(
        "stating/inventory (4, 2) factored",
        data=lambda: InventorySize(4, 2),
        ours=Entry(lambda size: solve(perishable_inventory(*size)), _check_inventory),
        rivals={"mdpax": _MDPAX},
        targets={"mdpax": 200},
        patience=_MDPAX_PATIENCE,
    ),
]
