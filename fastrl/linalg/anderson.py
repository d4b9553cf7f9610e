"""Anderson's acceleration of an affine map, for any kind of `Space`.

Any mean of earlier iterates has the same mean of their residuals, and least squares finds the weights
that make this flattest. That removes the few slow modes which hold an iteration back. It needs no matrix.
"""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.linalg.space import Space

_REGULARISATION = 1e-12  # of each residual's own square, for residuals that are nearly parallel


class History:
    """The last few steps, in a ring. `scale` is about the size of their residuals."""

    def __init__(self, space: Space, n_states: int, memory: int, scale: float) -> None:
        self._space = space
        self._n_states = n_states
        self._scale = scale  # so that squares neither overflow nor vanish
        self._count = 0
        self._values, self._residuals = space.xp.empty((2, memory, space.size))
        self._products = np.empty((memory, memory))  # of the residuals with each other

    def add(self, before: Floats, after: Floats) -> None:
        space = self._space
        slot = self._count % len(self._products)
        self._count += 1
        self._values[slot] = after
        residual = self._residuals[slot]
        space.subtract(after, before, out=residual)
        residual -= space.sum(residual.sum()) / self._n_states  # only the span has to converge
        residual *= 1 / self._scale
        for other in range(min(self._count, len(self._products))):
            self._products[slot, other] = self._products[other, slot] = space.dot(residual, self._residuals[other])

    def write_best_mean(self, out: Floats) -> None:
        """The weights sum to 1, and may be negative. If there are none to be found, `out` stays as it is."""
        size = min(self._count, len(self._products))
        products = self._products[:size, :size]
        if size == 1 or not 0 < products.diagonal().min() <= products.diagonal().max() < math.inf:
            return
        weights = np.linalg.solve(products + _REGULARISATION * np.diag(products.diagonal()), np.ones(size))
        self._space.combine(weights / weights.sum(), self._values[:size], out)
