"""How actions are chosen. `column` is the column of the estimates that an action's value is in."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled, inline
from fastrl.core.arrays import Floats, signed, unsigned
from fastrl.experiments.random import Stream, greatest
from fastrl.experiments.schedules import Rate
from fastrl.learning.samplers import draw_entry
from fastrl.linalg.csr import Rows


@compiled
class Exploring(NamedTuple):
    """ε-greedy, with ties broken at random."""

    epsilon: Rate
    visits: Floats  # by state

    def act(self, estimates: Any, seen: int, state: int, clock: tuple[int, int], rng: Stream) -> int:
        epsilon = self.rate(state, clock)
        if rarely(self.epsilon.counts_visits()):
            self.visits[state] += 1
        if rarely(rng.random() < epsilon):
            return unsigned(any_action(estimates.scores(seen).by_action, rng))
        return unsigned(estimates.greedy(seen, rng))

    def rate(self, state: int, clock: tuple[int, int]) -> float:
        return self.epsilon.at(clock[0], self.visits[state] + 1 if self.epsilon.counts_visits() else 1.0, clock[1])

    def expected(self, estimates: Any, seen: int, state: int, clock: tuple[int, int]) -> float:
        scores, epsilon, total, count = estimates.scores(seen).by_action, self.rate(state, clock), 0.0, 0
        for score in scores:
            total, count = (total + score, count + 1) if score > -math.inf else (total, count)
        return (1 - epsilon) * greatest(scores) + epsilon * total / count

    def chance(self, estimates: Any, seen: int, state: int, action: int, epsilon: float) -> float:
        """`epsilon` is the `rate` just before the action was chosen, since choosing counts a visit."""
        scores = estimates.scores(seen).by_action
        ties = count = 0
        best = greatest(scores)
        for score in scores:
            ties, count = ties + (score == best), count + (score > -math.inf)
        return epsilon / count + (1 - epsilon) * (scores[action] == best) / ties

    def column(self, action: int) -> int:
        return unsigned(action)

    def ratio(self, state: int, action: int) -> float:
        return 1.0


@inline
def any_action(scores: Floats, rng: Stream) -> int:
    action = rng.integers(len(scores))
    return action if scores[action] > -math.inf else _any_available(scores, rng)


@cold
def _any_available(scores: Floats, rng: Stream) -> int:
    choice = count = 0
    for action in range(len(scores)):
        if scores[action] > -math.inf:
            count += 1
            choice = action if rng.integers(count) == 0 else choice
    return choice


@compiled
class Following(NamedTuple):
    """A fixed policy. With `ratios`, the target's probability over its own for each entry, it learns about another."""

    policy: Rows
    ratios: Floats
    by_action: bool = False  # whether the estimates are action values

    def act(self, estimates: Any, seen: int, state: int, clock: tuple[int, int], rng: Stream) -> int:
        return unsigned(self.policy.columns[draw_entry(self.policy, state, rng)])

    def expected(self, estimates: Any, seen: int, state: int, clock: tuple[int, int]) -> float:
        return estimates.value(seen, 0)

    def rate(self, state: int, clock: tuple[int, int]) -> float:
        return 0.0

    def chance(self, estimates: Any, seen: int, state: int, action: int, epsilon: float) -> float:
        return self.policy.weights[self.entry(state, action)]

    def column(self, action: int) -> int:
        return unsigned(action if self.by_action else unsigned(0))

    def ratio(self, state: int, action: int) -> float:
        return self.ratios[self.entry(state, action)] if len(self.ratios) else 1.0

    def entry(self, state: int, action: int) -> int:
        entry = signed(self.policy.starts[state])
        while self.policy.columns[entry] != action and entry + 1 < self.policy.starts[signed(state) + 1]:
            entry += 1
        return entry
