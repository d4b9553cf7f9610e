"""Merging neighbouring states of nearly equal value, in a total-reward problem whose last state is the sink.

That only adds free moves, so it lowers no value. And moves within a node need no margin for rounding.
"""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.graph.end_components import end_components
from fastrl.planning.graph.quotient import Quotient, quotient
from fastrl.planning.graph.successors import successors


def merge_plateaus(operator: ExplicitOperator, values: Floats, gaps: Floats) -> Quotient:
    """Merge the neighbours by a free pair whose values differ by under their `gaps`, and the loops that form."""
    from scipy.sparse.csgraph import connected_components

    size = operator.n_states
    edges = successors(operator.pairs, _is_free(operator)).to_scipy(size).tocoo()
    is_level = np.abs(values[edges.row] - values[edges.col]) <= gaps[edges.row]
    edges.data *= is_level & (edges.col != size - 1)
    edges.eliminate_zeros()
    plateau = _by_first_appearance(connected_components(edges, directed=False)[1])
    merged = quotient(operator, plateau, np.ones(operator.structure.n_pairs, np.bool_))

    loops = end_components(merged.operator.pairs, _is_free(merged.operator))
    own_labels = loops.number + np.arange(len(loops.label))
    loop = _by_first_appearance(np.where(loops.label >= 0, loops.label, own_labels))
    is_kept = ~loops.inside
    is_kept[-1] = True  # the sink's own pair
    final = quotient(merged.operator, loop, is_kept)
    return Quotient(final.operator, loop[plateau], merged.origin[final.origin])


def _is_free(operator: ExplicitOperator) -> Bools:
    return (operator.rewards == 0) & (operator.reward_errors.take(np.arange(len(operator.rewards))) == 0)


def _by_first_appearance(labels: Ints) -> Ints:
    """Renumbered, so that the sink, which is alone, stays last."""
    _, first_seen, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_seen))[numbers]
