"""What a capable user would write without fastrl."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from fastrl.bench.instances import rental_site
from fastrl.core.arrays import Floats


def numpy_car_rental(
    capacity: int, max_move: int, requests: Sequence[float], returns: Sequence[float], tol: float = 1e-6
) -> Floats:
    """Factored value iteration at discount 0.9. One truck moves cars between any two sites each night."""
    discount, sites = 0.9, len(requests)
    exact, rented = zip(*(rental_site(capacity, *rates) for rates in zip(requests, returns, strict=True)), strict=True)
    kernels = [np.where(kernel < 1e-100, 0.0, kernel) for kernel in exact]  # subnormals are slow
    income = 10 * np.asarray(sum(np.ix_(*rented)))
    values = np.zeros(income.shape)
    while True:
        morning = values
        for kernel in kernels:
            morning = np.tensordot(morning, kernel, (0, 1))
        morning = income + discount * morning
        best = morning.copy()
        for route in permutations(range(sites), 2):
            after, out = np.moveaxis(morning, route, (0, 1)), np.moveaxis(best, route, (0, 1))
            for k in range(1, max_move + 1):
                np.maximum(out[k:, :-k], after[:-k, k:] - 2 * k, out=out[k:, :-k])
                np.maximum(out[k:, -k:], after[:-k, -1:] - 2 * k, out=out[k:, -k:])
        change, values = discount / (1 - discount) * (best - values), best
        if np.ptp(change) / 2 < tol * np.abs(values).max():
            return values + (change.min() + change.max()) / 2
