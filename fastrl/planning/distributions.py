"""The Markov chain of a policy, and where it spends its time."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, real_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.linalg.chain_steps import ChainSteps, steps_of_matrix
from fastrl.linalg.components import closed_components, strong_components
from fastrl.linalg.occupancy import Estimate, Flows, stationary, visits
from fastrl.linalg.power_iteration import discounted_by_iteration, stationary_by_iteration
from fastrl.models.model import Model
from fastrl.models.operator import ExplicitOperator
from fastrl.models.policy import Policy

_FEW_TRANSITIONS = 10_000  # up to which elimination is quick, and gives every digit
_LONG_ROW = 8  # entries, on average


def markov_chain(model: Model, policy: Any) -> Any:
    """The (S, S) transition matrix under a policy, as a SciPy CSR array. `policy` is as for `evaluate_policy`.

    Entry (s, t) is the sum over actions a of π(a | s) × P(t | s, a).

    >>> import fastrl
    >>> fastrl.markov_chain(fastrl.problems.forest(discount=0.9), [0, 0, 1]).toarray()
    array([[0.1, 0.9, 0. ],
           [0.1, 0. , 0.9],
           [1. , 0. , 0. ]])
    """
    P = Policy(model, policy).chain().pairs.rows.to_scipy(model.n_states)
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
    checked = Policy(model, policy)
    weights = model.start if start is None else model.distribution(start)
    if discount < 1 and (model.tick or model.durations is not None):
        raise ModelError("discount= counts steps, so it does not apply to a model with rates or durations")
    if model.durations is not None:
        checked = checked.uniformised(*model.to_sparse().uniformised(by_duration=True))
    found = occupancy(checked, weights, discount, tol)
    if not found.error <= tol:
        cause = "the chain moves too rarely between some of its parts, and is too large to eliminate exactly"
        raise ConvergenceError(
            f"the distribution's error is proved to be at most {found.error:.2g}, short of tol={tol:g}: {cause}",
            found.by_state,
        )
    return found.by_state


def occupancy(policy: Policy, start: Floats | None, discount: float, tol: float) -> Estimate:
    """The distribution, with whatever error could be proved."""
    steps = policy.model.unlisted_chain(policy.states, policy.actions, policy.weights)
    found = _by_iteration(steps, start, discount, tol) if steps else None
    return found or _from_matrix(policy.chain(), start, discount, tol)


def _by_iteration(steps: ChainSteps, start: Floats | None, discount: float, tol: float) -> Estimate | None:
    if discount < 1:
        return discounted_by_iteration(steps, _required(start), discount, tol)
    return stationary_by_iteration(steps, tol)


def _from_matrix(chain: ExplicitOperator, start: Floats | None, discount: float, tol: float) -> Estimate:
    P = chain.pairs.rows.to_scipy(chain.n_states)
    rounding = chain.rounding.relative
    # Long rows mix fast, and make graph analysis dear. Short ones often leave only a small closed class.
    iterates_first = P.nnz > _FEW_TRANSITIONS and (discount < 1 or P.nnz > _LONG_ROW * chain.n_states)
    found = _by_iteration(steps_of_matrix(P, rounding), start, discount, tol) if iterates_first else None
    if discount < 1:
        return found or _discounted(_flows(P, rounding), _required(start), discount, tol)
    return found or _long_run(_flows(P, rounding), start, tol, may_iterate=not iterates_first)


def _flows(P: Any, rounding: float) -> Flows:
    """It takes the matrix over."""
    size = P.shape[0]
    is_self_loop = P.indices == np.repeat(np.arange(size), np.diff(P.indptr))
    P.data[is_self_loop] = 0.0
    P.sum_duplicates()
    P.eliminate_zeros()
    return Flows(P, np.zeros(size), rounding)


def _required(weights: Floats | None) -> Floats:
    if weights is None:
        raise ModelError("the distribution depends on where the process starts; pass start=")
    return weights


def _discounted(flows: Flows, start: Floats, discount: float, tol: float) -> Estimate:
    """It is the distribution of the last state, if the process stops with chance 1 - discount at each step."""
    stopping = flows._replace(moves=discount * flows.moves, exits=np.full(len(start), 1 - discount))
    order = strong_components(flows.subchain().rows).members
    found = visits(stopping.among(order), start[order], tol)
    shares = np.empty(len(start))
    shares[order] = (1 - discount) * found.by_state
    return Estimate(shares, found.error)


def _long_run(flows: Flows, start: Floats | None, tol: float, may_iterate: bool) -> Estimate:
    """The chance of ending up in each closed class, times that class's stationary distribution."""
    components = strong_components(flows.subchain().rows)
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
    within = flows.among(recurrent)
    may_iterate = may_iterate and within.moves.nnz > _FEW_TRANSITIONS and classes.max() == 0
    estimate = _by_lazy_iteration(within, tol / 2) if may_iterate else None
    found = estimate or stationary(within, classes, tol / 2)
    shares = np.zeros(len(label))
    shares[recurrent] = chances[label[recurrent]] * found.by_state
    return Estimate(shares, error + found.error)


def _by_lazy_iteration(flows: Flows, tol: float) -> Estimate | None:
    """A chain that stays put a quarter of the time has the same distribution, and no period."""
    from scipy import sparse

    lazy = 0.75 * flows.moves + sparse.diags_array(1 - 0.75 * flows.outflow())
    return stationary_by_iteration(steps_of_matrix(lazy.tocsr(), 4 * flows.rounding), tol)
