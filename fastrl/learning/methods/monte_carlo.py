"""Learning from whole returns (Sutton and Barto, chapter 5), for `mc_prediction` and `mc_control`.

Every variant records an episode and moves each step's estimate towards its return. They differ only
in the weight that they give to each return, so one compiled learner serves them all.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Bools, Floats, Ints, unsigned
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import SAMPLE_AVERAGE, Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.episodes import PATIENCE, Episode, horizon, new_episode
from fastrl.learning.estimates import (
    column_of,
    uncount_visit,
    update,
)
from fastrl.learning.policies import (
    NO_ACTION,
    random_action,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, FeatureHandle, Step

ON_POLICY, ORDINARY, WEIGHTED = range(3)  # the kinds of importance sampling

# The variance of a product of importance ratios grows exponentially with its length.
_OFF_POLICY_PIECE = 4
_JUST_WORSE = 1 + 1e-9  # as a factor on a negative value
# The least share of a sample that a return counts for, so that undiscounted averages settle too.
_LEAST_SHARE = 0.01


@compiled
class MonteCarlo(NamedTuple):
    estimates: Estimates
    policy: BehaviorPolicy
    discount: float
    episode: Episode
    probabilities: Floats  # by step: that with which its action was taken, for a greedy target
    return_weights: Floats  # by step: its importance ratio, and in the end what its return counted for
    is_repeat: Bools  # by step, if only first visits count
    last_met: Ints  # like the estimates, if so: when the last piece that met each was learned from
    sampling: int
    greedy_target: bool  # whether it learns about the greedy policy, while following another
    demotes_untried: bool
    exploring_starts: bool

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        features = self.estimates.encode(state, point, 0)
        if self.exploring_starts:
            self.probabilities[0] = 1.0  # no earlier step's return is weighted by it
            return unsigned(random_action(self.estimates.scores(features).by_action, rng))
        return self.choose(features, state, clock, rng)

    def choose(self, features: FeatureHandle, state: int, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        epsilon = self.policy.exploration(state, clock)
        action = self.policy.act(q, features, state, clock, rng)
        if self.greedy_target:
            self.probabilities[self.episode.length()] = self.policy.probability(q, features, state, action, epsilon)
        return action

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        episode = self.episode
        t = episode.length()
        self.return_weights[t] = self.policy.importance_ratio(step.state, step.action)
        episode.add_step(step, q.recall(step.state, t))
        next_features = q.encode(step.next_state, step.next_point, t + 1)

        if episode.is_due(step):
            if step.ended:
                last_value = 0.0
            elif self.greedy_target:
                last_value = q.best(next_features)
            else:
                last_value = self.policy.expected_value(q, next_features, step.next_state, clock)
            episode.compute_returns(self.discount, last_value)
            self.mark_repeats(clock.time)

            if self.greedy_target and self.sampling == WEIGHTED:
                self.learn_backwards(clock)
            else:
                if self.greedy_target:
                    self.fix_greedy_ratios()
                self.learn_forwards(clock)

            if not step.ended and q.step_size.kind == SAMPLE_AVERAGE:
                self.uncount_estimated_shares()
            episode.clear(step)
            next_features = q.encode(step.next_state, step.next_point, 0)  # it starts the next piece
        return NO_ACTION if step.last else self.choose(next_features, step.next_state, clock, rng)

    def mark_repeats(self, time: int) -> None:
        if len(self.last_met):
            for t in range(self.episode.length()):
                pair = self.episode.features[t], column_of(self.estimates, self.episode.actions[t])
                self.is_repeat[t] = self.last_met[pair] == time
                self.last_met[pair] = time

    def learn_forwards(self, clock: Clock) -> None:
        """A return's weight is the product of the importance ratios from its step on: on-policy, 1."""
        for t in range(self.episode.length() - 2, -1, -1):
            self.return_weights[t] *= self.return_weights[t + 1]
        for t in range(self.episode.length()):
            self.learn_return(t, self.return_weights[t], clock)

    def learn_backwards(self, clock: Clock) -> None:
        """Section 5.7: update an action before asking whether it is greedy."""
        weight = 1.0
        for t in range(self.episode.length() - 1, -1, -1):
            self.learn_return(t, weight, clock)
            if weight > 0:
                if self.demotes_untried:
                    _demote_untried(self.estimates, self.episode.features[t])
                weight *= self.greedy_ratio(t)

    def fix_greedy_ratios(self) -> None:
        """Ordinary sampling takes the greedy policy from before any update.

        Otherwise a ratio would inflate its action's value into being greedy, and so the next ratio.
        """
        last = self.episode.length() - 1
        for t in range(last):
            self.return_weights[t] = self.greedy_ratio(t + 1)  # an action value omits its own ratio
        self.return_weights[last] = 1.0

    def greedy_ratio(self, t: int) -> float:
        """The importance ratio of step t. The target shares its probability among the best actions."""
        scores = self.estimates.scores(self.episode.features[t]).by_action
        taken = scores[self.episode.actions[t]]
        n_best = 0
        for score in scores:
            if score > taken:
                return 0.0
            if score == taken:
                n_best += 1
        return 1 / (n_best * self.probabilities[t])

    def learn_return(self, t: int, weight: float, clock: Clock) -> None:
        """Ordinary sampling scales the return by its weight, and weighted sampling scales the step."""
        q = self.estimates
        episode = self.episode
        target = episode.returns[t]
        # Ordinary sampling would multiply estimates by ratios, piece after piece, and its
        # averages would explode.
        averages_pieces = episode.follows_unfinished() and q.step_size.kind == SAMPLE_AVERAGE
        if self.sampling == ORDINARY and not averages_pieces:
            target *= weight
            weight = 1.0
        if len(self.last_met) and self.is_repeat[t]:
            weight = 0.0
        self.return_weights[t] = weight
        if weight > 0:
            features = episode.features[t]
            column = column_of(q, episode.actions[t])
            update(q, features, column, target - q.value(features, column), clock, weight)

    def uncount_estimated_shares(self) -> None:
        """Count a return that was cut short only for the share of it that is rewards.

        The rest is an estimate, and a plain average would take practically for ever to outgrow the
        estimates that its first returns rested on.
        """
        q = self.estimates
        episode = self.episode
        estimated_share = 1.0
        for t in range(episode.length() - 1, -1, -1):
            estimated_share *= self.discount
            surplus = self.return_weights[t] * min(estimated_share, 1 - _LEAST_SHARE)
            uncount_visit(q, episode.features[t], column_of(q, episode.actions[t]), surplus)


