"""The proof for a finite horizon. Backward induction is exact, so only rounding has to be carried along."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from fastrl.core.arrays import UNIT, Floats
from fastrl.models.operator import BellmanOperator
from fastrl.planning.certificates.discounted import back_up_bounds
from fastrl.planning.engine.bounds import Bounds
from fastrl.planning.engine.metered import Backup, MeteredOperator


class StageBounds(NamedTuple):
    """How far the truth may lie below and above a backup's values: one number, or an array by state."""

    backup: Backup
    below: Any
    above: Any
    width: float


@dataclass
class UniformErrors:
    """One allowance for all states. It is a third of the work of `ErrorsByState`, and nearly always enough."""

    error: float  # of the latest values

    def after(self, operator: MeteredOperator, backup: Backup) -> StageBounds:
        magnitude = backup.residual.magnitude
        self.error = (operator.discount * self.error + operator.rounding.allowance(magnitude)) * (1 + 4 * UNIT)
        outward = self.error + 4 * UNIT * (magnitude + self.error)  # for adding it to the values
        return StageBounds(backup, outward, outward, 2 * outward)


def relative_error(operator: BellmanOperator, terminal: Bounds) -> float | None:
    """Where nothing can cancel, each stage adds at most this share of a state's own value to its error. Else None."""
    explicit = operator.explicit
    if explicit is None or explicit.reward_errors.absolute or terminal.width:
        return None
    terms = explicit.rewards, terminal.values
    have_one_sign = all(term.min() >= 0 for term in terms) or all(term.max() <= 0 for term in terms)
    return 2 * operator.rounding.relative if have_one_sign else None


@dataclass
class ErrorsByState:
    """The bounds are backed up beside the values, so each state answers only for its own rounding."""

    lower: Floats
    upper: Floats

    def after(self, operator: MeteredOperator, backup: Backup) -> StageBounds:
        policy_operator = operator.policy_operator(backup.policy)
        self.lower, self.upper = back_up_bounds(operator.base, policy_operator, self.lower, self.upper)
        operator.charge(2 * operator.n_states)
        slack = 4 * UNIT * (abs(self.lower) + abs(self.upper))
        below = abs(backup.values - self.lower) + slack
        above = abs(self.upper - backup.values) + slack
        return StageBounds(backup, below, above, operator.space.max((below + above).max()))
