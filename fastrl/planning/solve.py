"""The solvers for discounted and total reward, as users call them. The algorithms are in `methods`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Unpack

from fastrl.core.arrays import whole_number
from fastrl.core.errors import ModelError
from fastrl.core.signatures import shows_options
from fastrl.core.threads import using_threads
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.planning.criteria.discounted import solve_discounted
from fastrl.planning.criteria.operators import open_for_graph_analysis, open_operator, solving
from fastrl.planning.criteria.small import is_small, solve_small
from fastrl.planning.criteria.survival import needs_ending, solve_with_ending
from fastrl.planning.criteria.total import solve_total
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.engine.problem import Method
from fastrl.planning.methods.auto import AUTO
from fastrl.planning.methods.gauss_seidel import GAUSS_SEIDEL
from fastrl.planning.methods.modified_policy_iteration import modified_policy_iteration as modified_steps
from fastrl.planning.methods.policy_iteration import POLICY_ITERATION
from fastrl.planning.methods.prioritized_sweeping import PRIORITIZED_SWEEPING
from fastrl.planning.methods.value_iteration import VALUE_ITERATION
from fastrl.planning.solution import Solution

_ONE_CALL_SECONDS = 1.0  # far more than a small model takes


@shows_options(Settings)
def solve(model: Model, *, method: str = "auto", **options: Unpack[Options]) -> Solution:
    """The optimal values and an optimal policy, with proved bounds. Discount 1 means total reward.

    The values solve Bellman's equation:

        v(s) = max over a of  r(s, a) + discount * E[v(next state)]

    Args:
        method: "auto", which measures how the model behaves and picks for itself, or the name of a
            solver such as "policy_iteration".

    Raises:
        ConvergenceError: If the tolerance was not proved. It carries the best solution so far.

    >>> import fastrl
    >>> solution = fastrl.solve(fastrl.problems.forest(discount=0.9))
    >>> solution.values.round(3)
    array([26.244, 29.484, 33.484])
    >>> solution[0].action
    'wait'
    """
    if method == "auto":
        return _solve_at_once(model, options) or _optimise(model, AUTO, options)
    if str(method) not in METHODS:
        raise ModelError(f"method must be auto or one of {', '.join(METHODS)}, not {method!r}")
    return METHODS[method](model, **options)


@shows_options(Settings)
def value_iteration(model: Model, **options: Unpack[Options]) -> Solution:
    """Solve by repeating the greedy backup, v ← max over actions of r + discount * P v.

    >>> import fastrl
    >>> fastrl.value_iteration(fastrl.problems.forest(discount=0.9)).values.round(3)
    array([26.244, 29.484, 33.484])
    """
    return _optimise(model, VALUE_ITERATION, options)


@shows_options(Settings)
def policy_iteration(model: Model, **options: Unpack[Options]) -> Solution:
    """Solve v = r + discount * P v for a policy, make the policy greedy for v, and repeat.

    It ends on a policy that no longer changes, whatever `tol` is. Actions change only for a gain
    above rounding, so ties cannot make it cycle. From `initial_policy`, `iterations` counts the
    policies evaluated.

    >>> import fastrl
    >>> fastrl.policy_iteration(fastrl.problems.forest(discount=0.9), initial_policy=[1, 1, 1]).policy
    array([0, 0, 0])
    """
    return _optimise(model, POLICY_ITERATION, options)


@shows_options(Settings)
def modified_policy_iteration(model: Model, *, sweeps: int | None = None, **options: Unpack[Options]) -> Solution:
    """Solve by following each greedy backup with cheaper ones under its policy, v ← r + discount * P v.

    Args:
        sweeps: How many. By default it adapts: few while the policy changes a lot, more as it settles.

    >>> import fastrl
    >>> fastrl.modified_policy_iteration(fastrl.problems.forest(discount=0.9), sweeps=5).values.round(3)
    array([26.244, 29.484, 33.484])
    """
    count = None if sweeps is None else whole_number(sweeps, "sweeps", 0)
    return _optimise(model, Method("modified_policy_iteration", partial(modified_steps, sweeps=count)), options)


@shows_options(Settings)
def gauss_seidel(model: Model, **options: Unpack[Options]) -> Solution:
    """Solve by backing up the states in place, v(s) ← max over a of r + discount * E[v], each with the newest values.

    Each iteration sweeps once up the state numbers and once down, as either may follow the flow.

    >>> import fastrl
    >>> fastrl.gauss_seidel(fastrl.problems.forest(discount=0.9)).values.round(3)
    array([26.244, 29.484, 33.484])
    """
    return _optimise(model, GAUSS_SEIDEL, options)


@shows_options(Settings)
def prioritized_sweeping(model: Model, **options: Unpack[Options]) -> Solution:
    """Solve by backing up one state at a time from a priority queue, and queueing the predecessors that it unsettles.

    A change of Δ in a state adds discount × probability × |Δ| to a bound on each predecessor's
    Bellman error. A state is queued while that bound exceeds what the tolerance allows.

    >>> import fastrl
    >>> fastrl.prioritized_sweeping(fastrl.problems.forest(discount=0.9)).values.round(3)
    array([26.244, 29.484, 33.484])
    """
    return _optimise(model, PRIORITIZED_SWEEPING, options)


METHODS: dict[str, Callable[..., Solution]] = {
    "value_iteration": value_iteration,
    "gauss_seidel": gauss_seidel,
    "prioritized_sweeping": prioritized_sweeping,
    "policy_iteration": policy_iteration,
    "modified_policy_iteration": modified_policy_iteration,
}


def _solve_at_once(model: Model, options: Options) -> Solution | None:
    """For a small model, unless an option asks for something between iterations."""
    if not (options.keys() <= {"tol", "threads", "time_limit"} and is_small(model)):
        return None
    if not options:
        return solve_small(model, Settings.tol)
    settings = Settings.read(options)
    if settings.time_limit is not None and settings.time_limit < _ONE_CALL_SECONDS:
        return None
    with using_threads(settings.threads):  # which checks the number
        return solve_small(model, settings.tol)


def _optimise(model: Model, method: Method, options: Options) -> Solution:
    with solving(model, options, method.name) as budget:
        return solve_by_discount(budget, method)


def solve_by_discount(budget: Budget, method: Method, policy: Policy | None = None) -> Solution:
    """Under the criterion that the model's discount calls for. With `policy`, that is evaluated."""
    form = budget.model
    form.refuse_undiscounted_durations()
    if needs_ending(form, budget.settings.tol):
        return solve_with_ending(budget, method, policy)
    if form.discount == 1:
        return solve_total(budget, method, open_for_graph_analysis(form, budget.settings, policy))
    if form.pair_discounts is not None:
        form, earning = form.to_sparse().uniformised(by_duration=False)
        policy = policy and policy.uniformised(form, earning)
    return solve_discounted(budget, method, partial(open_operator, settings=budget.settings, policy=policy), form)
