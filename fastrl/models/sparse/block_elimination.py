"""Action elimination for states with very many actions, whose rows are shared.

An action's value is then just a look-up, which costs no more than its bound would. So one upper
bound serves a block of consecutive actions. Near the optimum, few blocks have to be read.
"""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding, improves
from fastrl.models.operator import NO_RESIDUAL, Residual, accumulate
from fastrl.models.sparse.action_elimination import Drift
from fastrl.models.structure import Pairs, Structure

_BLOCK = 16  # actions
_FEWEST_BLOCKS = 4  # for a state, on average
_FEWEST_PAIRS = 10**5  # below which a backup is quick anyway


def block_elimination_pays(structure: Structure) -> bool:
    many_pairs = max(_FEWEST_PAIRS, _FEWEST_BLOCKS * _BLOCK * structure.n_states)
    return len(structure.row) > 0 and structure.n_pairs >= many_pairs


class BlockMaximiser:
    """The maximisation of a greedy backup, that remembers the calls before it."""

    def __init__(self, pairs: Pairs, discount: float, rounding: Rounding, team: Team, work: float) -> None:
        n_states = len(pairs.first) - 1
        self._pairs = pairs
        self._discount = discount
        self._team = team
        self._work = work
        self._upper_bounds = np.full(len(pairs.rewards) // _BLOCK + n_states, np.inf)
        self._drift = Drift(n_states, discount, rounding)

    def __call__(self, values: Floats, out: Floats, policy: Ints, products: Floats) -> Residual:
        model = self._pairs, self._discount, self._upper_bounds, self._drift.advance(values)
        return Residual.merge(self._team.map(_maximise, len(values), self._work, *model, values, out, policy, products))


@kernel
def _maximise(
    start: int,
    stop: int,
    pairs: Pairs,
    discount: float,
    upper_bounds: Floats,
    drift: float,
    values: Floats,
    out: Floats,
    policy: Ints,
    products: Floats,
) -> tuple[float, float, float, int]:
    residual = NO_RESIDUAL
    switched = 0
    for state in range(unsigned(start), unsigned(stop)):
        best_pair = policy[state]
        value_in_use = best = pairs.rewards[best_pair] + discount * products[pairs.row[best_pair]]
        low = unsigned(pairs.first[state])
        end = unsigned(pairs.first[state + unsigned(1)])
        block = low // unsigned(_BLOCK) + state  # which leaves each state room for a last, shorter block
        while low < end:
            high = min(low + unsigned(_BLOCK), end)
            if not upper_bounds[block] + drift <= best:
                greatest = -np.inf
                for pair in range(low, high):
                    value = pairs.rewards[pair] + discount * products[pairs.row[pair]]
                    greatest = value if value > greatest else greatest
                    if value > best:  # rare, starting from the action in use
                        best = value
                        best_pair = np.uint32(pair)
                upper_bounds[block] = greatest - drift
            low = high
            block += unsigned(1)
        if improves(best, value_in_use):
            policy[state] = best_pair
            switched += 1
        out[state] = best
        residual = accumulate(residual, values[state], best)
    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched
