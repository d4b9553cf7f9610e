"""A user's own agent and learner, against the same code as a plain numba loop, and LinUCB against NumPy."""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np

from fastrl import bandits, learning
from fastrl.bench.baselines import EPSILON, TAXI_DISCOUNT, TAXI_STEP_SIZE, UCB_C, numba_taxi, parallel
from fastrl.bench.case import FULL_ONLY, Case, Entry, require
from fastrl.bench.suites.bandits import Experiment, check_rewards
from fastrl.bench.suites.learning import Job, check_taxi, mean_rewards
from fastrl.core.arrays import Floats
from fastrl.models.readers.gymnasium import make_environment

_ARMS, _DIMENSIONS, _RUNS, _STEPS = 5, 4, 1000, 1000  # of the contextual bandit


class OwnUCB:
    def start(self, arms: int) -> None:
        self.totals = np.zeros(arms)
        self.counts = np.zeros(arms)

    def choose(self, step: int, rng: Any) -> Any:
        if step <= len(self.counts):
            return step - 1
        return np.argmax(self.totals / self.counts + UCB_C * np.sqrt(math.log(step) / self.counts))

    def update(self, arm: int, reward: float) -> None:
        self.totals[arm] += reward
        self.counts[arm] += 1


@parallel
def _same_ucb(runs: int, steps: int, arms: int) -> Floats:
    by_run = np.empty(runs)
    for run in numba.prange(runs):
        np.random.seed(run)
        means = np.random.standard_normal(arms)
        totals = np.zeros(arms)
        counts = np.zeros(arms)
        for step in range(1, steps + 1):
            arm = step - 1 if step <= arms else np.argmax(totals / counts + UCB_C * np.sqrt(math.log(step) / counts))
            totals[arm] += means[arm] + np.random.standard_normal()
            counts[arm] += 1
        by_run[run] = totals.sum() / steps
    return np.full(steps, by_run.mean())


class OwnQLearning:
    """Line for line, the loop of `numba_taxi`."""

    def start(self, n_states: int, n_actions: int) -> None:
        self.q = np.zeros((n_states, n_actions))

    def act(self, state: int, rng: Any) -> Any:
        if rng.random() < EPSILON:
            return rng.integers(self.q.shape[1])
        action = 0
        for other in range(1, self.q.shape[1]):
            if self.q[state, other] > self.q[state, action]:
                action = other
        return action

    def update(self, state: int, action: int, reward: float, next_state: int, ended: bool) -> None:
        best = self.q[next_state, 0]
        for other in range(1, self.q.shape[1]):
            best = max(best, self.q[next_state, other])
        target = reward + (0.0 if ended else TAXI_DISCOUNT * best)
        self.q[state, action] += TAXI_STEP_SIZE * (target - self.q[state, action])


def _numpy_linucb(_: None) -> Floats:
    """The mean reward by step. Each arm's inverse is kept up to date, and never computed."""
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((_RUNS, _ARMS, _DIMENSIONS))
    weights = np.zeros_like(truth)
    inverses = np.tile(np.eye(_DIMENSIONS), (_RUNS, _ARMS, 1, 1))
    runs = np.arange(_RUNS)
    mean_reward = np.empty(_STEPS)
    for step in range(_STEPS):
        x = rng.standard_normal((_RUNS, _DIMENSIONS))
        gains = (inverses.reshape(_RUNS, -1, _DIMENSIONS) @ x[:, :, None]).reshape(truth.shape)
        variances = np.einsum("rad,rd->ra", gains, x)
        predictions = np.einsum("rad,rd->ra", weights, x)
        pulled = runs, (predictions + np.sqrt(variances)).argmax(axis=1)
        rewards = np.einsum("rd,rd->r", truth[pulled], x) + rng.standard_normal(_RUNS)
        gain = gains[pulled]
        step_sizes = gain / (1 + variances[pulled])[:, None]
        weights[pulled] += step_sizes * (rewards - predictions[pulled])[:, None]
        inverses[pulled] -= step_sizes[:, :, None] * gain[:, None, :]
        mean_reward[step] = rewards.mean()
    return mean_reward


def _check_linear(_: None, mean_reward: Floats) -> None:
    """Knowing the weights would earn the best of five normals, times the mean length of a context."""
    best = 1.163 * 1.880
    late = mean_reward[_STEPS // 2 :].mean()
    require(best - 0.1 < late < best + 0.07, f"a late reward of {late:.3f}, not about {best:.3f}")


def _own_ucb(job: Experiment) -> bandits.Result:
    result = bandits.simulate(bandits.Gaussian(job.arms), OwnUCB(), job.runs, job.steps)
    require(result.compiled, "the agent was not compiled")
    return result


def _own_q_learning(job: Job) -> Floats:
    fit = learning.run(job.env, OwnQLearning(), steps=job.steps, runs=job.runs)
    require(fit.compiled, "the learner was not compiled")
    return mean_rewards(fit)


CASES = [
    Case(
        "own code/UCB",
        data=lambda: Experiment("ucb", runs=4000, steps=1000, arms=10),
        ours=Entry(_own_ucb, check_rewards),
        rivals={"numba loop": Entry(lambda job: _same_ucb(*job[1:]), check_rewards)},
        targets={"numba loop": 1},
        suites=FULL_ONLY,
    ),
    Case(
        "own code/Q-learning on Taxi",
        data=lambda: Job(make_environment("Taxi-v4"), 1000, 20_000),
        ours=Entry(_own_q_learning, check_taxi, needs="gymnasium"),
        rivals={"numba loop": Entry(lambda job: numba_taxi(*job), check_taxi, needs="gymnasium")},
        targets={"numba loop": 1},
        suites=FULL_ONLY,
    ),
    Case(
        "bandits/LinUCB, 5 arms in 4 dimensions",
        data=lambda: None,
        ours=Entry(
            lambda _: (
                bandits.simulate(bandits.Contextual(_ARMS, _DIMENSIONS), bandits.LinUCB(), _RUNS, _STEPS).mean_reward
            ),
            _check_linear,
        ),
        rivals={"NumPy": Entry(_numpy_linucb, _check_linear)},
        targets={"NumPy": 10},
    ),
]
