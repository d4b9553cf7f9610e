"""Several sweeps of a policy in one call, where the only chance is a few shocks on the last axis.

That is the usual model of economics, and one of its sweeps takes less time than the Python around it.
Here the values are held by shock, so that the expectation vectorises along the long axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl.compilation.jit import summing_kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.models.post_decision.factors import Factor

_MOST_SHOCKS = 16
_LEAST_LENGTH = 64  # of the other axes together
_MOST_STATES = 40_000  # beyond which threads and BLAS are quicker


def shock_chain(factors: Sequence[Factor]) -> Floats | None:
    """The last factor, if the model has that form and a size that suits."""
    *others, last = factors
    length = int(np.prod([factor.n_rows for factor in others]))
    is_small = last.n_rows == last.n_columns <= _MOST_SHOCKS and _LEAST_LENGTH <= length <= _MOST_STATES // last.n_rows
    return last.dense if is_small and all(factor.is_identity for factor in others) else None


class RepeatedSweeps:
    """`post_states` and `rewards` are the policy's, by state."""

    def __init__(self, chain: Floats, discount: float, post_states: Ints, rewards: Floats) -> None:
        n_shocks = len(chain)
        self._shape = len(rewards) // n_shocks, n_shocks
        line, shock = np.divmod(post_states, post_states.dtype.type(n_shocks))
        self._post_states = self._by_shock(shock * self._shape[0] + line)
        self._rewards = self._by_shock(rewards)
        self._discounted_chain = discount * chain

    def _by_shock(self, by_state: NDArray[Any]) -> NDArray[Any]:
        return by_state.reshape(self._shape).T.flatten()

    def __call__(self, values: Floats, count: int) -> None:
        by_shock = self._by_shock(values)
        _sweep(count, self._discounted_chain, self._post_states, self._rewards, by_shock, np.empty(len(values)))
        values.reshape(self._shape)[:] = by_shock.reshape(self._shape[::-1]).T


@summing_kernel
def _sweep(count: int, chain: Floats, post_states: Ints, rewards: Floats, values: Floats, later: Floats) -> None:
    length = len(values) // len(chain)
    for _ in range(count):
        for shock in range(len(chain)):
            target = later[shock * length : (shock + 1) * length]
            for index in range(unsigned(length)):
                target[index] = 0.0
            for next_shock in range(len(chain)):
                weight = chain[shock, next_shock]
                source = values[next_shock * length :]
                if weight > 0:
                    for index in range(unsigned(length)):
                        target[index] += weight * source[index]
        for state in range(unsigned(len(values))):
            values[state] = rewards[state] + later[post_states[state]]
