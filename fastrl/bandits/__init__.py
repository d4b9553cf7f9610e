"""Bandit experiments: thousands of runs side by side."""

from fastrl.bandits.arms import Bernoulli, Beta, Empirical, Gaussian
from fastrl.bandits.changing import Drifting, Switching
from fastrl.bandits.greedy import EpsilonGreedy, Greedy
from fastrl.bandits.preferences import EXP3, Gradient, Softmax
from fastrl.bandits.results import Comparison, Result
from fastrl.bandits.simulation import compare, simulate, sweep
from fastrl.bandits.thompson import Thompson
from fastrl.bandits.ucb import KLUCB, UCB, DiscountedUCB, SlidingWindowUCB
from fastrl.experiments.schedules import Decay, Exponential, Linear

__all__ = [
    "EXP3",
    "KLUCB",
    "UCB",
    "Bernoulli",
    "Beta",
    "Comparison",
    "Decay",
    "DiscountedUCB",
    "Drifting",
    "Empirical",
    "EpsilonGreedy",
    "Exponential",
    "Gaussian",
    "Gradient",
    "Greedy",
    "Linear",
    "Result",
    "SlidingWindowUCB",
    "Softmax",
    "Switching",
    "Thompson",
    "compare",
    "simulate",
    "sweep",
]
