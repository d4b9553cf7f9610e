"""Small dense models, each solved and proved in one compiled call, since the loop would spend its time in Python.

It is modified policy iteration, with elimination where sweeps are slow. It accepts only what the
general stopping rule would, and by simpler tests. Whatever they leave in doubt goes to the loop.
"""

from __future__ import annotations

from typing import TypeGuard

import numpy as np

from fastrl.compilation.jit import cold, inline, kernel
from fastrl.core.arrays import TINY, Floats, Ints, unsigned
from fastrl.linalg.dense import dense_expectation
from fastrl.linalg.gth import solve_dense
from fastrl.linalg.rounding import Rounding, improves
from fastrl.models.model import ExplicitModel
from fastrl.models.structure import DenseStructure
from fastrl.planning.certificates.discounted import macqueen_offsets
from fastrl.planning.solution import Solution

METHOD = "modified_policy_iteration"
MAX_ENTRIES = 2**21  # of the matrix; beyond this, threads gain more than Python costs
MAX_ITERATIONS = 30
_MOST_ELIMINATED = 200  # states; that takes about a millisecond
_LEAST_SWEEPS = 12  # before elimination, plus one for every few states, at which it costs the same
_STATES_PER_SWEEP = 4
_ROUGH = 1e-3  # of the span, to which a policy that has just changed is evaluated
_MARGIN = 0.02  # of what the range of the values would allow, since their median deviation is smaller

VALUES, LOWER, UPPER, _SPARE = range(4)  # the rows of a model's table
_offsets = inline(macqueen_offsets)


def is_small(model: object) -> TypeGuard[ExplicitModel]:
    if not (isinstance(model, ExplicitModel) and isinstance(model.structure, DenseStructure)):
        return False
    return model.discount < 1 and model.structure.matrix.size <= MAX_ENTRIES and not model.reward_errors.absolute


def solve_small(model: ExplicitModel, tol: float) -> Solution | None:
    """None if the tolerance was not proved."""
    structure = model.structure
    assert isinstance(structure, DenseStructure)
    size = structure.n_states
    table = np.empty((4, size))
    policy = np.empty(size, np.int64)
    trace = np.empty(MAX_ITERATIONS)
    relative = Rounding.of_sums(structure.facts.longest).relative
    problem = structure.first, structure.matrix, model.pair_rewards, model.discount, relative, tol
    iterations, sweeps = solve_one(*problem, table, policy, trace, new_scratch(size))
    if iterations == 0:
        return None
    values, lower, upper = table[VALUES], table[LOWER], table[UPPER]
    if model.minimize:
        np.subtract(0.0, table, out=table)
        lower, upper = upper, lower
    actions = structure.actions.take(policy).astype(np.int64)
    work = METHOD, iterations, sweeps * size, trace[:iterations]
    return Solution(model, values, lower, upper, actions, float(trace[iterations - 1]), *work)


def new_scratch(n_states: int) -> Floats:
    """For elimination, or empty if the model is too large for that."""
    size = n_states if n_states <= _MOST_ELIMINATED else 0
    return np.empty((size, size + 2))


@kernel
def solve_one(
    first: Ints,
    matrix: Floats,
    rewards: Floats,
    discount: float,
    relative: float,
    tol: float,
    table: Floats,
    policy: Ints,
    trace: Floats,
    scratch: Floats,
) -> tuple[int, int]:
    """Returns the iterations, or 0 for no proof, and the backups of each state. `relative` is that of `Rounding`."""
    n_states = len(policy)
    previous = table[_SPARE]
    values = table[VALUES]
    for state in range(n_states):
        previous[state] = 0.0
        policy[state] = first[state]
    sweeps = 0
    for iteration in range(len(trace)):
        least, greatest, lowest, highest, switched = _backup(first, matrix, rewards, discount, previous, values, policy)
        sweeps += 1
        span = greatest - least
        magnitude = max(-lowest, highest) + max(-least, greatest)  # before the backup and after
        if not magnitude < 1e300:
            break
        allowance = 2 * relative * (magnitude + TINY)
        below, above, offset, width = _offsets(least, greatest, magnitude, allowance, discount)
        trace[iteration] = width
        if switched == 0 and _suffices(values, offset, width / tol + width, (span + 2 * allowance) / tol):
            for state in range(n_states):
                table[LOWER, state] = values[state] + below
                table[UPPER, state] = values[state] + above
                values[state] += offset
            return iteration + 1, sweeps
        if switched == 0 and span <= allowance:
            break

        tolerance = _ROUGH * span
        if switched == 0 or iteration > 0:
            final = _MARGIN * tol * min(highest - lowest, (1 - discount) * abs(highest + offset))
            tolerance = min(max(final, tolerance * (switched > 0)), span / 4)
        for _ in range(_LEAST_SWEEPS + n_states // _STATES_PER_SWEEP):
            least, greatest, _, _, _ = _backup(first[:0], matrix, rewards, discount, values, previous, policy)
            sweeps += 1
            if greatest - least <= tolerance:
                break
            for state in range(n_states):
                values[state] = previous[state]
        else:
            if len(scratch) == 0:
                break
            _eliminate(matrix, rewards, discount, policy, scratch, previous)
    return 0, sweeps


@cold
def _backup(
    first: Ints, matrix: Floats, rewards: Floats, discount: float, values: Floats, out: Floats, policy: Ints
) -> tuple[float, float, float, float, int]:
    """Greedy, or with no `first` under the policy. Returns the residual's range, that of `out`, and the switches."""
    least = lowest = np.inf
    greatest = highest = -np.inf
    switched = 0
    for state in range(unsigned(len(policy))):
        in_use = best_pair = policy[state]
        value_in_use = best = -np.inf
        start = np.int64(first[state]) if len(first) else in_use
        stop = np.int64(first[state + unsigned(1)]) if len(first) else in_use + 1
        for pair in range(start, stop):
            value = rewards[pair] + discount * dense_expectation(matrix, pair, values)
            if pair == in_use:
                value_in_use = value
            if value > best:
                best = value
                best_pair = pair
        if improves(best, value_in_use):
            policy[state] = best_pair
            switched += 1
        out[state] = best
        least = min(least, best - values[state])
        greatest = max(greatest, best - values[state])
        lowest = min(lowest, best)
        highest = max(highest, best)
    return least, greatest, lowest, highest, switched


@cold
def _suffices(values: Floats, offset: float, least_size: float, least_deviation: float) -> bool:
    """Whether the median |value| and the median deviation are surely at least these.

    The second holds if no window of twice that width takes in more than half of the values.
    """
    n_large = 0
    for value in values:
        n_large += abs(value + offset) >= least_size
    if 2 * n_large <= len(values):
        return False
    for low in values:
        n_inside = 0
        for state in range(unsigned(len(values))):
            n_inside += (low <= values[state]) & (values[state] <= low + 2 * least_deviation)
        if 2 * n_inside > len(values):
            return False
    return True


@cold
def _eliminate(matrix: Floats, rewards: Floats, discount: float, policy: Ints, scratch: Floats, out: Floats) -> None:
    size = len(policy)
    for state in range(size):
        for column in range(size):
            scratch[state, column] = discount * matrix[policy[state], column]
        scratch[state, size] = 1 - discount
        scratch[state, size + 1] = rewards[policy[state]]
    solve_dense(scratch, size)
    for state in range(size):
        out[state] = scratch[state, size + 1]
