"""Running a method on a model, from the user's options to a proved `Solution`."""

from __future__ import annotations

import numpy as np

from fastrl.core.devices import back_end
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.threads import Team
from fastrl.models.policies import Policy
from fastrl.models.protocol import Bellman, Model
from fastrl.planning.bounds import DiscountedJudge
from fastrl.planning.evaluation import evaluate_from_scratch
from fastrl.planning.options import Options, Settings
from fastrl.planning.search import Method, Outcome, Search
from fastrl.planning.solution import Solution


def run(model: Model, name: str, method: Method, options: Options, policy: Policy | None = None) -> Solution:
    """Optimise, or with `policy` evaluate it."""
    settings = Settings.read(options)
    check_model(model)
    if model.discount == 1:
        raise ModelError("discount must be below 1")
    bellman = open_bellman(model, settings)
    search = Search(model, policy.restrict(bellman) if policy else bellman, settings, settings.start(model), name)
    search.judge = DiscountedJudge(search)
    if settings.initial_policy is not None and policy is None:
        search.adopt(bellman.encode(Policy(model, settings.initial_policy).likeliest()))
        evaluate_from_scratch(search)
    return conclude(search, search.run(method(search)))


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as fastrl.SparseMDP, not {type(model).__name__}")


def open_bellman(model: Model, settings: Settings) -> Bellman:
    team = Team(settings.threads)
    if settings.device == "cpu":
        return model.bellman(team)
    return back_end(settings.device).open_bellman(model, team)


def conclude(search: Search, outcome: Outcome) -> Solution:
    model, bounds = search.model, outcome.bounds
    values, lower, upper = bounds[:3]
    if model.minimize:
        values, lower, upper = (np.subtract(0.0, array, out=array) for array in (values, upper, lower))
    policy = search.bellman.action_ids(search.space.fetch(search.policy))
    work = search.method, search.iterations, search.backups, np.array(search.trace)
    solution = Solution(model, values, lower, upper, policy, bounds.width, *work)
    if outcome.failure:
        reached = f"{search.method} proved an error of {bounds.width:.3g}, short of tol={search.settings.tol:g}"
        raise ConvergenceError(f"{reached}: {outcome.failure}", solution)
    return solution
