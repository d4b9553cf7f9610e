"""Skipping the actions that provably cannot be best (Hastings's test).

If no value has risen by more than x since an action's value was computed, that has risen by at most
discount * x. So each pair keeps a ceiling, and its row is read only when the ceiling reaches the
best action so far. The backup that results is the full one, within the same rounding allowance.
"""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import Team
from fastrl.linalg.csr import expectation, look_ahead
from fastrl.linalg.rounding import Rounding, improves
from fastrl.models.operator import NO_RESIDUAL, Residual, accumulate
from fastrl.models.structure import Pairs

_BATCH = 2048  # rows listed before any is read, so that they can be fetched ahead


class PrunedBackup:
    """A pair's value is at most its entry in `_ceilings` plus `_drift`. They start as those of all-zero values."""

    def __init__(self, pairs: Pairs, discount: float, rounding: Rounding, team: Team, work: float) -> None:
        self.pairs, self.discount, self.rounding, self.team, self.work = pairs, discount, rounding, team, work
        self._ceilings, self._seen = pairs.rewards.copy(), np.zeros(len(pairs.first) - 1)
        self._drift = self._magnitude = 0.0
        self._room = _BATCH + int(np.diff(pairs.first).max())

    def __call__(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        _, rise, magnitude, _ = Residual.merge(
            self.team.map(_remember, len(values), 2.0 * len(values), values, self._seen)
        )
        self._magnitude = max(self._magnitude, magnitude)
        self._drift += self.discount * rise + 2 * self.rounding.allowance(self._magnitude + abs(self._drift))
        model = self.pairs, self.discount, self._ceilings, self._drift

        def improve(start: int, stop: int) -> tuple[float, float, float, int]:
            (rivals, owners), worth = np.empty((2, self._room), np.uint32), np.empty(self._room)
            return _improve(start, stop, *model, values, out, policy, rivals, owners, worth)

        return Residual.merge(self.team.map(improve, len(values), self.work))


@kernel
def _remember(start: int, stop: int, values: Floats, seen: Floats) -> tuple[float, float, float, int]:
    change = NO_RESIDUAL
    for state in range(np.uint64(start), np.uint64(stop)):
        change, seen[state] = accumulate(change, seen[state], values[state]), values[state]
    return change[0], change[1], change[2], 0


@kernel
def _improve(
    start: int,
    stop: int,
    pairs: Pairs,
    discount: float,
    ceilings: Floats,
    drift: float,
    values: Floats,
    out: Floats,
    policy: Ints,
    rivals: Ints,
    owners: Ints,
    worth: Floats,
) -> tuple[float, float, float, int]:
    change, switched = NO_RESIDUAL, 0
    for state in range(start, stop):
        look_ahead(pairs.rows, policy, state, stop)
        out[state] = pairs.rewards[policy[state]] + discount * expectation(pairs.rows, policy[state], values)
    while start < stop:
        count, end = 0, start
        while end < stop and count < _BATCH:
            held, kept = out[end], policy[end]
            for pair in range(pairs.first[end], pairs.first[end + 1]):
                rivals[np.uint32(count)], owners[np.uint32(count)] = pair, end
                count += (ceilings[pair] + drift > held) & (pair != kept)
            ceilings[kept] = held - drift
            end += 1
        for at in range(count):
            look_ahead(pairs.rows, rivals, at, count)
            worth[at] = pairs.rewards[rivals[at]] + discount * expectation(pairs.rows, rivals[at], values)
            ceilings[rivals[at]] = worth[at] - drift
        at = 0
        for state in range(start, end):
            best, choice = out[state], policy[state]
            while at < count and owners[at] == state:
                choice = rivals[at] if worth[at] > best else choice
                best, at = max(best, worth[at]), at + 1
            if improves(best, out[state]):
                policy[state] = choice
                switched += 1
            out[state] = best
            change = accumulate(change, values[state], best)
        start = end
    return change[0], change[1], change[2], switched
