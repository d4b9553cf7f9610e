"""Whole solves of sparse models. The clock covers building from SciPy arrays, validation, the solve and the proof."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastrl.bench import instances, peers
from fastrl.bench.case import Case, Entry, require
from fastrl.bench.checks import build, check_peer, check_solution, reference, with_allowed_error
from fastrl.bench.instances import INSTANCES, Instance, shuffled
from fastrl.planning.solve import solve

QUANTECON_BEST: dict[str, dict[str, Any]] = {
    "garnet99": {"method": "mpi", "k": 5},
    "garnet999": {"method": "mpi", "k": 5},
    "grid": {"method": "mpi", "k": 20, "from_zero": True},
    "jack20": {"method": "mpi", "k": 20, "dense": True},
    "jack40": {"method": "mpi", "k": 20, "dense": True},
    "forest": {"method": "mpi", "k": 5},
    "inventory": {"method": "pi"},
    "tandem": {"method": "mpi", "k": 100},
    "savings": {"method": "mpi", "k": 20},
}


def solving(**options: Any) -> Entry:
    return Entry(lambda model: solve(build(model), **options), check_solution)


def peer(solver: Callable[..., Any], needs: str, **options: Any) -> Entry:
    return Entry(lambda given: solver(*given, **options), check_peer, with_allowed_error, needs)


def _yardstick(name: str) -> Case:
    rivals = {
        "QuantEcon": peer(peers.quantecon, "quantecon", **QUANTECON_BEST[name]),
        "mdpsolver: mpi": peer(peers.mdpsolver, "mdpsolver", algorithm="mpi"),
        "mdpsolver: short mpi": peer(peers.mdpsolver, "mdpsolver", algorithm="mpi", parIterLim=10),
        "pymdptoolbox": peer(peers.pymdptoolbox, "mdptoolbox", method="ValueIteration"),
    }
    suites = ("full",) if name in ("garnet999", "jack40") else ("quick", "full")
    return Case(f"yardstick/{name}", INSTANCES[name], solving(), rivals, {"QuantEcon": 1.5}, suites)


def _variant(name: str, data: Callable[[], Instance]) -> Case:
    """Other sizes, discounts and numberings, on which no setting of QuantEcon is known to be best."""
    rivals = {
        f"QuantEcon: k={k}": peer(peers.quantecon, "quantecon", method="mpi", k=k, from_zero=True) for k in (8, 60)
    }
    return Case(f"variants/{name}", data, solving(), rivals, suites=("full",))


def _rough_ground() -> Instance:
    model = instances.grid(300, seed=1)
    return dataclasses.replace(
        model, R=model.R * np.random.default_rng(0).lognormal(size=model.n_states)[model.s_indices]
    )


def _edited_grid() -> tuple[Instance, Any]:
    """One cell, a fortieth of the way in from the far end, costs four times as much to cross."""
    model = instances.grid()
    old = solve(build(model))
    cell = np.argsort(reference(model), kind="stable")[model.n_states // 40]
    return dataclasses.replace(model, R=model.R - 3.0 * (model.s_indices == cell)), old


def _check_edit(data: tuple[Instance, Any], solution: Any) -> None:
    check_solution(data[0], solution)
    changed = np.mean(np.abs(solution.values - data[1].values) > 1e-3)
    require(0 < changed < 0.01, f"the edit changed {changed:.2%} of the values")


def _again(name: str, setup: Callable[[Instance], Any], model: Callable[[Any], Any]) -> Case:
    def prepared(data: tuple[Instance, Any]) -> tuple[Any, Any]:
        return setup(data[0]), data[1]

    ours = Entry(lambda given: solve(model(given[0]), initial=given[1]), _check_edit, prepared)
    scratch = Entry(lambda given: solve(model(given[0])), _check_edit, prepared)
    return Case(f"methods/{name}", _edited_grid, ours, {"from scratch": scratch}, {"from scratch": 10})


CASES = [
    *map(_yardstick, INSTANCES),
    _variant("shuffled grid", lambda: shuffled(instances.grid(400, seed=2))),
    _variant("grid, slip 0.5", partial(instances.grid, 300, slip=0.5, discount=0.99)),
    _variant("grid, random costs", _rough_ground),
    _variant("shuffled tandem", lambda: shuffled(instances.tandem(300, 0.9995))),
    _variant("garnet, 2 successors", partial(instances.garnet, 200_000, 4, 2, 0.999, 3)),
    _variant("shuffled savings", lambda: shuffled(instances.savings(300, 5, 0.99))),
    *(
        Case(f"scaling/{name}", data, solving(), suites=("full",))
        for name, data in [
            ("garnet99 × 10", partial(instances.garnet, 1_000_000)),
            ("grid × 10", partial(instances.grid, 1581)),
            ("tandem × 10", partial(instances.tandem, 1581)),
            ("forest × 10", partial(instances.forest, 1_000_000)),
        ]
    ),
    Case(
        "methods/prioritized sweeping on grid",
        instances.grid,
        solving(method="prioritized_sweeping"),
        {"value iteration": solving(method="value_iteration")},
        {"value iteration": 1},
    ),
    Case("methods/value iteration on grid", instances.grid, solving(method="value_iteration"), suites=("full",)),
    _again("grid after an edit", lambda model: model, build),
    _again("grid after an edit, model already built", build, lambda model: model),
]
