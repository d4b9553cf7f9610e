"""n-step TD and Sarsa."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, unsigned, whole_number
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Options, Workshop
from fastrl.learning.estimates import move_towards
from fastrl.learning.loop import Step
from fastrl.learning.methods.temporal_difference import first_action
from fastrl.learning.policies import Following
from fastrl.learning.results import ACTION_VALUES, STATE_VALUES, Fit
from fastrl.learning.training import train


@compiled
class _NStep(NamedTuple):
    """The last n + 1 steps lie in a ring."""

    estimates: Any
    actor: Any
    discount: float
    seen: Ints
    columns: Ints
    rewards: Floats

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return first_action(self, state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        q, size = self.estimates, len(self.seen)
        slot = now.age % size
        self.seen[slot], self.columns[slot], self.rewards[slot] = (
            q.recall(now.state, slot),
            self.actor.column(now.action),
            now.reward,
        )
        ahead = q.see(now.after, now.point, (slot + 1) % size)
        following = unsigned(0) if now.ended else self.actor.act(q, ahead, now.after, clock, rng)
        due = now.age + 2 - size  # the step whose n rewards are now in; at the end, every later one is due too
        for age in range(max(due, 0), now.age + 1 if now.last else due + 1):
            worth = 0.0 if now.ended else q.value(ahead, self.actor.column(following))
            for later in range(now.age, age - 1, -1):
                worth = self.rewards[later % size] + self.discount * worth
            move_towards(q, self.seen[age % size], self.columns[age % size], worth, clock, 1.0)
        return following


def _recipe(n: int, step_size: Any, actor: Any, shop: Workshop) -> _NStep:
    size, control = min(whole_number(n, "n"), shop.longest_episode) + 1, not isinstance(actor, Following)
    estimates = (shop.action_values if control else shop.state_values)(step_size, size)
    seen, columns = shop.scratch(2, size, dtype=np.uint64)
    return _NStep(
        estimates, shop.exploring(actor) if control else actor, shop.discount, seen, columns, shop.scratch(size)
    )


def n_step_td(
    env: Any, policy: Any = None, *, n: int = 4, step_size: Schedule | None = 0.1, **options: Unpack[Options]
) -> Fit:
    """The target is n rewards, and then the value of the state reached."""
    shop = Workshop(env, options)
    return train(
        "n_step_td", shop, partial(_recipe, n, step_size, shop.following(policy)), STATE_VALUES, whole_number(n, "n")
    )


def n_step_sarsa(
    env: Any, *, n: int = 4, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[Options]
) -> Fit:
    """The target is n rewards, and then the value of the action taken next."""
    return train(
        "n_step_sarsa",
        Workshop(env, options),
        partial(_recipe, n, step_size, epsilon),
        ACTION_VALUES,
        whole_number(n, "n"),
    )
