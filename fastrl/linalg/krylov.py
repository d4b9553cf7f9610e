"""BiCGStab, for the linear equations of one policy."""

from __future__ import annotations

import math
from collections.abc import Callable

from fastrl.core.arrays import Floats
from fastrl.linalg.space import Space

_PATIENCE = 30  # steps without a better residual


def bicgstab(
    apply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    residual: Floats,
    space: Space,
    goal: float,
    go_on: Callable[[int], bool],
) -> tuple[Floats, float, int]:
    """Solve A x = `residual` until no entry is off by more than `goal`, while `go_on(steps)` allows.

    Returns the best x seen, its largest residual and the steps taken. It may stall or break down,
    but x is never worse than zero.
    """
    scale = space.max(abs(residual).max())
    best, least, least_at, step = 0.0 * residual, 1.0, 0, 0
    if not goal < scale < math.inf:
        return best, scale, 0
    x, r = best, residual / scale  # so that inner products neither overflow nor vanish
    shadow = p = r
    rho = space.dot(r, r)
    while least * scale > goal and step < 2 * least_at + _PATIENCE and go_on(step):
        step += 1
        y = precondition(p)
        v = apply(y)
        if not abs(along := space.dot(shadow, v)) > 1e-200:
            break
        alpha = rho / along
        x, r, omega, t = x + alpha * y, r - alpha * v, 0.0, v
        if (size := space.max(abs(r).max())) * scale > goal:
            t = apply(z := precondition(r))
            omega = space.dot(t, r) / max(space.dot(t, t), 1e-300)
            x, r = x + omega * z, r - omega * t
            size = space.max(abs(r).max())
        if size < least:
            best, least, least_at = x, size, step
        previous, rho = rho, space.dot(shadow, r)
        if not (abs(omega) > 1e-100 and abs(rho) > 1e-200 and size < 1e12):
            break
        p = r + (rho / previous * alpha / omega) * (p - omega * v)
    return best * scale, least * scale, step
