"""Checking answers by means that share no code with the solvers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrl.bench.case import require, require_close
from fastrl.bench.instances import Instance, rental_site
from fastrl.core.arrays import Floats
from fastrl.models.sparse.model import SparseMDP
from fastrl.planning.solve import solve


def build(model: Instance) -> SparseMDP:
    return SparseMDP(model.P, model.R, model.s_indices, model.a_indices, model.discount)


def scipy_backup(model: Instance, values: Floats) -> Floats:
    return np.maximum.reduceat(model.R + model.discount * (model.P @ values), model.state_ptr[:-1])


def check_values(model: Instance, values: Floats, tol: float = 1e-6) -> None:
    """By MacQueen's bounds, in SciPy."""
    change = scipy_backup(model, values) - values
    error, allowed = np.abs(change).max() / (1 - model.discount), tol * np.median(np.abs(values[values != 0]))
    require(error <= 1.01 * allowed, f"the error may be {error:.2g}, where {allowed:.2g} is allowed")


def check_solution(model: Instance, solution: Any) -> None:
    check_values(model, solution.values)


def reference(model: Instance) -> Floats:
    """Values far inside the tolerance, to judge a peer by. One backup would be too harsh a test of it."""
    if "reference" not in vars(model):
        vars(model)["reference"] = solve(build(model), tol=1e-9).values
        check_values(model, vars(model)["reference"], 1e-8)
    return vars(model)["reference"]


def with_allowed_error(model: Instance) -> tuple[Instance, float]:
    """The absolute error that matches tol=1e-6."""
    values = reference(model)
    return model, 1e-6 * float(np.median(np.abs(values[values != 0])))


def check_peer(model: Instance, values: Floats) -> None:
    require_close(values, reference(model), 1.01e-6)


def check_rental(
    values: Floats, capacity: int, max_move: int, requests: Sequence[float], returns: Sequence[float]
) -> None:
    """The Bellman equation from the rules, at up to 20,000 states that include the first and the last."""
    sites = [rental_site(capacity, *means) for means in zip(requests, returns, strict=True)]
    shape, size = (capacity + 1,) * len(sites), capacity + 1
    after = values.ravel()
    for chance, _ in sites:
        after = after.reshape(size, -1).T @ np.where(chance < 1e-100, 0.0, chance).T
    states = np.append(
        np.random.default_rng(0).integers(values.size, size=min(values.size, 20_000)), [0, values.size - 1]
    )
    cars, best = np.array(np.unravel_index(states, shape)), np.full(len(states), -np.inf)
    for (source, target), moved in itertools.product(itertools.permutations(range(len(sites)), 2), range(max_move + 1)):
        morning = cars.copy()
        morning[source], morning[target] = (
            np.maximum(cars[source] - moved, 0),
            np.minimum(cars[target] + moved, capacity),
        )
        rented = sum(expected[held] for (_, expected), held in zip(sites, morning, strict=True))
        worth = 10 * rented - 2 * moved + 0.9 * after.reshape(shape)[tuple(morning)]
        best = np.where(cars[source] >= moved, np.maximum(best, worth), best)
    error, allowed = np.abs(best - values.ravel()[states]).max() / 0.1, 1e-6 * values.ravel()[-1]
    require(error <= allowed, f"the error may be {error:.2g}, where {allowed:.2g} is allowed")
