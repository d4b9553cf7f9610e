"""Q-learning on Gymnasium's Taxi."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl import SparseMDP, learning
from fastrl.bench.baselines import EPSILON, TAXI_DISCOUNT, TAXI_STEP_SIZE, gymnasium_loop, numba_taxi
from fastrl.bench.case import FULL_ONLY, Case, Entry, require
from fastrl.core.arrays import Floats
from fastrl.models.readers.gymnasium import make_environment

_STEPS = 20_000


class Job(NamedTuple):
    env: Any
    runs: int
    steps: int


def _ours(env: Any, runs: int, steps: int) -> Floats:
    """Each run's mean reward, as the baselines return it."""
    model = SparseMDP.from_gymnasium(env, TAXI_DISCOUNT)
    fit = learning.q_learning(model, steps=steps, runs=runs, step_size=TAXI_STEP_SIZE, epsilon=EPSILON)
    return mean_rewards(fit)


def mean_rewards(fit: learning.Fit) -> Floats:
    return np.average(fit.rewards, axis=1, weights=np.diff(fit.checkpoints, prepend=0))


def check_taxi(job: Job, rewards: Floats) -> None:
    """Against an independent loop. It breaks ties by position, so the two agree only loosely."""
    expected = numba_taxi(job.env, 20, job.steps).mean()
    require(
        len(rewards) == job.runs and abs(rewards.mean() - expected) < 0.05,
        f"a mean reward of {rewards.mean():.3f}, not {expected:.3f}",
    )


def _entry(learner: Callable[[Any, int, int], Floats]) -> Entry:
    return Entry(lambda job: learner(*job), check_taxi, needs="gymnasium")


def _case(runs: int, **fields: Any) -> Case:
    return Case(
        f"learning/Taxi, {runs:,} runs",
        data=lambda: Job(make_environment("Taxi-v4"), runs, _STEPS),
        ours=_entry(_ours),
        **fields,
    )


CASES = [
    _case(1000, rivals={"numba loop": _entry(numba_taxi)}, targets={"numba loop": 2}),
    _case(10, rivals={"Gymnasium loop": _entry(gymnasium_loop)}, suites=FULL_ONLY),
]
