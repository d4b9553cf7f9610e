"""What a capable user would write without fastrl.

These loops are tuned, and our ratios are measured against them: an edit must not slow them down.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any, TypeVar

import numba
import numpy as np

from fastrl.bench.case import TOLERANCE
from fastrl.bench.instances import MOVE_COST, RENTAL_DISCOUNT, RENTAL_PRICE, rental_site, without_subnormals
from fastrl.core.arrays import Floats, Ints

F = TypeVar("F", bound=Callable[..., Any])

parallel: Callable[[F], F] = numba.njit(parallel=True)

EPSILON = 0.1  # of every ε-greedy agent and learner here
UCB_C = 2
_UNPULLED_WIDTH = 1e150  # puts an arm first. Infinity would give NaN at log(1) = 0

# Compiled code takes an agent by number.
_EPSILON_GREEDY, _UCB, _THOMPSON = range(3)
_AGENT_NUMBERS = {"epsilon": _EPSILON_GREEDY, "ucb": _UCB, "thompson": _THOMPSON}

TAXI_DISCOUNT = 0.99
TAXI_STEP_SIZE = 0.1
_TAXI_STATES = 500
_TAXI_ACTIONS = 6
_TAXI_TIME_LIMIT = 200


def numpy_car_rental(capacity: int, max_move: int, requests: Sequence[float], returns: Sequence[float]) -> Floats:
    """Factored value iteration. One truck moves cars between any two sites each night."""
    sites = [rental_site(capacity, *means) for means in zip(requests, returns, strict=True)]
    transitions = [without_subnormals(site.transitions) for site in sites]
    income = RENTAL_PRICE * np.asarray(sum(np.ix_(*(site.rentals for site in sites))))
    values = np.zeros(income.shape)
    while True:
        morning = values
        for matrix in transitions:  # each product moves an axis to the end
            morning = np.tensordot(morning, matrix, (0, 1))
        morning = income + RENTAL_DISCOUNT * morning

        best = morning.copy()
        for route in permutations(range(len(sites)), 2):
            after = np.moveaxis(morning, route, (0, 1))
            before = np.moveaxis(best, route, (0, 1))
            for moved in range(1, max_move + 1):
                cost = MOVE_COST * moved
                fitting = before[moved:, :-moved]
                np.maximum(fitting, after[:-moved, moved:] - cost, out=fitting)
                overflowing = before[moved:, -moved:]
                np.maximum(overflowing, after[:-moved, -1:] - cost, out=overflowing)

        # MacQueen's bounds: the true values lie between best + offsets.min() and best + offsets.max().
        offsets = RENTAL_DISCOUNT / (1 - RENTAL_DISCOUNT) * (best - values)
        values = best
        if np.ptp(offsets) / 2 < TOLERANCE * np.abs(values).max():
            return values + (offsets.min() + offsets.max()) / 2


def numpy_testbed(agent: str, runs: int, steps: int, arms: int = 10) -> Floats:
    """Mean reward by step, of "epsilon" or "ucb" on Gaussian arms, or "thompson" on Bernoulli arms."""
    rng = np.random.default_rng(0)
    # Arrays by run and arm are flat, so that one index picks each run's pulled arm.
    size = runs * arms
    first_arms = np.arange(runs) * arms
    means = rng.random(size) if agent == "thompson" else rng.standard_normal(size)
    estimates, counts, wins = np.zeros((3, size))
    widths = np.full(size, _UNPULLED_WIDTH)  # 1 / sqrt(count), refreshed for the pulled arm only
    mean_reward = np.empty(steps)
    for step in range(steps):
        if agent == "thompson":
            scores = rng.beta(1 + wins, 1 + counts - wins)
        elif agent == "ucb":
            scores = estimates + UCB_C * np.sqrt(np.log(step + 1)) * widths
        else:
            scores = estimates
        arm = scores.reshape(runs, arms).argmax(1)
        if agent == "epsilon":  # one draw decides both whether to explore and where
            uniform = rng.random(runs)
            arm = np.where(uniform < EPSILON, (uniform * (arms / EPSILON)).astype(np.intp), arm)

        pulled = first_arms + arm
        count = counts[pulled] + 1
        counts[pulled] = count
        if agent == "thompson":
            reward = rng.random(runs) < means[pulled]
            wins[pulled] += reward
        else:
            reward = means[pulled] + rng.standard_normal(runs)
            estimates[pulled] += (reward - estimates[pulled]) / count
            if agent == "ucb":
                widths[pulled] = 1 / np.sqrt(count)
        mean_reward[step] = reward.mean()
    return mean_reward


def numba_testbed(agent: str, runs: int, steps: int, arms: int) -> Floats:
    """As `numpy_testbed`, one run at a time in a plain parallel loop."""
    return _testbed(_AGENT_NUMBERS[agent], runs, steps, arms)


@parallel
def _testbed(agent: int, runs: int, steps: int, arms: int) -> Floats:
    threads = min(runs, numba.get_num_threads())
    totals = np.zeros((threads, steps))
    for thread in numba.prange(threads):
        for run in range(thread, runs, threads):
            np.random.seed(run)
            means = np.random.random(arms) if agent == _THOMPSON else np.random.standard_normal(arms)
            estimates = np.zeros(arms)
            counts = np.zeros(arms)
            widths = np.full(arms, _UNPULLED_WIDTH)
            for step in range(steps):
                arm = 0
                best = -np.inf
                level = UCB_C * np.sqrt(np.log(step + 1)) if agent == _UCB else 0.0
                if agent == _EPSILON_GREEDY and np.random.random() < EPSILON:
                    arm = np.random.randint(arms)
                else:
                    for other in range(arms):
                        if agent == _THOMPSON:
                            wins = estimates[other] * counts[other]
                            score = np.random.beta(1 + wins, 1 + counts[other] - wins)
                        elif agent == _EPSILON_GREEDY:
                            score = estimates[other]
                        else:
                            score = estimates[other] + level * widths[other]
                        if score > best:
                            arm = other
                            best = score

                if agent == _THOMPSON:
                    reward = 1.0 * (np.random.random() < means[arm])
                else:
                    reward = means[arm] + np.random.standard_normal()
                counts[arm] += 1
                estimates[arm] += (reward - estimates[arm]) / counts[arm]
                if agent == _UCB:
                    widths[arm] = 1 / np.sqrt(counts[arm])
                totals[thread, step] += reward
    return totals.sum(axis=0) / runs


def numba_taxi(env: Any, runs: int, steps: int) -> Floats:
    """Q-learning on Gymnasium's Taxi in a plain parallel loop: each run's mean reward."""
    taxi = env.unwrapped
    # Each pair has one outcome: (probability, next state, reward, ended).
    outcomes = [[taxi.P[state][action][0][1:] for action in range(_TAXI_ACTIONS)] for state in range(_TAXI_STATES)]
    next_states, rewards, ends = np.array(outcomes, dtype=np.int32).transpose(2, 0, 1).copy()
    starts = np.flatnonzero(taxi.initial_state_distrib)
    return _q_learning(next_states, rewards, ends, starts, runs, steps)


@parallel
def _q_learning(next_states: Ints, rewards: Ints, ends: Ints, starts: Ints, runs: int, steps: int) -> Floats:
    mean_reward = np.zeros(runs)
    for run in numba.prange(runs):
        np.random.seed(run)
        q: Floats = np.zeros(rewards.shape)
        state = starts[np.random.randint(len(starts))]
        episode_steps = 0
        total = 0.0
        for _ in range(steps):
            action = 0
            if np.random.random() < EPSILON:
                action = np.random.randint(q.shape[1])
            else:
                for other in range(1, q.shape[1]):
                    if q[state, other] > q[state, action]:
                        action = other
            next_state = next_states[state, action]
            reward = rewards[state, action]
            ended = ends[state, action]

            best = q[next_state, 0]
            for other in range(1, q.shape[1]):
                best = max(best, q[next_state, other])
            future = 0.0 if ended else TAXI_DISCOUNT * best
            q[state, action] += TAXI_STEP_SIZE * (reward + future - q[state, action])

            state = next_state
            episode_steps += 1
            total += reward
            if ended or episode_steps == _TAXI_TIME_LIMIT:
                state = starts[np.random.randint(len(starts))]
                episode_steps = 0
        mean_reward[run] = total / steps
    return mean_reward


def gymnasium_loop(env: Any, runs: int, steps: int) -> Floats:
    """As `numba_taxi`, in Python, through the environment's own `step`."""
    rng = np.random.default_rng(0)
    mean_reward = np.zeros(runs)
    for run in range(runs):
        q = np.zeros((_TAXI_STATES, _TAXI_ACTIONS))
        state, _ = env.reset(seed=run)
        for _ in range(steps):
            action = int(rng.integers(_TAXI_ACTIONS) if rng.random() < EPSILON else q[state].argmax())
            next_state, reward, ended, truncated, _ = env.step(action)
            future = 0.0 if ended else TAXI_DISCOUNT * q[next_state].max()
            q[state, action] += TAXI_STEP_SIZE * (reward + future - q[state, action])
            state = env.reset()[0] if ended or truncated else next_state
            mean_reward[run] += reward / steps
    return mean_reward
