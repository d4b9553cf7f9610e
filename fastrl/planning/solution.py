"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.memory import require_memory
from fastrl.models.protocol import Model

if TYPE_CHECKING:
    import pandas


class StateResult(NamedTuple):
    """One state of a solution, in the model's labels."""

    action: Any
    value: float
    lower: float
    upper: float


@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """Values and a policy, with bounds that hold despite rounding.

    Both the true values and the worth of `policy` lie between `lower` and `upper` in every state.
    """

    model: Model
    values: Floats
    lower: Floats
    upper: Floats
    policy: Ints  # action ids
    error_bound: float  # the largest of upper - lower
    method: str
    iterations: int
    backups: int  # updates of one state's value, the proof's included
    trace: Floats = field(default_factory=lambda: np.empty(0))  # the error bound after each iteration

    def __repr__(self) -> str:
        work = f"{self.iterations:,} iterations of {self.method}"
        return f"<{type(self).__name__}: {self.model.n_states:,} states, error at most {self.error_bound:.2g}, {work}>"

    def __getitem__(self, label: Any) -> StateResult:
        """Look a state up by its label."""
        state = self.model.state_labels.index(label)
        action = self.model.action_labels[int(self.policy[state])]
        return StateResult(action, float(self.values[state]), float(self.lower[state]), float(self.upper[state]))

    __iter__ = None  # lookup by label does not make it a sequence

    def q_values(self) -> Floats:
        """Action values, of shape (states, actions). An unavailable action is infinitely bad."""
        return self.model.sign * self._action_values(self.values)

    def optimal_actions(self) -> Bools:
        """A (states, actions) mask of the actions that the bounds cannot rule out.

        It holds every optimal action, and none that loses more than twice the error bound.
        """
        best, worst = (self.lower, self.upper) if self.model.minimize else (self.upper, self.lower)
        hoped = self._action_values(best)
        floor = self.model.sign * worst[:, None]
        mask: Bools = (hoped >= floor - 2.0**-48 * np.abs(np.nan_to_num(floor))) & (hoped > -np.inf)
        mask[np.arange(len(mask)), self.policy] = True
        return mask

    def to_frame(self) -> pandas.DataFrame:
        """A row per state, in state order: its label, `action`, `value`, `lower` and `upper`."""
        return state_frame(self.model, self.policy, {"value": self.values, "lower": self.lower, "upper": self.upper})

    def _action_values(self, values: Floats) -> Floats:
        shape = self.model.n_states, self.model.n_actions
        require_memory(18 * shape[0] * shape[1], f"a table of {shape[0]:,} states by {shape[1]:,} actions")
        return self.model.action_values(self.model.sign * values)


def state_frame(model: Model, policy: Ints, numbers: dict[str, Floats]) -> pandas.DataFrame:
    import pandas

    results = model.action_labels.columns(policy, "action") | numbers
    states = model.state_labels.columns(np.arange(model.n_states), "state")
    return pandas.DataFrame({f"state_{name}" if name in results else name: c for name, c in states.items()} | results)
