"""The decision step of a post-decision model, as tables that are far smaller than states × actions.

The user's function runs once, on arrays that broadcast. The shape of each array that it returns
shows which axes that quantity depends on. If the axes can be cut into an outer and an inner group
that no array straddles, then for state `outer * inner_size + inner`

    post-decision state = outer_index[outer, action] + inner_index[action, inner]

and likewise the reward. With no such cut, the inner group is the whole grid.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats, as_integers, index_type
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.model import Model
from fastrl.models.pairs import no_action, reward_fault
from fastrl.models.reward_sums import add_terms

_TABLE_BYTES = 56  # per entry while the tables are built, the user's arrays included


class Decisions(NamedTuple):
    outer_index: Ints  # (outer, action)
    outer_reward: Floats  # -inf where unavailable
    inner_index: Ints  # (action, inner)
    inner_reward: Floats

    def of(self, states: Ints, actions: Any) -> tuple[Ints, Floats]:
        """The post-decision state and the reward of these pairs."""
        outer, inner = np.divmod(states, self.inner_index.shape[1])
        index = self.outer_index[outer, actions] + self.inner_index[actions, inner]
        return index, self.outer_reward[outer, actions] + self.inner_reward[actions, inner]


class Bonus(NamedTuple):
    """The reward of post-decision state `outer * len(inner) + inner`, as a sum."""

    outer: Floats
    inner: Floats

    def of(self, index: Ints) -> Floats:
        outer, inner = np.divmod(index, len(self.inner))
        reward: Floats = self.outer[outer] + self.inner[inner]
        return reward


class TableErrors(NamedTuple):
    """Bounds on what rounding took from each table of rewards, where several terms were added into it."""

    outer_reward: Floats
    inner_reward: Floats
    outer_bonus: Floats
    inner_bonus: Floats


def tabulate(
    model: Model, decide: Callable[..., Any], actions: Any, shape: tuple[int, ...], post_shape: tuple[int, ...]
) -> tuple[Decisions, list[Floats], list[Floats]]:
    """The checked tables, the errors of the two that hold rewards, and the terms of the reward (to maximise)."""
    if model.n_actions * model.n_states > 2**22:  # try one action, before the function can fill the memory
        post, terms = _call(decide, actions[:1], shape, post_shape)
        cut = _cut([*post, *terms], shape)
        entries = model.n_actions * (math.prod(shape[:cut]) + math.prod(shape[cut:]))
        advice = "let each array that decide returns depend on fewer axes"
        require_memory(_TABLE_BYTES * entries, f"a table of {entries:,} decisions", advice)
    post, terms = _call(decide, actions, shape, post_shape)
    terms = [model.sign * term for term in terms] if model.minimize else terms
    cut = _cut([*post, *terms], shape)
    outside = [(axis < 0) | (axis >= size) for axis, size in zip(post, post_shape, strict=True)]
    strided = [np.where(off, 0, post[k]) * math.prod(post_shape[k + 1 :]) for k, off in enumerate(outside)]
    index = _sums(strided, model.n_actions, shape, cut, np.int64)
    reward, errors = _reward_sums(terms, model.n_actions, shape, cut)
    offered = [table != -np.inf for table in reward]

    astray = _sums(outside, model.n_actions, shape, cut, np.bool_)
    if pair := _first_offered(astray, offered):
        at: Any = (pair[1], *np.unravel_index(pair[0], shape))
        point = tuple(int(np.broadcast_to(axis, (model.n_actions, *shape))[at]) for axis in post)
        advice = f"clip it, or give the action a {'cost of inf' if model.minimize else 'reward of -inf'} there"
        raise ModelError(f"{model.place(*pair)}: the decision leads to {point}, off the grid {post_shape}; {advice}")
    faulty = [~(table < np.inf) for table in reward]
    tables = Decisions(
        index[0].T.copy(), reward[0].T.copy(), index[1].astype(index_type(math.prod(post_shape))), reward[1]
    )
    if pair := _first_offered(faulty, offered):
        raise ModelError(
            f"{model.place(*pair)}: {reward_fault(model, model.sign * float(tables.of(*np.array(pair))[1]))}"
        )
    tables.outer_reward[faulty[0].T] = tables.inner_reward[faulty[1]] = -np.inf
    _require_an_action(model, offered)
    return tables, [errors[0].T, errors[1]], terms


def read_bonus(model: Model, given: Any, post_shape: tuple[int, ...]) -> tuple[Bonus, list[Floats], list[Floats]]:
    """Check `post_reward`: one array over the post-decision grid, or a list with a vector or None per axis.

    Returns the same three things as `tabulate`.
    """
    axes = range(len(post_shape))
    if given is None:
        terms = []
    elif _is_vector_per_axis(given, post_shape):
        vectors = [(axis, as_floats(vector, "post_reward")) for axis, vector in enumerate(given) if vector is not None]
        terms = [vector.reshape([-1 if other == axis else 1 for other in axes]) for axis, vector in vectors]
    else:
        terms = [as_floats(given, "post_reward")]
    terms = [model.sign * _aligned(term, "post_reward", post_shape)[None] for term in terms]
    for term in terms:
        for point in np.argwhere(~np.isfinite(term[0]))[:1]:
            advice = "it must be finite; actions are marked unavailable in decide"
            raise ModelError(
                f"post_reward is {model.sign * term[0][tuple(point)]} at {tuple(point.tolist())}; {advice}"
            )
    (outer, inner), errors = _reward_sums(terms, 1, post_shape, _cut(terms, post_shape))
    return Bonus(outer[0], inner[0]), [error[0] for error in errors], terms


def _is_vector_per_axis(given: Any, post_shape: tuple[int, ...]) -> bool:
    if not isinstance(given, list | tuple) or len(given) != len(post_shape):
        return False
    if not all(vector is None or np.ndim(vector) == 1 for vector in given):
        return False
    # On a grid of two rows, two vectors may also be the rows of an array.
    fits_as_array = len(post_shape) == 2 == post_shape[0] and all(np.shape(row) == post_shape[1:] for row in given)
    if fits_as_array and post_shape == (2, 2):
        if any(isinstance(row, list | tuple) for row in given):
            advice = "pass np.array(...) for the first, or a list of two NumPy vectors for the second"
            raise ModelError(f"post_reward could be an array over the 2 × 2 grid, or a vector per axis; {advice}")
        return True
    return not fits_as_array


def _call(
    decide: Callable[..., Any], actions: Any, shape: tuple[int, ...], post_shape: tuple[int, ...]
) -> tuple[list[Ints], list[Floats]]:
    full = (len(actions), *shape)
    _, *state = np.indices(full, sparse=True)
    parts = tuple(part.reshape(-1, *[1] * len(shape)).copy() for part in np.atleast_2d(actions.T))
    try:
        with np.errstate(divide="ignore", invalid="ignore"):  # np.where evaluates its unused branch too
            result = decide(tuple(state) if len(state) > 1 else state[0], parts if actions.ndim == 2 else parts[0])
    except (ValueError, TypeError) as error:
        advice = "it is given NumPy arrays, so write np.where, np.minimum and np.log for if, min and math.log"
        raise ModelError(f"decide failed with {error!r}; {advice}") from error
    if not isinstance(result, tuple) or len(result) != 2:
        raise ModelError("decide must return two things: the post-decision state and the reward")
    post, terms = (list(part) if isinstance(part, list | tuple) else [part] for part in result)
    if len(post) != len(post_shape):
        raise ModelError(f"decide returned a post-decision state of {len(post)} axes, but chance has {len(post_shape)}")
    post = [_aligned(as_integers(axis, "the post-decision state"), "the post-decision state", full) for axis in post]
    return post, [_aligned(as_floats(term, "the reward"), "the reward", full) for term in terms]


def _aligned(array: Floats, name: str, full: tuple[int, ...]) -> Floats:
    shape = (1,) * (len(full) - array.ndim) + array.shape
    if len(shape) > len(full) or any(size not in (1, whole) for size, whole in zip(shape, full, strict=True)):
        raise ModelError(f"{name} has shape {array.shape}, which does not broadcast to {full}")
    return array.reshape(shape)


def _cut(arrays: Sequence[Floats], shape: tuple[int, ...]) -> int:
    """How many axes go in the outer group: small tables, with a lean towards long inner loops."""
    cuts = [
        cut
        for cut in range(len(shape))
        if all(math.prod(array.shape[1 : 1 + cut]) in (1, math.prod(array.shape[1:])) for array in arrays)
    ]
    return min(cuts, key=lambda cut: 9 * math.prod(shape[:cut]) + math.prod(shape[cut:]))


def _groups(
    arrays: Sequence[Floats], count: int, shape: tuple[int, ...], cut: int
) -> list[tuple[list[Floats], tuple[int, ...]]]:
    """The arrays of the outer group and the shape that they broadcast to, and then the same for the inner."""
    outer = [array for array in arrays if math.prod(array.shape[1 + cut :]) == 1]
    inner = [array for array in arrays if math.prod(array.shape[1 + cut :]) > 1]
    return [(outer, (count, *shape[:cut], *[1] * (len(shape) - cut))), (inner, (count, *[1] * cut, *shape[cut:]))]


def _sums(arrays: Sequence[Floats], count: int, shape: tuple[int, ...], cut: int, dtype: Any) -> list[Floats]:
    """Add each array to its group's table, of shape (count, size of the group)."""
    tables = []
    for members, full in _groups(arrays, count, shape, cut):
        table = np.zeros(full, dtype)
        for array in members:
            table += array
        tables.append(table.reshape(count, -1))
    return tables


