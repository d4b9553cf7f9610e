"""BiCGStab (van der Vorst), for the linear equations of one policy. The letters are the usual ones."""

from __future__ import annotations

import math
from collections.abc import Callable

from fastrl.core.arrays import Floats
from fastrl.linalg.space import Space

_PATIENCE = 30  # steps without a better residual, beyond as many as it took to find the best
_BREAKDOWN = 1e-200  # an inner product too small to divide by
_DIVERGENCE = 1e12  # times the first residual


def bicgstab(
    multiply: Callable[[Floats], Floats],
    right: Floats,
    space: Space,
    *,
    tolerance: float,
    max_steps: int,
    expired: Callable[[], bool],
    precondition: Callable[[Floats], Floats] = lambda vector: vector,
) -> tuple[Floats, float]:
    """Solve A x = `right`, until no equation is off by more than `tolerance`.

    Returns the best x seen, and its largest residual. It may stall or break down, but x is never worse than zero.
    """
    scale = space.largest(right)
    best = 0.0 * right
    if not tolerance < scale < math.inf:
        return best, scale
    least_residual = 1.0
    best_step = 0

    x = best
    r = right / scale  # so that inner products neither overflow nor vanish
    shadow = p = r
    rho = space.dot(r, r)
    for step in range(1, max_steps + 1):
        if least_residual * scale <= tolerance or step > 2 * best_step + _PATIENCE or expired():
            break
        y = precondition(p)
        v = multiply(y)
        projection = space.dot(shadow, v)
        if not abs(projection) > _BREAKDOWN:
            break
        alpha = rho / projection
        x = x + alpha * y
        r = r - alpha * v
        residual = space.largest(r)

        omega = 0.0
        if residual * scale > tolerance:  # the stabilising half of the step
            z = precondition(r)
            t = multiply(z)
            omega = space.dot(t, r) / max(space.dot(t, t), 1e-300)
            x = x + omega * z
            r = r - omega * t
            residual = space.largest(r)
        if residual < least_residual:
            best = x
            least_residual = residual
            best_step = step

        previous_rho = rho
        rho = space.dot(shadow, r)
        if not (omega * omega > _BREAKDOWN and abs(rho) > _BREAKDOWN and residual < _DIVERGENCE):
            break
        beta = rho / previous_rho * alpha / omega
        p = r + beta * (p - omega * v)
    return best * scale, least_residual * scale
