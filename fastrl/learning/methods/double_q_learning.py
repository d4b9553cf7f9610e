"""Double Q-learning (Sutton and Barto, section 6.7)."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats
from fastrl.experiments.choosing import random_argmax
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    encode_step,
    update,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    choose_first,
    choose_next,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, Step, Transition
from fastrl.learning.results import ACTION_VALUES, Fit
from fastrl.learning.training import train


@inline
def double_q_error(q: Estimates, other: Estimates, step: Transition, discount: float, rng: Stream) -> float:
    """`q` picks the next action, and `other` says what it is worth."""
    next_value = 0.0
    if not step.ended:
        next_action = random_argmax(q.scores(step.next_features).by_action, rng)
        next_value = other.value(step.next_features, next_action)
    return step.reward + discount * next_value - q.value(step.features, step.action)


@compiled
class DoubleQLearning(NamedTuple):
    estimates: Estimates  # the mean of the two tables
    policy: BehaviorPolicy
    discount: float
    tables: tuple[Estimates, Estimates]

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        coin = rng.integers(2)
        q = self.tables[coin]
        other = self.tables[1 - coin]
        transition = encode_step(q, step)
        error = double_q_error(q, other, transition, self.discount, rng)
        update(q, transition.features, step.action, error, clock, 1.0)

        pair = step.state, step.action
        self.estimates.weights[pair] = (q.weights[pair] + other.weights[pair]) / 2
        return choose_next(self.policy, self.estimates, transition, clock, rng)


@takes_options(without=["features"])
def double_q_learning(
    env: Any, *, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[LearnerOptions]
) -> Fit:
    """Q-learning without the upward bias of a maximum of noisy estimates. It is tabular.

        Q1(S, A) += α [R + γ Q2(S', argmax_a Q1(S', a)) - Q1(S, A)]

    At each step a coin decides which of two tables is Q1. It acts on, and returns, their mean.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.double_q_learning(problems.blackjack(), episodes=20_000, step_size=None)
    >>> print(fit.errors[0, -1] < fit.errors[0, 0])
    True
    """
    builder = Builder(read_experiment(env, options))
    builder.experiment.require_table("double_q_learning")
    mean = builder.action_values(step_size)
    start = builder.starting_weights(by_action=True)

    def new_table() -> Estimates:
        weights = builder.layout.floats(*mean.weights.shape, fill=start)
        return builder.estimates(weights, mean.step_size, slots=None, by_action=True)

    learner = DoubleQLearning(mean, builder.epsilon_greedy(epsilon), builder.discount, (new_table(), new_table()))
    return train("double_q_learning", builder, learner, ACTION_VALUES)
