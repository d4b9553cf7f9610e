"""The tables of a post-decision model, which are far smaller than states × actions.

The axes of the grid are cut into an outer and an inner group. For state `outer * inner_size + inner`,

    post-decision state = outer_index[outer, action] + inner_index[action, inner]

and likewise the reward. The post-decision grid has a cut of its own, for its rewards.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.linalg.rounding import Rounding
from fastrl.models.post_decision.budgets import Budgets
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

    @property
    def n_states(self) -> int:
        return self.n_outer * self.n_inner

    @property
    def reward_tables(self) -> tuple[Floats, Floats]:
        return self.outer_reward, self.inner_reward

    def with_reward_tables(self, outer_reward: Floats, inner_reward: Floats) -> Decisions:
        return self._replace(outer_reward=outer_reward, inner_reward=inner_reward)

    def best_entries(self) -> tuple[Floats, Floats]:
        """Of each of the `reward_tables`, over the actions."""
        return self.outer_reward.max(axis=1), self.inner_reward.max(axis=0)

    def entries(self, states: Ints, actions: Ints | int) -> tuple[Any, Any]:
        """Where these pairs stand in each of the `reward_tables`."""
        outer, inner = np.divmod(states, self.n_inner)
        return (outer, actions), (actions, inner)

    def post_states(self, states: Ints, actions: Ints | int) -> Ints:
        outer, inner = self.entries(states, actions)
        return self.outer_index[outer] + self.inner_index[inner]

    def of(self, states: Ints, actions: Ints | int) -> tuple[Ints, Floats]:
        """The post-decision state and the reward of these pairs."""
        outer, inner = self.entries(states, actions)
        return self.outer_index[outer] + self.inner_index[inner], self.outer_reward[outer] + self.inner_reward[inner]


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

    decisions: Decisions | Budgets
    post_rewards: PostRewards
    factors: tuple[Factor, ...]
    table_errors: TableErrors
    rounding: Rounding

    @property
    def post_shape(self) -> tuple[int, ...]:
        return tuple(factor.n_rows for factor in self.factors)

    @property
    def reward_tables(self) -> list[Floats]:
        """The four that add up to a pair's reward, beside any utility, in the order of `TableErrors`."""
        return [*self.decisions.reward_tables, *self.post_rewards]

    def tabulated_decisions(self, device: str) -> Decisions:
        """For the back ends, which have no search."""
        if isinstance(self.decisions, Budgets):
            advice = "solve it on the CPU, or make a table of the term with np.asarray(fastrl.utility(...))"
            raise ModelError(f"device={device!r} cannot search a model with a utility term; {advice}")
        return self.decisions
