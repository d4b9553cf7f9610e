"""A post-decision model's dynamics in a file."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.core.arrays import as_floats, as_integers, index_type, real_number
from fastrl.linalg.rounding import Rounding
from fastrl.models.model import Model
from fastrl.models.post_decision.budgets import Budgets, require_sound_states
from fastrl.models.post_decision.factors import Factor, read_factor
from fastrl.models.post_decision.tables import Decisions, PostDecisionDynamics, PostRewards, TableErrors
from fastrl.models.post_decision.utility import Utility
from fastrl.models.saved_state import SavedState, expect, named_arrays

KIND = "post-decision"

# Files call the post-decision rewards "bonus". These are in the order of `TableErrors`.
_ERROR_NAMES = "errors.outer_reward", "errors.inner_reward", "errors.outer_bonus", "errors.inner_bonus"


def write_dynamics(dynamics: PostDecisionDynamics) -> SavedState:
    header = {
        "kind": KIND,
        "rounding": dynamics.rounding,
        "factors": [(factor.n_rows, factor.n_columns) for factor in dynamics.factors],
    }
    prefix = "budgets" if isinstance(dynamics.decisions, Budgets) else "decisions"
    arrays = named_arrays(prefix, dynamics.decisions) | named_arrays("bonus", dynamics.post_rewards)
    for name, errors in zip(_ERROR_NAMES, dynamics.table_errors, strict=True):
        if errors.any():
            arrays[name] = errors
    for axis, factor in enumerate(dynamics.factors):
        if factor.dense is not None:
            arrays[f"factor{axis}"] = factor.dense
        if factor.rows is not None:
            arrays |= named_arrays(f"factor{axis}", factor.rows)
    return SavedState(header, arrays)


def read_dynamics(outline: Model, saved: SavedState) -> PostDecisionDynamics:
    shapes = saved.header["factors"]
    factors = tuple(_read_factor(saved, f"factor{axis}", *shape) for axis, shape in enumerate(shapes))
    expect(math.prod(factor.n_columns for factor in factors) == outline.n_states, "the grid")
    n_post_states = math.prod(factor.n_rows for factor in factors)
    allowances = [real_number(part, "the allowance for rounding", 0) for part in saved.header["rounding"]]
    post_rewards = _read_post_rewards(saved.arrays, n_post_states)
    read = _read_budgets if "budgets.cash" in saved.arrays else _read_decisions
    decisions = read(outline, saved.arrays, n_post_states)
    reward_tables = *decisions.reward_tables, *post_rewards
    errors = TableErrors(*map(saved.errors, _ERROR_NAMES, reward_tables))
    return PostDecisionDynamics(decisions, post_rewards, factors, errors, Rounding(*allowances))


def _read_factor(saved: SavedState, name: str, n_rows: int, n_columns: int) -> Factor:
    if f"{name}.starts" in saved.arrays:
        factor = read_factor(saved.matrix(name, n_columns), name, normalize=False)
    elif name in saved.arrays:
        factor = read_factor(saved.arrays[name], name, normalize=False)
    else:
        factor = Factor.identity(n_columns)
    expect(factor.n_rows == n_rows and factor.n_columns == n_columns, name)
    return factor


def _read_post_rewards(arrays: dict[str, Any], n_post_states: int) -> PostRewards:
    outer = as_floats(arrays["bonus.outer"], "bonus").ravel()
    inner = as_floats(arrays["bonus.inner"], "bonus").ravel()
    expect(len(outer) * len(inner) == n_post_states, "the grid")
    expect(np.isfinite(outer).all() and np.isfinite(inner).all(), "the rewards")
    return PostRewards(outer, inner)


def _read_decisions(outline: Model, arrays: dict[str, Any], n_post_states: int) -> Decisions:
    outer_index = as_integers(arrays["decisions.outer_index"], "decisions")
    inner_index = as_integers(arrays["decisions.inner_index"], "decisions")
    outer_reward = as_floats(arrays["decisions.outer_reward"], "decisions")
    inner_reward = as_floats(arrays["decisions.inner_reward"], "decisions")

    n_inner = inner_index.shape[1]
    expect(n_inner > 0 and outline.n_states % n_inner == 0, "the decisions")
    outer_shape = outline.n_states // n_inner, outline.n_actions
    expect(outer_index.shape == outer_reward.shape == outer_shape, "the decisions")
    expect(inner_index.shape == inner_reward.shape == (outline.n_actions, n_inner), "the decisions")

    # Every sum of two indices is on the grid. It is compared by subtraction, which cannot overflow.
    expect(outer_index.min() >= 0 and inner_index.min() >= 0, "the decisions")
    expect((outer_index.max(axis=0) < n_post_states - inner_index.max(axis=1)).all(), "the decisions")
    expect((outer_reward < np.inf).all() and (inner_reward < np.inf).all(), "the rewards")
    return Decisions(outer_index, outer_reward, inner_index.astype(index_type(n_post_states)), inner_reward)


def _read_budgets(outline: Model, arrays: dict[str, Any], n_post_states: int) -> Budgets:
    fields: dict[str, Any] = {name: as_floats(arrays[f"budgets.{name}"], name) for name in Budgets._fields}
    found = Budgets(**fields)
    group = as_integers(found.group, "group")
    post_state = as_integers(found.post_state, "post_state")
    n_groups = len(found.spent)
    expect(group.shape == found.cash.shape == found.state_reward.shape == (outline.n_states,), "the budgets")
    expect(
        found.spent.shape == post_state.shape == found.choice_reward.shape == (n_groups, outline.n_actions),
        "the budgets",
    )
    expect(found.risk_aversion.shape == found.weight.shape == (n_groups,), "the budgets")
    expect(
        group.min() >= 0 and group.max() < n_groups and np.ptp(np.bincount(group, minlength=n_groups)) == 0,
        "the groups",
    )
    expect(post_state.min() >= 0 and post_state.max() < n_post_states, "the decisions")
    expect((found.choice_reward < np.inf).all() and not outline.minimize, "the rewards")
    Utility(found.cash, found.spent, found.risk_aversion, found.weight).checked()
    budgets = found._replace(group=group.astype(np.uint32), post_state=post_state.astype(index_type(n_post_states)))
    require_sound_states(outline, budgets)
    return budgets
