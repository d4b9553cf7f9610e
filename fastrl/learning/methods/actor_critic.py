"""One-step actor-critic (Sutton and Barto, section 13.5)."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    STATE_VALUE,
    encode_step,
    update,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.methods.softmax_actor import ACTOR_EFFORT, SoftmaxActor, new_actor_and_critic
from fastrl.learning.methods.td import td_error
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    NO_ACTION,
)
from fastrl.learning.protocols import Clock, Estimates, Step
from fastrl.learning.results import PREFERENCES, Fit
from fastrl.learning.training import train

_DEFAULT_STEP = 0.05  # for an advantage of typical size


@compiled
class ActorCritic(NamedTuple):
    estimates: Estimates  # the critic
    actor: SoftmaxActor
    discount: float

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return self.actor.begin(state, point, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        v = self.estimates
        transition = encode_step(v, step)
        error = td_error(v, transition, self.discount)
        update(v, transition.features, STATE_VALUE, error, clock, 1.0)
        self.actor.ascend(transition.features, step.action, error, clock)
        return NO_ACTION if step.last else self.actor.draw(transition.next_features, rng)


@takes_options()
def actor_critic(
    env: Any,
    *,
    step_size: Schedule | None = None,
    critic_step_size: Schedule = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Learn a softmax policy π from the TD errors of state values. `initial` sets the preferences θ.

        δ = R + γ V(S') - V(S)
        V(S) += β δ
        θ += α γ^t δ ∇ ln π(A | S)

    The factor γ^t starts again from 1 when it falls below 0.1.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        step_size: α, as a number or a schedule. By default 0.05 over the root mean square of recent
            errors, so that the unit of the rewards does not matter.
        critic_step_size: β, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.actor_critic(problems.gridworld(), steps=200_000)
    >>> print(fit.policy_values.mean() > 10)  # the uniform policy is worth 0.9, and the best 17.3
    True
    """
    builder = Builder(read_experiment(env, options))
    actor, v = new_actor_and_critic(builder, step_size, _DEFAULT_STEP, critic_step_size, n_slots=2)
    learner = ActorCritic(v, actor, builder.discount)
    return train("actor_critic", builder, learner, PREFERENCES, effort=ACTOR_EFFORT)
