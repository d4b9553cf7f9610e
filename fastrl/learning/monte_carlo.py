"""Monte Carlo methods: wait for the episode's end, and learn from its returns."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.errors import ModelError
from fastrl.core.jit import compiled
from fastrl.core.random import Stream, greatest
from fastrl.core.schedules import Schedule
from fastrl.learning.actors import Following, any_action
from fastrl.learning.estimates import add, move_towards, step_size
from fastrl.learning.loop import Step
from fastrl.learning.results import ACTION_VALUES, STATE_VALUES, Fit
from fastrl.learning.training import train
from fastrl.learning.workshop import Options, Workshop

ON_POLICY, ORDINARY, WEIGHTED = range(3)


@compiled
class Episode(NamedTuple):
    """The steps so far, by age."""

    seen: Ints
    actions: Ints
    returns: Floats  # the rewards, until `close`
    ratios: Floats

    def note(self, now: Step, seen: int, ratio: float) -> None:
        self.seen[now.age], self.actions[now.age], self.returns[now.age], self.ratios[now.age] = (
            seen,
            now.action,
            now.reward,
            ratio,
        )

    def close(self, now: Step, discount: float, worth: float) -> None:
        """`worth` is that of the last state: 0 at an end, and its estimate where time ran out."""
        for age in range(now.age, -1, -1):
            self.returns[age] = worth = self.returns[age] + discount * worth


def new_episode(shop: Workshop) -> Episode:
    seen, actions = shop.scratch(2, shop.longest_episode, dtype=np.uint64)
    return Episode(seen, actions, shop.scratch(shop.longest_episode), shop.scratch(shop.longest_episode))


@compiled
class _MonteCarlo(NamedTuple):
    estimates: Any
    actor: Any
    discount: float
    episode: Episode
    visited: Ints  # like the weights, for first visits only: the last step at which an episode's update met each
    sampling: int
    greedy_target: bool
    exploring_starts: bool

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        q = self.estimates
        seen = q.see(state, point, 0)
        return (
            unsigned(any_action(q.scores(seen).by_action, rng))
            if self.exploring_starts
            else self.actor.act(q, seen, state, clock, rng)
        )

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        q, actor, episode = self.estimates, self.actor, self.episode
        seen = q.recall(now.state, now.age)
        ratio = (
            1 / actor.chance(q, seen, now.state, now.action, clock)
            if self.greedy_target
            else actor.ratio(now.state, now.action)
        )
        episode.note(now, seen, ratio)
        ahead = q.see(now.after, now.point, now.age + 1)
        if not now.last:
            return actor.act(q, ahead, now.after, clock, rng)
        worth = q.best(ahead) if self.greedy_target else actor.expected(q, ahead, now.after, clock)
        episode.close(now, self.discount, 0.0 if now.ended else worth)
        self.correct(now.age)
        for age in range(now.age + 1):
            self.update(
                episode.seen[age], actor.column(episode.actions[age]), episode.returns[age], episode.ratios[age], clock
            )
        return unsigned(0)

    def correct(self, last: int) -> None:
        """Turn each step's ratio into the product that weights its return. An action value omits its own."""
        episode, product = self.episode, 1.0
        for age in range(last, -1, -1):
            ratio = episode.ratios[age]
            if self.greedy_target:  # the target shares its probability among the best actions
                scores, ties = self.estimates.scores(episode.seen[age]).by_action, 0
                best = greatest(scores)
                for score in scores:
                    ties += score == best
                ratio *= (scores[episode.actions[age]] == best) / max(ties, 1)
            episode.ratios[age], product = product if self.greedy_target else product * ratio, product * ratio

    def update(self, seen: int, column: int, target: float, ratio: float, clock: tuple[int, int]) -> None:
        q = self.estimates
        if len(self.visited):
            if self.visited[seen, column] == clock[0]:
                return
            self.visited[seen, column] = clock[0]
        if self.sampling != WEIGHTED:
            move_towards(q, seen, column, ratio * target, clock, 1.0)
        elif ratio > 0:
            add(q, seen, column, step_size(q, seen, column, clock, ratio) * ratio * (target - q.value(seen, column)))


def _recipe(
    step_size: Any,
    first_visit: bool | None,
    actor: Any,
    sampling: int,
    control: bool,
    exploring_starts: bool,
    shop: Workshop,
) -> _MonteCarlo:
    if first_visit:
        shop.require_table("first_visit=True")
    if sampling == WEIGHTED and step_size is not None:
        raise ModelError('weighted importance sampling sets its own steps; drop step_size, or pass sampling="ordinary"')
    estimates = (shop.action_values if control else shop.state_values)(step_size, shop.longest_episode + 1)
    visited = (
        shop.integers(*shop.layout[0])
        if first_visit or (first_visit is None and not shop.features)
        else np.empty((0, 0), np.int64)
    )
    actor = actor if isinstance(actor, Following) else shop.exploring(actor)
    return _MonteCarlo(
        estimates,
        actor,
        shop.discount,
        new_episode(shop),
        visited,
        sampling,
        control and sampling != ON_POLICY,
        exploring_starts,
    )


def _sampling(name: str) -> int:
    if name not in ("ordinary", "weighted"):
        raise ModelError(f'sampling must be "ordinary" or "weighted", not {name!r}')
    return WEIGHTED if name == "weighted" else ORDINARY


def mc_prediction(
    env: Any,
    policy: Any = None,
    *,
    first_visit: bool | None = None,
    step_size: Schedule | None = None,
    behavior: Any = None,
    sampling: str = "weighted",
    **options: Unpack[Options],
) -> Fit:
    """Average the returns that follow each state. With `features`, this is gradient Monte Carlo.

    Args:
        first_visit: By default True for a table. Features always use every visit.
        step_size: By default, sample averages.
        behavior, sampling: Follow this policy instead, with "weighted" or "ordinary" importance sampling.
    """
    shop, kind = Workshop(env, options), _sampling(sampling)
    recipe = partial(
        _recipe,
        step_size,
        first_visit,
        shop.following(policy, behavior),
        ON_POLICY if behavior is None else kind,
        False,
        False,
    )
    return train("mc_prediction", shop, recipe, STATE_VALUES, bounded=behavior is None)


def mc_control(
    env: Any,
    *,
    epsilon: Schedule | None = None,
    exploring_starts: bool = False,
    off_policy: bool = False,
    first_visit: bool | None = None,
    step_size: Schedule | None = None,
    behavior: Any = None,
    sampling: str = "weighted",
    **options: Unpack[Options],
) -> Fit:
    """Average the returns that follow each action, while acting ε-greedily on them.

    Args:
        epsilon: By default 0.1, or 0 with `exploring_starts`, where episodes begin with a random state and action.
        off_policy: Learn the greedy policy's values by importance sampling. `behavior` implies it.
    """
    shop, kind = Workshop(env, options, anywhere=exploring_starts), _sampling(sampling)
    actor: Any = (0.0 if exploring_starts else 0.1) if epsilon is None else epsilon
    if behavior is not None:
        actor = Following(shop.task.policy_rows(behavior, "the behavior policy"), np.empty(0), True)
        shop.require_cover(shop.available, actor.policy)
    elif off_policy and actor == 0:
        raise ModelError("with epsilon=0 the behavior policy does not cover the target policy")
    off_policy = off_policy or behavior is not None
    recipe = partial(
        _recipe, step_size, first_visit, actor, kind if off_policy else ON_POLICY, True, bool(exploring_starts)
    )
    return train("mc_control", shop, recipe, ACTION_VALUES, bounded=not off_policy)
