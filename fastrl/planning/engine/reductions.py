"""Reductions: the way between a model and the problem that is solved in its place."""

from __future__ import annotations

from fastrl.core.arrays import Floats, Ints
from fastrl.models.operator import BellmanOperator
from fastrl.planning.engine.bounds import Bounds


class Reduction:
    """This one changes only the coding of the policy. Subclasses merge states, drop them, or shift rewards."""

    def __init__(self, operator: BellmanOperator) -> None:
        self.operator = operator  # of the problem

    def shrink_values(self, values: Floats) -> Floats:
        """The model's values as a new working array of the problem."""
        return self.operator.space.put(values)

    def shrink_policy(self, actions: Ints) -> Ints:
        """The model's action ids as a policy of the problem."""
        return self.operator.encode(actions)

    def expand_values(self, values: Floats) -> Floats:
        """Fetched values of the problem as the model's."""
        return values

    def expand_policy(self, policy: Ints) -> Ints:
        """A fetched policy of the problem as the model's action ids."""
        return self.operator.action_ids(policy)

    def expand_width(self, width: float) -> float:
        return width

    def expand_bounds(self, bounds: Bounds) -> Bounds:
        values, lower, upper = map(self.expand_values, (bounds.values, bounds.lower, bounds.upper))
        return Bounds(values, lower, upper, self.expand_width(bounds.width))


class Shift(Reduction):
    """A discounted model with a constant taken off its rewards, and so a level off its values."""

    def __init__(self, operator: BellmanOperator, constant: float = 0.0) -> None:
        super().__init__(operator)
        self.constant = constant
        self.level = constant / (1 - operator.discount)
        self._level_error = 2 * operator.rounding.relative * abs(self.level)  # see `Model.less_constant`

    def shrink_values(self, values: Floats) -> Floats:
        return super().shrink_values(values - self.level if self.level else values)

    def expand_values(self, values: Floats) -> Floats:
        return values + self.level

    def expand_width(self, width: float) -> float:
        return width + 3 * self._level_error

    def expand_bounds(self, bounds: Bounds) -> Bounds:
        if not self.level:
            return bounds
        # Adding the level rounds by a share of it or of the bound, and both have that much to spare.
        lower = bounds.lower + (self.level - self._level_error)
        upper = bounds.upper + (self.level + self._level_error)
        # A value that may be 0 is given as 0, as for an ending state. The arrays may be on any device.
        has_sign = (lower > 0) | (upper < 0)
        values = has_sign * (bounds.values + self.level) + 0.0  # which leaves no -0.0
        return Bounds(values, lower, upper, self.expand_width(bounds.width))


class Auxiliary(Reduction):
    """For a problem that only prepares the answer. While it runs, callbacks and checkpoints see its caller's."""

    def __init__(self, operator: BellmanOperator, values: Floats, actions: Ints, width: float) -> None:
        super().__init__(operator)
        self._values = values
        self._actions = actions
        self._width = width

    def expand_values(self, values: Floats) -> Floats:
        return self._values

    def expand_policy(self, policy: Ints) -> Ints:
        return self._actions.copy()

    def expand_width(self, width: float) -> float:
        return self._width


class Shown(Reduction):
    """Another reduction, with values that were set aside, or with the width of bounds that were found earlier."""

    def __init__(self, before: Reduction, set_aside: Floats | float = 0.0, width: float | None = None) -> None:
        super().__init__(before.operator)
        self._before = before
        self._set_aside = set_aside
        self._width = width

    def expand_values(self, values: Floats) -> Floats:
        return self._before.expand_values(self._set_aside + values)

    def expand_policy(self, policy: Ints) -> Ints:
        return self._before.expand_policy(policy)

    def expand_width(self, width: float) -> float:
        return self._before.expand_width(width if self._width is None else self._width)
