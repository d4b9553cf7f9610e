"""Average reward for a model whose transitions are listed: the cheap cases first, and graph analysis if they fail.

1. A task that ends has gain 0, and its bias is its total reward.
2. Most other models have one gain, and one best policy, with one closed class.
3. The rest are solved by end components, and then for the best bias.
"""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.linalg.components import recurrent_classes
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.criteria.best_bias import (
    TIE_SPANS,
    best_bias,
    best_bias_of_uniform_gain,
    may_have_ties,
)
from fastrl.planning.criteria.gains import Gains, uniform_gain
from fastrl.planning.criteria.multichain import multichain_gains
from fastrl.planning.criteria.policy_bias import policy_bias
from fastrl.planning.criteria.total import total_values
from fastrl.planning.engine.budget import Budget
from fastrl.planning.graph.end_components import maximal_end_components
from fastrl.planning.graph.endings import ending_states
from fastrl.planning.graph.quotient import only_policy
from fastrl.planning.methods.auto import AUTO

# The bias is shaken by this many spans to look for ties. Among many states, some are nearly tied by chance.
TIE_SPANS_OF_LARGE_MODELS = 10
_TIE_SPANS_OF_SMALL_MODELS = 1e4
_SMALL_WORK = 3e4  # nanoseconds for a backup
_ROUNDING_WIDTHS = 100
_ENOUGH = "the bias is as close as it will get"
_SEVERAL_COMPONENTS = "the model has several end components"


def listed_gains(operator: ExplicitOperator, budget: Budget, start: Floats | None) -> Gains:
    """The bounds are by state."""
    ended = _of_a_task_that_ends(operator, budget)
    if ended:
        return ended
    tol = budget.settings.tol
    found, is_uniform = _gains(operator, budget, tol, start)
    if budget.ran_out(found.failure):
        return found
    classes = recurrent_classes(operator.policy_rows(found.policy)[0])
    has_one_class = classes.max() == classes[classes >= 0].min()
    has_choice = operator.structure.n_pairs > operator.n_states
    if is_uniform and has_one_class:
        spans = _TIE_SPANS_OF_SMALL_MODELS if operator.work <= _SMALL_WORK else TIE_SPANS_OF_LARGE_MODELS
        if not (has_choice and may_have_ties(operator, found, spans)):
            return found._replace(bias=policy_bias(operator, found, classes, budget, is_complete=True))
    if has_choice:
        method = budget.method
        best = _with_best_bias(operator, budget, found._replace(failure=""), is_uniform)
        found = best._replace(failure=best.failure or found.failure)
        budget.method = method
        classes = recurrent_classes(operator.policy_rows(found.policy)[0])
    bias = policy_bias(operator, found, classes, budget, is_complete=False)
    failure = found.failure or (budget.reason_to_stop(operator.space) if budget.expired(operator.space) else "")
    return found._replace(bias=bias, failure=failure)


def _of_a_task_that_ends(operator: ExplicitOperator, budget: Budget) -> Gains | None:
    """Where the best total reward is finite, no policy gains, and the one that earns it loses nothing for ever."""
    if not ending_states(operator).any():
        return None
    try:
        totals = total_values(budget, AUTO, operator, only_if_finite=True)
    except ModelError:  # the total is undefined, or overflows
        return None
    if totals is None or (totals.failure and not budget.ran_out(totals.failure)):
        return None
    bounds = totals.bounds
    lower = np.where(bounds.lower > -np.inf, 0.0, -np.inf)
    upper = np.where(bounds.upper < np.inf, 0.0, np.inf)
    return Gains(lower, upper, bounds.values, operator.encode(totals.actions), totals.failure)


def _gains(operator: ExplicitOperator, budget: Budget, tol: float, start: Floats | None) -> tuple[Gains, bool]:
    """It also returns whether the bias solves the optimality equations in every state, with one gain."""

    def objection(idle_steps: int) -> str:
        may_differ = idle_steps > 0 and operator.structure.remembered(maximal_end_components).number > 1
        return _SEVERAL_COMPONENTS * may_differ

    found = uniform_gain(operator, budget, tol, start, objection)
    if not found.failure or budget.ran_out(found.failure):
        return found, True
    # Rounding in the bias of transient states may have been the cause, so that is not kept.
    return multichain_gains(operator, budget, tol, found.bias if found.failure == _SEVERAL_COMPONENTS else None), False


def _with_best_bias(operator: ExplicitOperator, budget: Budget, found: Gains, is_uniform: bool) -> Gains:
    """Where rounding keeps the new policy's gain from being proved, the old policy stands."""
    tol = budget.settings.tol
    found = _closer(operator, budget, found, is_uniform)
    if found.failure:
        return found
    if is_uniform:
        proposed = best_bias_of_uniform_gain(operator, found, budget)
    else:
        proposed = best_bias(operator, found, operator.structure.remembered(maximal_end_components).inside, budget)
    if budget.ran_out(proposed.failure):
        return found._replace(failure=proposed.failure)
    if np.array_equal(proposed.policy, found.policy):
        return found._replace(bias=proposed.bias)

    chain = only_policy(operator, proposed.policy)
    if is_uniform:
        worth, _ = _gains(chain, budget, tol / 4, proposed.bias)
    else:
        worth = multichain_gains(chain, budget, tol / 4, proposed.bias)
    if budget.ran_out(worth.failure):
        return found._replace(failure=worth.failure)
    widths = found.upper - found.lower
    is_at_floor = widths > tol * np.maximum(found.lower, -found.upper)  # only rounding kept the old bounds apart
    allowed = np.where(is_at_floor, _ROUNDING_WIDTHS * widths, tol * np.maximum(worth.lower, -found.upper))
    if (found.upper - worth.lower <= allowed).all():
        return Gains(worth.lower, found.upper, worth.bias, proposed.policy, "")
    return found


def _closer(operator: ExplicitOperator, budget: Budget, found: Gains, is_uniform: bool) -> Gains:
    """Bounds so narrow that a tie costs little of the tolerance, as far as rounding allows."""
    tol = budget.settings.tol / (4 * TIE_SPANS)
    widths = found.upper - found.lower
    if (widths <= tol * np.abs(found.upper)).all():
        return found
    if is_uniform:
        closer = uniform_gain(operator, budget, tol, found.bias, lambda idle_steps: _ENOUGH * (idle_steps > 2))
    else:
        closer = multichain_gains(operator, budget, tol, found.bias)
    if budget.ran_out(closer.failure):
        return found._replace(failure=closer.failure)
    return closer._replace(failure="") if (closer.upper - closer.lower <= widths).all() else found
