"""Choosing a method from how the model behaves."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Unpack

from fastrl.core.errors import ModelError
from fastrl.models.protocol import Model
from fastrl.planning.driver import run
from fastrl.planning.evaluation import SWEEPS_PER_SOLVE, Evaluator, sweep, sweeps_left
from fastrl.planning.gauss_seidel import gauss_seidel
from fastrl.planning.modified_policy_iteration import modified_policy_iteration, partial_goal, sweep_limit
from fastrl.planning.options import Options
from fastrl.planning.policy_iteration import policy_iteration
from fastrl.planning.prioritized_sweeping import prioritized_sweeping
from fastrl.planning.search import Search
from fastrl.planning.solution import Solution
from fastrl.planning.value_iteration import value_iteration

METHODS = {
    method.__name__: method
    for method in (value_iteration, gauss_seidel, prioritized_sweeping, policy_iteration, modified_policy_iteration)
}


def solve(model: Model, *, method: str = "auto", **options: Unpack[Options]) -> Solution:
    """The optimal values and an optimal policy, with proved bounds.

    Args:
        method: "auto", or the name of a solver such as "policy_iteration".
        tol: Each state's error, and the policy's loss there, is at most `tol` times the larger of
            its own |value| and the median non-zero |value|. The default is 1e-6.
        initial: Values to start from, or an earlier `Solution`.
        initial_policy: Action ids. The search starts from this policy's values.
        max_iterations, time_limit: Limits, the second in seconds. There are none by default.
        callback: Called with a `Progress` after each iteration.
        threads: By default, one per core. The result does not depend on it.

    Raises:
        ConvergenceError: If the tolerance was not proved. It carries the best solution so far.
    """
    if method == "auto":
        return run(model, "modified_policy_iteration", steps, options)
    if method not in METHODS:
        raise ModelError(f"method must be auto or one of {', '.join(METHODS)}, not {method!r}")
    solution: Solution = METHODS[method](model, **options)
    return solution


def steps(search: Search) -> Iterator[None]:
    """Modified policy iteration for as long as sweeps converge fast, then policy iteration."""
    while True:
        rate = sweep(search, partial_goal(search), sweep_limit(search), 2 * SWEEPS_PER_SOLVE)
        if search.iterations > 1 and sweeps_left(search.change.span, search.judge.goal(), rate) > 2 * SWEEPS_PER_SOLVE:
            break
        yield
    search.method = "policy_iteration"
    evaluate = Evaluator(search, slow=True)
    while True:
        yield
        evaluate(0.1 * partial_goal(search))