@inline
def _demote_untried(q: Estimates, state: int) -> None:
    """Keep a table's untried actions just below the best tried one, if that is negative.

    Where steps cost, an untried action's 0 would stay greedy, and no return would ever get past it.
    """
    n_actions = q.weights.shape[1]
    best = -math.inf
    for action in range(n_actions):
        if q.visits[state, action] > 0:
            best = max(best, q.weights[state, action])
    if -math.inf < best < 0:
        for action in range(n_actions):
            if q.visits[state, action] == 0:
                q.weights[state, action] = min(q.weights[state, action], best * _JUST_WORSE)


def read_sampling(name: str, off_policy: bool) -> int:
    kinds = {"ordinary": ORDINARY, "weighted": WEIGHTED}
    if name not in kinds:
        raise ModelError(f'sampling must be "ordinary" or "weighted", not {name!r}')
    return kinds[name] if off_policy else ON_POLICY


def new_monte_carlo(
    builder: Builder,
    policy: BehaviorPolicy,
    *,
    control: bool,
    step_size: Schedule | None,
    first_visit: bool | None,
    sampling: int,
    exploring_starts: bool = False,
) -> MonteCarlo:
    """With `control` it learns action values, and otherwise state values."""
    experiment = builder.experiment
    is_tabular = builder.features is None
    greedy_target = control and sampling != ON_POLICY
    if first_visit is None:
        first_visit = is_tabular and not greedy_target
    if first_visit:
        experiment.require_table("first_visit=True")
    if sampling == WEIGHTED and step_size is not None:
        raise ModelError("weighted importance sampling sets its own steps, so it takes no step_size")

    if sampling != ON_POLICY:
        piece = _OFF_POLICY_PIECE
    elif control:  # a policy that is being learned may be stuck until it is updated
        piece = horizon(builder.discount, PATIENCE)
    else:  # a fixed policy's returns are worth waiting for
        piece = horizon(builder.discount, experiment.longest_episode)
    episode = new_episode(builder, piece)
    room = episode.first_piece

    new_estimates = builder.action_values if control else builder.state_values
    estimates = new_estimates(step_size, room + 1)
    layout = builder.layout
    return MonteCarlo(
        estimates=estimates,
        policy=policy,
        discount=builder.discount,
        episode=episode,
        probabilities=layout.scratch(room),
        return_weights=layout.scratch(room),
        is_repeat=layout.scratch(room, dtype=np.bool_),
        last_met=layout.integers(*estimates.weights.shape) if first_visit else layout.integers(0, 0),
        sampling=sampling,
        greedy_target=greedy_target,
        demotes_untried=is_tabular and experiment.initial is None,
        exploring_starts=exploring_starts,
    )
