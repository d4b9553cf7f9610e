"""Policy iteration."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Unpack

from fastrl.models.model import Model
from fastrl.planning.driver import run
from fastrl.planning.engine.loop import Search
from fastrl.planning.engine.options import Options
from fastrl.planning.methods.evaluation import Evaluator
from fastrl.planning.solution import Solution

_FEW_SWITCHES = 100  # with more, the next policy is unlikely to be the last, so it is not evaluated to the last bit


def policy_iteration(model: Model, **options: Unpack[Options]) -> Solution:
    """Evaluate a policy, make it greedy for its values, and repeat. Options are as for `solve`.

    It ends on a policy that no longer changes, whatever `tol` is. Actions change only for a gain
    above rounding, so ties cannot make it cycle. From `initial_policy`, `iterations` counts the
    policies evaluated.
    """
    return run(model, "policy_iteration", steps, options)


def steps(search: Search) -> Iterator[None]:
    evaluate = Evaluator(search)
    while True:
        goal = search.judge.goal() / 16
        if search.until_stable and search.change.switched <= max(_FEW_SWITCHES, search.operator.n_states // 100):
            goal = search.judge.noise() / 2
        evaluate(goal)
        yield
