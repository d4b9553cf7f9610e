"""Checking answers by means that share no code with the solvers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from fastrl import Solution, SparseMDP, solve
from fastrl.bench.case import TOLERANCE, require, require_close, typical_size
from fastrl.bench.instances import MOVE_COST, RENTAL_DISCOUNT, RENTAL_PRICE, Instance, rental_site, without_subnormals
from fastrl.core.arrays import Floats

_SLACK = 1.01  # on a tolerance, since the check has errors of its own
_MOST_STATES_CHECKED = 20_000  # of a car rental


def build(model: Instance) -> SparseMDP:
    return SparseMDP(model.P, model.R, model.s_indices, model.a_indices, model.discount)


def scipy_backup(model: Instance, values: Floats) -> Floats:
    action_values = model.R + model.discount * (model.P @ values)
    return np.maximum.reduceat(action_values, model.state_ptr[:-1])


def check_values(model: Instance, values: Floats, tol: float = TOLERANCE) -> None:
    """The error is at most the largest Bellman residual over 1 - discount."""
    residual = scipy_backup(model, values) - values
    error = np.abs(residual).max() / (1 - model.discount)
    allowed = tol * typical_size(values)
    require(error <= _SLACK * allowed, f"the error may be {error:.2g}, where {allowed:.2g} is allowed")


def check_solution(model: Instance, solution: Solution) -> None:
    check_values(model, solution.values)


def reference(model: Instance) -> Floats:
    """Values far inside the tolerance, to judge a peer by. One backup would be too harsh a test."""
    cache = vars(model)  # an instance is frozen, and its arrays cannot be hashed
    if "reference" not in cache:
        values = solve(build(model), tol=1e-9).values
        check_values(model, values, 1e-8)
        cache["reference"] = values
    return cache["reference"]


def with_allowed_error(model: Instance) -> tuple[Instance, float]:
    """What a peer takes: the model, and the absolute error that matches our tolerance."""
    return model, TOLERANCE * typical_size(reference(model))


def check_peer(model: Instance, values: Floats) -> None:
    require_close(values, reference(model), _SLACK * TOLERANCE)


def check_rental(
    values: Floats, capacity: int, max_move: int, requests: Sequence[float], returns: Sequence[float]
) -> None:
    """The Bellman equation from the rules, at a sample of states that includes the first and last."""
    values = values.ravel()
    sites = [rental_site(capacity, *means) for means in zip(requests, returns, strict=True)]
    shape = (capacity + 1,) * len(sites)

    # The expected value of the evening, by the morning's cars. Each product moves an axis to the end.
    expected = values
    for site in sites:
        expected = expected.reshape(capacity + 1, -1).T @ without_subnormals(site.transitions).T
    expected = expected.reshape(shape)

    sample = np.random.default_rng(0).integers(values.size, size=min(values.size, _MOST_STATES_CHECKED))
    states = np.append(sample, [0, values.size - 1])
    cars = np.array(np.unravel_index(states, shape))
    best = np.full(len(states), -np.inf)
    for source, target in itertools.permutations(range(len(sites)), 2):
        for moved in range(max_move + 1):
            morning = cars.copy()
            morning[source] = np.maximum(cars[source] - moved, 0)
            morning[target] = np.minimum(cars[target] + moved, capacity)
            rented = sum(site.rentals[held] for site, held in zip(sites, morning, strict=True))
            value = RENTAL_PRICE * rented - MOVE_COST * moved + RENTAL_DISCOUNT * expected[tuple(morning)]
            best = np.where(cars[source] >= moved, np.maximum(best, value), best)

    error = np.abs(best - values[states]).max() / (1 - RENTAL_DISCOUNT)
    allowed = TOLERANCE * values[-1]
    require(error <= allowed, f"the error may be {error:.2g}, where {allowed:.2g} is allowed")
