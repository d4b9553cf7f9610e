"""Following one policy of a built model, against what a user would write with SciPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from fastrl import Solution, evaluate_policy, solve, state_distribution
from fastrl.bench.case import FULL_ONLY, TOLERANCE, Case, Entry, require, require_close
from fastrl.bench.checks import build
from fastrl.bench.families import FAMILIES
from fastrl.bench.instances import INSTANCES, Instance
from fastrl.core.arrays import Floats, Ints

_MODELS = ("garnet99", "inventory", "savings", "routing", "lost_sales", "job_search", "clusters")
_MOST_STEPS = 100_000


class _Solved(NamedTuple):
    model: Instance
    solution: Solution


def _solved(name: str) -> _Solved:
    model = (INSTANCES | FAMILIES)[name]()
    return _Solved(model, solve(build(model), tol=1e-9))


def _chosen_pairs(job: _Solved) -> Ints:
    return np.flatnonzero(job.model.a_indices == job.solution.policy[job.model.s_indices])


def _scipy_values(job: _Solved, is_direct: bool) -> Floats:
    pairs = _chosen_pairs(job)
    matrix = sparse.identity(len(pairs), format="csr") - job.model.discount * job.model.P[pairs]
    if is_direct:
        return linalg.spsolve(matrix.tocsc(), job.model.R[pairs])
    return linalg.bicgstab(matrix, job.model.R[pairs], rtol=TOLERANCE / 100)[0]


def _check_values(job: _Solved, values: Floats) -> None:
    require_close(values, job.solution.values)


def _scipy_q_values(job: _Solved) -> Floats:
    model = job.model
    table = np.full((model.n_states, model.a_indices.max() + 1), -np.inf)
    table[model.s_indices, model.a_indices] = model.R + model.discount * (model.P @ job.solution.values)
    return table


def _check_q_values(job: _Solved, table: Floats) -> None:
    require(np.allclose(table, _scipy_q_values(job), rtol=1e-9), "the action values differ")


def _scipy_distribution(job: _Solved, change: float = TOLERANCE / 1000) -> Floats:
    """Power iteration, which proves nothing."""
    forwards = job.model.P[_chosen_pairs(job)].T
    shares = np.zeros(job.model.n_states)
    shares[0] = 1.0
    for _ in range(_MOST_STEPS):
        previous = shares
        shares = forwards @ previous
        if np.abs(shares - previous).sum() < change:
            break
    return shares


def _check_distribution(job: _Solved, shares: Floats) -> None:
    error = np.abs(shares - _scipy_distribution(job, change=1e-12)).sum()
    require(error <= 1.01 * TOLERANCE, f"off by {error:.2g}")


def _cases(
    group: str, ours: Callable[[_Solved], Any], check: Callable[..., None], rivals: dict[str, Callable[..., Any]]
) -> list[Case]:
    entries = {who: Entry(run, check) for who, run in rivals.items()}
    return [
        Case(f"{group}/{name}", partial(_solved, name), Entry(ours, check), entries, {"SciPy": 1}, FULL_ONLY)
        for name in _MODELS
    ]


CASES = [
    *_cases(
        "evaluate_policy",
        lambda job: evaluate_policy(job.solution.model, job.solution.policy).values,
        _check_values,
        {
            "SciPy: spsolve": partial(_scipy_values, is_direct=True),
            "SciPy: bicgstab": partial(_scipy_values, is_direct=False),
        },
    ),
    *_cases("q_values", lambda job: job.solution.q_values(), _check_q_values, {"SciPy": _scipy_q_values}),
    *_cases(
        "state_distribution",
        lambda job: state_distribution(job.solution.model, job.solution.policy, 0),
        _check_distribution,
        {"SciPy": _scipy_distribution},
    ),
]
