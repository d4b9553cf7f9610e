"""Average reward: the greatest long-run reward per step, which is called the gain."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.signatures import shows_options
from fastrl.linalg.rounding import round_down, round_up
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.policy import Policy
from fastrl.planning.criteria.answers import make_solution, proved
from fastrl.planning.criteria.best_bias import may_have_ties
from fastrl.planning.criteria.gains import METHOD, TOO_SLOW, Gains, uniform_gain
from fastrl.planning.criteria.listed_gains import TIE_SPANS_OF_LARGE_MODELS, listed_gains
from fastrl.planning.criteria.operators import can_list, open_for_graph_analysis, open_operator, solving
from fastrl.planning.engine.bounds import ROUNDING_FAILURE, Bounds
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.engine.spread import DOMINANT, Spread
from fastrl.planning.engine.warm_starts import warm_start
from fastrl.planning.solution import AverageSolution

_SMALL_LISTING = 2**24  # bytes, up to which a model is listed at once
_IDLE_STEPS = 3  # after which a model that cannot be listed is taken to have several gains
_SLOW = "sweeps are slow on this model, which is small enough to list"
_UNEVEN = "the gain seems to differ from state to state, which needs the transitions listed; pass model.to_sparse()"
_ROUNDING_FAILURE = (
    "float64 rounding keeps the bounds wider than that; likely causes are a tol near 1e-16 × the bias over the gain,"
    " rewards that nearly cancel in the long run, or a huge reward that is earned very rarely"
)


@shows_options(Settings, without=["must_end", "initial_policy"])
def solve_average(model: Model, *, policy: Any = None, **options: Unpack[Options]) -> AverageSolution:
    """The best long-run reward per step from each state, a policy that earns it, and that policy's bias.

    Where the gain g is the same everywhere, it and the bias h solve

        g + h(s) = max over a of  r(s, a) + E[h(next state)]

    Of the policies with the best gain it returns one with the best bias, which gives nothing away on the way.
    With rates or durations, the gain is per unit of time.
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
        settings.refuse_must_end("average reward")
        form = model.undiscounted()
        given = None if policy is None else Policy(form, policy)
        step_time = form.tick or 1.0
        if form.durations is not None:
            step_time = float(form.durations.min())
            form, earning = form.to_sparse().uniformised(by_duration=True)
            given = given and given.uniformised(form, earning)
        found, operator = _find_gains(form, given, budget, warm_start(form, settings))
        constant = _constant_in_rewards(found, operator, settings.tol)
        if constant:
            found, operator = _without_constant(form, given, budget, found, constant) or (found, operator)
        if found.failure:
            found = _within_rewards(found, *_find_range(form, given, budget, operator.action_ids(found.policy)))
        is_narrow = found.upper - found.lower <= settings.tol * np.maximum(found.lower, -found.upper)
        if is_narrow.all() and not budget.ran_out(found.failure):
            found = found._replace(failure="")  # what failed, such as a component that is never entered, did no harm
        if step_time != 1:
            found = found._replace(lower=round_down(found.lower / step_time), upper=round_up(found.upper / step_time))
        solution = _solution(found, operator.action_ids(found.policy), budget)
        return proved(solution, _ROUNDING_FAILURE if found.failure == ROUNDING_FAILURE else found.failure, budget)


def _find_gains(
    form: Model, given: Policy | None, budget: Budget, start: Floats | None
) -> tuple[Gains, BellmanOperator]:
    """The bounds are by state, and the policy is in the operator's coding."""
    settings = budget.settings
    if not form.is_listed and settings.device == "cpu" and form.expanded_bytes() > _SMALL_LISTING:
        operator = open_operator(form, settings, given)

        def objection(idle_steps: int) -> str:
            return _SLOW if can_list(form) else _UNEVEN * (idle_steps >= _IDLE_STEPS)

        found = uniform_gain(operator, budget, settings.tol, start, objection)
        if not (can_list(form) and _listing_would_help(operator, found)):
            return found._replace(bias=found.bias - found.bias[0]), operator
        start = found.bias
    explicit = open_for_graph_analysis(form, settings, given)
    return listed_gains(explicit, budget, start), explicit


