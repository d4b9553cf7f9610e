"""Whether the values are accurate enough to choose actions by.

An error that is small beside the values can still hide the whole decision, when the rewards share a
large constant. So the span of the Bellman residual, which is what the policy can lose in one step,
must also be at most `tol` × a robust spread of the values, as far as rounding allows.
"""

from __future__ import annotations

import math

from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.spread import Spread
from fastrl.planning.engine.stall import Stall

# A constant in the rewards of a process that ends does spread its values, by how long each state has left.
# So their spread counts for at most this many of the rewards'.
REWARD_SPREADS = 10
_REWARD_QUANTILE = 0.75  # of their deviations, since most states may earn all but the same, as when well stocked
_FEW_SWITCHES = 1e-3  # the share of the states, up to which a policy is taken to have settled without that cap
_NEAR_ROUNDING = 1e3  # allowances, within which a span that stops shrinking is put down to rounding
_TIE_ITERATIONS = 20  # at the rounding floor, after which actions that still change are tied


class Decisiveness:
    """Follows the certificates of one problem."""

    def __init__(self) -> None:
        self._spread_cap: float | None = None  # measured only if it may matter, since that takes a backup
        self._stall = Stall(patience=3, share=0.25)
        self._tied_iterations = 0

    def is_decisive(self, certificate: Certificate, iteration: int) -> bool:
        """Whether the policy loses little enough in one step."""
        operator = certificate.operator
        is_unsettled = certificate.backup.residual.switched > _FEW_SWITCHES * operator.n_states
        if self._spread_cap is None and is_unsettled and certificate.span <= self._target(certificate):
            rewards = operator.space.sample(operator.policy_rewards())
            self._spread_cap = REWARD_SPREADS * Spread.of(rewards, _REWARD_QUANTILE).deviation
        target = self._target(certificate)
        return certificate.span <= target or self._only_rounding_exceeds(target, certificate, iteration)

    def is_stable(self, certificate: Certificate, iteration: int) -> bool:
        """Whether the policy has been evaluated to the last bit, and is still greedy."""
        if not self._only_rounding_exceeds(0.0, certificate, iteration):
            return False
        self._tied_iterations += 1
        return certificate.backup.residual.switched == 0 or self._tied_iterations > _TIE_ITERATIONS

    def span_tolerance(self, certificate: Certificate) -> float:
        """The span to aim for. Early values understate their spread, which is at least about their change."""
        return max(self._target(certificate), typical_noise(certificate), certificate.tol * certificate.span)

    def _target(self, certificate: Certificate) -> float:
        """The span that would do, were there no rounding."""
        spread = min(certificate.spread.deviation, self._spread_cap or math.inf)
        return max(certificate.tol * spread, certificate.resolution)

    def _only_rounding_exceeds(self, target: float, certificate: Certificate, iteration: int) -> bool:
        """Each state answers for its own rounding, so that a few huge values do not excuse the rest."""
        if certificate.span > _NEAR_ROUNDING * (certificate.allowance + certificate.resolution):
            return False
        space = certificate.operator.space
        own_noise = certificate.operator.rounding.relative * abs(certificate.backup.values)
        noise = space.xp.maximum(own_noise, typical_noise(certificate))
        residuals = certificate.residuals()
        excess = space.max((residuals - noise).max()) + space.max((-residuals - noise).max())
        has_stalled = self._stall.has_stalled(excess, iteration)
        return excess <= target or has_stalled


def typical_noise(certificate: Certificate) -> float:
    """What rounding may add to the residual of a typical state."""
    spread = certificate.spread
    size = abs(spread.median) + spread.deviation or certificate.backup.residual.magnitude
    return certificate.operator.rounding.relative * size + certificate.resolution
