"""Q-learning (Sutton and Barto, section 6.5)."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats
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
def q_learning_error(q: Estimates, step: Transition, discount: float) -> float:
    next_value = 0.0 if rarely(step.ended) else q.best(step.next_features)
    return step.reward + discount * next_value - q.value(step.features, step.action)


@compiled
class QLearning(NamedTuple):
    estimates: Estimates
    policy: BehaviorPolicy
    discount: float

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        transition = encode_step(q, step)
        error = q_learning_error(q, transition, self.discount)
        update(q, transition.features, step.action, error, clock, 1.0)
        q.refresh_best(transition.features, rng)
        return choose_next(self.policy, q, transition, clock, rng)


@takes_options()
def q_learning(
    env: Any, *, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[LearnerOptions]
) -> Fit:
    """Learn the optimal action values, while acting ε-greedily on them.

        Q(S, A) += α [R + γ max_a Q(S', a) - Q(S, A)]

    Args:
        env: A model, a Gymnasium environment or a simulator.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.q_learning(problems.cliff_walking(), episodes=500, step_size=0.5)
    >>> print(fit.values[0, 36].round())  # from the start, 13 steps along the edge of the cliff
    -13.0
    """
    builder = Builder(read_experiment(env, options))
    q = builder.action_values(step_size, remember_best=True)
    learner = QLearning(q, builder.epsilon_greedy(epsilon), builder.discount)
    return train("q_learning", builder, learner, ACTION_VALUES)
