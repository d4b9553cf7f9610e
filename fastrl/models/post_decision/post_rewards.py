"""Reading `post_reward`: the expected reward that follows a decision."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.post_decision.cut import Cut, aligned
from fastrl.models.post_decision.tables import PostRewards


class TabulatedPostRewards(NamedTuple):
    tables: PostRewards
    errors: tuple[Floats, Floats]  # of `outer` and `inner`
    terms: list[Floats]  # that were added up into those, to maximise


def read_post_rewards(given: Any, post_shape: tuple[int, ...], sign: float) -> TabulatedPostRewards:
    """`given` is one array over the post-decision grid, or a list with a vector or None per axis."""
    terms = [aligned(term, "post_reward", post_shape) for term in _terms(given, post_shape)]
    for term in terms:
        _require_finite(term)
    terms = [sign * term[None] for term in terms]  # a cut expects an axis of actions first
    tables, errors = Cut.best(terms, post_shape).reward_sums(terms, n_actions=1)
    post_rewards = PostRewards(tables.outer[0], tables.inner[0])
    return TabulatedPostRewards(post_rewards, (errors.outer[0], errors.inner[0]), terms)


def _terms(given: Any, post_shape: tuple[int, ...]) -> list[Floats]:
    if given is None:
        return []
    if not _is_vector_per_axis(given, post_shape):
        return [as_floats(given, "post_reward")]
    terms = []
    for axis, vector in enumerate(given):
        if vector is not None:
            along_axis = [-1 if other == axis else 1 for other in range(len(post_shape))]
            terms.append(as_floats(vector, "post_reward").reshape(along_axis))
    return terms


def _is_vector_per_axis(given: Any, post_shape: tuple[int, ...]) -> bool:
    if not isinstance(given, list | tuple) or len(given) != len(post_shape):
        return False
    if not all(vector is None or np.ndim(vector) == 1 for vector in given):
        return False
    # On a grid of two rows, two vectors may also be the rows of an array.
    has_two_rows = len(post_shape) == 2 and post_shape[0] == 2
    if not has_two_rows or any(np.shape(row) != post_shape[1:] for row in given):
        return True
    if post_shape != (2, 2):
        return False
    if any(isinstance(row, list | tuple) for row in given):
        advice = "pass np.array(...) for the first, or a list of two NumPy vectors for the second"
        raise ModelError(f"post_reward could be an array over the 2 × 2 grid, or a vector per axis; {advice}")
    return True


def _require_finite(term: Floats) -> None:
    faulty = np.argwhere(~np.isfinite(term))
    if len(faulty):
        point = tuple(faulty[0].tolist())
        advice = "it must be finite; actions are marked unavailable in decide"
        raise ModelError(f"post_reward is {term[point]} at {point}; {advice}")
