"""The values of a given policy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Unpack

from fastrl.core.errors import ModelError
from fastrl.core.threads import interruptible
from fastrl.linalg.banding import banding
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.driver import check_model, run
from fastrl.planning.engine.loop import Search
from fastrl.planning.engine.options import Options
from fastrl.planning.methods.policy_iteration import steps as automatic_steps
from fastrl.planning.methods.value_iteration import steps as iterative_steps
from fastrl.planning.solution import Solution

_WIDEST_FRONT = 5000  # the factors hold a dense block of about this size squared


def evaluate_policy(model: Model, policy: Any, *, method: str = "auto", **options: Unpack[Options]) -> Solution:
    """The value of following `policy`, with proved bounds. Options are as for `solve`.

    Args:
        policy: Action ids of shape (S,), probabilities of shape (S, A), or a mapping, pandas object
            or function from state labels to action labels or to their probabilities.
        method: "iterative" repeats the policy's backup. "direct" uses a sparse LU, and refuses a
            model on which that would fill in. "auto" sweeps while that converges fast, and
            otherwise solves the equations with bounded memory.

    For a stochastic policy, the solution's `policy` holds the likeliest action.
    """
    methods = {"auto": automatic_steps, "iterative": iterative_steps, "direct": _direct_steps}
    if method not in methods:
        raise ModelError(f"method must be one of {', '.join(methods)}, not {method!r}")
    check_model(model)
    listed = model.to_sparse() if method == "direct" else model
    name = "policy_evaluation" if method == "auto" else f"{method}_evaluation"
    return run(listed, name, methods[method], options, Policy(listed, policy))


def _direct_steps(search: Search) -> Iterator[None]:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    if not isinstance(search.operator, SparseOperator):
        raise ModelError('method="direct" runs only on one processor; use method="auto"')
    size, discount = search.operator.n_states, search.operator.discount
    P = search.operator.pairs.rows.to_scipy(size)
    _refuse_fill_in(P)
    ends = (P.diagonal() == P.sum(axis=1)) & (discount == 1)  # they keep their value of 0
    matrix = (sparse.diags_array(1.0 + ends) - discount * P).tocsc()
    try:
        factors = interruptible(1e4 * size, splu, matrix)
    except RuntimeError:  # 1 - P rounded to a singular matrix, which the other method's pivots never do
        yield from automatic_steps(search)
    while True:  # further rounds refine the answer
        search.follow()
        search.values[:] = search.spare + factors.solve(search.values - search.spare)
        yield


def _refuse_fill_in(P: Any) -> None:
    front = int(banding(P).fronts.max()) if P.shape[0] > _WIDEST_FRONT else 0
    if front > _WIDEST_FRONT:
        cause = f"a direct solve would fill in a dense block of about {front:,} states (the limit is {_WIDEST_FRONT:,})"
        raise ModelError(f'{cause}; use method="auto"')
