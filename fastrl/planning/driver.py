"""Running a method on a model, from the user's options to a proved `Solution`."""

from __future__ import annotations

import copy
from typing import TypeVar

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.devices import back_end
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.threads import Team
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.policy import Policy
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.certificates.discounted import ROUNDING_FAILURE, DiscountedJudge
from fastrl.planning.criteria.total import solve_total
from fastrl.planning.engine.loop import Method, Outcome, Search
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.methods.by_state import can_list
from fastrl.planning.methods.evaluation import evaluate_from_scratch
from fastrl.planning.solution import AverageSolution, FiniteSolution, Solution

S = TypeVar("S", Solution, FiniteSolution, AverageSolution)


def run(model: Model, name: str, method: Method, options: Options, policy: Policy | None = None) -> Solution:
    """Optimise, or with `policy` evaluate it."""
    settings = Settings.read(options)
    check_model(model)
    if model.discount == 1:
        return conclude(*solve_total(model, listed_operator(model, settings, policy), settings, name, method))
    operator = open_operator(model, settings)
    search = Search(model, policy.restrict(operator) if policy else operator, settings, settings.start(model), name)
    search.judge = DiscountedJudge(search)
    form = model
    if settings.initial_policy is not None and policy is None:
        search.adopt(operator.encode(Policy(model, settings.initial_policy).likeliest()))
        evaluate_from_scratch(search)
    while True:
        outcome = search.run(method(search))
        if outcome.level:
            shift = (1 - model.discount) * outcome.level
        elif listing_may_help(form, settings, outcome.failure):
            form, shift = form.to_sparse(), 0.0
        else:
            return conclude(search, outcome)
        shifted = form.less_constant(shift)
        operator = open_operator(shifted, settings)
        search.change_operator(on_model(policy, shifted).restrict(operator) if policy else operator, shift)
        search.judge = DiscountedJudge(search)


def on_model(policy: Policy, form: Model) -> Policy:
    """The same policy, for another form of its model."""
    other = copy.copy(policy)
    other.model = form
    return other


def listing_may_help(model: Model, settings: Settings, failure: str) -> bool:
    """With its transitions listed, each pair answers only for its own rounding."""
    if failure != ROUNDING_FAILURE or model.is_listed or settings.device != "cpu":
        return False
    return can_list(model)


def listed_operator(model: Model, settings: Settings, policy: Policy | None) -> SparseOperator:
    """The undiscounted operator with its transitions listed, as graph analysis needs."""
    if settings.device != "cpu":
        raise ModelError(f"total and average reward need graph analysis, which device={settings.device!r} lacks")
    operator = model.to_sparse().with_discount(1).operator(Team(settings.threads))
    return policy.restrict_explicit(operator) if policy else operator


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as fastrl.SparseMDP, not {type(model).__name__}")


def open_operator(model: Model, settings: Settings) -> BellmanOperator:
    team = Team(settings.threads)
    if settings.device == "cpu":
        return model.operator(team)
    return back_end(settings.device).open_operator(model, team)


def conclude(search: Search, outcome: Outcome) -> Solution:
    model, bounds = search.model, outcome.bounds
    values, lower, upper = in_users_sense(model, *map(search.expand_values, bounds[:3]))
    policy = search.expand_policy(search.space.fetch(search.policy))
    work = search.method, search.iterations, search.backups, np.array(search.trace)
    return proved(
        search.space.finish(Solution(model, values, lower, upper, policy, bounds.width, *work)),
        outcome.failure,
        search.settings,
    )


def in_users_sense(model: Model, values: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """Back to costs, in place, where the model minimises."""
    if not model.minimize:
        return values, lower, upper
    return np.subtract(0.0, values, out=values), np.subtract(0.0, upper, out=upper), np.subtract(0.0, lower, out=lower)


def proved(solution: S, failure: str, settings: Settings) -> S:
    if failure:
        reached = f"{solution.method} proved an error of {solution.error_bound:.3g}, short of tol={settings.tol:g}"
        raise ConvergenceError(f"{reached}: {failure}", solution)
    return solution
