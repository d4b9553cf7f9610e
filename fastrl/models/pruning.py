"""Skipping the actions that provably cannot be best (Hastings's test).

If no value has risen by more than x since an action's value was computed, that has risen by at most
discount * x. So each pair keeps a ceiling, and its row is read only when the ceiling reaches the
best action so far. The backup that results is the full one, within the same rounding allowance.
"""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.jit import kernel
from fastrl.core.threads import Team
from fastrl.models.pairs import Pairs
from fastrl.models.protocol import NO_CHANGE, Change, Rounding, beats, tally
from fastrl.models.rows import expectation


class PrunedBackup:
    """A pair's value is at most its entry in `_ceilings` plus `_drift`. They start as those of all-zero values."""

    def __init__(self, pairs: Pairs, discount: float, rounding: Rounding, team: Team, work: float) -> None:
        self.pairs, self.discount, self.rounding, self.team, self.work = pairs, discount, rounding, team, work
        self._ceilings, self._seen = pairs.rewards.copy(), np.zeros(len(pairs.first) - 1)
        self._drift = self._magnitude = 0.0

    def __call__(self, values: Floats, out: Floats, policy: Ints) -> Change:
        _, rise, magnitude, _ = Change.merge(
            self.team.map(_remember, len(values), 2.0 * len(values), values, self._seen)
        )
        self._magnitude = max(self._magnitude, magnitude)
        self._drift += self.discount * rise + 2 * self.rounding.allowance(self._magnitude + abs(self._drift))
        arguments = self.pairs, self.discount, self._ceilings, self._drift, values, out, policy
        return Change.merge(self.team.map(_improve, len(values), self.work, *arguments))


@kernel
def _remember(start: int, stop: int, values: Floats, seen: Floats) -> tuple[float, float, float, int]:
    change = NO_CHANGE
    for state in range(np.uint64(start), np.uint64(stop)):
        change, seen[state] = tally(change, seen[state], values[state]), values[state]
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
) -> tuple[float, float, float, int]:
    change, switched = NO_CHANGE, 0
    for state in range(np.uint64(start), np.uint64(stop)):  # a pass of its own, so that these reads overlap
        out[state] = pairs.rewards[policy[state]] + discount * expectation(pairs.rows, policy[state], values)
    for state in range(np.uint64(start), np.uint64(stop)):
        best = held = out[state]
        choice = kept = policy[state]
        ceilings[kept] = -np.inf
        for pair in range(pairs.first[state], pairs.first[state + np.uint64(1)]):
            if ceilings[pair] + drift > held:
                value = pairs.rewards[pair] + discount * expectation(pairs.rows, pair, values)
                ceilings[pair] = value - drift
                choice = pair if value > best else choice
                best = value if value > best else best
        ceilings[kept] = held - drift
        switch = beats(best, held)
        policy[state], out[state] = choice if switch else kept, best
        switched += switch
        change = tally(change, values[state], best)
    return change[0], change[1], change[2], switched
