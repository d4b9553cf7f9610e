"""Agents as researchers would first type them."""

import collections
import dataclasses
import enum
import functools
import heapq
import math
import random
from abc import ABC, abstractmethod

import numpy as np
from scipy import stats

GENERATOR = np.random.default_rng(0)


class Counting(ABC):
    def start(self, arms):
        self.arms = arms
        self.pulls = np.zeros(arms)
        self.wins = np.zeros(arms)

    @abstractmethod
    def choose(self, step, rng): ...

    def update(self, arm, reward):
        self.pulls[arm] += 1
        self.wins[arm] += reward

    @property
    def means(self):
        return self.wins / np.maximum(self.pulls, 1)

    def bound(self, arm, step=1):
        if self.pulls[arm] == 0:
            return float("inf")
        return self.means[arm] + math.sqrt(2 * math.log(step) / self.pulls[arm])


class PlainLists:
    def start(self, k):
        self.counts = [0] * k
        self.values = [0 for _ in range(k)]
        self.total = 0

    def choose(self, t, rng):
        if 0 in self.counts:
            return self.counts.index(0)
        scores = [value + math.sqrt(math.log(t) / count) for value, count in zip(self.values, self.counts)]  # noqa: B905
        return scores.index(max(scores))

    def update(self, arm, reward):
        self.counts[arm] += 1
        self.total += reward
        self.values[arm] += (reward - self.values[arm]) / self.counts[arm]


class MaxByKey(Counting):
    def choose(self, step, rng):
        if sum(pulls for pulls in self.pulls) > 40:
            return min(range(self.arms), key=self.bound)
        return max(range(self.arms), key=lambda arm: self.bound(arm, step))


class Grandchild(MaxByKey):
    def update(self, arm, reward):
        super().update(arm, reward=float(reward > 0.5))

    def bound(self, arm, step=1):
        return super(Grandchild, self).bound(arm, step=step + 1)  # noqa: UP008


class GreatGrandchild(Grandchild):
    def update(self, arm, reward):
        super().update(arm, 1 - reward)

    @property
    def means(self):
        return 2 * super().means


class Exp3:
    gamma = 0.1

    def start(self, arms):
        self.weights = np.ones(arms)

    def choose(self, step, rng):
        k = len(self.weights)
        self.p = (1 - self.gamma) * self.weights / self.weights.sum() + self.gamma / k
        return rng.choice(k, p=self.p)

    def update(self, arm, reward):
        before = self.weights
        self.weights = self.weights.copy()
        self.weights[arm] *= np.exp(self.gamma * reward / self.p[arm] / len(self.p))
        self.weights /= before.max()


class Eliminates(Counting):
    def start(self, arms):
        super().start(arms)
        self.active = np.ones(arms, dtype=bool)
        self.queue = []

    def choose(self, step, rng):
        if not self.queue:
            self.active &= self.means >= self.means.max() - 0.8
            self.queue = list(rng.permutation(np.flatnonzero(self.active)))
        return self.queue.pop()


class Remembers:
    def start(self, arms):
        self.seen = [[] for _ in range(arms)]
        self.recent = np.empty(0)

    def choose(self, step, rng):
        scores = [np.mean(rewards) + rng.normal() / len(rewards) if rewards else np.inf for rewards in self.seen]
        return int(np.argmax(scores))

    def update(self, arm, reward):
        self.seen[arm].append(reward)
        self.recent = np.append(self.recent, reward)[-5:]


class KeepsItsRng(Counting):
    def reset(self, rng):
        self.rng = rng
        self.order = rng.choice(self.arms, size=2, replace=False)

    def choose(self, step, rng):
        return (
            self.order[step - 1] if step <= 2 else np.argmax(self.rng.beta(self.wins + 1, self.pulls - self.wins + 1))
        )

    def update(self, arm, reward):
        super().update(arm, self.rng.binomial(1, np.clip(reward, 0.1, 0.9)))


class Phase(enum.IntEnum):
    EXPLORE = 0
    COMMIT = 1


@dataclasses.dataclass(slots=True)
class Slotted:
    prior: tuple = (1, 0.5)
    rule: str = "greedy"
    sums: np.ndarray = None
    _rounds: int = 0

    def start(self, arms):
        self.sums = np.full(arms, self.prior[0] * self.prior[1])

    @property
    def rounds(self):
        return self._rounds

    @rounds.setter
    def rounds(self, number):
        self._rounds = min(number, 30)

    @classmethod
    def phase(cls, rounds):
        return Phase.COMMIT if rounds == 30 else Phase.EXPLORE

    def choose(self, step, rng):
        self.rounds += 1
        if self.phase(self.rounds) == Phase.COMMIT and self.rule == "greedy":
            return self.sums.argmax()
        return rng.integers(0, len(self.sums))

    def update(self, arm, reward):
        self.sums[arm] += reward


