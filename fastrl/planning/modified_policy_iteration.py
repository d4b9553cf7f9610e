"""Modified policy iteration."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Unpack

from fastrl.core.arrays import whole_number
from fastrl.models.protocol import Model
from fastrl.planning.driver import run
from fastrl.planning.evaluation import sweep
from fastrl.planning.options import Options
from fastrl.planning.search import Search
from fastrl.planning.solution import Solution


def modified_policy_iteration(model: Model, *, sweeps: int | None = None, **options: Unpack[Options]) -> Solution:
    """Follow each greedy backup with cheaper backups under its policy. Options are as for `solve`.

    By default their number adapts: few while the policy changes a lot, more as it settles.
    """
    count = None if sweeps is None else whole_number(sweeps, "sweeps", 0)
    return run(model, "modified_policy_iteration", partial(steps, sweeps=count), options)


def steps(search: Search, sweeps: int | None = None) -> Iterator[None]:
    while True:
        if sweeps is None:
            sweep(search, partial_goal(search), sweep_limit(search))
        else:
            sweep(search, -1.0, sweeps)
        yield


def partial_goal(search: Search) -> float:
    """How far to evaluate: there is no use in precision that the next change of policy will undo."""
    unsettled = search.change.switched / search.bellman.n_states
    return max(0.6 * search.judge.goal(), 0.1 * unsettled * search.change.span)


def sweep_limit(search: Search) -> float:
    """Enough sweeps to dwarf the greedy backup between them."""
    cost = search.bellman.work / search.bellman.chain_work
    return (10 + 3 * cost) * (1 if search.change.switched else 5)
