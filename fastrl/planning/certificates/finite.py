"""The proof for a finite horizon. Backward induction is exact, so only rounding has to be carried along."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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


def uniform_errors(operator: MeteredOperator, backups: Iterable[Backup], error: float) -> Iterator[StageBounds]:
    """One allowance for all states. It is a third of the work of `errors_by_state`, and nearly always enough.

    `error` is that of the terminal values.
    """
    for backup in backups:
        magnitude = backup.residual.magnitude
        error = (operator.discount * error + operator.rounding.allowance(magnitude)) * (1 + 4 * UNIT)
        outward = error + 4 * UNIT * (magnitude + error)  # for adding it to the values
        yield StageBounds(backup, outward, outward, 2 * outward)


def relative_error(operator: BellmanOperator, terminal: Bounds) -> float | None:
    """Where nothing can cancel, each stage adds at most this share of a state's own value to its error. Else None."""
    explicit = operator.explicit
    if explicit is None or explicit.reward_errors.absolute or terminal.width:
        return None
    terms = explicit.rewards, terminal.values
    have_one_sign = all(term.min() >= 0 for term in terms) or all(term.max() <= 0 for term in terms)
    return 2 * operator.rounding.relative if have_one_sign else None


def errors_by_state(
    operator: MeteredOperator, backups: Iterable[Backup], lower: Floats, upper: Floats
) -> Iterator[StageBounds]:
    """The terminal bounds are backed up beside the values, so each state answers only for its own rounding."""
    for backup in backups:
        lower, upper = back_up_bounds(operator.base, operator.policy_operator(backup.policy), lower, upper)
        operator.charge(2 * operator.n_states)
        slack = 4 * UNIT * (abs(lower) + abs(upper))
        below = abs(backup.values - lower) + slack
        above = abs(upper - backup.values) + slack
        yield StageBounds(backup, below, above, operator.space.max((below + above).max()))
