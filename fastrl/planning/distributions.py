"""The Markov chain of a policy, and where it spends its time."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, real_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.threads import Team
from fastrl.linalg.components import Components, closed_components, strong_components
from fastrl.linalg.occupancy import Estimate, Flows, stationary, visits
from fastrl.models.model import Model
from fastrl.models.operator import ExplicitOperator
from fastrl.models.policy import Policy


def markov_chain(model: Model, policy: Any) -> Any:
    """The (S, S) transition matrix under a policy, as a SciPy CSR array. `policy` is as for `evaluate_policy`.

    Entry (s, t) is the sum over actions a of π(a | s) × P(t | s, a).

    >>> import fastrl
    >>> fastrl.markov_chain(fastrl.problems.forest(discount=0.9), [0, 0, 1]).toarray()
    array([[0.1, 0.9, 0. ],
           [0.1, 0. , 0.9],
           [1. , 0. , 0. ]])
    """
    P = _chain(model, policy).pairs.rows.to_scipy(model.n_states)
    P.sum_duplicates()
    P.eliminate_zeros()
    return P


def state_distribution(
    model: Model, policy: Any, start: Any = None, *, discount: float = 1.0, tol: float = 1e-6
) -> Floats:
    """The share of time spent in each state: in the long run, or with step t weighted by `discount` ** t.

    With a discount it is d = (1 - discount) × start × (I - discount × P)⁻¹, and without one the limit
    of that, which solves d = d P. Periodic and multichain policies are handled.

    Args:
        policy: As for `evaluate_policy`.
        start: A state's label, or probabilities as a mapping or an array. By default, the model's own.

    Raises:
        ConvergenceError: Unless the errors of all states are proved to add up to at most `tol`.

    >>> import fastrl
    >>> fastrl.state_distribution(fastrl.problems.forest(discount=0.9), [0, 0, 0]).round(4)
    array([0.1 , 0.09, 0.81])
    """
    discount = real_number(discount, "discount", 0, 1)
    tol = real_number(tol, "tol", 0, 1, above=True)
    flows = _flows(_chain(model, policy))
    weights = model.start if start is None else model.distribution(start)
    components = strong_components(flows.subchain().rows)
    if discount < 1:
        found = _discounted(flows, components, _required(weights), discount, tol)
    else:
        found = _long_run(flows, components, weights, tol)
    if not found.error <= tol:
        cause = "the chain moves too rarely between some of its parts, and is too large to eliminate exactly"
        raise ConvergenceError(
            f"the distribution's error is proved to be at most {found.error:.2g}, short of tol={tol:g}: {cause}",
            found.by_state,
        )
    return found.by_state


def _chain(model: Model, policy: Any) -> ExplicitOperator:
    checked = Policy(model, policy)
    return checked.restrict_explicit(model.to_sparse().operator(Team()))


def _flows(chain: ExplicitOperator) -> Flows:
    rows = chain.pairs.rows
    moves = rows.to_scipy(chain.n_states)
    is_self_loop = moves.indices == np.repeat(np.arange(chain.n_states), np.diff(rows.starts))
    moves.data[is_self_loop] = 0.0
    moves.sum_duplicates()
    moves.eliminate_zeros()
    return Flows(moves, np.zeros(chain.n_states), chain.rounding.relative)


def _required(weights: Floats | None) -> Floats:
    if weights is None:
        raise ModelError("the distribution depends on where the process starts; pass start=")
    return weights


def _discounted(flows: Flows, components: Components, start: Floats, discount: float, tol: float) -> Estimate:
    """It is the distribution of the last state, if the process stops with chance 1 - discount at each step."""
    stopping = flows._replace(moves=discount * flows.moves, exits=np.full(len(start), 1 - discount))
    order = components.members
    found = visits(stopping.among(order), start[order], tol)
    shares = np.empty(len(start))
    shares[order] = (1 - discount) * found.by_state
    return Estimate(shares, found.error)


def _long_run(flows: Flows, components: Components, start: Floats | None, tol: float) -> Estimate:
    """The chance of ending up in each closed class, times that class's stationary distribution."""
    label = components.label
    order = components.members
    closed = closed_components(flows.subchain().rows, components)
    chances = 1.0 * closed
    error = 0.0
    if closed.sum() > 1:
        arrived = _required(start)
        transient = order[~closed[label[order]]]
        if arrived[transient].any():
            found = visits(flows.among(transient), arrived[transient], tol / 2)
            arrived = arrived + found.by_state @ flows.moves[transient]
            error = found.error
        chances *= np.bincount(label, arrived)
    recurrent = order[chances[label[order]] > 0]
    classes = np.unique(label[recurrent], return_inverse=True)[1]
    found = stationary(flows.among(recurrent), classes, tol / 2)
    shares = np.zeros(len(label))
    shares[recurrent] = chances[label[recurrent]] * found.by_state
    return Estimate(shares, error + found.error)
