"""TD(0) (Sutton and Barto, sections 6.1, 9.3 and 11.1)."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import CONSTANT, Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    STATE_VALUE,
    encode_step,
    update,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    FixedPolicy,
    choose_first,
    choose_next,
    fixed_policy,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, Step, Transition
from fastrl.learning.results import STATE_VALUES, Fit
from fastrl.learning.training import train


@inline
def td_error(v: Estimates, step: Transition, discount: float) -> float:
    next_value = 0.0 if rarely(step.ended) else v.value(step.next_features, STATE_VALUE)
    return step.reward + discount * next_value - v.value(step.features, STATE_VALUE)


@compiled
class TD(NamedTuple):
    estimates: Estimates
    policy: BehaviorPolicy
    discount: float

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        v = self.estimates
        transition = encode_step(v, step)
        error = td_error(v, transition, self.discount)
        ratio = self.policy.importance_ratio(step.state, step.action)
        update(v, transition.features, STATE_VALUE, error, clock, ratio)
        return choose_next(self.policy, v, transition, clock, rng)


@takes_options()
def td(
    env: Any,
    policy: Any = None,
    *,
    step_size: Schedule | None = 0.1,
    behavior: Any = None,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """TD(0): learn the state values of a policy. With `features`, this is semi-gradient TD(0).

        V(S) += α ρ [R + γ V(S') - V(S)]

    ρ is the action's probability under `policy` over that under `behavior`, or else 1.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        policy: As for `evaluate_policy`. By default uniform.
        step_size: α, as a number or a schedule. None gives sample averages.
        behavior: Follow this policy instead, and learn off-policy. In a table, a state's constant
            step size is then lowered to 1 / its largest ρ where it is above that.

    >>> from fastrl import learning, problems
    >>> fit = learning.td(problems.random_walk(5), episodes=1000, runs=100, step_size=0.02)
    >>> print((6 * fit.values[:, :5].mean(axis=0)).round())  # the exact values are 1/6 to 5/6
    [1. 2. 3. 4. 5.]
    """
    builder = Builder(read_experiment(env, options))
    target = builder.environment.policy_rows(policy)
    followed = fixed_policy(builder.environment, target, behavior)
    v = builder.state_values(step_size)
    if behavior is not None and builder.features is None and v.step_size.kind == CONSTANT:
        followed = _without_overshoot(followed, v.step_size.start)
    return train("td", builder, TD(v, followed, builder.discount), STATE_VALUES, target=target)


def _without_overshoot(policy: FixedPolicy, step_size: float) -> FixedPolicy:
    """Where α ρ > 1 a value would pass its target, ever further. Scale that state's ratios down."""
    starts = policy.rows.starts.astype(np.int64)
    largest_step = step_size * np.maximum.reduceat(policy.ratios, starts[:-1])
    excess = np.maximum(largest_step, 1.0)
    return policy._replace(ratios=policy.ratios / np.repeat(excess, np.diff(starts)))
