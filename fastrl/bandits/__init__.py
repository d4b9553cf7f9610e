"""Bandit experiments: thousands of runs side by side.

`simulate` plays one agent on some arms, `compare` plays several, and `sweep` tries a grid of parameters.
"""

from fastrl.bandits.arms import Bernoulli, Beta, Empirical, Gaussian
from fastrl.bandits.changing import Drifting, Switching
from fastrl.bandits.contextual import Contextual
from fastrl.bandits.exp3 import EXP3
from fastrl.bandits.gradient import Gradient
from fastrl.bandits.greedy import EpsilonGreedy, Greedy
from fastrl.bandits.kl_ucb import KLUCB
from fastrl.bandits.linear import LinearThompson, LinUCB
from fastrl.bandits.results import Comparison, Result
from fastrl.bandits.simulation import compare, simulate, sweep
from fastrl.bandits.softmax import Softmax
from fastrl.bandits.thompson import Thompson
from fastrl.bandits.ucb import UCB, DiscountedUCB, SlidingWindowUCB
from fastrl.experiments.schedules import Decay, Exponential, Linear

__all__ = [
    "EXP3",
    "KLUCB",
    "UCB",
    "Bernoulli",
    "Beta",
    "Comparison",
    "Contextual",
    "Decay",
    "DiscountedUCB",
    "Drifting",
    "Empirical",
    "EpsilonGreedy",
    "Exponential",
    "Gaussian",
    "Gradient",
    "Greedy",
    "LinUCB",
    "Linear",
    "LinearThompson",
    "Result",
    "SlidingWindowUCB",
    "Softmax",
    "Switching",
    "Thompson",
    "compare",
    "simulate",
    "sweep",
]
