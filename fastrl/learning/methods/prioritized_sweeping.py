"""Prioritized sweeping (Sutton and Barto, section 8.4), with expected updates."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, real_number, signed, whole_number
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    encode_step,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.methods.learned_model import (
    LINK_INTO_STATE,
    PAIR,
    LearnedModel,
    new_model,
    new_planning_tables,
    update_pair,
    with_room,
)
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    choose_first,
    choose_next,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, Step
from fastrl.learning.results import ACTION_VALUES, Fit
from fastrl.learning.training import train
from fastrl.linalg.heap import Heap, is_empty, pop, raise_key

_TYPICAL_PREDECESSORS = 10  # a rough count for one state, by which to judge the work of a step


@compiled
class PrioritizedSweeping(NamedTuple):
    estimates: Estimates
    values: Floats  # by state: its best action's
    policy: BehaviorPolicy
    discount: float
    model: LearnedModel
    planning_steps: int
    threshold: float
    errors: Floats  # by pair: its target less its value
    queue: Heap  # of pairs, by |error|

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        pair = signed(step.state) * q.weights.shape[1] + signed(step.action)
        self.model.record(pair, step)
        target = self.model.target(pair, self.values, self.discount)
        self.errors[pair] = target - q.value(step.state, step.action)
        self.enqueue(pair)
        for _ in range(self.planning_steps):
            if is_empty(self.queue):
                break
            self.plan(signed(pop(self.queue)), clock)
        return choose_next(self.policy, q, encode_step(q, step), clock, rng)

    def plan(self, pair: int, clock: Clock) -> None:
        """Update a pair, and pass the change in its state's value on to its predecessors' errors."""
        q = self.estimates
        model = self.model
        state, action = divmod(pair, q.weights.shape[1])
        value_before = self.values[state]
        target = model.target(pair, self.values, self.discount)
        update_pair(q, self.values, state, action, target, clock)
        self.errors[pair] = target - q.weights[state, action]

        change = self.discount * (self.values[state] - value_before)
        row = model.first_into_state[state]
        while row:
            predecessor = model.transitions[row, PAIR]
            self.errors[predecessor] += model.probability(row, predecessor) * change
            self.enqueue(predecessor)
            row = model.transitions[row, LINK_INTO_STATE]

    def enqueue(self, pair: int) -> None:
        priority = abs(self.errors[pair])
        if self.threshold < priority < math.inf:
            raise_key(self.queue, pair, priority)


def _new_queue(builder: Builder, n_pairs: int) -> Heap:
    """As `new_heap`, but empty again at the start of each run."""
    layout = builder.layout
    n_slots = n_pairs + 2
    return Heap(layout.floats(n_slots, fill=np.inf), layout.integers(n_slots), layout.integers(n_pairs))


@takes_options(without=["features"])
def prioritized_sweeping(
    env: Any,
    *,
    planning_steps: int = 5,
    threshold: float = 0.0,
    last_outcome: bool = False,
    step_size: Schedule | None = 0.5,
    epsilon: Schedule = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Learn a model (r, p), and after each step update the pairs with the largest errors |δ|.

        δ(s, a) = r(s, a) + γ Σ_s' p(s' | s, a) max_b Q(s', b) - Q(s, a)
        Q(s, a) += α δ(s, a)

    An update changes the errors of the pairs that lead to its state, so the work moves backwards.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        planning_steps: The most pairs to update after each step.
        threshold: A pair is queued only if |δ| is above it.
        last_outcome: Remember only each pair's last outcome, as for `dyna_q`.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.prioritized_sweeping(problems.dyna_maze(), episodes=10, runs=20)
    >>> print(fit.lengths[:, -1].mean() < 25)  # the shortest way takes 14 steps
    True
    """
    planning_steps = whole_number(planning_steps, "planning_steps")
    threshold = real_number(threshold, "threshold", 0)
    builder = Builder(read_experiment(env, options))
    q, values = new_planning_tables(builder, step_size)
    n_pairs = math.prod(q.weights.shape)
    learner = PrioritizedSweeping(
        estimates=q,
        values=values,
        policy=builder.epsilon_greedy(epsilon),
        discount=builder.discount,
        model=new_model(builder, last_outcome),
        planning_steps=planning_steps,
        threshold=threshold,
        errors=builder.layout.floats(n_pairs),
        queue=_new_queue(builder, n_pairs),
    )
    effort = _TYPICAL_PREDECESSORS * planning_steps
    return train("prioritized_sweeping", builder, learner, ACTION_VALUES, effort=effort, grow=with_room)
