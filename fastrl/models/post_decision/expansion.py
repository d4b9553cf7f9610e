"""Listing the transitions of a small post-decision model."""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, MAX_INDEX, Rows
from fastrl.models.model import Model
from fastrl.models.post_decision.factors import Factor
from fastrl.models.post_decision.tables import PostDecisionDynamics
from fastrl.models.reward_sums import add_terms
from fastrl.models.rows import checked_rows, read_matrix
from fastrl.models.sparse.model import SparseMDP
from fastrl.models.sparse.pairs import list_pairs
from fastrl.models.structure import RowFacts, Structure


def expand(model: Model, dynamics: PostDecisionDynamics) -> SparseMDP:
    """Each post-decision state has one row, which all the pairs that reach it share."""
    require_memory(model.expanded_bytes(), "expanding this model", "solve it as it is")
    n_pairs = model.n_states * model.n_actions
    if max(n_pairs, math.prod(dynamics.post_shape)) > MAX_INDEX:
        raise ModelError(f"this model is too large to expand: the limit is {MAX_INDEX:,} pairs")

    states, actions = np.divmod(np.arange(n_pairs), model.n_actions)
    post_states, decision_rewards = dynamics.decisions.of(states, actions)
    is_offered = decision_rewards > -np.inf
    states = states[is_offered]
    actions = actions[is_offered]
    post_states = post_states[is_offered]
    rewards, errors = _pair_rewards(dynamics, states, actions, post_states)

    team = Team()
    pairs = list_pairs(model, model.sign * rewards, states, actions, team)
    rows, facts = _joint_rows(dynamics.factors, model.n_states, team)
    structure = Structure(pairs.first, pairs.actions, post_states.astype(np.uint32), rows, facts)
    return SparseMDP.from_structure(model, structure, pairs.rewards).with_reward_errors(errors)


def _pair_rewards(
    dynamics: PostDecisionDynamics, states: Ints, actions: Ints, post_states: Ints
) -> tuple[Floats, Floats]:
    """The whole reward of each pair, and a bound on its error."""
    outer, inner = np.divmod(states, dynamics.decisions.n_inner)
    post_outer, post_inner = np.divmod(post_states, len(dynamics.post_rewards.inner))
    entries = [(outer, actions), (actions, inner), (post_outer,), (post_inner,)]  # in each table
    terms = [table[entry] for table, entry in zip(dynamics.reward_tables, entries, strict=True)]
    rewards, errors = add_terms(terms, states.shape)
    for table_errors, entry in zip(dynamics.table_errors, entries, strict=True):
        if table_errors.any():
            errors = errors + table_errors[entry]
    return rewards, errors


def _joint_rows(factors: tuple[Factor, ...], n_states: int, team: Team) -> tuple[Rows, RowFacts]:
    """The Kronecker product of the factors: a row of next states for each post-decision state."""
    from scipy import sparse

    product = factors[0].to_scipy()
    for factor in factors[1:]:
        product = sparse.kron(product, factor.to_scipy(), format="csr")
    unchecked, _ = read_matrix(product, "chance")
    rows, facts = checked_rows(unchecked, ALL, n_states, False, str, team)
    if facts.longest > 1:
        # Each multiplication rounds a probability as much as two more terms in its row would.
        multiplications = sum(factor.terms > 1 for factor in factors) - 1
        facts = facts._replace(longest=facts.longest + 2 * multiplications)
    return rows, facts
