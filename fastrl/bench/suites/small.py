"""Small dense models, one at a time and in a batch. The clock covers building, the solve and the proof."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastrl import SparseMDP, solve, solve_batch
from fastrl.bench.case import TOLERANCE, Case, Entry, require
from fastrl.core.arrays import Floats

_ACTIONS = 4
_DISCOUNT = 0.95
_EPSILON = 2e-5  # QuantEcon's values are within half of it, which is our tolerance for values of 10


class _Stack(NamedTuple):
    P: Floats  # (models, states, actions, states)
    R: Floats


def _random_models(count: int, n_states: int) -> _Stack:
    rng = np.random.default_rng(0)
    shape = count, n_states, _ACTIONS
    return _Stack(rng.dirichlet(np.ones(n_states), shape), rng.random(shape))


def _check(models: _Stack, found: Any) -> None:
    values = np.array(found)
    backed_up = (models.R + _DISCOUNT * np.einsum("nsat,nt->nsa", models.P, values)).max(axis=2)
    errors = np.abs(backed_up - values).max(axis=1) / (1 - _DISCOUNT)
    require((errors <= 2 * TOLERANCE * values.max(axis=1)).all(), f"the error may be {errors.max():.2g}")


def _ours_in_turn(models: _Stack) -> list[Floats]:
    return [solve(SparseMDP.from_arrays(P, R, _DISCOUNT)).values for P, R in zip(*models, strict=True)]


def _ours_at_once(models: _Stack) -> Floats:
    return solve_batch(models.P, models.R, _DISCOUNT).values


def _quantecon(models: _Stack, method: str) -> list[Floats]:
    from quantecon.markov import DiscreteDP

    return [DiscreteDP(R, P, _DISCOUNT).solve(method, epsilon=_EPSILON, k=5).v for P, R in zip(*models, strict=True)]


def _case(name: str, count: int, n_states: int, run: Callable[[_Stack], Any], target: float) -> Case:
    rivals = {
        f"QuantEcon: {method}": Entry(partial(_quantecon, method=method), _check, needs="quantecon")
        for method in ("pi", "mpi")
    }
    data = partial(_random_models, count, n_states)
    return Case(
        f"small/{count:,} of {n_states} states, {name}", data, Entry(run, _check), rivals, {"QuantEcon": target}
    )


CASES = [
    _case("in turn", 500, 2, _ours_in_turn, target=1),
    _case("in turn", 500, 16, _ours_in_turn, target=1),
    _case("in turn", 100, 100, _ours_in_turn, target=1),
    _case("in turn", 10, 500, _ours_in_turn, target=1),
    _case("as a batch", 5000, 16, _ours_at_once, target=10),
]
