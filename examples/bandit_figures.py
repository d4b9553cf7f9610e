"""Redraw Figures 2.2 to 2.6 of Sutton and Barto: python examples/bandit_figures.py [FOLDER]"""

import sys
from pathlib import Path

from fastrl import plot
from fastrl.bandits import UCB, EpsilonGreedy, Gaussian, Gradient, Greedy, compare, sweep

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
testbed = Gaussian(10)


def draw(file, arms, agents, curves):
    plot.bandits(compare(arms, agents, runs=2000, steps=1000), folder / file, curves=curves)


def powers_of_two(first, last):
    return [2.0**power for power in range(first, last + 1)]


# A little exploration beats none.
agents = [Greedy(), EpsilonGreedy(0.01), EpsilonGreedy(0.1)]
draw("figure_2_2.png", testbed, agents, ["mean_reward", "optimal_fraction"])

# Optimistic first estimates make even a greedy agent explore.
agents = [Greedy(step_size=0.1, initial=5), EpsilonGreedy(0.1, step_size=0.1)]
draw("figure_2_3.png", testbed, agents, ["optimal_fraction"])

# Upper confidence bounds explore where it may pay.
draw("figure_2_4.png", testbed, [UCB(c=2), EpsilonGreedy(0.1)], ["mean_reward"])

# With all the rewards raised by 4, the gradient bandit needs its baseline.
agents = [Gradient(step_size, baseline) for baseline in (True, False) for step_size in (0.1, 0.4)]
draw("figure_2_5.png", Gaussian(10, centre=4), agents, ["optimal_fraction"])

# Each agent's average reward, against its own parameter.
study = {
    "ε-greedy": sweep(testbed, EpsilonGreedy, {"epsilon": powers_of_two(-7, -2)}),
    "gradient": sweep(testbed, Gradient, {"step_size": powers_of_two(-5, 2)}),
    "UCB": sweep(testbed, UCB, {"c": powers_of_two(-4, 2)}),
    "optimistic greedy": sweep(testbed, Greedy, {"initial": powers_of_two(-2, 2), "step_size": [0.1]}),
}
plot.parameter_study(study, folder / "figure_2_6.png")
