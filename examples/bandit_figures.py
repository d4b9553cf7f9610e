"""Redraw Figures 2.2 to 2.6 of Sutton and Barto: python examples/bandit_figures.py [FOLDER]"""

import sys
from pathlib import Path

from fastrl import plot
from fastrl.bandits import UCB, EpsilonGreedy, Gaussian, Gradient, Greedy, compare, sweep

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
testbed = Gaussian(10)

figures = {
    "2_2": (testbed, [Greedy(), EpsilonGreedy(0.01), EpsilonGreedy(0.1)], ["mean_reward", "optimal_fraction"]),
    "2_3": (testbed, [Greedy(step_size=0.1, initial=5), EpsilonGreedy(0.1, step_size=0.1)], ["optimal_fraction"]),
    "2_4": (testbed, [UCB(c=2), EpsilonGreedy(0.1)], ["mean_reward"]),
    "2_5": (Gaussian(10, centre=4), [Gradient(a, b) for b in (True, False) for a in (0.1, 0.4)], ["optimal_fraction"]),
}
for name, (arms, agents, curves) in figures.items():
    plot.bandits(compare(arms, agents, runs=2000, steps=1000), folder / f"figure_{name}.png", curves=curves)


def powers(first, last):
    return [2.0**k for k in range(first, last + 1)]


study = {
    "ε-greedy": sweep(testbed, EpsilonGreedy, {"epsilon": powers(-7, -2)}),
    "gradient": sweep(testbed, Gradient, {"step_size": powers(-5, 2)}),
    "UCB": sweep(testbed, UCB, {"c": powers(-4, 2)}),
    "optimistic greedy": sweep(testbed, Greedy, {"initial": powers(-2, 2), "step_size": [0.1]}),
}
plot.parameter_study(study, folder / "figure_2_6.png")
