"""Bandit testbeds, statistics included."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from fastrl import bandits
from fastrl.bench.baselines import EPSILON, UCB_C, numba_testbed, numpy_testbed
from fastrl.bench.case import FULL_ONLY, QUICK_AND_FULL, Case, Entry, require

AGENTS = {"epsilon": bandits.EpsilonGreedy(EPSILON), "ucb": bandits.UCB(c=UCB_C), "thompson": bandits.Thompson()}


class Experiment(NamedTuple):
    """Thompson sampling has Bernoulli arms, and the others Gaussian ones."""

    agent: str
    runs: int
    steps: int
    arms: int


class _Reward(NamedTuple):
    """The distribution over runs of the average reward."""

    mean: float
    deviation: float


# On 10 arms over 1,000 steps, from independent simulations.
_KNOWN = {"epsilon": _Reward(1.3055, 0.5423), "ucb": _Reward(1.3903, 0.6084), "thompson": _Reward(0.8818, 0.0942)}

# On 10 arms in the long run, when the best arm is known and only ε-greedy still strays.
_BEST_OF_TEN_GAUSSIANS = 1.5388
_LIMITS = {"epsilon": (1 - EPSILON) * _BEST_OF_TEN_GAUSSIANS, "ucb": _BEST_OF_TEN_GAUSSIANS, "thompson": 10 / 11}
_LONG_RUN_STEPS = 10**5

_STANDARD_ERRORS_ALLOWED = 5
_MOST_RUNS_CREDITED = 10_000  # since the expected means have errors too


@functools.cache
def _expected(agent: str, arms: int, steps: int) -> _Reward:
    known = _KNOWN[agent]
    if (arms, steps) == (10, 1000):
        return known
    if steps > _LONG_RUN_STEPS:
        return _Reward(_LIMITS[agent], known.deviation)
    # A small simulation, whose own error is covered by a wider deviation.
    simulated = numpy_testbed(agent, 8000 // arms + 8, steps, arms)
    return _Reward(float(simulated.mean()), 2.5 * known.deviation)


def check_rewards(experiment: Experiment, found: Any) -> None:
    """`found` is our result, or a rival's mean reward by step."""
    curve = getattr(found, "mean_reward", found)
    expected = _expected(experiment.agent, experiment.arms, experiment.steps)
    standard_error = expected.deviation / np.sqrt(min(experiment.runs, _MOST_RUNS_CREDITED))
    is_close = abs(curve.mean() - expected.mean) < _STANDARD_ERRORS_ALLOWED * standard_error
    require(
        len(curve) == experiment.steps and is_close,
        f"a mean reward of {curve.mean():.4f}, not {expected.mean:.4f}",
    )


def simulating(**options: Any) -> Entry:
    def run(experiment: Experiment) -> bandits.Result:
        family = bandits.Bernoulli if experiment.agent == "thompson" else bandits.Gaussian
        agent = AGENTS[experiment.agent]
        return bandits.simulate(family(experiment.arms), agent, experiment.runs, experiment.steps, **options)

    return Entry(run, check_rewards)


_NUMPY = Entry(lambda experiment: numpy_testbed(*experiment), check_rewards)
_NUMBA = Entry(lambda experiment: numba_testbed(*experiment), check_rewards)


def _textbook(agent: str) -> Case:
    """The 10-armed testbed, whose many short runs are what NumPy does well."""
    return Case(
        f"bandits/{agent}, 10 arms",
        data=lambda: Experiment(agent, runs=4000, steps=1000, arms=10),
        ours=simulating(),
        rivals={"NumPy": _NUMPY, "numba loop": _NUMBA},
        targets={"NumPy": 20 if agent == "epsilon" else 15},
        suites=QUICK_AND_FULL,
    )


def _other_shape(name: str, experiment: Experiment) -> Case:
    return Case(
        f"bandits/{experiment.agent}, {name}",
        data=lambda: experiment,
        ours=simulating(),
        rivals={"numba loop": _NUMBA},
        targets={"numba loop": 1.0},
        suites=FULL_ONLY,
    )


CASES = [
    *(_textbook(agent) for agent in AGENTS),
    *(_other_shape("2 arms", Experiment(agent, runs=4000, steps=1000, arms=2)) for agent in AGENTS),
    *(_other_shape("1,000 arms", Experiment(agent, runs=64, steps=2000, arms=1000)) for agent in AGENTS),
    *(_other_shape("a million steps", Experiment(agent, runs=10, steps=10**6, arms=10)) for agent in AGENTS),
]
