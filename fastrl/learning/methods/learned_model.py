"""What Dyna and prioritized sweeping share: a learned model, and the update that plans with it.

The model holds each pair's mean reward, and how often it led to each state. That is all that an
expected update needs. Pair p is action p % n_actions in state p // n_actions.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.core.memory import require_memory
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    update,
)
from fastrl.learning.protocols import Clock, Estimates, Step

# The columns of a transition. It is on two linked lists, which end at row 0: that of the transitions
# of its pair, and that of the transitions into its next state.
_COLUMNS = 5
NEXT_STATE, COUNT, LINK_OF_PAIR, PAIR, LINK_INTO_STATE = range(_COLUMNS)


@compiled
class LearnedModel(NamedTuple):
    tries: Ints  # by pair. Those that no transition accounts for ended the episode.
    rewards: Floats  # by pair: the mean
    first_of_pair: Ints  # the heads of the lists
    first_into_state: Ints
    transitions: Ints  # a row for each distinct pair and next state, from row 1
    last_row: Ints  # one number: the last row in use
    last_outcome: bool  # whether an outcome replaces those before it

    def record(self, pair: int, step: Step) -> None:
        if self.last_outcome:
            self.forget(pair)
        self.tries[pair] += 1
        self.rewards[pair] += (step.reward - self.rewards[pair]) / self.tries[pair]
        if not step.ended:
            self.transitions[self.find_or_add(pair, signed(step.next_state)), COUNT] += 1

    def forget(self, pair: int) -> None:
        self.tries[pair] = 0
        self.rewards[pair] = 0.0
        row = self.first_of_pair[pair]
        while row:
            self.transitions[row, COUNT] = 0
            row = self.transitions[row, LINK_OF_PAIR]

    def find_or_add(self, pair: int, next_state: int) -> int:
        """The row of this transition."""
        transitions = self.transitions
        row = self.first_of_pair[pair]
        while row and transitions[row, NEXT_STATE] != next_state:
            row = transitions[row, LINK_OF_PAIR]
        if row == 0:
            self.last_row[0] += 1
            row = self.last_row[0]
            transitions[row, NEXT_STATE] = next_state
            transitions[row, COUNT] = 0
            transitions[row, PAIR] = pair
            transitions[row, LINK_OF_PAIR] = self.first_of_pair[pair]
            transitions[row, LINK_INTO_STATE] = self.first_into_state[next_state]
            self.first_of_pair[pair] = row
            self.first_into_state[next_state] = row
        return row

    def probability(self, row: int, pair: int) -> float:
        return self.transitions[unsigned(row), COUNT] / self.tries[unsigned(pair)]

    def target(self, pair: int, values: Floats, discount: float) -> float:
        """r(s, a) + γ Σ p(s' | s, a) values[s'], under the model."""
        expected = 0.0
        row = unsigned(self.first_of_pair[unsigned(pair)])
        while row:
            expected += self.probability(row, pair) * values[unsigned(self.transitions[row, NEXT_STATE])]
            row = unsigned(self.transitions[row, LINK_OF_PAIR])
        return self.rewards[unsigned(pair)] + discount * expected


@inline
def update_pair(q: Estimates, values: Floats, state: int, action: int, target: float, clock: Clock) -> None:
    """Move an action's value towards the target, and keep `values[state]` the best of the state's."""
    row = unsigned(state)
    column = unsigned(action)
    update(q, row, column, target - q.value(row, column), clock, 1.0)
    values[row] = q.best(row)


def new_planning_tables(builder: Builder, step_size: Schedule | None) -> tuple[Estimates, Floats]:
    """The action values, and by state the best of them."""
    builder.experiment.require_table("planning with a learned model")
    q = builder.action_values(step_size)
    best = builder.starting_weights(by_action=True).max(axis=-1)
    return q, builder.layout.floats(builder.n_features, fill=best)


def new_model(builder: Builder, last_outcome: bool) -> LearnedModel:
    """It has no room for transitions: pass `with_room` to `train`."""
    layout = builder.layout
    n_states = builder.environment.n_states
    n_pairs = n_states * builder.environment.n_actions
    return LearnedModel(
        tries=layout.integers(n_pairs),
        rewards=layout.floats(n_pairs),
        first_of_pair=layout.integers(n_pairs),
        first_into_state=layout.integers(n_states),
        transitions=layout.scratch(1, _COLUMNS, dtype=np.int64),
        last_row=layout.integers(1),
        last_outcome=bool(last_outcome),
    )


def with_room(learner: Any, steps: int) -> Any:
    """Kernels cannot allocate, so make room in the learner's `model` for a transition a step."""
    model: LearnedModel = learner.model
    in_use = 1 + int(model.last_row[0])
    if in_use + steps <= len(model.transitions):
        return learner
    rows = 2 * (in_use + steps)
    require_memory(8 * rows * _COLUMNS, f"a learned model of {in_use:,} transitions")
    transitions = np.empty((rows, _COLUMNS), np.int64)
    transitions[:in_use] = model.transitions[:in_use]
    return learner._replace(model=model._replace(transitions=transitions))
