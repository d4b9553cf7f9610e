"""REINFORCE, with or without a baseline (Sutton and Barto, sections 13.3 and 13.4)."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.episodes import PATIENCE, Episode, horizon, new_episode
from fastrl.learning.estimates import (
    STATE_VALUE,
    update,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.methods.softmax_actor import ACTOR_EFFORT, SoftmaxActor, new_actor_and_critic
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    NO_ACTION,
)
from fastrl.learning.protocols import Clock, Estimates, Step
from fastrl.learning.results import PREFERENCES, Fit
from fastrl.learning.training import train

_DEFAULT_STEP = 0.02  # for an advantage of typical size


@compiled
class Reinforce(NamedTuple):
    estimates: Estimates  # state values: the baseline, and what completes an unfinished return
    actor: SoftmaxActor
    discount: float
    episode: Episode
    baseline: bool

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return self.actor.begin(state, point, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        v = self.estimates
        episode = self.episode
        episode.add_step(step, v.recall(step.state, episode.length()))
        next_features = v.encode(step.next_state, step.next_point, episode.length())
        if episode.is_due(step):
            last_value = 0.0 if step.ended else v.value(next_features, STATE_VALUE)
            episode.compute_returns(self.discount, last_value)
            for t in range(episode.length()):
                features = episode.features[t]
                error = episode.returns[t] - v.value(features, STATE_VALUE)
                update(v, features, STATE_VALUE, error, clock, 1.0)
                advantage = error if self.baseline else episode.returns[t]
                self.actor.ascend(features, episode.actions[t], advantage, clock)
            episode.clear(step)
            next_features = v.encode(step.next_state, step.next_point, 0)  # it starts the next piece
        return NO_ACTION if step.last else self.actor.draw(next_features, rng)


@takes_options()
def reinforce(
    env: Any,
    *,
    step_size: Schedule | None = None,
    baseline: bool = True,
    baseline_step_size: Schedule = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Learn a softmax policy π from each episode's returns G. `initial` sets the preferences θ.

        θ += α γ^t [G_t - V(S_t)] ∇ ln π(A_t | S_t)
        V(S_t) += β [G_t - V(S_t)]

    The factor γ^t starts again from 1 when it falls below 0.1.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        step_size: α, as a number or a schedule. By default 0.02 over the root mean square of recent
            advantages, so that the unit of the rewards does not matter.
        baseline: Whether to subtract V(S_t) in the first line.
        baseline_step_size: β, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.reinforce(problems.gridworld(), steps=200_000)
    >>> print(fit.policy_values.mean() > 10)  # the uniform policy is worth 0.9, and the best 17.3
    True
    """
    builder = Builder(read_experiment(env, options))
    episode = new_episode(builder, horizon(builder.discount, PATIENCE))
    n_slots = episode.first_piece + 1
    actor, v = new_actor_and_critic(builder, step_size, _DEFAULT_STEP, baseline_step_size, n_slots)
    learner = Reinforce(v, actor, builder.discount, episode, bool(baseline))
    return train(
        "reinforce",
        builder,
        learner,
        PREFERENCES,
        effort=ACTOR_EFFORT,
        measures_errors=bool(baseline),
        waits_for_returns=True,
    )
