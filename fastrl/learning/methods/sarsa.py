"""Sarsa (Sutton and Barto, sections 6.4 and 10.1)."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule, as_rate
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    encode_step,
    update,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    NO_ACTION,
    choose_first,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, Step, Transition
from fastrl.learning.results import ACTION_VALUES, Fit
from fastrl.learning.training import train


@inline
def sarsa_error(q: Estimates, step: Transition, next_action: int, discount: float) -> float:
    next_value = 0.0 if rarely(step.ended) else q.value(step.next_features, next_action)
    return step.reward + discount * next_value - q.value(step.features, step.action)


@compiled
class Sarsa(NamedTuple):
    estimates: Estimates
    policy: BehaviorPolicy
    discount: float

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        transition = encode_step(q, step)
        next_action = NO_ACTION
        if not rarely(step.ended):  # an episode that runs out of time still needs one, for the target
            next_action = self.policy.act(q, transition.next_features, step.next_state, clock, rng)
        error = sarsa_error(q, transition, next_action, self.discount)
        update(q, transition.features, step.action, error, clock, 1.0)
        return next_action


@takes_options()
def sarsa(
    env: Any, *, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[LearnerOptions]
) -> Fit:
    """Learn the action values of the ε-greedy policy that is followed. A' is the action taken next.

        Q(S, A) += α [R + γ Q(S', A') - Q(S, A)]

    Args:
        env: A model, a Gymnasium environment or a simulator.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.sarsa(problems.cliff_walking(), episodes=500, runs=20, step_size=0.5)
    >>> print(fit.returns[:, -100:].mean() > -35)  # it keeps away from the cliff
    True
    """
    builder = Builder(read_experiment(env, options))
    learner = Sarsa(builder.action_values(step_size), builder.epsilon_greedy(epsilon), builder.discount)
    return train("sarsa", builder, learner, ACTION_VALUES, exploring=as_rate(epsilon, "epsilon"))
