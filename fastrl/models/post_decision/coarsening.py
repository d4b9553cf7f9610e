"""A rough copy of a post-decision model on every k-th point of its fine axes. It guides a solve, and proves nothing.

An axis is fine if neighbouring rows of its chance are much alike, or if it is the long axis of a budget.
The copy keeps the actions that lead from its points to its points, and interpolates between those after chance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.models.post_decision.budgets import Budgets
from fastrl.models.post_decision.factors import Factor
from fastrl.models.post_decision.tables import Decisions, PostDecisionDynamics, PostRewards

_FEWEST_STATES = 20_000  # below this, a solve's time is mostly in Python
_LEAST_SHRINKING = 8
_FEWEST_POINTS = 32  # that are left on an axis
_ROW_CHANGE = 0.25  # the probability that may differ between the rows of neighbouring coarse points
_SAMPLED_ROWS = 32
_BUDGET_STATES = 4000  # about how many are left of a model with budgets


class _Axis(NamedTuple):
    size: int
    stride: int

    @property
    def points(self) -> Ints:
        """With both ends."""
        return np.append(np.arange(0, self.size - 1, self.stride), self.size - 1)


class Coarsening(NamedTuple):
    dynamics: PostDecisionDynamics
    states: Ints  # the fine number of each coarse state
    averaging: list[Factor]  # from values on the fine grid to the coarse
    interpolation: list[Factor]  # and back
    post_axes: list[_Axis]

    def interpolation_at(self, post_states: Ints) -> Any:
        """A SciPy matrix, from values on the coarse post-decision grid to these points of the fine one."""
        return _interpolation(post_states, self.post_axes)


def _interpolation(numbers: Ints, axes: Sequence[_Axis]) -> Any:
    """Linear along each axis."""
    from scipy import sparse

    columns = np.zeros((1, len(numbers)), np.int64)  # a row for each corner of a point's cell
    weights = np.ones((1, len(numbers)))
    for axis, fine in zip(axes, np.unravel_index(numbers, [axis.size for axis in axes]), strict=True):
        points = axis.points
        left = np.minimum(fine // axis.stride, len(points) - 1 - (axis.stride > 1))
        columns = columns * len(points) + left
        if axis.stride > 1:
            share = (fine - points[left]) / np.diff(points)[left]
            columns = np.concatenate([columns, columns + 1])
            weights = np.concatenate([weights * (1 - share), weights * share])
    starts = len(columns) * np.arange(len(numbers) + 1)
    shape = len(numbers), math.prod(len(axis.points) for axis in axes)
    return sparse.csr_array((weights.T.ravel(), columns.T.ravel(), starts), shape=shape)


def coarsen(dynamics: PostDecisionDynamics) -> Coarsening | None:
    """None if the model is small, or rough, or has no such copy."""
    factors = dynamics.factors
    if dynamics.decisions.n_states < _FEWEST_STATES:
        return None
    strides = _strides(dynamics)
    if math.prod(strides) < _LEAST_SHRINKING:
        return None
    axes = [_Axis(factor.n_columns, stride) for factor, stride in zip(factors, strides, strict=True)]
    post_axes = [_Axis(factor.n_rows, stride) for factor, stride in zip(factors, strides, strict=True)]
    states = _numbers(axes)
    decisions: Decisions | Budgets | None
    if isinstance(dynamics.decisions, Budgets):
        decisions = _coarse_budgets(dynamics.decisions, states, post_axes)
    else:
        decisions = _coarse_decisions(dynamics.decisions, states, post_axes)
    if decisions is None:
        return None

    chance, averaging, interpolation = zip(*map(_coarse_factors, factors, axes, post_axes), strict=True)
    post_rewards = PostRewards(np.zeros(1), dynamics.post_rewards.of(_numbers(post_axes)))
    coarse = dynamics._replace(decisions=decisions, post_rewards=post_rewards, factors=chance)
    return Coarsening(coarse, states, list(averaging), list(interpolation), post_axes)


def _strides(dynamics: PostDecisionDynamics) -> list[int]:
    factors = dynamics.factors
    most = [max(min(factor.n_rows, factor.n_columns) // _FEWEST_POINTS, 1) for factor in factors]
    strides = [_smooth_stride(factor, limit) for factor, limit in zip(factors, most, strict=True)]
    longest = int(np.argmax(most))
    if isinstance(dynamics.decisions, Budgets) and factors[longest].is_identity:
        wanted = dynamics.decisions.n_states // (_BUDGET_STATES * math.prod(strides))
        strides[longest] = min(max(wanted, _LEAST_SHRINKING), most[longest])
    return strides


def _smooth_stride(factor: Factor, most: int) -> int:
    if factor.is_identity or most == 1:
        return 1
    matrix = factor.to_scipy() if factor.dense is None else factor.dense
    rows = np.linspace(0, factor.n_rows - 2, _SAMPLED_ROWS).astype(np.intp)
    changes = abs(matrix[rows + 1] - matrix[rows]).sum(axis=1) / 2
    stride = max(int(_ROW_CHANGE / max(changes.max(), _ROW_CHANGE / most)), 1)
    # A stride that divides the axis leaves no odd cell at its end.
    dividing = (even for even in range(stride, math.ceil(0.75 * stride) - 1, -1) if (factor.n_columns - 1) % even == 0)
    return next(dividing, stride)


def _numbers(axes: Sequence[_Axis]) -> Ints:
    """Of the coarse points, on the fine grid."""
    return np.ravel_multi_index(np.ix_(*(axis.points for axis in axes)), [axis.size for axis in axes]).ravel()


def _coarse_factors(factor: Factor, axis: _Axis, post_axis: _Axis) -> tuple[Factor, Factor, Factor]:
    """The chance, the averaging and the interpolation."""
    if axis.stride == 1:
        return factor, Factor.identity(axis.size), Factor.identity(axis.size)
    interpolation = _interpolation(np.arange(axis.size), [axis])
    averaging = interpolation.T.tocsr()
    averaging.data /= averaging.sum(axis=1).repeat(np.diff(averaging.indptr))
    size = len(axis.points)
    if factor.is_identity:
        chance = Factor.identity(size)
    elif factor.dense is None:
        chance = Factor.of_scipy(factor.to_scipy()[post_axis.points] @ interpolation)
    else:
        dense = np.ascontiguousarray(factor.dense[post_axis.points] @ interpolation)
        chance = Factor(len(dense), size, dense=dense)
    return chance, Factor.of_scipy(averaging), Factor.of_scipy(interpolation)


def _nearest(post_states: Ints, axes: Sequence[_Axis]) -> tuple[Ints, Bools]:
    """The nearest coarse point to each, and whether it is that point."""
    numbers = np.zeros_like(post_states)
    is_exact = np.ones(post_states.shape, np.bool_)
    for axis, coordinates in zip(axes, np.unravel_index(post_states, [axis.size for axis in axes]), strict=True):
        points = axis.points
        nearest = np.where(
            coordinates == axis.size - 1, len(points) - 1, (coordinates + axis.stride // 2) // axis.stride
        )
        numbers = (numbers * len(points) + nearest).astype(post_states.dtype)
        is_exact &= points[nearest] == coordinates
    return numbers, is_exact


def _mostly_lands(post_states: Ints, rewards: Floats, axes: Sequence[_Axis]) -> Bools:
    """By action, given tables with a column for each."""
    _, is_exact = _nearest(post_states, axes)
    is_offered = rewards > -np.inf
    return 2 * (is_exact & is_offered).sum(axis=0) > is_offered.sum(axis=0)


def _coarse_decisions(fine: Decisions, states: Ints, post_axes: Sequence[_Axis]) -> Decisions | None:
    outers, inners = map(np.unique, np.divmod(states, fine.n_inner))
    if len(outers) * len(inners) != len(states):  # the tables are cut within an axis that is thinned
        return None
    outer_tables = fine.outer_index[outers], fine.outer_reward[outers]
    inner_tables = fine.inner_index[:, inners].T, fine.inner_reward[:, inners].T
    is_kept = _mostly_lands(*outer_tables, post_axes) & _mostly_lands(*inner_tables, post_axes)
    outer_index, outer_reward = (table.compress(is_kept, axis=1) for table in outer_tables)
    inner_index, inner_reward = (table.T.compress(is_kept, axis=0) for table in inner_tables)
    n_offered = np.isfinite(outer_reward).astype(np.float32) @ np.isfinite(inner_reward)
    if not n_offered.all():
        return None
    return Decisions(
        _nearest(outer_index, post_axes)[0], outer_reward, _nearest(inner_index, post_axes)[0], inner_reward
    )


def _coarse_budgets(fine: Budgets, states: Ints, post_axes: Sequence[_Axis]) -> Budgets | None:
    groups, group = np.unique(fine.group[states], return_inverse=True)
    actions = np.flatnonzero(_mostly_lands(fine.post_state[groups[:1]], fine.choice_reward[groups[:1]], post_axes))
    kept = np.ix_(groups, actions)
    coarse = Budgets(
        group=group.astype(np.uint32),
        cash=fine.cash[states],
        state_reward=fine.state_reward[states],
        spent=fine.spent[kept],
        post_state=_nearest(fine.post_state[kept], post_axes)[0],
        choice_reward=fine.choice_reward[kept],
        risk_aversion=fine.risk_aversion[groups],
        weight=fine.weight[groups],
    )
    return coarse if (coarse.cash > coarse.least_spent()[group]).all() else None
