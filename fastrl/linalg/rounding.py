"""How far a computed backup may be from the exact one."""

from __future__ import annotations

from typing import Any, NamedTuple

from fastrl.compilation.jit import inline
from fastrl.core.arrays import TINY, UNIT, Floats
from fastrl.linalg.space import Space

TIE = 16 * UNIT  # an action is changed only for a relative gain above this


@inline
def improves(best: float, held: float) -> bool:
    """Whether the best action gains more than rounding over the one in use."""
    return best - held > TIE * abs(best)


class Rounding(NamedTuple):
    """A computed action value q is within

        relative * (|q| + E|v|) + spill * max|v| + absolute

    of the exact one, where E is over that action's successors. The margin for ties is included.
    """

    relative: float
    spill: float = 0.0
    absolute: float = 0.0

    @staticmethod
    def of_sums(terms: int, spill: float = 0.0, absolute: float = 0.0) -> Rounding:
        """For expectations of `terms` terms: once for the sum, once for the row's own total."""
        return Rounding((2 * terms + 16) * UNIT + TIE, spill, absolute)

    def allowance(self, magnitude: float) -> float:
        """One figure for every state, given the largest |value|."""
        underflow = TINY if magnitude else 0.0
        return (2 * self.relative + self.spill) * (magnitude + underflow) + self.absolute

    def margin(self, values: Floats, space: Space) -> Floats:
        """By state. Move a bound outwards by this before a backup and after, and it is still a bound."""
        sizes = abs(values)
        underflow = TINY * (sizes > 0)
        return 2 * self.relative * (sizes + underflow) + self.spill * space.max(sizes.max()) + self.absolute


def round_up(number: Any) -> Any:
    """Above the exact result of the few operations, free of cancellation, that gave `number`. Zero stays zero."""
    underflow = TINY * (number != 0)
    return number + 8 * UNIT * (abs(number) + underflow)


def round_down(number: Any) -> Any:
    """As `round_up`, below."""
    return -round_up(-number)
