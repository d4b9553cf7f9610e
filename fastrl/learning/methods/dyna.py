"""Dyna-Q and Dyna-Q+ (Sutton and Barto, sections 8.2 and 8.3), with expected updates."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Unpack

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, real_number, signed, unsigned, whole_number
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    encode_step,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.methods.learned_model import LearnedModel, new_model, new_planning_tables, update_pair, with_room
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    choose_first,
    choose_next,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, Step
from fastrl.learning.results import ACTION_VALUES, Fit
from fastrl.learning.training import train

# Beside rewards of about 1, it takes thousands of steps to make a pair worth another try.
_DEFAULT_BONUS = 1e-3

_STATE, _ACTION = range(2)  # the columns of `Dyna.known`


@compiled
class Dyna(NamedTuple):
    estimates: Estimates
    values: Floats  # by state: its best action's
    policy: BehaviorPolicy
    discount: float
    model: LearnedModel
    planning_steps: int
    bonus: float  # κ, or 0 for Dyna-Q
    largest_reward: Floats  # in size, so far. Empty unless κ shrinks with small rewards.
    last_tried: Floats  # by pair: the time, or 0
    known: Ints  # a row for each pair to plan with
    n_known: Ints  # one number

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        state = signed(step.state)
        action = signed(step.action)
        pair = state * q.weights.shape[1] + action

        # Model learning.
        if self.last_tried[pair] == 0:
            self.note_first_try(state, action)
        self.model.record(pair, step)
        self.last_tried[pair] = clock.time
        if len(self.largest_reward):
            self.largest_reward[0] = max(self.largest_reward[0], abs(step.reward))

        # Direct learning. The model now holds this step, and its target has less noise than the
        # step's own. With no planning the step's own is used, which makes this Q-learning.
        if self.planning_steps:
            target = self.model.target(pair, self.values, self.discount)
        else:
            next_value = 0.0 if step.ended else self.values[step.next_state]
            target = step.reward + self.discount * next_value
        update_pair(q, self.values, state, action, target, clock)

        # Planning.
        for _ in range(self.planning_steps):
            drawn = unsigned(rng.integers(self.n_known[0]))
            self.plan(self.known[drawn, _STATE], self.known[drawn, _ACTION], clock)
        return choose_next(self.policy, q, encode_step(q, step), clock, rng)

    def plan(self, state: int, action: int, clock: Clock) -> None:
        pair = unsigned(state * self.estimates.weights.shape[1] + action)
        target = self.model.target(pair, self.values, self.discount)
        if self.bonus:
            if self.last_tried[pair] == 0:  # it is imagined to stay put, for nothing
                target = self.discount * self.values[state]
            bonus = self.bonus
            if len(self.largest_reward) and 0 < self.largest_reward[0] < 1:
                bonus *= self.largest_reward[0]
            target += bonus * math.sqrt(clock.time - self.last_tried[pair])
        update_pair(self.estimates, self.values, state, action, target, clock)

    def note_first_try(self, state: int, action: int) -> None:
        """Dyna-Q plans with the pairs tried, and Dyna-Q+ with all those of visited states."""
        if not self.bonus:
            self.add_known(state, action)
            return
        n_actions = self.estimates.weights.shape[1]
        for other in range(n_actions):
            if self.last_tried[state * n_actions + other]:
                return  # the state was visited before
        for other in range(n_actions):
            if self.estimates.weights[state, other] > -math.inf:
                self.add_known(state, other)

    def add_known(self, state: int, action: int) -> None:
        row = self.n_known[0]
        self.known[row, _STATE] = state
        self.known[row, _ACTION] = action
        self.n_known[0] = row + 1


def _new_learner(
    builder: Builder,
    planning_steps: int,
    bonus: float | None,
    last_outcome: bool,
    step_size: Schedule | None,
    epsilon: Schedule,
) -> Dyna:
    layout = builder.layout
    q, values = new_planning_tables(builder, step_size)
    n_pairs = math.prod(q.weights.shape)
    return Dyna(
        estimates=q,
        values=values,
        policy=builder.epsilon_greedy(epsilon),
        discount=builder.discount,
        model=new_model(builder, last_outcome),
        planning_steps=whole_number(planning_steps, "planning_steps", 0),
        bonus=_DEFAULT_BONUS if bonus is None else real_number(bonus, "bonus", 0),
        largest_reward=layout.floats(1 if bonus is None else 0),
        last_tried=layout.floats(n_pairs),
        known=layout.integers(n_pairs, 2),
        n_known=layout.integers(1),
    )


@takes_options(without=["features"])
def dyna_q(
    env: Any,
    *,
    planning_steps: int = 5,
    last_outcome: bool = False,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Learn a model (r, p), and after each step update the pair just tried and some remembered ones.

        Q(s, a) += α [r(s, a) + γ Σ_s' p(s' | s, a) max_b Q(s', b) - Q(s, a)]

    Args:
        env: A model, a Gymnasium environment or a simulator.
        planning_steps: How many remembered pairs are drawn, uniformly. With 0 it is Q-learning.
        last_outcome: Remember only each pair's last outcome, as the book does. That follows a maze
            that changes, and is wrong wherever moves or rewards are random.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.dyna_q(problems.dyna_maze(), planning_steps=50, episodes=10, runs=20)
    >>> print(fit.lengths[:, -1].mean() < 25)  # the shortest way takes 14 steps
    True
    """
    builder = Builder(read_experiment(env, options))
    learner = _new_learner(builder, planning_steps, 0.0, last_outcome, step_size, epsilon)
    return train("dyna_q", builder, learner, ACTION_VALUES, effort=1 + learner.planning_steps, grow=with_room)


@takes_options(without=["features"])
def dyna_q_plus(
    env: Any,
    *,
    planning_steps: int = 5,
    bonus: float | None = None,
    last_outcome: bool = False,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """`dyna_q` that plans with an extra reward for a pair that was last tried τ steps ago.

        Q(s, a) += α [r(s, a) + κ √τ + γ Σ_s' p(s' | s, a) max_b Q(s', b) - Q(s, a)]

    Its values include that reward.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        planning_steps: How many pairs are drawn after each step, uniformly from the visited states'.
        bonus: κ. By default 0.001, times the largest |reward| seen if that is below 1.
        last_outcome: Remember only each pair's last outcome, as for `dyna_q`.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.dyna_q_plus(problems.dyna_maze(), planning_steps=50, episodes=30, runs=20)
    >>> print(fit.lengths[:, -1].mean() < 25)  # the shortest way takes 14 steps
    True
    """
    builder = Builder(read_experiment(env, options))
    learner = _new_learner(builder, planning_steps, bonus, last_outcome, step_size, epsilon)
    effort = 1 + learner.planning_steps
    return train("dyna_q_plus", builder, learner, ACTION_VALUES, effort=effort, is_bounded=False, grow=with_room)
