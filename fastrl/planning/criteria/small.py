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
from fastrl.planning.engine.spread import NOISE
from fastrl.planning.solution import Solution

METHOD = "modified_policy_iteration"
MAX_ENTRIES = 2**21  # of the matrix; beyond this, threads gain more than Python costs
_MOST_ITERATIONS = 30  # plus one for each state, since along a chain each may switch just one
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
    if model.pair_discounts is not None or model.durations is not None:
        return False
    return model.discount < 1 and model.structure.matrix.size <= MAX_ENTRIES and not model.reward_errors.absolute


def solve_small(model: ExplicitModel, tol: float) -> Solution | None:
    """None if the tolerance was not proved."""
    structure = model.structure
    assert isinstance(structure, DenseStructure)
    size = structure.n_states
    table = np.empty((4, size))
    policy = np.empty(size, np.int64)
    trace = new_trace(size)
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


def new_trace(n_states: int) -> Floats:
    return np.empty(_MOST_ITERATIONS + min(n_states, _MOST_ELIMINATED))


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
    n_settled = 0
    is_exact = False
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
        is_on_floor = span <= allowance
        if switched == 0:
            for state in range(n_states):
                table[LOWER, state] = values[state] + below
                table[UPPER, state] = values[state] + above
            if is_on_floor:
                _mark_zeros(first, matrix, rewards, discount, table, policy, allowance)
            if _suffices(table, offset, width / tol + width, (span + 2 * allowance) / tol):
                for state in range(n_states):
                    values[state] += offset * (table[LOWER, state] < table[UPPER, state])
                return iteration + 1, sweeps
            if is_on_floor and is_exact:
                break

        tolerance = _ROUGH * span
        if switched == 0 or iteration > 0:
            final = _MARGIN * tol * min(highest - lowest, (1 - discount) * abs(highest + offset))
            tolerance = min(max(final, tolerance * (switched > 0)), span / 4)
        # Once sweeps have proved slow, or the policy has settled without a proof, only elimination is used.
        n_settled += switched == 0
        is_exact |= n_settled > 1 and len(scratch) > 0
        for _ in range(0 if is_exact else _LEAST_SWEEPS + n_states // _STATES_PER_SWEEP):
            least, greatest, _, _, _ = _backup(first[:0], matrix, rewards, discount, values, previous, policy)
            sweeps += 1
            if greatest - least <= tolerance:
                break
            for state in range(n_states):
                values[state] = previous[state]
        else:
            if len(scratch) == 0:
                break
            is_exact = True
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
def _suffices(table: Floats, offset: float, least_size: float, least_deviation: float) -> bool:
    """Whether the median non-zero |value|, and the deviation that `Spread` would find, are surely at least these."""
    values = table[VALUES]
    n_large = 0
    n_nonzero = 0
    median = 0.0
    for state in range(len(values)):
        n_large += abs(values[state] + offset) >= least_size
        n_nonzero += table[LOWER, state] < table[UPPER, state]
        n_below = 0
        n_above = 0
        for other in range(unsigned(len(values))):
            n_below += values[other] < values[state]
            n_above += values[other] > values[state]
        if 2 * n_below < len(values) and 2 * n_above <= len(values):
            median = values[state]
    n_apart = 0
    n_far = 0
    for value in values:
        is_apart = abs(value - median) > NOISE * abs(median)
        n_apart += is_apart
        n_far += is_apart & (abs(value - median) >= least_deviation)
    return n_nonzero == 0 or (2 * n_large > n_nonzero and 2 * n_far > n_apart)


@cold
def _mark_zeros(
    first: Ints, matrix: Floats, rewards: Floats, discount: float, table: Floats, policy: Ints, allowance: float
) -> None:
    """Close the bounds of the states whose computed value is 0, if that is exact.

    It is, if the policy stays among them for nothing, and every other pair there does no better or surely worse.
    """
    values = table[VALUES]
    for state in range(len(values)):
        if values[state] != 0:
            continue
        for pair in range(first[state], first[state + 1]):
            stays = True
            most = rewards[pair] + 2 * allowance
            for target in range(len(values)):
                stays &= (matrix[pair, target] == 0) | (values[target] == 0)
                most += discount * matrix[pair, target] * table[UPPER, target]
            is_free = stays and rewards[pair] == 0
            if not (is_free or (most < 0 and pair != policy[state])):
                return
    for state in range(len(values)):
        if values[state] == 0:
            table[LOWER, state] = table[UPPER, state] = 0.0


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