class WholeNumbers:
    def __init__(self):
        self.__last = -1

    def start(self, arms):
        self.table = np.ones((arms, 2), dtype=int)

    def choose(self, step, rng):
        draws = rng.gamma(self.table[:, 0]) / rng.gamma(self.table[:, 1], 1.0)
        best = np.where(draws == np.max(draws))[0]
        return rng.choice(best) if sum(draws) > 0 else self.__last

    def update(self, arm, reward):
        self.table[arm] += np.array([int(reward), 1 - int(reward)])
        self.__last = arm


class Bootstrap(Counting):
    draws = 3

    def start(self, arms):
        super().start(arms)
        self.history = [0.0]

    def choose(self, step, rng):
        if any(pulls == 0 for pulls in self.pulls):
            return self.pulls.argmin()
        with np.errstate(divide="ignore"):
            means = np.divide(self.wins, self.pulls, out=np.zeros_like(self.wins), where=self.pulls > 2)
        samples = rng.normal(means, rng.choice(self.history, size=self.draws).mean() + 0.1, (self.draws, self.arms))
        for arm in reversed(range(self.arms)):
            if samples.mean(axis=0)[arm] > np.min(samples, axis=1).max() + 0.5:
                return arm
        return samples.max(axis=0).argmax()

    def update(self, arm, reward):
        super().update(arm, reward)
        self.history.append(reward)


class LinearTS:
    def start(self, arms, dimensions):
        self.A = [np.eye(dimensions) for _ in range(arms)]
        self.b = np.zeros((arms, dimensions))

    def choose(self, step, context, rng):
        scores = []
        for arm in range(len(self.A)):
            inverse = np.linalg.inv(self.A[arm])
            scores.append(rng.multivariate_normal(inverse @ self.b[arm], inverse) @ context)
        return np.argmax(scores)

    def update(self, arm, reward, context):
        self.A[arm] += np.outer(context, context)
        self.b[arm] += reward * context


COMPILED = [
    Bootstrap,
    PlainLists,
    MaxByKey,
    GreatGrandchild,
    Exp3,
    Eliminates,
    Remembers,
    KeepsItsRng,
    Slotted,
    WholeNumbers,
]


class Dicts:
    def __init__(self):
        self.rewards = collections.defaultdict(list)

    def choose(self, step, rng):
        return step - 1 if step <= 4 else max(self.rewards, key=lambda arm: np.mean(self.rewards[arm]))

    def update(self, arm, reward):
        self.rewards[arm].append(reward)


class SciPy(Counting):
    def choose(self, step, rng):
        return stats.beta.rvs(1 + self.wins, 1 + self.pulls - self.wins, random_state=rng).argmax()


class StartsAsNone(Counting):
    best = None

    def choose(self, step, rng):
        if self.best is None and step > 20:
            self.best = self.means.argmax()
        return step % 4 if self.best is None else self.best


class Nested:
    def __init__(self):
        self.experts = [PlainLists(), Exp3()]

    def start(self, arms):
        for expert in self.experts:
            expert.start(arms)

    def choose(self, step, rng):
        return [expert.choose(step, rng) for expert in self.experts][step % 2]

    def update(self, arm, reward):
        self.experts[0].update(arm, reward)


class Cached(Counting):
    @functools.cached_property
    def best(self):
        return self.means.argmax()

    def choose(self, step, rng):
        return step % 4 if step < 20 else self.best


class Window(Counting):
    def __init__(self):
        self.window = collections.deque(maxlen=5)

    def choose(self, step, rng):
        return heapq.nlargest(1, self.window)[0][1] if step % 3 == 0 else step % 4

    def update(self, arm, reward):
        self.window.append((reward, arm))


class View(Counting):
    def __init__(self):
        self.table = np.zeros((4, 2))
        self.column = self.table[:, 1]

    def choose(self, step, rng):
        return step % 4 if step < 20 else np.argmax(self.table[:, 1])

    def update(self, arm, reward):
        self.column[arm] += reward


class WholeList(Counting):
    def choose(self, step, rng):
        scores = [0] * self.arms
        for arm in range(self.arms):
            scores[arm] = self.means[arm] + 1 / (1 + self.pulls[arm])
        return np.argmax(scores)


class DoublesLate(Counting):
    """Nothing is amiss until long after the rehearsal."""

    size = 1

    def choose(self, step, rng):
        self.size *= 2 if step > 110 else 1
        return self.size % 3


class DividesByZero(Counting):
    def choose(self, step, rng):
        return np.argmax([self.wins[arm] / self.pulls[arm] for arm in range(4)])


INTERPRETED = [Dicts, SciPy, StartsAsNone, Nested, Cached, Window, View, WholeList, DoublesLate, DividesByZero]

# Each gives 0 or 1 with equal chances, from somewhere other than `rng`.
OTHER_COINS = {
    "numpy": lambda self: np.random.randint(2),
    "random": lambda self: random.randrange(2),
    "a global generator": lambda self: GENERATOR.integers(2),
    "scipy": lambda self: stats.bernoulli.rvs(0.5),
    "its own generator": lambda self: self.own.integers(2),
    "its own distribution": lambda self: self.prior.rvs(),
}
