"""n-step TD and n-step Sarsa (Sutton and Barto, sections 7.1 and 7.2)."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, whole_number
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule, as_rate
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    column_of,
    update,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    NO_ACTION,
    choose_first,
    without_ratios,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, Step
from fastrl.learning.results import ACTION_VALUES, STATE_VALUES, Fit
from fastrl.learning.training import train


@compiled
class NStep(NamedTuple):
    """It keeps the last n + 1 steps in a ring: step t of the episode is in slot t mod (n + 1)."""

    estimates: Estimates
    policy: BehaviorPolicy
    discount: float
    features: Ints
    columns: Ints
    rewards: Floats

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        n_slots = len(self.rewards)
        slot = step.age % n_slots
        self.features[slot] = q.recall(step.state, slot)
        self.columns[slot] = column_of(q, step.action)
        self.rewards[slot] = step.reward
        next_features = q.encode(step.next_state, step.next_point, (slot + 1) % n_slots)
        next_action = NO_ACTION
        if not step.ended:
            next_action = self.policy.act(q, next_features, step.next_state, clock, rng)

        # One step now has its n rewards. When the episode stops, all later ones are due too.
        n = n_slots - 1
        first_due = step.age - n + 1
        last_due = step.age if step.last else first_due
        for due in range(max(first_due, 0), last_due + 1):
            n_step_return = 0.0 if step.ended else q.value(next_features, column_of(q, next_action))
            for t in range(step.age, due - 1, -1):
                n_step_return = self.rewards[t % n_slots] + self.discount * n_step_return
            features = self.features[due % n_slots]
            column = self.columns[due % n_slots]
            update(q, features, column, n_step_return - q.value(features, column), clock, 1.0)
        return next_action


def _n_slots(builder: Builder, n: int) -> int:
    return min(n, builder.experiment.longest_episode) + 1


def _new_learner(builder: Builder, estimates: Estimates, policy: BehaviorPolicy, n_slots: int) -> NStep:
    return NStep(
        estimates,
        policy,
        builder.discount,
        features=builder.layout.scratch(n_slots, dtype=np.uint64),
        columns=builder.layout.scratch(n_slots, dtype=np.uint64),
        rewards=builder.layout.scratch(n_slots),
    )


@takes_options()
def n_step_td(
    env: Any, policy: Any = None, *, n: int = 4, step_size: Schedule | None = 0.1, **options: Unpack[LearnerOptions]
) -> Fit:
    """Learn the state values of a policy from n rewards, and then the value of the state reached.

        G = R_t+1 + γ R_t+2 + ... + γ^(n-1) R_t+n + γ^n V(S_t+n)
        V(S_t) += α [G - V(S_t)]

    Args:
        env: A model, a Gymnasium environment or a simulator.
        policy: As for `evaluate_policy`. By default uniform.
        n: The number of rewards in each target.
        step_size: α, as a number or a schedule. None gives sample averages.

    >>> from fastrl import learning, problems
    >>> walk = problems.random_walk(19)
    >>> one = learning.n_step_td(walk, n=1, step_size=0.4, episodes=10, runs=100)
    >>> four = learning.n_step_td(walk, n=4, step_size=0.4, episodes=10, runs=100)
    >>> print(four.errors.mean() < one.errors.mean())
    True
    """
    builder = Builder(read_experiment(env, options))
    target = builder.environment.policy_rows(policy)
    n = whole_number(n, "n")
    n_slots = _n_slots(builder, n)
    learner = _new_learner(builder, builder.state_values(step_size, n_slots), without_ratios(target), n_slots)
    return train("n_step_td", builder, learner, STATE_VALUES, target=target, effort=n)


@takes_options()
def n_step_sarsa(
    env: Any,
    *,
    n: int = 4,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Sarsa that learns from n rewards, and then the value of the action taken next.

        G = R_t+1 + γ R_t+2 + ... + γ^(n-1) R_t+n + γ^n Q(S_t+n, A_t+n)
        Q(S_t, A_t) += α [G - Q(S_t, A_t)]

    Args:
        env: A model, a Gymnasium environment or a simulator.
        n: The number of rewards in each target.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.n_step_sarsa(problems.dyna_maze(), n=8, episodes=50, runs=20)
    >>> print(fit.lengths[:, -1].mean() < 50)  # the shortest way takes 14 steps
    True
    """
    builder = Builder(read_experiment(env, options))
    n = whole_number(n, "n")
    n_slots = _n_slots(builder, n)
    q = builder.action_values(step_size, n_slots)
    learner = _new_learner(builder, q, builder.epsilon_greedy(epsilon), n_slots)
    return train("n_step_sarsa", builder, learner, ACTION_VALUES, exploring=as_rate(epsilon, "epsilon"), effort=n)
