"""The two kinds of `BehaviorPolicy`: ε-greedy on the estimates, and one that the user gives."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled, inline
from fastrl.core.arrays import Floats, signed, unsigned
from fastrl.core.errors import ModelError
from fastrl.experiments.choosing import greatest
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Rate
from fastrl.learning.environment import Environment
from fastrl.learning.estimates import STATE_VALUE
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, FeatureHandle, Transition
from fastrl.linalg.csr import Rows
from fastrl.models.sampling import draw_entry

NO_ACTION = unsigned(0)  # what a learner returns after an episode's last step


@inline
def choose_first(
    policy: BehaviorPolicy, estimates: Estimates, state: int, point: Floats, clock: Clock, rng: Stream
) -> int:
    """How most episodes begin: encode the state in slot 0, and act."""
    return policy.act(estimates, estimates.encode(state, point, 0), state, clock, rng)


@inline
def choose_next(policy: BehaviorPolicy, estimates: Estimates, step: Transition, clock: Clock, rng: Stream) -> int:
    """Act in the next state, if the episode goes on."""
    if step.last:
        return NO_ACTION
    return policy.act(estimates, step.next_features, step.next_state, clock, rng)


@compiled
class EpsilonGreedy(NamedTuple):
    """With probability ε any available action, and otherwise a greedy one, on action values."""

    epsilon: Rate
    visits: Floats  # by state, if ε goes by visits

    def act(self, estimates: Estimates, features: FeatureHandle, state: int, clock: Clock, rng: Stream) -> int:
        epsilon = self.exploration(state, clock)
        if rarely(self.epsilon.counts_visits()):
            self.visits[state] += 1
        if rarely(rng.random() < epsilon):
            return unsigned(random_action(estimates.scores(features).by_action, rng))
        return unsigned(estimates.greedy(features, rng))

    def expected_value(self, estimates: Estimates, features: FeatureHandle, state: int, clock: Clock) -> float:
        scores = estimates.scores(features).by_action
        epsilon = self.exploration(state, clock)
        total = 0.0
        n_available = 0
        for score in scores:
            if score > -math.inf:
                total += score
                n_available += 1
        return (1 - epsilon) * greatest(scores) + epsilon * total / n_available

    def exploration(self, state: int, clock: Clock) -> float:
        visits = self.visits[state] + 1 if self.epsilon.counts_visits() else 1.0
        return self.epsilon.at(clock.time, visits, clock.episode)

    def probability(
        self, estimates: Estimates, features: FeatureHandle, state: int, action: int, epsilon: float
    ) -> float:
        scores = estimates.scores(features).by_action
        best = greatest(scores)
        n_best = n_available = 0
        for score in scores:  # with no branch to mispredict
            n_best += score == best
            n_available += score > -math.inf
        if_greedy = (1 - epsilon) / n_best if scores[action] == best else 0.0
        return epsilon / n_available + if_greedy

    def importance_ratio(self, state: int, action: int) -> float:
        return 1.0


@inline
def random_action(scores: Floats, rng: Stream) -> int:
    """Uniform over the available actions."""
    action = rng.integers(len(scores))
    return action if scores[action] > -math.inf else _random_available_action(scores, rng)


@cold
def _random_available_action(scores: Floats, rng: Stream) -> int:
    """Reservoir sampling: the k-th available action replaces the choice with probability 1 / k."""
    choice = n_available = 0
    for action in range(len(scores)):
        if scores[action] > -math.inf:
            n_available += 1
            if rng.integers(n_available) == 0:
                choice = action
    return choice


@compiled
class FixedPolicy(NamedTuple):
    """A policy that the estimates do not change. Its `expected_value` is for state values."""

    rows: Rows  # by state: its actions and their probabilities
    ratios: Floats  # by entry of the rows: the importance ratio. Empty if there is no other target.

    def act(self, estimates: Estimates, features: FeatureHandle, state: int, clock: Clock, rng: Stream) -> int:
        return unsigned(self.rows.columns[draw_entry(self.rows, state, rng)])

    def expected_value(self, estimates: Estimates, features: FeatureHandle, state: int, clock: Clock) -> float:
        return estimates.value(features, STATE_VALUE)

    def exploration(self, state: int, clock: Clock) -> float:
        return 0.0

    def probability(
        self, estimates: Estimates, features: FeatureHandle, state: int, action: int, epsilon: float
    ) -> float:
        return self.rows.weights[_find_entry(self.rows, state, action)]

    def importance_ratio(self, state: int, action: int) -> float:
        return self.ratios[_find_entry(self.rows, state, action)] if len(self.ratios) else 1.0


@inline
def _find_entry(rows: Rows, state: int, action: int) -> int:
    entry = signed(rows.starts[state])
    while rows.columns[entry] != action and entry + 1 < rows.starts[signed(state) + 1]:
        entry += 1
    return entry


def without_ratios(rows: Rows) -> FixedPolicy:
    return FixedPolicy(rows, np.empty(0))


def fixed_policy(environment: Environment, target: Rows, behavior: Any = None) -> FixedPolicy:
    """The policy to follow so as to learn about `target`: itself, or the user's `behavior`."""
    if behavior is None:
        return without_ratios(target)
    probabilities = target.to_scipy(environment.n_actions)
    followed = read_behavior(environment, behavior, probabilities)
    states = np.repeat(np.arange(environment.n_states), np.diff(followed.starts))
    return FixedPolicy(followed, probabilities[states, followed.columns] / followed.weights)


def read_behavior(environment: Environment, behavior: Any, needed: Any) -> Rows:
    """The user's `behavior`, which must take every action that is not 0 in the matrix `needed`."""
    followed = environment.policy_rows(behavior, "the behavior policy")
    states, actions = needed.nonzero()
    never_taken = followed.to_scipy(environment.n_actions)[states, actions] == 0
    missed = never_taken & ~environment.ending[states]
    if missed.any():
        first = missed.argmax()
        where = environment.labelled.describe(states[first], actions[first])
        raise ModelError(
            f"{where}: the behavior policy never takes this action, so it does not cover the target policy"
        )
    return followed
