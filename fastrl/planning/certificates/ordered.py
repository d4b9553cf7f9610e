"""A proof for total reward that needs no graph analysis.

Call a pair *idle* under u if its reward is 0, and u is 0 in all the other states that it leads to. Suppose
that every pair has r + E[u] < u(s), or is idle with u(s) ≥ 0. Then a policy that keeps using a strict pair
loses without limit, and any other ends among idle pairs, which are worth 0. So no policy is worth more than u.

Likewise, suppose that each of a policy's pairs has r + E[l] > l(s), or is idle with l(s) ≤ 0. It cannot keep
using a strict pair, since it would then gain without limit. So it is worth at least l.

No such u exists where values are infinite, or where a free loop holds several states of some worth.
"""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import TINY, UNIT, Floats, Ints, unsigned
from fastrl.planning.graph.region import Region
from fastrl.planning.methods.ordered_sweeps import pair_terms


@kernel
def bounds_hold(
    start: int, stop: int, region: Region, policy: Ints, lower: Floats, upper: Floats, rounding: float
) -> bool:
    """`rounding` is the most that a pair's value can be off by, as a share of its size."""
    holds = True
    for state in range(unsigned(start), unsigned(stop)):
        for pair in range(unsigned(region.first[state]), unsigned(region.first[state + unsigned(1)])):
            if region.rewards[pair] > -np.inf:
                holds &= _is_beyond(region, pair, upper, upper[state], 1.0, rounding)
        holds &= _is_beyond(region, unsigned(policy[state]), lower, lower[state], -1.0, rounding)
    return holds


@inline
def _is_beyond(region: Region, pair: int, bound: Floats, own: float, side: float, rounding: float) -> bool:
    """Whether a state's `own` bound lies on this side of the pair's value: 1 above it, and -1 below."""
    value, size, _ = pair_terms(region, pair, unsigned(0), bound)
    if side * (own - value) > rounding * (size + TINY) + UNIT * TINY:
        return True
    is_idle = region.rewards[pair] == 0
    for entry in range(region.rows.starts[pair], region.rows.starts[pair + unsigned(1)]):
        is_idle &= (region.rows.weights[entry] == 0) | (bound[region.rows.columns[entry]] == 0)
    return is_idle and side * own >= 0
