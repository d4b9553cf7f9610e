"""Q-learning on Gymnasium's Taxi."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl import learning
from fastrl.bench.baselines import gymnasium_loop, numba_taxi
from fastrl.bench.case import Case, Entry, require
from fastrl.models.readers.gymnasium import make_environment
from fastrl.models.sparse.model import SparseMDP

_STEPS = 20_000


def _ours(given: tuple[Any, int]) -> Any:
    fit = learning.q_learning(
        SparseMDP.from_gymnasium(given[0], 0.99), steps=_STEPS, runs=given[1], step_size=0.1, epsilon=0.1
    )
    return fit.rewards @ np.diff(fit.checkpoints, prepend=0) / _STEPS


def _check(given: tuple[Any, int], rewards: Any) -> None:
    """Against an independent loop. It breaks ties by position, so the two agree only loosely."""
    expected = numba_taxi(given[0], 20, _STEPS).mean()
    require(
        len(rewards) == given[1] and abs(rewards.mean() - expected) < 0.05,
        f"a mean reward of {rewards.mean():.3f}, not {expected:.3f}",
    )


def _case(runs: int, rival: str, loop: Any, **options: Any) -> Case:
    entries = [Entry(run, _check, needs="gymnasium") for run in (_ours, lambda given: loop(*given, _STEPS))]
    return Case(
        f"learning/Taxi, {runs:,} runs",
        lambda: (make_environment("Taxi-v4"), runs),
        entries[0],
        {rival: entries[1]},
        **options,
    )


CASES = [
    _case(1000, "numba loop", numba_taxi, targets={"numba loop": 1.5}),
    _case(10, "Gymnasium loop", gymnasium_loop, suites=("full",)),
]