def _reward_sums(
    terms: Sequence[Floats], count: int, shape: tuple[int, ...], cut: int
) -> tuple[list[Floats], list[Floats]]:
    """As `_sums`, with bounds on the two tables' errors."""
    sums = [add_terms(members, full) for members, full in _groups(terms, count, shape, cut)]
    return [table.reshape(count, -1) for table, _ in sums], [errors.reshape(count, -1) for _, errors in sums]


def _first_offered(flags: Sequence[Bools], offered: Sequence[Bools]) -> tuple[int, int] | None:
    """An available (state, action) that is flagged in either group."""
    for side in (0, 1):
        if flags[side].any():
            masks = list(offered)
            masks[side] = masks[side] & flags[side]
            for action in np.flatnonzero(masks[0].any(axis=1) & masks[1].any(axis=1))[:1]:
                return int(masks[0][action].argmax() * masks[1].shape[1] + masks[1][action].argmax()), int(action)
    return None


def _require_an_action(model: Model, offered: Sequence[Bools]) -> None:
    outer, inner = offered
    if (outer.all(axis=1) & inner.all(axis=1)).any():
        return
    patterns, places = np.unique(outer.T, axis=0, return_index=True)
    for pattern, place in zip(patterns, places, strict=True):
        for stuck in np.flatnonzero(~inner[pattern].any(axis=0))[:1]:
            raise no_action(model, place * inner.shape[1] + stuck)
