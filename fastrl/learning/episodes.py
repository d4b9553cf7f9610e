"""The record of an episode, for the learners that wait for its returns.

An episode may never end, so a long one is learned from in pieces while it goes on. Like an episode
that runs out of time, a piece completes its returns with the estimate of the state that it reached.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints
from fastrl.learning.builder import Builder
from fastrl.learning.protocols import FeatureHandle, Step

# The steps to wait for an end. The textbook's episodes are shorter, and most runs far longer.
PATIENCE = 1000
# A piece this many times 1 / (1 - discount) long leaves under 1% of its first return to the estimate.
_HORIZONS = 5

_LENGTH, _UNFINISHED = range(2)  # the entries of `Episode.status`


@compiled
class Episode(NamedTuple):
    """The steps that are yet to be learned from. The state of step t is encoded in slot t."""

    features: Ints
    actions: Ints
    returns: Floats  # the rewards, until `compute_returns`
    status: Ints
    first_piece: int  # the length of a piece, after one that reached an end
    later_piece: int  # the length after one that did not

    def length(self) -> int:
        return self.status[_LENGTH]

    def follows_unfinished(self) -> bool:
        """Whether the piece before this one stopped short of an end."""
        return self.status[_UNFINISHED] != 0

    def add_step(self, step: Step, features: FeatureHandle) -> None:
        t = self.length()
        self.features[t] = features
        self.actions[t] = step.action
        self.returns[t] = step.reward
        self.status[_LENGTH] = t + 1

    def is_due(self, step: Step) -> bool:
        """Whether it is time to learn, now that this step has been added."""
        piece = self.later_piece if self.follows_unfinished() else self.first_piece
        return step.last or self.length() == piece

    def compute_returns(self, discount: float, last_value: float) -> None:
        """G_t = R_t+1 + γ G_t+1, back from the last state's value, which is 0 at an end."""
        total = last_value
        for t in range(self.length() - 1, -1, -1):
            total = self.returns[t] + discount * total
            self.returns[t] = total

    def clear(self, last_step: Step) -> None:
        self.status[_LENGTH] = 0
        self.status[_UNFINISHED] = not last_step.ended


def horizon(discount: float, most: int) -> int:
    """The steps after which rewards hardly count, or `most` if that is fewer."""
    if discount == 1:
        return most
    return min(most, math.ceil(_HORIZONS / (1 - discount)))


def new_episode(builder: Builder, piece: int) -> Episode:
    """It waits at least `PATIENCE` steps for an end, and then learns in pieces of this length."""
    room = min(max(PATIENCE, piece), builder.experiment.longest_episode)
    return Episode(
        features=builder.layout.scratch(room, dtype=np.uint64),
        actions=builder.layout.scratch(room, dtype=np.uint64),
        returns=builder.layout.scratch(room),
        status=builder.layout.integers(2),
        first_piece=room,
        later_piece=min(piece, room),
    )
