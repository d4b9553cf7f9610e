"""The values of a given policy. They are the optimal values of a model that offers no other."""

from __future__ import annotations

from typing import Any, Unpack

from fastrl.core.errors import ModelError
from fastrl.core.signatures import shows_options
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.planning.criteria.operators import solving
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.methods.direct import DIRECT_EVALUATION
from fastrl.planning.methods.policy_iteration import POLICY_EVALUATION
from fastrl.planning.methods.value_iteration import VALUE_ITERATION
from fastrl.planning.solution import Solution
from fastrl.planning.solve import solve_by_discount

_METHODS = {
    "auto": POLICY_EVALUATION,
    "iterative": VALUE_ITERATION._replace(name="iterative_evaluation"),
    "direct": DIRECT_EVALUATION,
}


@shows_options(Settings, without=["must_end", "initial_policy"])
def evaluate_policy(model: Model, policy: Any, *, method: str = "auto", **options: Unpack[Options]) -> Solution:
    """The value of following `policy`, with proved bounds: the solution of v = r + discount * P v.

    For a stochastic policy, the solution's `policy` holds the likeliest action.

    Args:
        policy: Action ids of shape (S,), probabilities of shape (S, A), or a mapping, pandas object
            or function from state labels to action labels or to their probabilities.
        method: "iterative" repeats the policy's backup. "direct" uses a sparse LU, and refuses a
            model on which that would fill in. "auto" sweeps while that converges fast, and
            otherwise solves the equations with bounded memory.

    >>> import fastrl
    >>> fastrl.evaluate_policy(fastrl.problems.forest(discount=0.9), lambda age: "cut").values.round(3)
    array([0., 1., 2.])
    """
    if str(method) not in _METHODS:
        raise ModelError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
    options.pop("initial_policy", None)  # there is only one policy to start from
    with solving(model, options, _METHODS[method].name) as budget:
        budget.settings.refuse_must_end("a given policy")
        if method == "direct":
            budget.model = model.to_sparse()
        return solve_by_discount(budget, _METHODS[method], Policy(budget.model, policy))
