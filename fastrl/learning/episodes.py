"""The record of an episode, for the learners that wait for its returns.

An episode may never end, so a long one is learned from in pieces while it goes on. Like an episode that
runs out of time, a piece completes its returns with the estimate of the state that it reached.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints
from fastrl.learning.builder import Workshop
from fastrl.learning.loop import Step

PATIENCE = 1000  # steps to wait for an end: the textbook's episodes are shorter, and most runs far longer
_HORIZONS = 5  # a piece this many times 1 / (1 - discount) long leaves under 1% of its first return to the estimate
_LENGTH, _UNFINISHED = range(2)


@compiled
class Episode(NamedTuple):
    """The steps that are yet to be learned from."""

    seen: Ints
    actions: Ints
    returns: Floats  # the rewards, until `close`
    marks: Ints
    first_piece: int
    later_piece: int  # the length of a piece once one has failed to reach an end, and until one does

    def length(self) -> int:
        return self.marks[_LENGTH]

    def unfinished(self) -> bool:
        """Whether the piece before this one stopped short of an end."""
        return self.marks[_UNFINISHED] != 0

    def note(self, now: Step, seen: int) -> None:
        step = self.length()
        self.seen[step] = seen
        self.actions[step] = now.action
        self.returns[step] = now.reward
        self.marks[_LENGTH] = step + 1

    def is_due(self, now: Step) -> bool:
        piece = self.later_piece if self.unfinished() else self.first_piece
        return now.last or self.length() == piece

    def close(self, discount: float, worth: float) -> None:
        """Turn the rewards into returns. `worth` is that of the last state: 0 at an end, or else its estimate."""
        for step in range(self.length() - 1, -1, -1):
            worth = self.returns[step] + discount * worth
            self.returns[step] = worth

    def clear(self, now: Step) -> None:
        self.marks[_LENGTH] = 0
        self.marks[_UNFINISHED] = not now.ended


def horizon(discount: float, most: int) -> int:
    """The steps after which rewards hardly count, or `most` if that is fewer."""
    return most if discount == 1 else min(most, math.ceil(_HORIZONS / (1 - discount)))


def new_episode(shop: Workshop, piece: int) -> Episode:
    room = min(max(PATIENCE, piece), shop.longest_episode)
    seen, actions = shop.scratch(2, room, dtype=np.uint64)
    return Episode(seen, actions, shop.scratch(room), shop.integers(2), room, min(piece, room))
