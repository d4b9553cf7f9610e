"""Whole solves of sparse models. The clock covers building from SciPy arrays, the solve and the proof."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastrl import Solution, solve
from fastrl.bench import instances, peers
from fastrl.bench.case import FULL_ONLY, QUICK_AND_FULL, Case, Entry, require
from fastrl.bench.checks import build, check_peer, check_solution, reference, with_allowed_error
from fastrl.bench.families import FAMILIES
from fastrl.bench.instances import INSTANCES, Instance, shuffled
from fastrl.core.arrays import Floats

# QuantEcon's best known settings. Its "mpi" is modified policy iteration, with k evaluation sweeps.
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
    "routing": {"method": "mpi", "k": 20},
    "mountain_car": {"method": "mpi", "k": 20, "from_zero": True},
    "epidemic": {"method": "pi"},
    "maintenance": {"method": "mpi", "k": 20, "from_zero": True},
    "lost_sales": {"method": "mpi", "k": 5, "from_zero": True},
    "battery": {"method": "pi"},
    "job_search": {"method": "mpi", "k": 100, "dense": True},
    "growth": {"method": "mpi", "k": 100, "from_zero": True},
    "power_law": {"method": "mpi", "k": 20, "from_zero": True},
    "clusters": {"method": "mpi", "k": 100},
    "dense": {"method": "mpi", "k": 5, "from_zero": True, "dense": True},
    "airline": {"method": "mpi", "k": 100},
    "pig": {"method": "mpi", "k": 20, "from_zero": True},
    "river_swim": {"method": "mpi", "k": 5},
}
_GUARDED_FAMILIES = ("routing", "epidemic", "growth", "clusters", "pig", "river_swim")  # each takes its own path


def solving(**options: Any) -> Entry:
    return Entry(lambda model: solve(build(model), **options), check_solution)


def _peer(solver: Callable[..., Floats], needs: str, **options: Any) -> Entry:
    return Entry(setup=with_allowed_error, run=lambda job: solver(*job, **options), check=check_peer, needs=needs)


def _mdpsolver(**options: Any) -> Entry:
    return Entry(
        setup=lambda model: peers.mdpsolver(*with_allowed_error(model), algorithm="mpi", **options),
        run=lambda job: job(),
        check=lambda model, values: check_peer(model, values()),
        needs="mdpsolver",
        single_use=True,
    )


def _rivals(name: str) -> dict[str, Entry]:
    return {
        "QuantEcon": _peer(peers.quantecon, "quantecon", **QUANTECON_BEST[name]),
        "mdpsolver (solve only): 100 sweeps": _mdpsolver(),
        "mdpsolver (solve only): 10 sweeps": _mdpsolver(parIterLim=10),
        "mdpsolver (solve only): Gauss-Seidel": _mdpsolver(update="gs"),
        "pymdptoolbox": _peer(peers.pymdptoolbox, "mdptoolbox", method="ValueIteration"),
    }


def _yardstick(name: str) -> Case:
    return Case(
        f"yardstick/{name}",
        data=INSTANCES[name],
        ours=solving(),
        rivals=_rivals(name),
        targets={"QuantEcon": 2},
        suites=FULL_ONLY if name in ("garnet999", "jack40") else QUICK_AND_FULL,
    )


def _family(name: str) -> Case:
    return Case(
        f"families/{name}",
        data=FAMILIES[name],
        ours=solving(),
        rivals=_rivals(name),
        targets={"QuantEcon": 1.5},
        suites=QUICK_AND_FULL if name in _GUARDED_FAMILIES else FULL_ONLY,
    )


def _variant(name: str, data: Callable[[], Instance]) -> Case:
    """Other sizes, discounts and numberings, on which no setting of QuantEcon is known to be best."""
    rivals = {
        f"QuantEcon: k={k}": _peer(peers.quantecon, "quantecon", method="mpi", k=k, from_zero=True) for k in (8, 60)
    }
    return Case(f"variants/{name}", data, solving(), rivals, suites=FULL_ONLY)


def _grid_with_random_costs() -> Instance:
    model = instances.grid(300, seed=1)
    costs = np.random.default_rng(0).lognormal(size=model.n_states)
    return replace(model, R=model.R * costs[model.s_indices])


def _tenfold(name: str, data: Callable[[], Instance]) -> Case:
    return Case(f"scaling/{name} × 10", data, solving(), suites=FULL_ONLY)


class _Edit(NamedTuple):
    """A model after a small change, and its solution from before."""

    model: Any  # an `Instance`, or once it is built a `SparseMDP`
    before: Solution


def _edited_grid() -> _Edit:
    """One cell, a fortieth of the way in from the far end, costs four times as much to cross."""
    model = instances.grid()
    before = solve(build(model))
    cell = np.argsort(reference(model), kind="stable")[model.n_states // 40]
    return _Edit(replace(model, R=model.R - 3.0 * (model.s_indices == cell)), before)


def _check_edit(edit: _Edit, solution: Solution) -> None:
    check_solution(edit.model, solution)
    changed = np.mean(np.abs(solution.values - edit.before.values) > 1e-3)
    require(0 < changed < 0.01, f"the edit changed {changed:.2%} of the values")


def _after_an_edit(name: str, time_building: bool) -> Case:
    """A warm start from the earlier solution, against none."""

    def setup(edit: _Edit) -> _Edit:
        return edit if time_building else edit._replace(model=build(edit.model))

    def run(edit: _Edit, is_warm: bool) -> Solution:
        model = build(edit.model) if time_building else edit.model
        return solve(model, initial=edit.before if is_warm else None)

    return Case(
        f"methods/{name}",
        data=_edited_grid,
        ours=Entry(partial(run, is_warm=True), _check_edit, setup),
        rivals={"from scratch": Entry(partial(run, is_warm=False), _check_edit, setup)},
        targets={"from scratch": 10},
    )


CASES = [
    *map(_yardstick, INSTANCES),
    *map(_family, FAMILIES),
    _variant("shuffled grid", lambda: shuffled(instances.grid(400, seed=2))),
    _variant("grid, slip 0.5", lambda: instances.grid(300, slip=0.5, discount=0.99)),
    _variant("grid, random costs", _grid_with_random_costs),
    _variant("shuffled tandem", lambda: shuffled(instances.tandem(300, discount=0.9995))),
    _variant("garnet, 2 successors", lambda: instances.garnet(200_000, actions=4, branching=2, discount=0.999, seed=3)),
    _variant("shuffled savings", lambda: shuffled(instances.savings(300, incomes=5, discount=0.99))),
    _tenfold("garnet99", lambda: instances.garnet(1_000_000)),
    _tenfold("grid", lambda: instances.grid(1581)),
    _tenfold("tandem", lambda: instances.tandem(1581)),
    _tenfold("forest", lambda: instances.forest(1_000_000)),
    Case(
        "methods/prioritized sweeping on grid",
        data=instances.grid,
        ours=solving(method="prioritized_sweeping"),
        rivals={"value iteration": solving(method="value_iteration")},
        targets={"value iteration": 1},
    ),
    Case("methods/value iteration on grid", instances.grid, solving(method="value_iteration"), suites=FULL_ONLY),
    _after_an_edit("grid after an edit", time_building=True),
    _after_an_edit("grid after an edit, model already built", time_building=False),
]
