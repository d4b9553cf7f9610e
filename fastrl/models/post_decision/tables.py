"""The tables of a post-decision model, which are far smaller than states × actions.

The axes of the grid are cut into an outer and an inner group. For state `outer * inner_size + inner`,

    post-decision state = outer_index[outer, action] + inner_index[action, inner]

and likewise the reward. The post-decision grid has a cut of its own, for its rewards.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.linalg.rounding import Rounding
from fastrl.models.post_decision.factors import Factor


class Decisions(NamedTuple):
    """Where each action leads from each state, and what it pays."""

    outer_index: Ints  # (outer, action)
    outer_reward: Floats  # -inf where unavailable
    inner_index: Ints  # (action, inner)
    inner_reward: Floats

    @property
    def n_outer(self) -> int:
        return self.outer_index.shape[0]

    @property
    def n_inner(self) -> int:
        return self.inner_index.shape[1]

    @property
    def n_actions(self) -> int:
        return self.inner_index.shape[0]

    def of(self, states: Ints, actions: Ints | int) -> tuple[Ints, Floats]:
        """The post-decision state and the reward of these pairs."""
        outer, inner = np.divmod(states, self.n_inner)
        post_states = self.outer_index[outer, actions] + self.inner_index[actions, inner]
        rewards = self.outer_reward[outer, actions] + self.inner_reward[actions, inner]
        return post_states, rewards


class PostRewards(NamedTuple):
    """The reward of post-decision state `outer * len(inner) + inner`, as a sum."""

    outer: Floats
    inner: Floats

    def of(self, post_states: Ints) -> Floats:
        outer, inner = np.divmod(post_states, len(self.inner))
        return self.outer[outer] + self.inner[inner]


class TableErrors(NamedTuple):
    """Bounds on what rounding took from each table of rewards, where several terms were added into it."""

    outer_reward: Floats
    inner_reward: Floats
    outer_post_reward: Floats
    inner_post_reward: Floats


class PostDecisionDynamics(NamedTuple):
    """All that a `PostDecisionMDP` adds to `Model`. Rewards are to maximise."""

    decisions: Decisions
    post_rewards: PostRewards
    factors: tuple[Factor, ...]
    table_errors: TableErrors
    rounding: Rounding

    @property
    def post_shape(self) -> tuple[int, ...]:
        return tuple(factor.n_rows for factor in self.factors)

    @property
    def reward_tables(self) -> list[Floats]:
        """The four that add up to a pair's reward, in the order of `TableErrors`."""
        return [self.decisions.outer_reward, self.decisions.inner_reward, *self.post_rewards]
