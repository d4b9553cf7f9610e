"""Policy gradients, on a softmax of action preferences."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.core.arrays import Floats, as_floats, signed, unsigned
from fastrl.core.jit import compiled
from fastrl.core.random import Stream, pick, softmax
from fastrl.core.schedules import Schedule, as_rate, as_step_size
from fastrl.learning.estimates import add, move_towards, step_size
from fastrl.learning.loop import Step
from fastrl.learning.monte_carlo import Episode, new_episode
from fastrl.learning.results import PREFERENCES, Fit
from fastrl.learning.training import train
from fastrl.learning.workshop import Options, Workshop


@compiled
class _PolicyGradient(NamedTuple):
    estimates: Any  # the critic
    preferences: Any
    discount: float
    chances: Floats
    episode: Episode  # empty for the actor-critic
    has_critic: bool

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return self.draw(self.preferences.see(state, point, 0), rng)

    def draw(self, seen: int, rng: Stream) -> int:
        softmax(self.preferences.scores(seen).by_action, 1.0, self.chances)
        return unsigned(pick(self.chances, rng.random()))

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        critic, episode, waits = self.estimates, self.episode, len(self.episode.seen) > 0
        slot, next_slot = (now.age, now.age + 1) if waits else (now.age & 1, ~now.age & 1)
        seen, ahead = critic.recall(now.state, slot), self.preferences.see(now.after, now.point, next_slot)
        worth = 0.0 if now.ended else critic.value(ahead, 0)
        if not waits:
            self.climb(seen, now.action, now.reward + self.discount * worth, now.age, clock)
        else:
            episode.note(now, seen, 1.0)
            if now.last:
                episode.close(now, self.discount, worth)
                for age in range(now.age + 1):
                    self.climb(episode.seen[age], episode.actions[age], episode.returns[age], age, clock)
        return unsigned(0) if now.last else self.draw(ahead, rng)

    def climb(self, seen: int, action: int, target: float, age: int, clock: tuple[int, int]) -> None:
        """θ += step size × γ^t × (target - baseline) × ∇ ln π(action)."""
        push = (
            (target - self.estimates.value(seen, 0))
            * math.pow(self.discount, age)
            * step_size(self.preferences, seen, 0, clock, 1.0)
        )
        if self.has_critic:
            move_towards(self.estimates, seen, 0, target, clock, 1.0)
        softmax(self.preferences.scores(seen).by_action, 1.0, self.chances)
        for other in range(len(self.chances)):
            add(self.preferences, seen, other, push * ((other == signed(action)) - self.chances[other]))


def _recipe(step_size: Any, critic_step_size: Any, waits: bool, has_critic: bool, shop: Workshop) -> _PolicyGradient:
    values = shop.weights(1, initial=0.0)
    weights = shop.weights(shop.task.n_actions, True, shop.task.sign * as_floats(shop.settings.initial, "initial"))
    preferences = shop.estimates(
        weights, as_rate(step_size, "step_size", above=True), shop.longest_episode + 1 if waits else 2, True
    )
    critic = shop.estimates(values, as_step_size(critic_step_size), 0)
    if shop.features:  # they see the same states
        critic = preferences._replace(
            **{name: getattr(critic, name) for name in ("weights", "visits", "step_size", "barred", "scratch")}
        )
    episode = (
        new_episode(shop)
        if waits
        else Episode(np.empty(0, np.uint64), np.empty(0, np.uint64), np.empty(0), np.empty(0))
    )
    return _PolicyGradient(critic, preferences, shop.discount, np.empty(shop.task.n_actions), episode, has_critic)


def reinforce(
    env: Any,
    *,
    step_size: Schedule = 0.01,
    baseline: bool = True,
    baseline_step_size: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """Climb along each episode's returns, less learned state values with `baseline`. `initial` sets the preferences."""
    recipe = partial(_recipe, step_size, baseline_step_size, True, bool(baseline))
    return train("reinforce", Workshop(env, options), recipe, PREFERENCES, 4, compared=bool(baseline))


def actor_critic(
    env: Any, *, step_size: Schedule = 0.05, critic_step_size: Schedule = 0.1, **options: Unpack[Options]
) -> Fit:
    """Climb along the one-step TD error of learned state values. `initial` sets the preferences."""
    return train(
        "actor_critic",
        Workshop(env, options),
        partial(_recipe, step_size, critic_step_size, False, True),
        PREFERENCES,
        4,
    )
