"""Listing the transitions of a small post-decision model, or of some pairs of any."""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats, Ints, offsets
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, MAX_INDEX, Rows
from fastrl.models.model import Model
from fastrl.models.post_decision.budgets import Budgets
from fastrl.models.post_decision.factors import Factor
from fastrl.models.post_decision.tables import PostDecisionDynamics
from fastrl.models.reward_sums import add_terms
from fastrl.models.rows import checked_rows
from fastrl.models.sparse.model import SparseMDP
from fastrl.models.sparse.pairs import list_pairs
from fastrl.models.structure import RowFacts, Structure

ENTRY_BYTES = 48  # the rough peak of memory for a probability, while the rows are made


def expand(model: Model, dynamics: PostDecisionDynamics) -> SparseMDP:
    """Each post-decision state has one row, which all the pairs that reach it share."""
    require_memory(model.expanded_bytes(), "expanding this model", "solve it as it is")
    n_pairs = model.n_states * model.n_actions
    if max(n_pairs, math.prod(dynamics.post_shape)) > MAX_INDEX:
        raise ModelError(f"this model is too large to expand: the limit is {MAX_INDEX:,} pairs")

    states, actions = np.divmod(np.arange(n_pairs), model.n_actions)
    is_offered = dynamics.decisions.of(states, actions)[1] > -np.inf
    return expand_pairs(model, dynamics, states[is_offered], actions[is_offered])


def expand_pairs(model: Model, dynamics: PostDecisionDynamics, states: Ints, actions: Ints) -> SparseMDP:
    """With only these pairs, which are available and in order, and the rows that they reach."""
    post_states = dynamics.decisions.post_states(states, actions)
    rewards, errors = _pair_rewards(dynamics, states, actions, post_states.astype(np.int64))
    team = Team()
    pairs = list_pairs(model, model.sign * rewards, states, actions, team)
    is_reached = np.zeros(math.prod(dynamics.post_shape), np.bool_)
    is_reached[post_states] = True
    row_of_post_state = (np.cumsum(is_reached) - 1).astype(np.uint32)
    rows, facts = joint_rows(dynamics.factors, np.flatnonzero(is_reached), model.n_states, team)
    structure = Structure(pairs.first, pairs.actions, row_of_post_state[post_states], rows, facts)
    return SparseMDP.from_structure(model, structure, pairs.rewards).with_reward_errors(errors)


def _pair_rewards(
    dynamics: PostDecisionDynamics, states: Ints, actions: Ints, post_states: Ints
) -> tuple[Floats, Floats]:
    """The whole reward of each pair, and a bound on its error."""
    decisions = dynamics.decisions
    entries = [*decisions.entries(states, actions), *np.divmod(post_states, len(dynamics.post_rewards.inner))]
    terms = [table[entry] for table, entry in zip(dynamics.reward_tables, entries, strict=True)]
    known_errors: list[Floats] = [
        errors[entry] for errors, entry in zip(dynamics.table_errors, entries, strict=True) if errors.any()
    ]
    if isinstance(decisions, Budgets):
        terms.append(decisions.utilities(states, actions))
        share, error = decisions.utility_error()
        known_errors.append(share * np.abs(terms[-1]) + error)
    rewards, errors = add_terms(terms, states.shape)
    return rewards, sum(known_errors, errors)


def joint_rows(factors: tuple[Factor, ...], post_states: Ints, n_states: int, team: Team) -> tuple[Rows, RowFacts]:
    """These rows of the Kronecker product of the factors."""
    matrices = [factor.to_scipy() for factor in factors]
    points = np.unravel_index(post_states, [factor.n_rows for factor in factors])
    lengths = [np.diff(matrix.indptr)[point] for matrix, point in zip(matrices, points, strict=True)]
    n_entries = float(np.prod(lengths, axis=0, dtype=np.float64).sum())
    require_memory(ENTRY_BYTES * n_entries, f"a matrix of {n_entries:,.0f} probabilities")

    # Each entry so far is replaced by one for each entry in its row of the next factor.
    row = np.arange(len(post_states), dtype=np.uint32)
    columns = np.zeros(len(row), np.int64)
    weights = np.ones(len(row))
    for matrix, point, length in zip(matrices, points, lengths, strict=True):
        counts = length[row]
        ends = np.cumsum(counts)
        entries = np.arange(ends[-1]) + (matrix.indptr[point[row]] - (ends - counts)).repeat(counts)
        columns = columns.repeat(counts) * matrix.shape[1] + matrix.indices[entries]
        weights = weights.repeat(counts) * matrix.data[entries]
        row = row.repeat(counts)
    unchecked = Rows(offsets(np.prod(lengths, axis=0)), columns.astype(np.int32), weights)
    rows, facts = checked_rows(unchecked, ALL, n_states, False, str, team)
    if facts.longest > 1:
        # Each multiplication rounds a probability as much as two more terms in its row would.
        multiplications = sum(factor.terms > 1 for factor in factors) - 1
        facts = facts._replace(longest=facts.longest + 2 * multiplications)
    return rows, facts
