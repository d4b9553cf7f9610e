"""One-step temporal-difference learning: the learners differ only in what they take the next state to be worth."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats, unsigned
from fastrl.experiments.random import Stream, random_argmax
from fastrl.experiments.schedules import Schedule, as_step_size
from fastrl.learning.builder import Options, Workshop
from fastrl.learning.estimates import Table, move_towards
from fastrl.learning.loop import Step
from fastrl.learning.policies import Exploring, Following
from fastrl.learning.results import ACTION_VALUES, STATE_VALUES, Fit
from fastrl.learning.training import train

SAMPLED, EXPECTED, GREEDY = range(3)


@inline
def first_action(learner: Any, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
    """How most episodes begin: the state goes in slot 0."""
    return learner.actor.act(learner.estimates, learner.estimates.see(state, point, 0), state, clock, rng)


@compiled
class OneStep(NamedTuple):
    estimates: Any
    actor: Any
    discount: float
    target: int

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return first_action(self, state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        q, actor, following = self.estimates, self.actor, unsigned(0)
        seen, ahead = q.recall(now.state, now.age & 1), q.see(now.after, now.point, ~now.age & 1)
        if rarely(now.ended):
            worth = 0.0
        elif self.target == GREEDY:
            worth = q.best(ahead)
        elif self.target == EXPECTED:
            worth = actor.expected(q, ahead, now.after, clock)
        else:
            following = actor.act(q, ahead, now.after, clock, rng)
            worth = q.value(ahead, actor.column(following))
        move_towards(
            q,
            seen,
            actor.column(now.action),
            now.reward + self.discount * worth,
            clock,
            actor.ratio(now.state, now.action),
        )
        q.changed(seen, rng)
        return following if now.last or self.target == SAMPLED else actor.act(q, ahead, now.after, clock, rng)


@compiled
class _DoubleQ(NamedTuple):
    estimates: Table  # the mean of the two
    actor: Exploring
    discount: float
    tables: tuple[Table, Table]

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        return first_action(self, state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        which = rng.integers(2)
        one, other = self.tables[which], self.tables[1 - which]
        worth = 0.0 if now.ended else other.value(now.after, random_argmax(one.scores(now.after).by_action, rng))
        move_towards(one, now.state, now.action, now.reward + self.discount * worth, clock, 1.0)
        self.estimates.weights[now.state, now.action] = (
            one.value(now.state, now.action) + other.value(now.state, now.action)
        ) / 2
        return unsigned(0) if now.last else self.actor.act(self.estimates, now.after, now.after, clock, rng)


def _control(target: int, step_size: Any, epsilon: Schedule, shop: Workshop) -> OneStep:
    return OneStep(shop.action_values(step_size), shop.exploring(epsilon), shop.discount, target)


def _q_learning(step_size: Any, epsilon: Schedule, shop: Workshop) -> OneStep:
    learner = _control(GREEDY, step_size, epsilon, shop)
    if shop.features:
        return learner
    ranks = shop.floats(
        shop.task.n_states, 2, fill=np.where([True, False], shop.last_fill.max(axis=1, keepdims=True), -1.0)
    )
    return learner._replace(estimates=learner.estimates._replace(ranks=ranks))


def _prediction(step_size: Any, actor: Following, shop: Workshop) -> OneStep:
    values = shop.state_values(step_size)
    if len(actor.ratios) and not shop.features and values.step_size == as_step_size(values.step_size.start):
        actor = _without_overshoot(actor, values.step_size.start)
    return OneStep(values, actor, shop.discount, EXPECTED)


def _without_overshoot(actor: Following, step_size: float) -> Following:
    """Lower a state's step size where an importance ratio would carry its value past the target, ever further."""
    starts = actor.policy.starts.astype(np.int64)
    largest_step = step_size * np.maximum.reduceat(actor.ratios, starts[:-1])
    return actor._replace(ratios=actor.ratios / np.repeat(np.maximum(largest_step, 1.0), np.diff(starts)))


def _double(step_size: Any, epsilon: Schedule, shop: Workshop) -> _DoubleQ:
    mean, fresh = shop.action_values(step_size), shop.last_fill
    one, other = (shop.estimates(shop.floats(*shop.layout[0], fill=fresh), mean.step_size) for _ in range(2))
    return _DoubleQ(mean, shop.exploring(epsilon), shop.discount, (one, other))


def td(
    env: Any, policy: Any = None, *, step_size: Schedule | None = 0.1, behavior: Any = None, **options: Unpack[Options]
) -> Fit:
    """TD(0) for the state values of `policy`, by default uniform. With `behavior`, it learns off-policy."""
    shop = Workshop(env, options)
    return train("td", shop, partial(_prediction, step_size, shop.following(policy, behavior)), STATE_VALUES)


def sarsa(env: Any, *, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[Options]) -> Fit:
    """The target is r + γ Q(s', a'), for the action taken next."""
    return train("sarsa", Workshop(env, options), partial(_control, SAMPLED, step_size, epsilon), ACTION_VALUES)


def expected_sarsa(
    env: Any, *, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[Options]
) -> Fit:
    """The target is r + γ E Q(s', ·), under the ε-greedy policy."""
    return train(
        "expected_sarsa", Workshop(env, options), partial(_control, EXPECTED, step_size, epsilon), ACTION_VALUES
    )


def q_learning(
    env: Any, *, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[Options]
) -> Fit:
    """The target is r + γ max Q(s', ·)."""
    return train("q_learning", Workshop(env, options), partial(_q_learning, step_size, epsilon), ACTION_VALUES)


def double_q_learning(
    env: Any, *, step_size: Schedule | None = 0.1, epsilon: Schedule = 0.1, **options: Unpack[Options]
) -> Fit:
    """One of two tables picks the next action, and the other values it. It acts on, and returns, their mean."""
    (shop := Workshop(env, options)).require_table("double_q_learning")
    return train("double_q_learning", shop, partial(_double, step_size, epsilon), ACTION_VALUES)
