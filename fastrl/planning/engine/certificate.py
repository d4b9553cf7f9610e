"""What the loop asks of a proof."""

from __future__ import annotations

from abc import ABC, abstractmethod

from fastrl.core.arrays import Floats
from fastrl.planning.engine.bounds import Bounds, passes_at_rounding_floor, within_tolerance
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.spread import Spread


class Certificate(ABC):
    """What one greedy backup proves. It trusts nothing else, remembers no earlier backup, and changes nothing.

    Bounds are computed only when they are asked for, since most backups are far from the tolerance.
    """

    width: float | None = None  # of the bounds, where that is known at no cost
    resolution = 0.0  # the least difference that the rewards can state

    def __init__(self, operator: MeteredOperator, backup: Backup, tol: float) -> None:
        self.operator = operator
        self.backup = backup
        self.tol = tol
        self.span = backup.residual.span  # what the policy can lose in one step
        self.allowance = operator.rounding.allowance(backup.residual.magnitude)  # for the backup's rounding
        self._spread: Spread | None = None

    @abstractmethod
    def bounds(self) -> Bounds:
        """The bounds, however wide, in host memory."""

    @abstractmethod
    def is_promising(self) -> bool:
        """A cheap guess at `meets_tolerance`."""

    def meets_tolerance(self) -> bool:
        return self.is_narrow(self.bounds())

    def is_narrow(self, bounds: Bounds) -> bool:
        """Whether these bounds meet the tolerance."""
        return within_tolerance(self.operator.space, bounds, self.tol)

    # Estimates that guide the method. Only speed depends on them.

    @abstractmethod
    def error_tolerance(self) -> float:
        """About the width that would meet the tolerance."""

    @abstractmethod
    def span_tolerance(self, at_floor: bool) -> float:
        """About the span that would give that width."""

    def retry_span(self) -> float:
        """After `meets_tolerance` has failed, the span at which it is worth asking again."""
        return 0.8 * self.span

    def lower_offset(self) -> float:
        """What to add to the values, to bring them below the true ones."""
        return 0.0

    @property
    def spread(self) -> Spread:
        if self._spread is None:
            self._spread = Spread.of(self.operator.space.sample(self.backup.values))
        return self._spread

    def residuals(self) -> Floats:
        """By state, the numbers of which `span` is the range."""
        return self.backup.values - self.backup.previous

    # For the rounding floor, where the span can shrink no further.

    def sharp_bounds(self) -> Bounds:
        """Bounds in which each state answers for less of the others' rounding, in the operator's space."""
        return self.bounds()

    def is_settled(self) -> bool:
        """Whether more iterations would help no state."""
        return True

    def tightened(self, bounds: Bounds) -> Bounds:
        """The last resort, which may cost as much as the solve."""
        return bounds

    def is_acceptable(self, bounds: Bounds) -> bool:
        """Whether bounds that only rounding keeps wide will do."""
        return passes_at_rounding_floor(self.operator.base, bounds, self.tol, self.operator.policy_rewards)
