"""The model that Dyna and prioritized sweeping learn: each pair's mean reward, and how often it led to each state.

That is all that an expected update needs of the outcomes seen. Pair p is action p % actions in state p // actions.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.core.memory import require_memory
from fastrl.learning.builder import Workshop
from fastrl.learning.loop import Step

# The columns of a transition. It is on two linked lists, which end at row 0: its pair's, and its next state's.
AFTER, COUNT, NEXT_OF_PAIR, PAIR, NEXT_INTO_STATE = range(5)


@compiled
class LearnedModel(NamedTuple):
    tries: Ints  # by pair. Those that no transition accounts for ended the episode.
    rewards: Floats  # by pair
    first_of_pair: Ints
    first_into_state: Ints
    transitions: Ints  # a row for each distinct pair and next state, from row 1
    used: Ints  # the last row in use
    last_outcome: bool  # whether an outcome replaces those before it

    def record(self, pair: int, now: Step) -> None:
        if self.last_outcome:
            self.forget(pair)
        self.tries[pair] += 1
        self.rewards[pair] += (now.reward - self.rewards[pair]) / self.tries[pair]
        if not now.ended:
            self.transitions[self.row(pair, signed(now.after)), COUNT] += 1

    def forget(self, pair: int) -> None:
        self.tries[pair] = 0
        self.rewards[pair] = 0.0
        row = self.first_of_pair[pair]
        while row:
            self.transitions[row, COUNT] = 0
            row = self.transitions[row, NEXT_OF_PAIR]

    def row(self, pair: int, after: int) -> int:
        """The row of this transition, which is added if it is new."""
        transitions = self.transitions
        row = self.first_of_pair[pair]
        while row and transitions[row, AFTER] != after:
            row = transitions[row, NEXT_OF_PAIR]
        if row == 0:
            self.used[0] += 1
            row = self.used[0]
            transitions[row, AFTER] = after
            transitions[row, COUNT] = 0
            transitions[row, PAIR] = pair
            transitions[row, NEXT_OF_PAIR] = self.first_of_pair[pair]
            transitions[row, NEXT_INTO_STATE] = self.first_into_state[after]
            self.first_of_pair[pair] = row
            self.first_into_state[after] = row
        return row

    def probability(self, row: int, pair: int) -> float:
        return self.transitions[unsigned(row), COUNT] / self.tries[unsigned(pair)]

    def target(self, pair: int, values: Floats, discount: float) -> float:
        """The expected reward, and discounted value of the next state."""
        expected = 0.0
        row = unsigned(self.first_of_pair[unsigned(pair)])
        while row:
            expected += self.probability(row, pair) * values[unsigned(self.transitions[row, AFTER])]
            row = unsigned(self.transitions[row, NEXT_OF_PAIR])
        return self.rewards[unsigned(pair)] + discount * expected


def new_model(shop: Workshop, last_outcome: bool) -> LearnedModel:
    pairs = shop.task.n_states * shop.task.n_actions
    return LearnedModel(
        tries=shop.integers(pairs),
        rewards=shop.floats(pairs),
        first_of_pair=shop.integers(pairs),
        first_into_state=shop.integers(shop.task.n_states),
        transitions=np.zeros((1, 5), np.int64),
        used=shop.integers(1),
        last_outcome=bool(last_outcome),
    )


def with_room(learner: Any, steps: int) -> Any:
    """The learner, with room in its `model` for a new transition in each of these steps. Kernels cannot allocate."""
    model = learner.model
    kept = 1 + int(model.used[0])
    if kept + steps <= len(model.transitions):
        return learner
    rows = 2 * kept + 2 * steps
    require_memory(rows * model.transitions[0].nbytes, f"a learned model of {kept:,} transitions")
    transitions = np.empty((rows, 5), np.int64)
    transitions[:kept] = model.transitions[:kept]
    return learner._replace(model=model._replace(transitions=transitions))
