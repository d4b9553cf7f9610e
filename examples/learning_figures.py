"""Redraw the learning figures of Sutton and Barto: python examples/learning_figures.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fastrl import learning, plot, problems


def blackjack(axes):
    fit = learning.mc_control(problems.blackjack(), exploring_starts=True, episodes=1_000_000, every=10**5)
    hits = fit.policy[0, :200].reshape(10, 10, 2)  # by the player's sum, the dealer's card and a usable ace
    axes.imshow(hits[..., 0], "Blues", origin="lower", extent=(0.5, 10.5, 11.5, 21.5))
    axes.set(title="Blackjack without a usable ace: hit (dark) or stick", xlabel="Dealer's card", ylabel="Player's sum")


def random_walk(axes):
    walk = problems.random_walk(5)
    options = {"episodes": 100, "runs": 1000, "initial": 0.5}
    fits = {}
    for step_size in 0.05, 0.1, 0.15:
        fits[f"TD, step size {step_size}"] = learning.td(walk, step_size=step_size, **options)
    for step_size in 0.01, 0.04:
        fit = learning.mc_prediction(walk, first_visit=False, step_size=step_size, **options)
        fits[f"MC, step size {step_size}"] = fit
    plot.learning(fits, curves=["errors"], axes=axes)
    axes.set(title="Random walk")


def n_step(axes):
    walk = problems.random_walk(19)
    step_sizes = np.linspace(0.05, 1, 20)
    for n in 1, 2, 4, 8, 16, 64:
        fits = [learning.n_step_td(walk, n=n, step_size=step_size, episodes=10, runs=100) for step_size in step_sizes]
        axes.plot(step_sizes, [fit.errors.mean() for fit in fits], label=f"n = {n}")
    axes.set(title="n-step TD on the 19-state walk", ylim=(0.25, 0.55))
    axes.set(xlabel="Step size", ylabel="RMS error over 10 episodes")
    axes.legend(fontsize="small")


def windy(axes):
    fit = learning.sarsa(problems.windy_gridworld(), episodes=500, runs=1000, step_size=0.5)
    plot.learning(fit, curves=["lengths"], axes=axes)
    axes.set(title="Windy gridworld", yscale="log")


def cliff(axes):
    options = {"episodes": 500, "runs": 1000, "step_size": 0.5}
    fits = {
        "Sarsa": learning.sarsa(problems.cliff_walking(), **options),
        "Q-learning": learning.q_learning(problems.cliff_walking(), **options),
    }
    plot.learning(fits, curves=["returns"], axes=axes)
    axes.set(title="Cliff walking")


def maximization_bias(axes):
    for learner in learning.q_learning, learning.double_q_learning:
        fit = learner(problems.MaximizationBias(), episodes=300, runs=10_000)
        went_left = fit.lengths == 2  # going right ends the episode at once
        axes.plot(np.arange(1, 301), went_left.mean(axis=0), label=fit.method)
    axes.set(title="Maximization bias", xlabel="Episode", ylabel="Share going left")
    axes.legend(fontsize="small")


def dyna(axes):
    fits = {}
    for n in 0, 5, 50:
        fits[f"{n} planning steps"] = learning.dyna_q(problems.dyna_maze(), planning_steps=n, episodes=50, runs=200)
    plot.learning(fits, curves=["lengths"], axes=axes)
    axes.set(title="Dyna maze")


def mountain_car(axes):
    coding = learning.TileCoding(tilings=8)
    options = {"features": coding, "epsilon": 0.0, "episodes": 500, "runs": 50, "max_episode_steps": 10_000}
    fits = {}
    for step_size in 0.1, 0.2, 0.5:
        fits[f"step size {step_size}/8"] = learning.sarsa(problems.MountainCar(), step_size=step_size / 8, **options)
    plot.learning(fits, curves=["lengths"], axes=axes)
    axes.set(title="Mountain car", yscale="log", ylim=(100, 1000))


def baird(axes):
    case = problems.baird()
    weights = learning.semi_gradient_dp(case.model, case.target, case.features, case.initial, 0.01, sweeps=1000)
    axes.plot(weights[:, 5:])  # the first six weights stay equal
    axes.set(title="Baird's counterexample", xlabel="Sweep", ylabel="Weight")
    axes.legend(["w1 to w6", "w7", "w8"])


def short_corridor(axes):
    corridor = problems.short_corridor()
    options = {
        "features": np.ones((4, 1)),  # all states look alike
        "initial": np.log([[19, 1]]),  # at first it goes left with probability 0.95
        "episodes": 1000,
        "runs": 500,
        "max_episode_steps": 1000,
    }
    fits = {
        "REINFORCE": learning.reinforce(corridor, step_size=2**-13, baseline=False, **options),
        "with a baseline": learning.reinforce(corridor, step_size=2**-9, baseline_step_size=2**-6, **options),
    }
    plot.learning(fits, curves=["returns"], axes=axes)
    axes.set(title="Short corridor")


FIGURES = [blackjack, random_walk, n_step, windy, cliff, maximization_bias, dyna, mountain_car, baird, short_corridor]

if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folder.mkdir(parents=True, exist_ok=True)
    for draw in FIGURES:
        figure = Figure(figsize=(5.6, 4), layout="constrained")
        draw(figure.subplots())
        figure.savefig(folder / f"{draw.__name__}.png", dpi=100)