def _listing_would_help(operator: BellmanOperator, found: Gains) -> bool:
    """Only graph analysis can prove a gain of 0, or choose between tied actions."""
    if found.failure:
        return found.failure in (_SLOW, TOO_SLOW, ROUNDING_FAILURE)
    return found.lower[0] <= 0 <= found.upper[0] or may_have_ties(operator, found, TIE_SPANS_OF_LARGE_MODELS)


def _constant_in_rewards(found: Gains, operator: BellmanOperator, tol: float) -> float:
    """Most of the gain, if that is so large that its rounding hides the differences in bias; else 0."""
    if found.failure not in ("", ROUNDING_FAILURE):
        return 0.0
    least = float(found.lower.min())
    greatest = float(found.upper.max())
    space = operator.space
    deviation = Spread.of(space.sample(found.bias)).deviation
    if not Spread(least, deviation).needs_centring(operator.rounding, tol):
        return 0.0
    # The bias may be level only because many states tie. The rewards then tell that there is no large constant.
    rewards = space.zeros()
    operator.policy_operator(found.policy)(space.zeros(), rewards)
    deviation = max(deviation, Spread.of(space.sample(rewards)).deviation)
    if not Spread(least, deviation).needs_centring(operator.rounding, tol):
        return 0.0
    margin = 2 * (greatest - least) + deviation  # so that the gain that is left has a size to be proved against
    return least - margin if DOMINANT * margin < abs(least) else 0.0


def _without_constant(
    form: Model, given: Policy | None, budget: Budget, earlier: Gains, constant: float
) -> tuple[Gains, BellmanOperator] | None:
    """Solve again with `constant` taken off the rewards. None if those bounds are too wide."""
    found, operator = _find_gains(form.less_constant(constant), given, budget, earlier.bias)
    error = 2 * operator.rounding.relative * abs(constant)  # see `Model.less_constant`
    lower = round_down(found.lower + (constant - error))
    upper = round_up(found.upper + (constant + error))
    limit = found.failure if budget.ran_out(found.failure) else ""
    if limit or (upper - lower <= budget.settings.tol * np.maximum(lower, -upper)).all():
        return found._replace(lower=lower, upper=upper, failure=limit), operator
    return None


def _find_range(form: Model, given: Policy | None, budget: Budget, actions: Ints) -> tuple[float, float]:
    """Bounds on the least reward of a policy, and on the greatest of any."""
    operator = open_operator(form, budget.settings, given)
    zeros = operator.space.zeros()
    rewards = operator.space.zeros()
    greatest = operator.greedy_backup(zeros, rewards, operator.first_policy()).greatest
    least = operator.policy_operator(operator.encode(actions))(zeros, rewards).least
    are_exact = operator.explicit and given is None and len(operator.explicit.reward_errors.by_pair) == 0
    if are_exact:
        return least, greatest
    return least - operator.rounding.allowance(abs(least)), greatest + operator.rounding.allowance(abs(greatest))


def _within_rewards(found: Gains, least: float, greatest: float) -> Gains:
    """A gain is a mean of rewards, however far the solve has come."""
    return found._replace(lower=np.fmax(found.lower, least), upper=np.fmin(found.upper, greatest))


def _solution(found: Gains, actions: Ints, budget: Budget) -> AverageSolution:
    may_be_zero = (found.lower <= 0) & (found.upper >= 0)
    gain = np.where(may_be_zero, 0.0, (found.lower + found.upper) / 2)
    bounds = Bounds(gain, found.lower, found.upper, float((found.upper - found.lower).max()))
    bias = budget.model.sign * found.bias + 0.0  # which leaves no -0.0
    return AverageSolution(**vars(make_solution(bounds, actions, budget)), bias=bias)
