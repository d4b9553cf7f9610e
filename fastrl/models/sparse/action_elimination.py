"""Action elimination: skipping the actions that provably cannot be best (Hastings's test).

If no value has risen by more than x since an action's value was computed, that has risen by at most
discount * x. So each pair keeps an upper bound, and is a candidate, whose row is read, only when the
bound beats the action in use. The backup that results is the full one, within the same rounding
allowance.
"""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.csr import expectation, look_ahead
from fastrl.linalg.rounding import Rounding, improves
from fastrl.models.operator import NO_RESIDUAL, Residual, accumulate
from fastrl.models.structure import Pairs, Structure

_BATCH = 2048  # candidates listed before any row is read, so that the rows can be fetched ahead
_FEWEST_ACTIONS = 3  # for a state, on average; the row of the action in use is always read
_FEWEST_ENTRIES = 6  # for a row, on average


def elimination_pays(structure: Structure) -> bool:
    """It does where reading a row costs far more than keeping its bound."""
    if structure.facts.consecutive or len(structure.row):  # such rows are cheap to read
        return False
    has_many_actions = structure.n_pairs >= _FEWEST_ACTIONS * structure.n_states
    has_long_rows = len(structure.rows.columns) >= _FEWEST_ENTRIES * structure.n_pairs
    return has_many_actions and has_long_rows


class Drift:
    """Invariant: under the latest values, a pair's value is at most its upper bound plus the drift.

    Raising this one number so raises every bound. The bounds start as the rewards, for values of 0.
    """

    def __init__(self, n_states: int, discount: float, rounding: Rounding) -> None:
        self._discount = discount
        self._rounding = rounding
        self._last_values = np.zeros(n_states)
        self._drift = 0.0
        self._magnitude = 0.0  # the largest |value| so far

    def advance(self, values: Floats) -> float:
        """Restore the invariant for these values, and return the drift."""
        rise, magnitude = _compare_and_keep(values, self._last_values)
        self._magnitude = max(self._magnitude, magnitude)
        self._drift += self._discount * rise + 2 * self._rounding.allowance(self._magnitude + abs(self._drift))
        return self._drift


@kernel
def _compare_and_keep(values: Floats, last_values: Floats) -> tuple[float, float]:
    """Copy `values` over `last_values`. Returns their greatest rise, and their magnitude."""
    change = NO_RESIDUAL
    for state in range(unsigned(len(values))):
        change = accumulate(change, last_values[state], values[state])
        last_values[state] = values[state]
    _, greatest, magnitude = change
    return greatest, magnitude


class EliminatingBackup:
    """A greedy backup that remembers the calls before it."""

    def __init__(self, pairs: Pairs, discount: float, rounding: Rounding, team: Team, work: float) -> None:
        self._pairs = pairs
        self._discount = discount
        self._team = team
        self._work = work
        self._upper_bounds = pairs.rewards.copy()
        self._drift = Drift(len(pairs.first) - 1, discount, rounding)
        self._most_candidates = _BATCH + int(np.diff(pairs.first).max())  # a batch ends on a whole state

    def __call__(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        model = self._pairs, self._discount, self._upper_bounds, self._drift.advance(values)

        def backup(start: int, stop: int) -> tuple[float, float, float, int]:
            candidates, their_states = np.empty((2, self._most_candidates), np.uint32)
            their_values = np.empty(self._most_candidates)
            return _backup(start, stop, *model, values, out, policy, candidates, their_states, their_values)

        return Residual.merge(self._team.map(backup, len(values), self._work))


@kernel
def _backup(
    start: int,
    stop: int,
    pairs: Pairs,
    discount: float,
    upper_bounds: Floats,
    drift: float,
    values: Floats,
    out: Floats,
    policy: Ints,
    candidates: Ints,
    candidate_states: Ints,
    candidate_values: Floats,
) -> tuple[float, float, float, int]:
    """The last three arguments are scratch space for one batch."""
    residual = NO_RESIDUAL
    switched = 0

    # The value of each action in use is the one to beat.
    for state in range(start, stop):
        look_ahead(pairs.rows, policy, state, stop)
        in_use = policy[state]
        out[state] = pairs.rewards[in_use] + discount * expectation(pairs.rows, in_use, values)

    while start < stop:
        # List the candidates of the states from `start` to `end`.
        count = 0
        end = start
        while end < stop and count < _BATCH:
            value_in_use = out[end]
            in_use = policy[end]
            for pair in range(pairs.first[end], pairs.first[end + 1]):
                # To avoid a branch, every pair is written, and only a candidate is counted.
                candidates[np.uint32(count)] = pair
                candidate_states[np.uint32(count)] = end
                count += (upper_bounds[pair] + drift > value_in_use) & (pair != in_use)
            upper_bounds[in_use] = value_in_use - drift
            end += 1

        # Read their rows, which also makes their bounds tight.
        for index in range(count):
            look_ahead(pairs.rows, candidates, index, count)
            pair_read = candidates[index]
            value = pairs.rewards[pair_read] + discount * expectation(pairs.rows, pair_read, values)
            candidate_values[index] = value
            upper_bounds[pair_read] = value - drift

        # Take the best in each state.
        index = 0
        for state in range(start, end):
            best = out[state]
            best_pair = policy[state]
            while index < count and candidate_states[index] == state:
                best_pair = candidates[index] if candidate_values[index] > best else best_pair
                best = max(best, candidate_values[index])
                index += 1
            if improves(best, out[state]):
                policy[state] = best_pair
                switched += 1
            out[state] = best
            residual = accumulate(residual, values[state], best)
        start = end

    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched
