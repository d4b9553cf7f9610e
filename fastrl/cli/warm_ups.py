"""Small jobs that between them call the usual kernels, with the usual types. Jobs of one part share few of them."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from functools import partial

import numpy as np

import fastrl
from fastrl import bandits, learning, problems

_ROOM = ["G" + "." * 59] + ["." * 60] * 59


def _dense_models() -> None:
    generator = np.random.default_rng(0)
    P = generator.dirichlet(np.ones(400), (400, 3))
    R = generator.random((400, 3))
    model = fastrl.SparseMDP.from_arrays(P, R, 0.9)
    fastrl.solve(model).q_values()
    fastrl.policy_iteration(model)
    fastrl.solve_batch(P, R, 0.9)
    fastrl.SparseMDP(*model.to_arrays(), 0.9)
    fastrl.SparseMDP.from_arrays(P * (P > 0.005), R, 0.9, normalize=True)


def _sparse_models() -> None:
    for model in problems.garnet(2000, 4, 8), problems.car_rental(30, 40).to_sparse(), problems.maze(_ROOM, slip=0.2):
        rebuilt = fastrl.SparseMDP(*model.to_arrays(), model.discount)
        solution = fastrl.solve(rebuilt)
        fastrl.solve(rebuilt, initial=solution.values + (np.arange(model.n_states) == 7))
        solution.q_values()
    fastrl.solve(problems.forest(20_000))
    fastrl.state_distribution(problems.garnet(20_000, 1, 10), np.zeros(20_000))


def _named_methods() -> None:
    maze = problems.maze(_ROOM, slip=0.6, discount=0.9999)
    for method in fastrl.policy_iteration, fastrl.gauss_seidel, fastrl.prioritized_sweeping:
        method(maze)
    walk = np.full((maze.n_states, 4), 0.25)
    fastrl.evaluate_policy(maze, walk)
    fastrl.state_distribution(problems.windy_gridworld(), np.full((70, 4), 0.25), discount=0.9999)
    fastrl.state_distribution(problems.forest(1000, fire=1e-4), np.zeros(1000))


def _undiscounted() -> None:
    fastrl.solve(problems.gambler())
    fastrl.solve(problems.maze(_ROOM, slip=0.2, discount=1))
    fastrl.solve(problems.cliff_walking(), must_end=True)
    fastrl.solve_finite(problems.forest(20_000), 2)
    fastrl.evaluate_policy(problems.maze(_ROOM, discount=1), np.full((3600, 4), 0.25))
    fastrl.solve_average(problems.forest(1000, fire=1e-4))


def _post_decision_models() -> None:
    for capacity in 20, 100:
        fastrl.solve(problems.car_rental(capacity)).q_values()
    fastrl.solve(problems.car_rental(300, 75, (45, 60), (45, 30)))  # which slides, and has a coarse grid
    fastrl.solve(problems.household(3000))
    fastrl.solve(problems.perishable_inventory())
    fastrl.solve_average(problems.access_control())
    for model in problems.forest(), problems.garnet(500):
        fastrl.solve_logit(model)
        fastrl.solve_robust(model)


def _agent(agent: object) -> None:
    bandits.simulate(bandits.Bernoulli(10), agent, 64, 10)
    with contextlib.suppress(fastrl.ModelError):  # some take only bounded rewards
        bandits.simulate(bandits.Gaussian(10), agent, 64, 10)


def _control(learner: Callable[..., object]) -> None:
    learner(problems.maze(["G.."]), steps=10)
    learner(problems.maze(["G.."], slip=0.2), steps=10)


def _prediction(learner: Callable[..., object]) -> None:
    learner(problems.random_walk(), episodes=1)


_AGENTS = bandits.EpsilonGreedy(0.1), bandits.UCB(2), bandits.Thompson(), bandits.Gradient(0.1), bandits.KLUCB()
_CONTROL = learning.q_learning, learning.sarsa, learning.expected_sarsa, learning.mc_control, learning.dyna_q

PARTS: dict[str, list[Callable[[], None]]] = {
    "solvers": [_sparse_models, _dense_models, _post_decision_models, _undiscounted, _named_methods],
    "bandits": [partial(_agent, agent) for agent in _AGENTS],
    "learning": [
        *(partial(_control, learner) for learner in _CONTROL),
        *(partial(_prediction, learner) for learner in (learning.td, learning.mc_prediction)),
    ],
}


def run_job(job: tuple[str, int]) -> None:
    """In a process of its own, whose notice about compiling nobody needs."""
    part, index = job
    with contextlib.redirect_stderr(io.StringIO()):
        PARTS[part][index]()
