"""Policy gradients, on a softmax of action preferences (Sutton and Barto, chapter 13)."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, signed, unsigned
from fastrl.experiments.random import Stream, pick, softmax
from fastrl.experiments.schedules import Schedule, as_rate, as_step_size
from fastrl.learning.builder import Options, Workshop
from fastrl.learning.episodes import PATIENCE, Episode, horizon, new_episode
from fastrl.learning.estimates import count_visit, move_towards
from fastrl.learning.loop import Step
from fastrl.learning.results import PREFERENCES, Fit
from fastrl.learning.training import train

_LEAST_DISCOUNT = 0.1  # below this γ^t starts again from 1, or a long episode would teach only through its first steps
_REINFORCE_STEP = 0.02  # the default steps, for an advantage of typical size
_ACTOR_STEP = 0.05
_RECENT = 1000  # the updates over which that size is measured: enough to take in rare rewards
_DISCOUNT, _MEAN_SQUARE, _UPDATES = range(3)


@compiled
class _PolicyGradient(NamedTuple):
    estimates: Any  # the critic
    preferences: Any
    discount: float
    chances: Floats
    episode: Episode
    running: Floats  # γ^t, the mean square of recent advantages, and the number of updates
    waits: bool  # for the returns, as REINFORCE does
    baseline: bool
    scaled: bool  # whether advantages are divided by their typical size

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        self.running[_DISCOUNT] = 1.0
        return self.draw(self.preferences.see(state, point, 0), rng)

    def draw(self, seen: int, rng: Stream) -> int:
        softmax(self.preferences.scores(seen).by_action, 1.0, self.chances)
        return unsigned(pick(self.chances, rng.random()))

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        ahead = self.reinforce(now, clock) if self.waits else self.criticise(now, clock)
        return unsigned(0) if now.last else self.draw(ahead, rng)

    def criticise(self, now: Step, clock: tuple[int, int]) -> int:
        """Climb along the one-step return. Like `reinforce`, it returns the handle of the next state."""
        seen = self.estimates.recall(now.state, now.age & 1)
        ahead = self.preferences.see(now.after, now.point, ~now.age & 1)
        worth = 0.0 if now.ended else self.estimates.value(ahead, 0)
        self.climb(seen, now.action, now.reward + self.discount * worth, clock)
        return ahead

    def reinforce(self, now: Step, clock: tuple[int, int]) -> int:
        episode = self.episode
        episode.note(now, self.estimates.recall(now.state, episode.length()))
        ahead = self.preferences.see(now.after, now.point, episode.length())
        if not episode.is_due(now):
            return ahead
        episode.close(self.discount, 0.0 if now.ended else self.estimates.value(ahead, 0))
        for step in range(episode.length()):
            self.climb(episode.seen[step], episode.actions[step], episode.returns[step], clock)
        episode.clear(now)
        return self.preferences.see(now.after, now.point, 0)

    def climb(self, seen: int, action: int, target: float, clock: tuple[int, int]) -> None:
        """θ += step size × γ^t × (target - baseline) × ∇ ln π(action)."""
        preferences = self.preferences
        advantage = target - self.estimates.value(seen, 0) if self.baseline else target
        if self.scaled:
            advantage = self.in_typical_sizes(advantage)
        push = advantage * self.next_discount()
        move_towards(self.estimates, seen, 0, target, clock, 1.0)
        softmax(preferences.scores(seen).by_action, 1.0, self.chances)
        for term in range(preferences.terms(seen)):
            index, feature = preferences.term(seen, term)
            amount = push * feature * count_visit(preferences, index, 0, feature, clock, 1.0)
            for other in range(len(self.chances)):
                preferences.weights[index, other] += amount * ((other == signed(action)) - self.chances[other])

    def next_discount(self) -> float:
        current = self.running[_DISCOUNT]
        following = current * self.discount
        self.running[_DISCOUNT] = following if following >= _LEAST_DISCOUNT else 1.0
        return current

    def in_typical_sizes(self, advantage: float) -> float:
        """With one step size for all units, large rewards would fix the policy at once, and small ones never."""
        running = self.running
        running[_UPDATES] += 1
        running[_MEAN_SQUARE] += (advantage * advantage - running[_MEAN_SQUARE]) / min(running[_UPDATES], _RECENT)
        return advantage / math.sqrt(running[_MEAN_SQUARE]) if running[_MEAN_SQUARE] > 0 else 0.0


def _recipe(step_size: Any, critic_step_size: Any, waits: bool, baseline: bool, shop: Workshop) -> _PolicyGradient:
    scaled = step_size is None
    default = _REINFORCE_STEP if waits else _ACTOR_STEP
    rate = as_rate(default if scaled else step_size, "step_size", above=True)
    if scaled and shop.features:
        rate = rate._replace(start=default / shop.features.squared_length)
    values = shop.weights(1, fill=0.0)
    weights = shop.weights(shop.task.n_actions, True, fill=shop.initial)  # preferences are not negated as costs are
    episode = new_episode(shop, horizon(shop.discount, PATIENCE))
    slots = len(episode.seen) + 1 if waits else 2
    preferences = shop.estimates(weights, rate, slots, True)
    critic = shop.estimates(values, as_step_size(critic_step_size), 0)
    if shop.features:  # they see the same states
        critic = preferences._replace(
            **{name: getattr(critic, name) for name in ("weights", "visits", "step_size", "barred", "scratch")}
        )
    chances = np.empty(shop.task.n_actions)
    return _PolicyGradient(
        critic, preferences, shop.discount, chances, episode, shop.floats(3), waits, baseline, scaled
    )


def reinforce(
    env: Any,
    *,
    step_size: Schedule | None = None,
    baseline: bool = True,
    baseline_step_size: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """Climb along each episode's returns, less learned state values with `baseline`. `initial` sets the preferences.

    Args:
        step_size: By default it follows the size of the advantages, so that the unit of the rewards does not matter.
    """
    recipe = partial(_recipe, step_size, baseline_step_size, True, bool(baseline))
    return train("reinforce", Workshop(env, options), recipe, PREFERENCES, 4, compared=bool(baseline), waits=True)


def actor_critic(
    env: Any, *, step_size: Schedule | None = None, critic_step_size: Schedule = 0.1, **options: Unpack[Options]
) -> Fit:
    """Climb along the one-step TD error of learned state values. `initial` and `step_size` are as for `reinforce`."""
    recipe = partial(_recipe, step_size, critic_step_size, False, True)
    return train("actor_critic", Workshop(env, options), recipe, PREFERENCES, 4)
