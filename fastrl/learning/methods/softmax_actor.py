"""The policy that policy gradients learn: a softmax of action preferences h.

π(a | s) = exp h(s, a) / Σ_b exp h(s, b)
"""

from __future__ import annotations

import math
from typing import NamedTuple

from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats, signed, unsigned
from fastrl.experiments.choosing import pick, softmax
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule, as_step_size
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    STATE_VALUE,
    count_visit,
)
from fastrl.learning.protocols import Clock, Estimates, FeatureHandle

ACTOR_EFFORT = 4  # roughly the work of one step of a policy gradient, in simple updates
# Below this, γ^t starts again from 1, or a long episode would teach only through its first steps.
_LEAST_DISCOUNT = 0.1
# The updates over which the size of the advantages is measured: enough to take in rare rewards.
_RECENT_UPDATES = 1000

_DISCOUNT_SO_FAR, _MEAN_SQUARE, _UPDATES = range(3)  # the entries of `SoftmaxActor.running`


@compiled
class SoftmaxActor(NamedTuple):
    preferences: Estimates
    discount: float
    probabilities: Floats  # scratch, by action
    running: Floats  # γ^t, the mean square of recent advantages, and the number of updates
    normalizes: bool  # whether advantages are divided by their typical size

    def begin(self, state: int, point: Floats, rng: Stream) -> int:
        self.running[_DISCOUNT_SO_FAR] = 1.0
        return self.draw(self.preferences.encode(state, point, 0), rng)

    def draw(self, features: FeatureHandle, rng: Stream) -> int:
        softmax(self.preferences.scores(features).by_action, 1.0, self.probabilities)
        return unsigned(pick(self.probabilities, rng.random()))

    def ascend(self, features: FeatureHandle, action: int, advantage: float, clock: Clock) -> None:
        """θ += α γ^t × advantage × ∇ ln π(action). Call it for each step of an episode in turn."""
        preferences = self.preferences
        if self.normalizes:
            advantage = _in_typical_sizes(self.running, advantage)
        advantage *= _next_discount(self.running, self.discount)
        softmax(preferences.scores(features).by_action, 1.0, self.probabilities)
        for term in range(preferences.n_active(features)):
            index, feature = preferences.active(features, term)
            # All of a feature's weights move together, so their visits are counted in one column.
            step_size = count_visit(preferences, index, STATE_VALUE, feature, clock, 1.0)
            amount = advantage * feature * step_size
            for other in range(len(self.probabilities)):
                taken = 1.0 if other == signed(action) else 0.0
                preferences.weights[index, other] += amount * (taken - self.probabilities[other])


@inline
def _next_discount(running: Floats, discount: float) -> float:
    """Return γ^t, and move on to t + 1."""
    current = running[_DISCOUNT_SO_FAR]
    later = current * discount
    running[_DISCOUNT_SO_FAR] = later if later >= _LEAST_DISCOUNT else 1.0
    return current


@inline
def _in_typical_sizes(running: Floats, advantage: float) -> float:
    """Without this, large rewards would fix the policy at once, and small ones never."""
    running[_UPDATES] += 1
    window = min(running[_UPDATES], _RECENT_UPDATES)
    running[_MEAN_SQUARE] += (advantage * advantage - running[_MEAN_SQUARE]) / window
    return advantage / math.sqrt(running[_MEAN_SQUARE]) if running[_MEAN_SQUARE] > 0 else 0.0


def new_actor_and_critic(
    builder: Builder, step_size: Schedule | None, default_step: float, critic_step_size: Schedule, n_slots: int
) -> tuple[SoftmaxActor, Estimates]:
    """They share their slots, so a state that one has encoded is known to the other.

    With no `step_size`, an advantage of typical size moves a preference by about `default_step`.
    """
    layout = builder.layout
    n_actions = builder.environment.n_actions
    if step_size is not None:
        rate = as_step_size(step_size)
    else:
        squared_length = 1.0 if builder.features is None else builder.features.squared_length
        rate = as_step_size(default_step)._replace(start=default_step / squared_length)

    # `Fit` looks for the critic in the first output, and for the preferences in the last.
    critic_weights = layout.output(builder.n_features, 1)
    start = builder.starting_weights(by_action=True, are_values=False)
    actor_weights = layout.output(builder.n_features, n_actions, fill=start)

    slots = builder.slots(n_slots)
    actor = SoftmaxActor(
        preferences=builder.estimates(actor_weights, rate, slots, by_action=True),
        discount=builder.discount,
        probabilities=layout.scratch(n_actions),
        running=layout.floats(3),
        normalizes=step_size is None,
    )
    return actor, builder.estimates(critic_weights, as_step_size(critic_step_size), slots, by_action=False)
