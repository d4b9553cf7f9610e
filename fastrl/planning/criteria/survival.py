"""A discount by pair of which some are 1, or nearly. That is total reward, with one more state for the end."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fastrl.core.errors import ConvergenceError
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.planning.criteria.operators import open_for_graph_analysis
from fastrl.planning.criteria.total import solve_total
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.options import Progress, Settings
from fastrl.planning.engine.problem import Method
from fastrl.planning.engine.warm_starts import read_values
from fastrl.planning.solution import Solution

_ROUNDING = 1e-13  # relative, of one backup, with room to spare


def needs_ending(model: Model, tol: float) -> bool:
    """The discounted proof charges every pair for the horizon of the greatest discount, which may be far too long."""
    return model.pair_discounts is not None and (1 - model.discount) * tol < _ROUNDING


def solve_with_ending(budget: Budget, method: Method, policy: Policy | None) -> Solution:
    """The user sees nothing of that state."""
    model = budget.model
    longer = model.to_sparse().with_ending()
    budget.model = longer
    budget.settings = _lengthened(budget.settings, model)
    operator = open_for_graph_analysis(longer, budget.settings, policy and policy.with_ending(longer))
    try:
        return _shortened(solve_total(budget, method, operator), model)
    except ConvergenceError as error:
        raise ConvergenceError(str(error), _shortened(error.solution, model)) from None


def _lengthened(settings: Settings, model: Model) -> Settings:
    if settings.initial is not None:
        settings = replace(settings, initial=np.append(read_values(model, settings.initial, "initial"), 0.0))
    if settings.initial_policy is not None:
        settings = replace(settings, initial_policy=np.append(Policy(model, settings.initial_policy).likeliest(), 0))
    callback = settings.callback
    if callback is None:
        return settings

    def report(progress: Progress) -> object:
        return callback(replace(progress, values=lambda: progress.values()[:-1], policy=lambda: progress.policy()[:-1]))

    return replace(settings, callback=report)


def _shortened(solution: Solution, model: Model) -> Solution:
    by_state = {name: getattr(solution, name)[:-1] for name in ("values", "lower", "upper", "policy")}
    return replace(solution, model=model, **by_state)
