"""Differential Sarsa, for tasks that never end (Sutton and Barto, section 10.3)."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, real_number
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import encode_step, update
from fastrl.learning.experiment import read_experiment
from fastrl.learning.methods.sarsa import sarsa_error
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import choose_first
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, Step
from fastrl.learning.results import DIFFERENTIAL_VALUES, Fit
from fastrl.learning.training import train


@compiled
class DifferentialSarsa(NamedTuple):
    estimates: Estimates
    policy: BehaviorPolicy
    average_reward: Floats  # one number
    reward_step_size: float

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        if step.ended:
            raise ModelError("differential_sarsa is for tasks that never end, but an episode ended; use sarsa")
        q = self.estimates
        transition = encode_step(q, step)
        next_action = self.policy.act(q, transition.next_features, step.next_state, clock, rng)
        error = sarsa_error(q, transition, next_action, 1.0) - self.average_reward[0]
        self.average_reward[0] += self.reward_step_size * error
        update(q, transition.features, step.action, error, clock, 1.0)
        return next_action


@takes_options(without=["discount"])
def differential_sarsa(
    env: Any,
    *,
    step_size: Schedule | None = 0.01,
    reward_step_size: float = 0.01,
    epsilon: Schedule = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Learn the average reward R̄ of the ε-greedy policy that is followed, and action values relative to it.

        δ = R - R̄ + Q(S', A') - Q(S, A)        R̄ += β δ        Q(S, A) += α δ

    `fit.attributes["average_reward"]` has each run's last R̄, and `fit.policy_values` the gain of its greedy policy.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        step_size: α, as a number or a schedule.
        reward_step_size: β.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.differential_sarsa(problems.access_control(), steps=200_000, runs=10)
    >>> print(fit.rewards[:, -50:].mean().round(1))
    2.6
    """
    if options.get("discount") is not None:
        raise ModelError("differential_sarsa takes no discount, since it learns the average reward")
    builder = Builder(read_experiment(env, options | {"discount": 1.0}))
    resumed = getattr(options.get("initial"), "attributes", {}).get("average_reward", np.zeros(1))
    average_reward = builder.layout.output(1, fill=builder.environment.sign * resumed[:, None])
    beta = real_number(reward_step_size, "reward_step_size", 0, 1, above=True)
    learner = DifferentialSarsa(builder.action_values(step_size), builder.epsilon_greedy(epsilon), average_reward, beta)
    fit = train("differential_sarsa", builder, learner, DIFFERENTIAL_VALUES, measures_errors=False)
    by_run, q = fit.tables
    return dataclasses.replace(fit, tables=[q], attributes={"average_reward": fit.environment.sign * by_run[:, 0]})
