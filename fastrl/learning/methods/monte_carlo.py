"""Monte Carlo methods: wait for the episode's end, and learn from its returns (Sutton and Barto, chapter 5)."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Bools, Floats, Ints, unsigned
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Options, Workshop
from fastrl.learning.episodes import PATIENCE, Episode, horizon, new_episode
from fastrl.learning.estimates import SAMPLE_AVERAGE, move_towards, take_back
from fastrl.learning.loop import Step
from fastrl.learning.policies import Following, any_action
from fastrl.learning.results import ACTION_VALUES, STATE_VALUES, Fit
from fastrl.learning.task import Task
from fastrl.learning.training import train

ON_POLICY, ORDINARY, WEIGHTED = range(3)
_OFF_POLICY_PIECE = 4  # the variance of a product of importance ratios grows exponentially with its length
_JUST_WORSE = 1 + 1e-9  # as a factor on a cost
_LEAST_NEWS = 0.01  # the least share of a sample that a return counts for, so that undiscounted averages settle too


@compiled
class _MonteCarlo(NamedTuple):
    estimates: Any
    actor: Any
    discount: float
    episode: Episode
    chances: Floats  # by step: the probability with which its action was taken
    weights: Floats  # by step: what its return counted for
    repeated: Bools  # by step: whether it is left out, as not the first visit
    visited: Ints  # like the estimates, for first visits only: the last time at which an episode's update met each
    sampling: int
    greedy_target: bool
    tried_first: bool  # whether actions that have no return yet are kept from being greedy
    exploring_starts: bool

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        seen = self.estimates.see(state, point, 0)
        if self.exploring_starts:
            self.chances[0] = 1.0  # no earlier step's return is weighted by it
            return unsigned(any_action(self.estimates.scores(seen).by_action, rng))
        return self.choose(seen, state, clock, rng)

    def choose(self, seen: int, state: int, clock: tuple[int, int], rng: Stream) -> int:
        epsilon = self.actor.rate(state, clock)
        action = self.actor.act(self.estimates, seen, state, clock, rng)
        if self.greedy_target:
            self.chances[self.episode.length()] = self.actor.chance(self.estimates, seen, state, action, epsilon)
        return action

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        q = self.estimates
        episode = self.episode
        step = episode.length()
        self.weights[step] = self.actor.ratio(now.state, now.action)
        episode.note(now, q.recall(now.state, step))
        ahead = q.see(now.after, now.point, step + 1)
        if episode.is_due(now):
            worth = q.best(ahead) if self.greedy_target else self.actor.expected(q, ahead, now.after, clock)
            episode.close(self.discount, 0.0 if now.ended else worth)
            self.mark_repeats(clock[0])
            if not self.greedy_target:
                self.learn_given_policy(clock)
            elif self.sampling == WEIGHTED:
                self.learn_greedy_policy(clock)
            else:
                self.learn_old_greedy_policy(clock)
            if not now.ended and q.step_size.kind == SAMPLE_AVERAGE:
                self.discount_estimates()
            episode.clear(now)
            ahead = q.see(now.after, now.point, 0)
        return unsigned(0) if now.last else self.choose(ahead, now.after, clock, rng)

    def mark_repeats(self, time: int) -> None:
        if len(self.visited):
            for step in range(self.episode.length()):
                pair = self.episode.seen[step], self.actor.column(self.episode.actions[step])
                self.repeated[step] = self.visited[pair] == time
                self.visited[pair] = time

    def learn_given_policy(self, clock: tuple[int, int]) -> None:
        """A return's weight is the product of the importance ratios from its step on. On-policy, they are all 1."""
        for step in range(self.episode.length() - 2, -1, -1):
            self.weights[step] *= self.weights[step + 1]
        for step in range(self.episode.length()):
            self.update(step, self.weights[step], clock)

    def learn_greedy_policy(self, clock: tuple[int, int]) -> None:
        """Section 5.7: work backwards, and update an action's value before asking whether it is greedy."""
        weight = 1.0
        for step in range(self.episode.length() - 1, -1, -1):
            self.update(step, weight, clock)
            if weight > 0:
                if self.tried_first:
                    self.demote_untried(self.episode.seen[step])
                weight *= self.greedy_ratio(step)

    def learn_old_greedy_policy(self, clock: tuple[int, int]) -> None:
        """For ordinary sampling. A ratio would inflate its action's value into being greedy, and so the next ratio."""
        last = self.episode.length() - 1
        for step in range(last):
            self.weights[step] = self.greedy_ratio(step + 1)  # an action value omits its own action's ratio
        self.weights[last] = 1.0
        self.learn_given_policy(clock)

    def greedy_ratio(self, step: int) -> float:
        """The target policy shares its probability among the best actions."""
        scores = self.estimates.scores(self.episode.seen[step]).by_action
        taken = scores[self.episode.actions[step]]
        ties = 0
        for score in scores:
            if score > taken:
                return 0.0
            ties += score == taken
        return 1 / (ties * self.chances[step])

    def demote_untried(self, state: int) -> None:
        """Where steps cost, an untried action's 0 would stay the best, and no return would ever get past it."""
        q = self.estimates
        best = -math.inf
        for action in range(q.weights.shape[1]):
            if q.visits[state, action] > 0:
                best = max(best, q.weights[state, action])
        if -math.inf < best < 0:
            for action in range(q.weights.shape[1]):
                if q.visits[state, action] == 0:
                    q.weights[state, action] = min(q.weights[state, action], best * _JUST_WORSE)

    def update(self, step: int, weight: float, clock: tuple[int, int]) -> None:
        episode = self.episode
        target = episode.returns[step]
        # Ordinary sampling would multiply estimates by ratios, piece after piece, and its averages would explode.
        in_pieces = episode.unfinished() and self.estimates.step_size.kind == SAMPLE_AVERAGE
        if self.sampling == ORDINARY and not in_pieces:
            target *= weight
            weight = 1.0
        self.weights[step] = 0.0 if self.repeated[step] else weight
        if self.weights[step] > 0:
            column = self.actor.column(episode.actions[step])
            move_towards(self.estimates, episode.seen[step], column, target, clock, weight)

    def discount_estimates(self) -> None:
        """Count a return that was cut short only for the share of it that is rewards, and not an estimate.

        A plain average would take practically for ever to outgrow the estimates that its first returns rested on.
        """
        episode = self.episode
        estimated = 1.0
        for step in range(episode.length() - 1, -1, -1):
            estimated *= self.discount
            surplus = self.weights[step] * min(estimated, 1 - _LEAST_NEWS)
            take_back(self.estimates, episode.seen[step], self.actor.column(episode.actions[step]), surplus)


