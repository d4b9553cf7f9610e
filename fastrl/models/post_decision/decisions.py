"""Tabulating the user's `decide`, which runs once, on arrays that broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers, index_type
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.faults import no_action, off_grid, reward_fault
from fastrl.models.model import Model
from fastrl.models.post_decision.budgets import Budgets, group_axes, read_budgets
from fastrl.models.post_decision.cut import Cut, Groups, aligned
from fastrl.models.post_decision.tables import Decisions
from fastrl.models.post_decision.utility import Utility

_TABLE_BYTES = 56  # per entry while the tables are built, the user's arrays included
_MOST_UNTRIED_PAIRS = 2**22  # beyond this, two actions are tried before `decide` can fill the memory


class Moves(NamedTuple):
    """Where the actions lead, and which are available. Other parameters mostly leave that as it is."""

    coordinates: list[Ints]
    cut: Cut
    offered: Groups
    outer_index: Ints
    inner_index: Ints

    def are_same(self, coordinates: list[Ints], cut: Cut, offered: Groups) -> bool:
        return cut == self.cut and all(
            map(np.array_equal, [*coordinates, *offered], [*self.coordinates, *self.offered])
        )


class TabulatedDecisions(NamedTuple):
    tables: Decisions | Budgets
    errors: tuple[Floats, Floats]  # of their `reward_tables`
    terms: list[Floats]  # that were added up into those, to maximise
    moves: Moves | None = None


class _Returned(NamedTuple):
    """What `decide` returned, as arrays that broadcast to (actions, *grid)."""

    coordinates: list[Ints]
    terms: list[Floats]
    utility: Utility | None  # with no terms added to it

    def groups(self, model: Model) -> tuple[int, ...] | None:
        """As `group_axes`. The best of costs is the least utility, which no such search finds."""
        if self.utility is None or model.minimize:
            return None
        return group_axes(self.utility, self.coordinates, self.terms)

    def tabulated_terms(self) -> list[Floats]:
        return self.terms if self.utility is None else [*self.terms, np.asarray(self.utility)]


def tabulate(
    model: Model,
    decide: Callable[..., Any],
    actions: Floats,
    shape: tuple[int, ...],
    post_shape: tuple[int, ...],
    earlier: Moves | None = None,
) -> TabulatedDecisions:
    """Call `decide`, and check what it returns for every available action."""
    n_actions = model.n_actions
    if n_actions * model.n_states > _MOST_UNTRIED_PAIRS:
        _require_room_for_tables(model, _call(decide, actions[:2], shape, post_shape), shape)
    returned = _call(decide, actions, shape, post_shape)
    coordinates = returned.coordinates
    groups = returned.groups(model)
    if returned.utility and groups:
        shapes = shape, groups, post_shape
        return TabulatedDecisions(*read_budgets(model, returned.utility, coordinates, returned.terms, shapes), [])

    terms = returned.tabulated_terms()
    if model.minimize:
        terms = [-term for term in terms]
    cut = Cut.best([*coordinates, *terms], shape)
    rewards, errors = cut.reward_sums(terms, n_actions)
    offered = Groups(rewards.outer != -np.inf, rewards.inner != -np.inf)
    moves = earlier
    if moves is None or not moves.are_same(coordinates, cut, offered):
        index = _post_indices(model, coordinates, post_shape, cut, offered)
        inner_index = index.inner.astype(index_type(math.prod(post_shape)))
        moves = Moves(coordinates, cut, offered, index.outer.T.copy(), inner_index)
    tables = Decisions(moves.outer_index, rewards.outer.T.copy(), moves.inner_index, rewards.inner)
    _settle_faulty_rewards(model, tables, offered)
    if moves is not earlier:
        _require_an_action(model, offered)
    return TabulatedDecisions(tables, (errors.outer.T, errors.inner), terms, moves)


def _require_room_for_tables(model: Model, returned: _Returned, shape: tuple[int, ...]) -> None:
    """Judging by what `decide` returned for two actions."""
    groups = returned.groups(model)
    if groups:
        entries = model.n_actions * math.prod(groups)
    else:
        cut = Cut.best([*returned.coordinates, *returned.tabulated_terms()], shape)
        entries = model.n_actions * (cut.outer_size + cut.inner_size)
    advice = (
        "let each array that decide returns depend on fewer axes, or state a budget with fastrl.utility(cash, spent)"
    )
    if returned.utility and not groups:
        advice = "a utility needs none, if only its cash and terms without the action depend on the assets held"
    require_memory(_TABLE_BYTES * entries, f"a table of {entries:,} decisions", advice)


def _call(
    decide: Callable[..., Any], actions: Floats, shape: tuple[int, ...], post_shape: tuple[int, ...]
) -> _Returned:
    full_shape = (len(actions), *shape)
    _, *state_parts = np.indices(full_shape, sparse=True)
    along_first_axis = (-1,) + (1,) * len(shape)
    action_parts = [part.reshape(along_first_axis).copy() for part in np.atleast_2d(actions.T)]
    state = tuple(state_parts) if len(shape) > 1 else state_parts[0]
    action = tuple(action_parts) if actions.ndim == 2 else action_parts[0]
    try:
        with np.errstate(divide="ignore", invalid="ignore"):  # np.where evaluates its unused branch too
            result = decide(state, action)
    except ModelError:
        raise
    except (ValueError, TypeError) as error:
        advice = "it is given NumPy arrays, so write np.where, np.minimum and np.log for if, min and math.log"
        raise ModelError(f"decide failed with {error!r}; {advice}") from error

    if not isinstance(result, tuple) or len(result) != 2:
        raise ModelError("decide must return two things: the post-decision state and the reward")
    coordinates, terms = map(_as_list, result)
    if len(coordinates) != len(post_shape):
        raise ModelError(
            f"decide returned a post-decision state of {len(coordinates)} axes, but chance has {len(post_shape)}"
        )
    name = "the post-decision state"
    coordinates = [aligned(as_integers(axis, name), name, full_shape) for axis in coordinates]
    utility = next((term for term in terms if isinstance(term, Utility)), None)
    if utility:
        terms.pop([term is utility for term in terms].index(True))
        terms += utility.added
        cash, spent, aversion, weight = (aligned(part, "the utility", full_shape) for part in utility.parts)
        utility = Utility(cash, spent, aversion, weight)
    terms = [aligned(as_floats(term, "the reward"), "the reward", full_shape) for term in terms]
    return _Returned(coordinates, terms, utility)


def _as_list(one_or_several: Any) -> list[Any]:
    return list(one_or_several) if isinstance(one_or_several, list | tuple) else [one_or_several]


def _post_indices(
    model: Model, coordinates: list[Ints], post_shape: tuple[int, ...], cut: Cut, offered: Groups
) -> Groups:
    """Each group's part of the post-decision state's number.

    Only an unavailable action may leave the grid. That coordinate then counts as 0, so that
    kernels can read every entry safely.
    """
    outside = []
    parts = []
    for axis, coordinate in enumerate(coordinates):
        is_off = (coordinate < 0) | (coordinate >= post_shape[axis])
        outside.append(is_off)
        parts.append(np.where(is_off, 0, coordinate) * math.prod(post_shape[axis + 1 :]))
    faulty_pair = _first_offered(cut.sums(outside, model.n_actions, np.bool_), offered)
    if faulty_pair is None:
        return cut.sums(parts, model.n_actions, np.int64)

    state, action = faulty_pair
    full_shape = (model.n_actions, *cut.shape)
    entry: Any = (action, *np.unravel_index(state, cut.shape))
    point = tuple(int(np.broadcast_to(coordinate, full_shape)[entry]) for coordinate in coordinates)
    raise off_grid(model, state, action, point, post_shape)


def _settle_faulty_rewards(model: Model, tables: Decisions, offered: Groups) -> None:
    """Refuse NaN or +inf in an available action. In an unavailable one, make it -inf in place."""
    if tables.outer_reward.max() < np.inf and tables.inner_reward.max() < np.inf:
        return
    faulty = Groups(~(np.inf > tables.outer_reward.T), ~(tables.inner_reward < np.inf))
    faulty_pair = _first_offered(faulty, offered)
    if faulty_pair is not None:
        state, action = faulty_pair
        _, reward = tables.of(np.array(state), action)
        raise ModelError(f"{model.describe(state, action)}: {reward_fault(model, model.sign * float(reward))}")
    tables.outer_reward[faulty.outer.T] = -np.inf
    tables.inner_reward[faulty.inner] = -np.inf


def _first_offered(flags: Groups, offered: Groups) -> tuple[int, int] | None:
    """A (state, action) that is flagged in either group, and offered in both."""
    pair = None
    if flags.outer.any():
        pair = _first_in_both(offered._replace(outer=offered.outer & flags.outer))
    if pair is None and flags.inner.any():
        pair = _first_in_both(offered._replace(inner=offered.inner & flags.inner))
    return pair


def _first_in_both(masks: Groups) -> tuple[int, int] | None:
    actions = np.flatnonzero(masks.outer.any(axis=1) & masks.inner.any(axis=1))
    if len(actions) == 0:
        return None
    action = int(actions[0])
    outer = int(masks.outer[action].argmax())
    inner = int(masks.inner[action].argmax())
    return outer * masks.inner.shape[1] + inner, action


def _require_an_action(model: Model, offered: Groups) -> None:
    is_offered_everywhere = offered.outer.all(axis=1) & offered.inner.all(axis=1)
    if is_offered_everywhere.any():
        return
    # Outer indices that allow the same actions need only one look at the inner table.
    action_sets, outers = np.unique(offered.outer.T, axis=0, return_index=True)
    for is_allowed, outer in zip(action_sets, outers, strict=True):
        has_action = offered.inner[is_allowed].any(axis=0)
        if not has_action.all():
            raise no_action(model, outer * len(has_action) + int(has_action.argmin()))
