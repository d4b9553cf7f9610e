"""Expected Sarsa (Sutton and Barto, section 6.6)."""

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
    choose_first,
    choose_next,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, Step, Transition
from fastrl.learning.results import ACTION_VALUES, Fit
from fastrl.learning.training import train


@inline
def expected_sarsa_error(
    q: Estimates, step: Transition, policy: BehaviorPolicy, clock: Clock, discount: float
) -> float:
    next_value = 0.0 if rarely(step.ended) else policy.expected_value(q, step.next_features, step.next_state, clock)
    return step.reward + discount * next_value - q.value(step.features, step.action)


@compiled
class ExpectedSarsa(NamedTuple):
    estimates: Estimates
    policy: BehaviorPolicy
    discount: float

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        transition = encode_step(q, step)
        error = expected_sarsa_error(q, transition, self.policy, clock, self.discount)
        update(q, transition.features, step.action, error, clock, 1.0)
        return choose_next(self.policy, q, transition, clock, rng)


@takes_options()
def expected_sarsa(
    env: Any, *, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[LearnerOptions]
) -> Fit:
    """Sarsa, with the next action averaged out under the ε-greedy policy π.

        Q(S, A) += α [R + γ Σ_a π(a | S') Q(S', a) - Q(S, A)]

    Args:
        env: A model, a Gymnasium environment or a simulator.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.expected_sarsa(problems.blackjack(), episodes=20_000, step_size=None)
    >>> print(fit.errors[0, -1] < fit.errors[0, 0])
    True
    """
    builder = Builder(read_experiment(env, options))
    learner = ExpectedSarsa(builder.action_values(step_size), builder.epsilon_greedy(epsilon), builder.discount)
    return train("expected_sarsa", builder, learner, ACTION_VALUES, exploring=as_rate(epsilon, "epsilon"))
