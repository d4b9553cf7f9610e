"""Bandit testbeds, statistics included."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fastrl import bandits
from fastrl.bench.baselines import numba_testbed, numpy_testbed
from fastrl.bench.case import Case, Entry, require

AGENTS = {"epsilon": bandits.EpsilonGreedy(0.1), "ucb": bandits.UCB(c=2), "thompson": bandits.Thompson()}
# The mean reward and its deviation by run on 10 arms over 1,000 steps, from independent simulations.
_KNOWN = {"epsilon": (1.3055, 0.5423), "ucb": (1.3903, 0.6084), "thompson": (0.8818, 0.0942)}


@functools.cache
def _expected(agent: str, arms: int, steps: int) -> tuple[float, float]:
    if (arms, steps) == (10, 1000):
        return _KNOWN[agent]
    if steps > 10**5:  # by then the best arm is known, and ε-greedy strays a tenth of the time
        return {"epsilon": 0.9 * 1.5388, "ucb": 1.5388, "thompson": 10 / 11}[agent], _KNOWN[agent][1]
    runs = 8000 // arms + 8  # its own error is within the wider deviation
    return float(numpy_testbed(agent, runs, steps, arms).mean()), 2.5 * _KNOWN[agent][1]


def check_rewards(shape: tuple[str, int, int, int], found: Any) -> None:
    (agent, arms, runs, steps), curve = shape, getattr(found, "mean_reward", found)
    mean, deviation = _expected(agent, arms, steps)
    allowed = 5 * deviation / np.sqrt(min(runs, 10_000))
    require(
        len(curve) == steps and abs(curve.mean() - mean) < allowed,
        f"a mean reward of {curve.mean():.4f}, not {mean:.4f}",
    )


def ours(**options: Any) -> Entry:
    def run(shape: tuple[str, int, int, int]) -> bandits.Result:
        agent, arms, runs, steps = shape
        testbed = bandits.Bernoulli(arms) if agent == "thompson" else bandits.Gaussian(arms)
        return bandits.simulate(testbed, AGENTS[agent], runs, steps, **options)

    return Entry(run, check_rewards)


def _case(agent: str, name: str, arms: int, runs: int, steps: int) -> Case:
    rivals = {"numba loop": Entry(lambda _: numba_testbed(list(AGENTS).index(agent), runs, steps, arms), check_rewards)}
    targets, suites = {"numba loop": 1.0}, ["full"]
    if (arms, runs) == (10, 4000):
        rivals = {"NumPy": Entry(lambda _: numpy_testbed(agent, runs, steps), check_rewards)} | rivals
        targets, suites = {"NumPy": 8 if agent == "thompson" else 15}, ["quick", "full"]
    return Case(f"bandits/{agent}, {name}", lambda: (agent, arms, runs, steps), ours(), rivals, targets, tuple(suites))


CASES = [
    _case(agent, *shape)
    for shape in [
        ("10 arms", 10, 4000, 1000),
        ("2 arms", 2, 4000, 1000),
        ("1,000 arms", 1000, 64, 2000),
        ("a million steps", 10, 10, 10**6),
    ]
    for agent in AGENTS
]
