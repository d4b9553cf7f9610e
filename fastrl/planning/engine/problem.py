"""What a criterion hands to the loop: an operator, a method to run on it, and the way to prove the result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fastrl.core.arrays import Floats, Ints
from fastrl.models.operator import BellmanOperator
from fastrl.planning.engine.certificate import Certificate
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.reductions import Reduction


class Goal(Protocol):
    """What a method may ask about the backup that it has just yielded, before it changes that backup's values."""

    def span_tolerance(self) -> float:
        """About how small the span of the residual must become."""

    def noise(self) -> float:
        """About the least span that rounding allows."""

    def lower_offset(self) -> float:
        """What to add to the values, to bring them below the true ones."""


Run = Callable[[MeteredOperator, Floats, Goal], Iterator[Backup]]


class Method(NamedTuple):
    """A way to improve a candidate.

    `run(operator, values, goal)` is a generator that never ends. It may change the values in any way
    it likes, and yields its greedy backups untouched. The loop checks the bounds there, and may stop.
    """

    name: str
    run: Run
    needs_rows: bool = False  # whether the operator must be explicit
    ends_on_stable_policy: bool = False  # whether only a policy that no longer changes may end it


class GaveUp(Exception):
    """A method raises this, straight after a yield, to end the loop with that backup's bounds and its reason."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem(ABC):
    """The loop takes `start` and `policy` over, and overwrites them."""

    operator: BellmanOperator
    method: Method
    tol: float
    reduction: Reduction  # from the model, for callbacks, checkpoints and the answer
    start: Floats | None = None  # by default, zeros
    policy: Ints | None = None  # the actions to keep where there is a tie
    must_be_decisive: bool = True  # see `Decisiveness`

    @abstractmethod
    def certify(self, operator: MeteredOperator, backup: Backup) -> Certificate:
        """The certificate of one greedy backup."""

    def reformulated(self, certificate: Certificate, at_floor: bool) -> Problem | None:
        """An equivalent problem to go on with, in which rounding does less harm. It is asked for near the end."""
        return None