def _recipe(
    shop: Workshop,
    *,
    step_size: Any,
    first_visit: bool | None,
    actor: Any,
    sampling: int,
    control: bool,
    exploring_starts: bool = False,
) -> _MonteCarlo:
    greedy_target = control and sampling != ON_POLICY
    if first_visit is None:
        first_visit = not shop.features and not greedy_target
    if first_visit:
        shop.require_table("first_visit=True")
    if sampling == WEIGHTED and step_size is not None:
        raise ModelError("weighted importance sampling sets its own steps, so it takes no step_size")
    # A fixed policy's returns are worth waiting for. A policy that is being learned may be stuck until it is updated.
    piece = horizon(shop.discount, PATIENCE if control else shop.longest_episode)
    episode = new_episode(shop, piece if sampling == ON_POLICY else _OFF_POLICY_PIECE)
    room = len(episode.seen)
    estimates = (shop.action_values if control else shop.state_values)(step_size, room + 1)
    return _MonteCarlo(
        estimates=estimates,
        actor=actor if isinstance(actor, Following) else shop.exploring(actor),
        discount=shop.discount,
        episode=episode,
        chances=shop.scratch(room),
        weights=shop.scratch(room),
        repeated=np.zeros(room, np.bool_),
        visited=shop.integers(*shop.layout[0]) if first_visit else np.empty((0, 0), np.int64),
        sampling=sampling,
        greedy_target=greedy_target,
        tried_first=not shop.features and not shop.initial_given,
        exploring_starts=exploring_starts,
    )


def _sampling(name: str, off_policy: bool) -> int:
    kinds = {"ordinary": ORDINARY, "weighted": WEIGHTED}
    if name not in kinds:
        raise ModelError(f'sampling must be "ordinary" or "weighted", not {name!r}')
    return kinds[name] if off_policy else ON_POLICY


def _between_starts(task: Task) -> int:
    return horizon(task.discount, PATIENCE) if task.never_ends() else PATIENCE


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
    shop = Workshop(env, options)
    recipe = partial(
        _recipe,
        step_size=step_size,
        first_visit=first_visit,
        actor=shop.following(policy, behavior),
        sampling=_sampling(sampling, behavior is not None),
        control=False,
    )
    return train("mc_prediction", shop, recipe, STATE_VALUES, bounded=behavior is None, waits=True)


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
        epsilon: By default 0.1, or 0 with `exploring_starts`.
        exploring_starts: Begin each episode with a random state and action. Only starts explore, so
            episodes have a time limit by default: 1,000 steps, or fewer where none can end.
        off_policy: Learn the greedy policy's values by importance sampling. `behavior` implies it.
        first_visit: By default True for a table on-policy, and otherwise False.
    """
    if behavior is not None and epsilon is not None:
        raise ModelError("behavior and epsilon both say how to act; give only one of them")
    time_limit = _between_starts if exploring_starts else None
    shop = Workshop(env, options, anywhere=exploring_starts, time_limit=time_limit)
    actor: Any = epsilon
    if behavior is not None:
        actor = Following(shop.task.policy_rows(behavior, "the behavior policy"), np.empty(0), True)
        shop.require_cover(shop.available, actor.policy)
    elif epsilon is None:
        actor = 0.0 if exploring_starts else 0.1
    if off_policy and actor == 0:
        raise ModelError("with epsilon=0 the behavior policy does not cover the target policy")
    off_policy = off_policy or behavior is not None
    recipe = partial(
        _recipe,
        step_size=step_size,
        first_visit=first_visit,
        actor=actor,
        sampling=_sampling(sampling, off_policy),
        control=True,
        exploring_starts=bool(exploring_starts),
    )
    return train("mc_control", shop, recipe, ACTION_VALUES, bounded=not off_policy, waits=True)
