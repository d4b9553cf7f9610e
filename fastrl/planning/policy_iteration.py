"""Policy iteration."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Unpack

from fastrl.models.protocol import Model
from fastrl.planning.driver import run
from fastrl.planning.evaluation import Evaluator
from fastrl.planning.options import Options
from fastrl.planning.search import Search
from fastrl.planning.solution import Solution


def policy_iteration(model: Model, **options: Unpack[Options]) -> Solution:
    """Evaluate a policy, make it greedy for its values, and repeat. Options are as for `solve`.

    From `initial_policy`, `iterations` counts the policies evaluated. It stops on the proved
    bound and not on a repeated policy, so ties cannot make it cycle.
    """
    return run(model, "policy_iteration", steps, options)


def steps(search: Search) -> Iterator[None]:
    evaluate = Evaluator(search)
    while True:
        evaluate(search.judge.goal() / 16)
        yield
