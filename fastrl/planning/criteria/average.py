"""Average reward: the greatest long-run reward per step, which is called the gain."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.core.signatures import shows_options
from fastrl.linalg.rounding import Rounding, round_down, round_up
from fastrl.linalg.space import Space
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.planning.criteria.answers import make_solution, proved
from fastrl.planning.criteria.gains import METHOD, NEEDS_LISTING, Gains, uniform_gain
from fastrl.planning.criteria.multichain import multichain_gains
from fastrl.planning.criteria.operators import listing_may_help, open_for_graph_analysis, open_operator, solving
from fastrl.planning.engine.bounds import ROUNDING_FAILURE, Bounds
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.engine.spread import DOMINANT, Spread
from fastrl.planning.engine.warm_starts import warm_start
from fastrl.planning.solution import AverageSolution


@shows_options(Settings, without=["initial_policy"])
def solve_average(model: Model, *, policy: Any = None, **options: Unpack[Options]) -> AverageSolution:
    """The best long-run reward per step from each state, a policy that earns it, and that policy's bias.

    Where the gain g is the same everywhere, it and the bias h solve

        g + h(s) = max over a of  r(s, a) + E[h(next state)]

    The model's discount is ignored. It may be periodic or multichain, though one that is too large
    to list must have the same gain everywhere. `initial` is a bias.

    Args:
        policy: Evaluate this policy instead. It is given as for `evaluate_policy`.

    >>> import fastrl
    >>> solution = fastrl.solve_average(fastrl.problems.forest(discount=1))
    >>> solution.gain.round(4)
    array([3.24, 3.24, 3.24])
    """
    with solving(model, options, METHOD) as budget:
        settings = budget.settings
        if settings.initial_policy is not None:
            raise ModelError("solve_average takes no initial_policy; pass an earlier solution as initial=")
        form = model.with_discount(1)
        given = None if policy is None else Policy(form, policy)
        found, rounding = _find_gains(form, given, budget, warm_start(form, settings))
        if found.failure == NEEDS_LISTING or listing_may_help(form, settings, found.failure):
            form = form.to_sparse()
            found, rounding = _find_gains(form, given, budget, found.bias)
        constant = _constant_in_rewards(found, rounding, settings.tol)
        if constant:
            found = _without_constant(form, given, budget, found, constant)
        return proved(_solution(found, budget), found.failure, budget)


def _find_gains(form: Model, given: Policy | None, budget: Budget, start: Floats | None) -> tuple[Gains, Rounding]:
    """The bounds are by state here, and the policy is in action ids."""
    if form.is_listed or budget.settings.device != "cpu":
        explicit = open_for_graph_analysis(form, budget.settings, given)
        found = multichain_gains(explicit, budget, start)
        return found._replace(policy=explicit.action_ids(found.policy)), explicit.rounding
    operator = open_operator(form, budget.settings, given)
    found = uniform_gain(form, operator, budget, start)
    by_state = found._replace(
        lower=found.lower.repeat(form.n_states),
        upper=found.upper.repeat(form.n_states),
        policy=operator.action_ids(found.policy),
    )
    return by_state, operator.rounding


def _constant_in_rewards(found: Gains, rounding: Rounding, tol: float) -> float:
    """Most of the gain, if that is so large that its rounding hides the differences in bias; else 0."""
    if found.failure not in ("", ROUNDING_FAILURE):
        return 0.0
    least = float(found.lower.min())
    greatest = float(found.upper.max())
    deviation = Spread.of(Space(len(found.bias)).sample(found.bias)).deviation
    if not Spread(least, deviation).needs_centring(rounding, tol):
        return 0.0
    margin = 2 * (greatest - least) + deviation  # so that the gain that is left has a size to be proved against
    return least - margin if DOMINANT * margin < abs(least) else 0.0


def _without_constant(form: Model, given: Policy | None, budget: Budget, earlier: Gains, constant: float) -> Gains:
    """Solve again with `constant` taken off the rewards. The earlier bounds stand if the new ones are too wide."""
    found, rounding = _find_gains(form.less_constant(constant), given, budget, earlier.bias)
    error = 2 * rounding.relative * abs(constant)  # see `Model.less_constant`
    lower = round_down(found.lower + (constant - error))
    upper = round_up(found.upper + (constant + error))
    limit_failure = "" if found.failure == ROUNDING_FAILURE else found.failure
    if (upper - lower <= budget.settings.tol * np.maximum(lower, -upper)).all():
        return found._replace(lower=lower, upper=upper, failure=limit_failure)
    if limit_failure and budget.limit_reached(Space(0)):  # the earlier policy is not known to be decisive
        return earlier._replace(failure=limit_failure)
    return earlier


def _solution(found: Gains, budget: Budget) -> AverageSolution:
    may_be_zero = (found.lower <= 0) & (found.upper >= 0)
    gain = np.where(may_be_zero, 0.0, (found.lower + found.upper) / 2)
    bounds = Bounds(gain, found.lower, found.upper, float((found.upper - found.lower).max()))
    bias = budget.model.sign * found.bias + 0.0  # which leaves no -0.0
    return AverageSolution(**vars(make_solution(bounds, found.policy, budget)), bias=bias)
