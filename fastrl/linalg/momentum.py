"""Polyak's heavy ball for x = b + M x, with weights that it learns from the rate of convergence (Hageman and Young).

    step = gain * residual + inertia * the step before

If M's eigenvalues are real and at most λ, the error falls in about sqrt(1 / (1 - λ)) / 2 steps as far as it
would in 1 / (1 - λ) plain ones. They nearly are where chance diffuses. Where it circles, the weights go back to plain.
"""

from __future__ import annotations

import math

_SLOW = 0.68  # the rate of plain steps, from which momentum is tried
_BELOW_ZERO = 0.12  # times λ: the margin for eigenvalues around 0
_SETTLING = 2  # steps after a change of weights, which say little
_WINDOW = 4  # steps over which a rate is measured
_USELESS = 0.9  # a rate above this, and above that of two plain steps at worst, shows that momentum does harm
_MOST = 0.97  # the greatest λ that is allowed for; beyond it the first steps overshoot too far


class Momentum:
    """It serves one solve, over any number of policies."""

    def __init__(self, discount: float) -> None:
        self._discount = discount
        self._limit = min(discount, _MOST)
        self._spans: list[float] = []
        self._aim_at(0.0)

    def restart(self) -> None:
        """For a new system of equations."""
        self._spans.clear()

    def observe(self, span: float) -> None:
        """Take the size of the latest residual."""
        self._spans.append(span)
        if len(self._spans) <= _SETTLING + _WINDOW or not self._spans[-1 - _WINDOW] > 0:
            return
        rate = (span / self._spans[-1 - _WINDOW]) ** (1 / _WINDOW)
        if self.inertia == 0:
            if rate > _SLOW:
                self._aim_at(min(rate, self._limit))
        elif not rate < max(self._discount**2, _USELESS):
            self._limit = self._slowest / 2 if self._slowest > _SLOW else 0.0
            self._aim_at(self._limit)
        elif rate > math.sqrt(self.inertia):
            explaining = 1 - (1 + self.inertia - rate - self.inertia / rate) / self.gain  # the λ with that rate
            self._aim_at(min((self._slowest + explaining) / 2, self._limit))

    def _aim_at(self, slowest: float) -> None:
        fast = math.sqrt(1 + _BELOW_ZERO * slowest)
        slow = math.sqrt(1 - slowest)
        self._slowest = slowest
        self.gain = 4 / (fast + slow) ** 2
        self.inertia = ((fast - slow) / (fast + slow)) ** 2
        self._spans.clear()
