"""Choosing an arm or an action from a short row of scores, inside a kernel.

Which score is highest cannot be predicted, so these loops select and count where plainer ones would branch.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from fastrl.compilation.jit import inline
from fastrl.core.arrays import Floats, signed, unsigned

if TYPE_CHECKING:
    from fastrl.experiments.random import Stream


@inline
def _opaque_one(scores: Floats) -> int:
    """A step of 1 that LLVM cannot see, or it would unroll these short loops and slow them down."""
    return unsigned(1 + (scores.strides[0] & 1))  # a stride is always even


@inline
def greatest(scores: Floats) -> float:
    """The highest score that is not NaN."""
    best = -math.inf
    index = unsigned(0)
    while index < unsigned(len(scores)):
        best = scores[index] if scores[index] > best else best
        index += _opaque_one(scores)
    return best


@inline
def random_argmax(scores: Floats, rng: Stream) -> int:
    """The index of the highest score. It draws from `rng` only to break a tie."""
    best = -math.inf
    second = -math.inf
    choice = 0
    index = unsigned(0)
    while index < unsigned(len(scores)):
        score = scores[index]
        second = max(second, min(score, best))
        choice = signed(index) if score > best else choice
        best = score if score > best else best
        index += _opaque_one(scores)

    if second == best:
        ties = 0
        index = unsigned(0)
        while index < unsigned(len(scores)):
            ties += scores[index] == best
            index += _opaque_one(scores)

        # The choice is the number of scores that come before the tie drawn.
        ties_to_pass = rng.integers(ties)
        choice = 0
        index = unsigned(0)
        while index < unsigned(len(scores)):
            ties_to_pass -= scores[index] == best
            choice += ties_to_pass >= 0
            index += _opaque_one(scores)
    return min(choice, len(scores) - 1)  # in range even if every score is NaN


@inline
def softmax(scores: Floats, scale: float, out: Floats) -> None:
    """Write probabilities proportional to exp(scale × score) into `out`. The scale may be infinite."""
    best = greatest(scores)
    total = 0.0
    for index in range(len(scores)):
        out[index] = 1.0 if scores[index] == best else math.exp(scale * (scores[index] - best))
        total += out[index]
    for index in range(len(scores)):
        out[index] /= total


@inline
def pick(probabilities: Floats, uniform: float) -> int:
    """The index that a uniform draw falls on. It never has probability 0."""
    choice = 0
    for index in range(len(probabilities)):
        if probabilities[index] > 0:
            choice = index
            uniform -= probabilities[index]
            if uniform < 0:
                break
    return choice
