"""The Markov chain of a policy, and where it spends its time."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, real_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.threads import Team
from fastrl.models.policies import Policy
from fastrl.models.protocol import Model
from fastrl.models.rows import Rows
from fastrl.planning.block_solver import BlockSolver
from fastrl.planning.elimination import Block
from fastrl.planning.graph import closed_components, strong_components

_LEAK = 1e-10


def markov_chain(model: Model, policy: Any) -> Any:
    """The (S, S) transition matrix under a policy, as a SciPy CSR array. `policy` is as for `evaluate_policy`."""
    rows = Policy(model, policy).restrict_sparse(model.to_sparse().bellman(Team())).pairs.rows
    P = rows.to_scipy(model.n_states)
    P.sum_duplicates()
    P.eliminate_zeros()
    return P


def state_distribution(model: Model, policy: Any, start: Any = None, *, discount: float = 1.0) -> Floats:
    """The share of time spent in each state: in the long run, or with step t weighted by `discount` ** t.

    Periodic and multichain policies are handled. `start` is a state's label, or probabilities as a
    mapping or an array; by default, the model's own. The balance equations are checked, but no
    bound on the error is proved.
    """
    discount, P = real_number(discount, "discount", 0, 1), markov_chain(model, policy)
    rows = _rows(P)
    parts = strong_components(rows)
    closed = closed_components(rows, parts)
    weights = model.start if start is None else model.distribution(start)
    if weights is None and (discount < 1 or closed.sum() > 1):
        raise ModelError("the distribution depends on where the process starts; pass start=")
    weights = np.full(model.n_states, 1 / model.n_states) if weights is None else weights
    if discount < 1:
        return _visits(P, parts.members, discount, (1 - discount) * weights)
    recurrent = closed[parts.label[parts.members]]
    arrived = (
        weights + _visits(P, parts.members[~recurrent], 1.0, weights) @ P if closed.sum() > 1 else np.ones(len(weights))
    )
    mass = closed * np.bincount(parts.label, arrived)
    shares = 1.0 * closed[parts.label]
    for _ in range(20):  # inverse iteration: each round forgets all but about _LEAK × the mixing time of the start
        totals, before = np.bincount(parts.label, shares), shares
        shares = shares * (mass / mass.sum() / np.where(totals > 0, totals, 1))[parts.label]
        shares = _visits(P, parts.members[recurrent], 1 - _LEAK, _LEAK * shares, shares)
        if np.abs(shares - before).sum() < 1e-9:
            break
    totals = np.bincount(parts.label, shares)
    return shares * (mass / mass.sum() / np.where(totals > 0, totals, 1))[parts.label]


def _rows(P: Any) -> Rows:
    return Rows(P.indptr.astype(np.int64), P.indices.astype(np.uint32), P.data)


def _visits(P: Any, states: Ints, discount: float, inflow: Floats, guess: Floats | None = None) -> Floats:
    """Solve x = inflow + discount * x P on `states`, which come in an order that suits elimination."""
    from scipy import sparse

    visits, outside = np.zeros(P.shape[0]), np.ones(P.shape[0])
    outside[states] = 0.0
    if len(states):
        within = discount * P[states][:, states]
        block = Block(
            _rows(within - sparse.diags_array(within.diagonal())), 1 - discount + discount * (P @ outside)[states]
        )
        start = np.zeros(len(states)) if guess is None else guess[states]
        visits[states] = np.maximum(
            BlockSolver(lambda: False).solve(block, inflow[states], start, 0.0, transpose=True), 0.0
        )
        imbalance = np.abs(inflow + discount * (visits @ P) - visits)[states].sum()
        if not imbalance <= 1e-10 * visits.sum():
            raise ConvergenceError(f"the chain's balance equations could be solved only to within {imbalance:.2g}")
    return visits
