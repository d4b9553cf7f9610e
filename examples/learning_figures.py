"""Redraw the learning figures of Sutton and Barto: python examples/learning_figures.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fastrl import learning, plot, problems

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)


def panel(title):
    axes = Figure(figsize=(5.6, 4), layout="constrained").subplots()
    axes.set_title(title)
    return axes


def save(axes, name, legend=True, **settings):
    axes.set(**settings)
    if legend:
        axes.legend(fontsize="small")
    axes.figure.savefig(folder / f"{name}.png", dpi=100)


def curves(name, title, fits, curve, **settings):
    plot.learning(fits, curves=[curve], axes=(axes := panel(title)))
    save(axes, name, **settings)


fit = learning.mc_control(problems.blackjack(), exploring_starts=True, episodes=1_000_000, every=10**5)
axes = panel("Blackjack without a usable ace: hit (dark) or stick")
axes.imshow(fit.policy[0, :200].reshape(10, 10, 2)[..., 0], "Blues", origin="lower", extent=(0.5, 10.5, 11.5, 21.5))
save(axes, "blackjack", legend=False, xlabel="Dealer's card", ylabel="Player's sum")

walk, size = problems.random_walk(5), {"episodes": 100, "runs": 1000, "initial": 0.5}
fits = {f"TD, step size {a}": learning.td(walk, step_size=a, **size) for a in (0.05, 0.1, 0.15)}
fits |= {
    f"MC, step size {a}": learning.mc_prediction(walk, first_visit=False, step_size=a, **size) for a in (0.01, 0.04)
}
curves("random_walk", "Random walk", fits, "errors")

axes, step_sizes = panel("n-step TD on the 19-state walk"), np.linspace(0.05, 1, 20)
for n in 1, 2, 4, 8, 16, 64:
    fits = [learning.n_step_td(problems.random_walk(19), n=n, step_size=a, episodes=10, runs=100) for a in step_sizes]
    axes.plot(step_sizes, [fit.errors.mean() for fit in fits], label=f"n = {n}")
save(axes, "n_step", xlabel="Step size", ylabel="RMS error over 10 episodes", ylim=(0.25, 0.55))

size = {"episodes": 500, "runs": 1000, "step_size": 0.5}
curves("windy", "Windy gridworld", learning.sarsa(problems.windy_gridworld(), **size), "lengths", yscale="log")
fits = {
    "Sarsa": learning.sarsa(problems.cliff_walking(), **size),
    "Q-learning": learning.q_learning(problems.cliff_walking(), **size),
}
curves("cliff", "Cliff walking", fits, "returns", ylim=(-100, 0))

axes = panel("Maximization bias")
for learner in learning.q_learning, learning.double_q_learning:
    fit = learner(problems.MaximizationBias(), episodes=300, runs=10_000)
    axes.plot(np.arange(1, 301), (fit.lengths == 2).mean(axis=0), label=fit.method)
save(axes, "maximization_bias", xlabel="Episode", ylabel="Share going left")

fits = {
    f"{n} planning steps": learning.dyna_q(problems.dyna_maze(), planning_steps=n, episodes=50, runs=200)
    for n in (0, 5, 50)
}
curves("dyna", "Dyna maze", fits, "lengths")

size = {"features": learning.TileCoding(), "epsilon": 0.0, "episodes": 500, "runs": 50, "max_episode_steps": 10_000}
fits = {f"step size {a}/8": learning.sarsa(problems.MountainCar(), step_size=a / 8, **size) for a in (0.1, 0.2, 0.5)}
curves("mountain_car", "Mountain car", fits, "lengths", yscale="log", ylim=(100, 1000))

baird, axes = problems.baird(), panel("Baird's counterexample")
axes.plot(learning.semi_gradient_dp(baird.model, baird.target, baird.features, baird.initial, 0.01, 1000)[:, 5:])
axes.legend(["w1 to w6", "w7", "w8"])
save(axes, "baird", legend=False, xlabel="Sweep", ylabel="Weight")

size = {
    "features": np.ones((4, 1)),
    "initial": np.log([[19, 1]]),
    "episodes": 1000,
    "runs": 500,
    "max_episode_steps": 1000,
}
fits = {
    "REINFORCE": learning.reinforce(problems.short_corridor(), step_size=2**-13, baseline=False, **size),
    "with a baseline": learning.reinforce(problems.short_corridor(), step_size=2**-9, baseline_step_size=2**-6, **size),
}
curves("short_corridor", "Short corridor", fits, "returns")
