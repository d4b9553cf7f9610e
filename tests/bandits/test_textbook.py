"""Sutton and Barto's chapter 2, against independent simulations."""

import numpy as np
import pytest

from fastrl.bandits import UCB, Bernoulli, Drifting, EpsilonGreedy, Gaussian, Gradient, Greedy, Thompson, simulate
from tests.cases import TEXTBOOK

TEN = Gaussian(10)
RAISED = Gaussian(10, centre=4)
DRIFTING = Drifting(Gaussian(means=np.zeros(10)), 0.01)
STUDY = {
    "eps_greedy": EpsilonGreedy,
    "gradient": Gradient,
    "ucb": UCB,
    "optimistic_greedy_alpha_0.1": lambda initial: Greedy(0.1, initial),
}
CASES = [
    *((("fig_2_2", f"eps={epsilon}"), TEN, EpsilonGreedy(epsilon)) for epsilon in (0, 0.01, 0.1)),
    (("fig_2_3", "Q1=5,eps=0"), TEN, Greedy(0.1, initial=5)),
    (("fig_2_3", "Q1=0,eps=0.1"), TEN, EpsilonGreedy(0.1, 0.1)),
    (("fig_2_4", "c=2"), TEN, UCB(c=2)),
    *(
        (("fig_2_5", f"alpha={a},baseline={b}"), RAISED, Gradient(a, bool(b)))
        for a in (0.1, 0.4)
        for b in ("incl", None)
    ),
    *(
        (("fig_2_6", name, key), TEN, STUDY[name](float(key)))
        for name in STUDY
        for key in TEXTBOOK["fig_2_6"]["values"][name]
    ),
    (("exercise_2_5", "sample_average"), DRIFTING, EpsilonGreedy(0.1)),
    (("exercise_2_5", "alpha=0.1"), DRIFTING, EpsilonGreedy(0.1, 0.1)),
    (("thompson_bernoulli", "thompson"), Bernoulli(10), Thompson()),
]


@pytest.mark.parametrize(("path", "arms", "agent"), CASES, ids=[" ".join(case[0]) for case in CASES])
def test_within_the_stated_tolerance(path, arms, agent):
    expected = TEXTBOOK[path[0]]["values"]
    for key in path[1:]:
        expected = expected[key]
    windows = {}  # by first and last step, from keys such as "steps_901_1000"
    for key, window in expected.items():
        if key.startswith("steps_"):
            _, first, last = key.split("_")
            windows[int(first), int(last)] = window
    result = simulate(arms, agent, runs=2000, steps=max(last for _, last in windows))
    curves = {"mean_reward": result.mean_reward, "pct_optimal": 100 * result.optimal_fraction}
    for (first, last), window in windows.items():
        for name, curve in curves.items():
            tolerance = window[name]["tol_2000_runs"] + 1e-9
            assert curve[first - 1 : last].mean() == pytest.approx(window[name]["value"], abs=tolerance)
