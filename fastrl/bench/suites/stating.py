"""Models from functions and from files."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from fastrl.bench import instances
from fastrl.bench.case import Case, Entry, require
from fastrl.io.loading import load
from fastrl.models.function.model import FunctionMDP
from fastrl.planning.solve import solve
from fastrl.problems.perishable_inventory import demand_probabilities, perishable_inventory

_EMPTY_STATE = {(4, 2): -1501.9648, (5, 2): -1501.8085}


def as_function(shelf_life: int, lead_time: int, issue: str, store: bool | None = False) -> FunctionMDP:
    """Perishable inventory as a user would write it for any size."""
    chances, fifo, shape = demand_probabilities(), issue == "fifo", (11,) * (shelf_life + lead_time - 1)
    places = tuple(11 ** (shelf_life - 2 - age) if age < shelf_life - 1 else 0 for age in range(shelf_life))

    def day(state: Any, order: int, demand: int) -> tuple[int, float, float]:
        unmet, cost, kept, after = demand, 3 * order, 0, order
        for turn in range(shelf_life):
            age = shelf_life - 1 - turn if fifo else turn
            left, unmet = max(state[lead_time - 1 + age] - unmet, 0), max(unmet - state[lead_time - 1 + age], 0)
            kept, cost = kept + places[age] * left, cost + (7 if age == shelf_life - 1 else 1) * left
        for slot in range(lead_time - 1):
            after = 11 * after + state[slot]
        return after * 11 ** (shelf_life - 1) + kept, chances[demand], -1.0 * (cost + 5 * unmet)

    step = day if len(shape) > 1 else lambda stock, order, demand: day((stock,), order, demand)
    return FunctionMDP(shape, 11, len(chances), step, 0.99, store=store)


def _mdpax(size: tuple[int, int]) -> Any:
    """It stops on the span, and leaves out the offset that this implies."""
    import jax

    jax.config.update("jax_enable_x64", True)  # before the problem is built, or its span test is never met
    from mdpax.problems import DeMoorSingleProductPerishable
    from mdpax.solvers import ValueIteration

    problem = DeMoorSingleProductPerishable(max_useful_life=size[0], lead_time=size[1], issue_policy="fifo")
    return np.array(ValueIteration(problem, gamma=0.99, epsilon=3e-3, verbose=0).solve().values, np.float64)


def _check_mdpax(size: tuple[int, int], values: Any) -> None:
    truth = solve(perishable_inventory(*size, "fifo")).values
    require(np.ptp(truth - values) < 0.01, f"relative values are off by {np.ptp(truth - values):.2g}")


def _check_inventory(size: tuple[int, int], solution: Any) -> None:
    require(abs(solution.values[0] - _EMPTY_STATE[size]) < 2e-3, f"the empty state is worth {solution.values[0]}")


def inventory_case(name: str, size: tuple[int, int], target: float, **options: Any) -> Case:
    """Compilation is on the clock for both sides."""
    ours = Entry(lambda _: solve(as_function(*size, "fifo"), **options), _check_inventory)
    rivals = {"mdpax": Entry(_mdpax, _check_mdpax, needs="mdpax")}
    return Case(name, lambda: size, ours, rivals, {"mdpax": target}, ("full",), cold=True, patience=400)


def _table() -> Any:
    import pandas

    model, folder = instances.garnet(), tempfile.TemporaryDirectory()
    pairs = np.repeat(np.arange(len(model.R)), np.diff(model.P.indptr))
    columns = (
        model.s_indices[pairs],
        model.a_indices[pairs],
        model.P.indices,
        model.P.data.round(9),
        model.R[pairs].round(4),
    )
    names = "state", "action", "next_state", "probability", "reward"
    pandas.DataFrame(dict(zip(names, columns, strict=True))).to_csv(Path(folder.name, "model.csv"), index=False)
    return Path(folder.name, "model.csv"), model, folder


def _read_csv(data: Any) -> Any:
    import pandas

    return pandas.read_csv(data[0])


def _check_table(data: Any, model: Any) -> None:
    require(abs(model.to_arrays()[0] - data[1].P).max() < 1e-8, "the probabilities differ")


_FUNCTION = inventory_case("stating/inventory (4, 2) as a function, compiling included", (4, 2), 10)

CASES = [
    _FUNCTION,
    Case(
        "stating/inventory (4, 2) factored",
        _FUNCTION.data,
        Entry(lambda size: solve(perishable_inventory(*size)), _check_inventory),
        _FUNCTION.rivals,
        {"mdpax": 200},
        patience=400,
    ),
    Case(
        "stating/CSV of ten million rows",
        _table,
        Entry(lambda data: load(data[0], 0.99), _check_table),
        {
            "pandas.read_csv": Entry(
                _read_csv, lambda data, frame: require(len(frame) == data[1].P.nnz, "rows are missing")
            )
        },
        {"pandas.read_csv": 1 / 3},
        ("full",),
    ),
]
