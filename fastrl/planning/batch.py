"""Many small models at once, as posterior sampling and sensitivity studies need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, as_floats, real_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team, using_threads
from fastrl.linalg.csr import ALL
from fastrl.linalg.rounding import Rounding
from fastrl.models.rows import ROW_SUM_SLACK
from fastrl.models.sparse.dense import copy_checked, every_pair
from fastrl.models.sparse.model import SparseMDP
from fastrl.planning.criteria import small
from fastrl.planning.solve import solve

_PASSES = 8  # over a model's matrix that a solve takes, roughly


@dataclass(frozen=True, repr=False, eq=False)
class BatchSolution:
    """The arrays of a `Solution` for each model, with the model first. The bounds mean the same.

    Attributes:
        values, lower, upper, policy: Of shape (models, states).
        error_bound: For each model, the largest of upper - lower.
    """

    values: Floats
    lower: Floats
    upper: Floats
    policy: Ints
    error_bound: Floats

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        size = "{:,} models of {:,} states".format(*self.values.shape)
        return f"<BatchSolution: {size}, error at most {self.error_bound.max(initial=0):.2g}>"


def solve_batch(
    P: Any, R: Any, discount: Any, *, minimize: bool = False, tol: float = 1e-6, threads: int | None = None
) -> BatchSolution:
    """Solve N models of one shape, each with the proof and the tolerance that `solve` would give it.

        v[n, s] = max over a of  R[n, s, a] + discount * sum over t of P[n, s, a, t] v[n, t]

    Args:
        P: Probabilities of shape (N, S, A, S), or (S, A, S) for all the models.
        R: Rewards of shape (N, S, A), or (S, A) for all. An infinitely bad one marks an action as unavailable.
        discount: One number, or one for each model. At 1 a model takes the far slower general path.
        minimize: Whether `R` holds costs.
        tol: As for `solve`.
        threads: By default, one per core. The result does not depend on it.

    Raises:
        ModelError, ConvergenceError: As `solve` does, for the first model at fault, which is named by its index.

    >>> import fastrl
    >>> stay_or_swap = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> found = fastrl.solve_batch(stay_or_swap, [[1, 0], [2, 0]], discount=[0.1, 0.9])
    >>> found.policy
    array([[0, 0],
           [1, 0]])
    """
    tol = real_number(tol, "tol", 0.0, 1.0, above=True)
    P, R, discounts = _stacks(P, R, discount)
    n_models = max(len(P), len(R), len(discounts)) if min(len(P), len(R), len(discounts)) else 0
    n_states = R.shape[1]
    require_memory(40 * n_models * n_states, f"the solutions of {n_models:,} models")
    tables = np.empty((n_models, 4, n_states))
    policies = np.empty((n_models, n_states), np.int64)
    widths = np.full(n_models, np.inf)
    with using_threads(threads):
        _solve_small(P, -R if minimize else R, discounts, tol, tables, policies, widths)
        values, lower, upper = tables[:, small.VALUES], tables[:, small.LOWER], tables[:, small.UPPER]
        if minimize:
            values, lower, upper = 0.0 - values, 0.0 - upper, 0.0 - lower
        found = BatchSolution(values.copy(), lower.copy(), upper.copy(), policies, widths)
        for index in np.flatnonzero(widths == np.inf).tolist():
            arrays = (stack[index % len(stack)] for stack in (P, R, discounts))
            _solve_by_loop(found, index, *arrays, minimize=minimize, tol=tol)
    return found


def _stacks(P: Any, R: Any, discount: Any) -> tuple[Floats, Floats, Floats]:
    """Each with the model first, where a length of 1 stands for all."""
    P = as_floats(P, "P")
    R = as_floats(R, "R")
    discounts = as_floats(discount, "discount")
    if P.ndim not in (3, 4) or P.shape[-1] != P.shape[-3] or 0 in P.shape[-3:]:
        raise ModelError(f"P has shape {P.shape}, but must be (N, S, A, S), or (S, A, S) for all the models")
    if R.ndim not in (2, 3) or R.shape[-2:] != P.shape[-3:-1]:
        wanted = "(N, {0}, {1}), or ({0}, {1}) for all the models".format(*P.shape[-3:-1])
        raise ModelError(f"R has shape {R.shape}, but must be {wanted}")
    if discounts.ndim > 1:
        raise ModelError(f"discount has shape {discounts.shape}, but must be one number, or one for each model")
    stacks = P.reshape(-1, *P.shape[-3:]), R.reshape(-1, *R.shape[-2:]), discounts.reshape(-1)
    counts = {"P": P.shape[:-3], "R": R.shape[:-2], "discount": discounts.shape}
    stated = {name: count[0] for name, count in counts.items() if count}
    if len(set(stated.values())) > 1:
        raise ModelError(f"the numbers of models differ: {', '.join(f'{n:,} in {name}' for name, n in stated.items())}")
    return stacks


def _solve_small(
    P: Floats, rewards: Floats, discounts: Floats, tol: float, tables: Floats, policies: Ints, widths: Floats
) -> None:
    """Fill in the models that one compiled call proves. The others keep an infinite width."""
    _, n_states, n_actions, _ = P.shape
    n_pairs = n_states * n_actions
    if n_pairs * n_states > small.MAX_ENTRIES:
        return
    first, _ = every_pair(n_states, n_actions)
    relative = Rounding.of_sums(n_states).relative
    models = P.reshape(-1, n_pairs, n_states), rewards.reshape(-1, n_pairs), discounts, first, relative, tol

    def solve_piece(start: int, stop: int) -> None:
        scratch = np.empty((n_pairs, n_states)), small.new_trace(n_states), small.new_scratch(n_states)
        _solve_each(start, stop, *models, tables, policies, widths, *scratch, ALL)

    Team().map(solve_piece, len(widths), len(widths) * (_PASSES * n_pairs * n_states + 1000.0))
    policies -= first[:-1]


@kernel
def _solve_each(
    start: int,
    stop: int,
    P: Floats,
    R: Floats,
    discounts: Floats,
    first: Ints,
    relative: float,
    tol: float,
    tables: Floats,
    policies: Ints,
    widths: Floats,
    matrix: Floats,
    trace: Floats,
    scratch: Floats,
    all_rows: Ints,
) -> None:
    for index in range(start, stop):
        given = P[index % len(P)]
        rewards = R[index % len(R)]
        discount = discounts[index % len(discounts)]
        is_sound = 0 <= discount < 1
        for pair in range(len(rewards)):
            if rewards[pair] == -np.inf:  # its row may hold anything
                for column in range(matrix.shape[1]):
                    matrix[pair, column] = 0.0
            else:
                is_sound &= rewards[pair] < np.inf
                is_sound &= copy_checked(pair, pair + 1, given, all_rows, ROW_SUM_SLACK, matrix) > 0
        if is_sound:
            outputs = tables[index], policies[index], trace, scratch
            iterations, _ = small.solve_one(first, matrix, rewards, discount, relative, tol, *outputs)
            if iterations:
                widths[index] = trace[iterations - 1]


def _solve_by_loop(
    found: BatchSolution, index: int, P: Floats, R: Floats, discount: Any, *, minimize: bool, tol: float
) -> None:
    try:
        solution = solve(SparseMDP.from_arrays(P, R, discount, layout="SAS", minimize=minimize), tol=tol)
    except ModelError as error:
        raise ModelError(f"model {index}: {error}") from None
    except ConvergenceError as error:
        raise ConvergenceError(f"model {index}: {error}", error.solution) from None
    for name in "values", "lower", "upper", "policy", "error_bound":
        getattr(found, name)[index] = getattr(solution, name)
