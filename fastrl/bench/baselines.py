"""What a capable user would write without fastrl."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any

import numba
import numpy as np

from fastrl.bench.instances import rental_site
from fastrl.compilation.jit import F
from fastrl.core.arrays import Floats

parallel: Callable[[F], F] = numba.njit(parallel=True)


def numpy_car_rental(
    capacity: int, max_move: int, requests: Sequence[float], returns: Sequence[float], tol: float = 1e-6
) -> Floats:
    """Factored value iteration at discount 0.9. One truck moves cars between any two sites each night."""
    discount, sites = 0.9, len(requests)
    exact, rented = zip(*(rental_site(capacity, *rates) for rates in zip(requests, returns, strict=True)), strict=True)
    kernels = [np.where(kernel < 1e-100, 0.0, kernel) for kernel in exact]  # subnormals are slow
    income = 10 * np.asarray(sum(np.ix_(*rented)))
    values = np.zeros(income.shape)
    while True:
        morning = values
        for kernel in kernels:
            morning = np.tensordot(morning, kernel, (0, 1))
        morning = income + discount * morning
        best = morning.copy()
        for route in permutations(range(sites), 2):
            after, out = np.moveaxis(morning, route, (0, 1)), np.moveaxis(best, route, (0, 1))
            for k in range(1, max_move + 1):
                np.maximum(out[k:, :-k], after[:-k, k:] - 2 * k, out=out[k:, :-k])
                np.maximum(out[k:, -k:], after[:-k, -1:] - 2 * k, out=out[k:, -k:])
        change, values = discount / (1 - discount) * (best - values), best
        if np.ptp(change) / 2 < tol * np.abs(values).max():
            return values + (change.min() + change.max()) / 2


def numpy_testbed(agent: str, runs: int, steps: int, arms: int = 10) -> Floats:
    """Mean reward by step: "epsilon" (0.1) or "ucb" (c=2) on Gaussian arms, "thompson" on Bernoulli arms."""
    rng = np.random.default_rng(0)
    means = (rng.random if agent == "thompson" else rng.standard_normal)(runs * arms)
    estimate, count, wins = np.zeros((3, runs * arms))
    width = np.full(runs * arms, 1e150)  # 1 / sqrt(count), refreshed for the pulled arm only
    first, mean_reward = np.arange(runs) * arms, np.empty(steps)
    for t in range(steps):
        if agent == "thompson":
            score = rng.beta(1 + wins, 1 + count - wins)
        else:
            score = estimate if agent == "epsilon" else estimate + 2 * np.sqrt(np.log(t + 1)) * width
        arm = score.reshape(runs, arms).argmax(1)
        if agent == "epsilon":
            u = rng.random(runs)
            arm = np.where(u < 0.1, (u * (arms / 0.1)).astype(np.intp), arm)
        pulled = first + arm
        count[pulled] = n = count[pulled] + 1
        if agent == "thompson":
            reward = rng.random(runs) < means[pulled]
            wins[pulled] += reward
        else:
            reward = means[pulled] + rng.standard_normal(runs)
            estimate[pulled] += (reward - estimate[pulled]) / n
            if agent == "ucb":
                width[pulled] = 1 / np.sqrt(n)
        mean_reward[t] = reward.mean()
    return mean_reward


@parallel
def numba_testbed(agent: int, runs: int, steps: int, arms: int) -> Floats:
    """As `numpy_testbed`, one run at a time. `agent` indexes ("epsilon", "ucb", "thompson")."""
    shares = min(runs, numba.get_num_threads())
    totals = np.zeros((shares, steps))
    for share in numba.prange(shares):
        for run in range(share, runs, shares):
            np.random.seed(run)
            means = np.random.random(arms) if agent == 2 else np.random.standard_normal(arms)
            estimate, count, width = np.zeros(arms), np.zeros(arms), np.full(arms, 1e150)
            for t in range(steps):
                arm, best, level = 0, -np.inf, 2 * np.sqrt(np.log(t + 1)) if agent == 1 else 0.0
                if agent == 0 and np.random.random() < 0.1:
                    arm = np.random.randint(arms)
                else:
                    for other in range(arms):
                        if agent == 2:
                            wins = estimate[other] * count[other]
                            score = np.random.beta(1 + wins, 1 + count[other] - wins)
                        else:
                            score = estimate[other] + level * width[other] if agent else estimate[other]
                        if score > best:
                            arm, best = other, score
                reward = (
                    1.0 * (np.random.random() < means[arm]) if agent == 2 else means[arm] + np.random.standard_normal()
                )
                count[arm] += 1
                estimate[arm] += (reward - estimate[arm]) / count[arm]
                if agent == 1:
                    width[arm] = 1 / np.sqrt(count[arm])
                totals[share, t] += reward
    return totals.sum(axis=0) / runs


def numba_taxi(env: Any, runs: int, steps: int) -> Floats:
    """Q-learning on Gymnasium's Taxi as a plain parallel numba loop: each run's mean reward."""
    taxi = env.unwrapped
    table = np.array([[taxi.P[s][a][0][1:] for a in range(6)] for s in range(500)], dtype=np.int32)
    successor, reward, done = table.transpose(2, 0, 1).copy()
    return _q_learning(successor, reward, done, np.flatnonzero(taxi.initial_state_distrib), runs, steps)


@parallel
def _q_learning(successor: Any, reward: Any, done: Any, starts: Any, runs: int, steps: int) -> Floats:
    mean_reward = np.zeros(runs)
    for run in numba.prange(runs):
        np.random.seed(run)
        q = np.zeros(reward.shape)
        s, age, total = starts[np.random.randint(len(starts))], 0, 0.0
        for _ in range(steps):
            a = 0
            if np.random.random() < 0.1:
                a = np.random.randint(q.shape[1])
            else:
                for other in range(1, q.shape[1]):
                    if q[s, other] > q[s, a]:
                        a = other
            after, r, end = successor[s, a], reward[s, a], done[s, a]
            best = q[after, 0]
            for other in range(1, q.shape[1]):
                best = max(best, q[after, other])
            q[s, a] += 0.1 * (r + (0.0 if end else 0.99 * best) - q[s, a])
            s, age, total = after, age + 1, total + r
            if end or age == 200:
                s, age = starts[np.random.randint(len(starts))], 0
        mean_reward[run] = total / steps
    return mean_reward


def gymnasium_loop(env: Any, runs: int, steps: int) -> Floats:
    """The same in Python, through the environment's own `step`."""
    mean_reward, rng = np.zeros(runs), np.random.default_rng(0)
    for run in range(runs):
        q, s = np.zeros((500, 6)), env.reset(seed=run)[0]
        for _ in range(steps):
            a = int(rng.integers(6) if rng.random() < 0.1 else q[s].argmax())
            after, reward, ended, cut, _ = env.step(a)
            q[s, a] += 0.1 * (reward + (0.0 if ended else 0.99 * q[after].max()) - q[s, a])
            s = env.reset()[0] if ended or cut else after
            mean_reward[run] += reward / steps
    return mean_reward
