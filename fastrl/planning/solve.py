"""The one solver to call."""

from __future__ import annotations

from typing import Unpack

from fastrl.core.errors import ModelError
from fastrl.models.model import Model
from fastrl.planning.driver import run
from fastrl.planning.engine.options import Options
from fastrl.planning.methods.auto import steps
from fastrl.planning.methods.gauss_seidel import gauss_seidel
from fastrl.planning.methods.modified_policy_iteration import modified_policy_iteration
from fastrl.planning.methods.policy_iteration import policy_iteration
from fastrl.planning.methods.prioritized_sweeping import prioritized_sweeping
from fastrl.planning.methods.value_iteration import value_iteration
from fastrl.planning.solution import Solution

METHODS = {
    method.__name__: method
    for method in (value_iteration, gauss_seidel, prioritized_sweeping, policy_iteration, modified_policy_iteration)
}


def solve(model: Model, *, method: str = "auto", **options: Unpack[Options]) -> Solution:
    """The optimal values and an optimal policy, with proved bounds. Discount 1 means total reward.

    Args:
        method: "auto", or the name of a solver such as "policy_iteration".
        tol: Each state's error, and the policy's loss there, is at most `tol` times the larger of
            its own |value| and the median non-zero |value|. What the policy can lose in one step
            is also at most `tol` times the spread of the values. The default is 1e-6.
        initial: Values to start from, or an earlier `Solution`.
        initial_policy: As for `evaluate_policy`. The search starts from this policy's values.
        max_iterations, time_limit: Limits, the second in seconds. There are none by default.
        callback: Called with a `Progress` after each iteration.
        threads: By default, one per core. The result does not depend on it.
        device: "cpu", "cuda" for a GPU, or "mpi" to split the states among ranks.
        checkpoint, checkpoint_every: A file to save progress in every so many seconds, and to resume from.

    Raises:
        ConvergenceError: If the tolerance was not proved. It carries the best solution so far.
    """
    if method == "auto":
        return run(model, "modified_policy_iteration", steps, options)
    if method not in METHODS:
        raise ModelError(f"method must be auto or one of {', '.join(METHODS)}, not {method!r}")
    solution: Solution = METHODS[method](model, **options)
    return solution
