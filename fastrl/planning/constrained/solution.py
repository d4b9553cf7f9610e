"""What `solve_constrained` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fastrl.core.arrays import Floats, Ints
from fastrl.models.model import Model
from fastrl.planning.solution import probability_columns, state_frame

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False, eq=False)
class ConstrainedSolution:
    """The best value within the budgets, and what this policy earns, both lie between `lower` and `upper`.

    Attributes:
        value, lower, upper: From the start.
        probabilities: The policy, of shape (states, actions).
        spent: In the order of the budgets, the policy's expected discounted cost.
        prices: Likewise, how much better the value gets for each further unit of it.
        values: By state, what the policy is worth from there. It is best only for the start.
        policy: By state, the likeliest action's id.

    >>> import fastrl
    >>> hours = [[1, 0], [1, 0], [1, 0]]
    >>> found = fastrl.solve_constrained(fastrl.problems.forest(discount=0.9), [hours], [8], start=0)
    >>> found.spent.round(4), found.to_frame().columns.tolist()
    (array([8.]), ['state', 'action', 'value', 'P(wait)', 'P(cut)'])
    """

    model: Model
    value: float
    lower: float
    upper: float
    probabilities: Floats
    budgets: Floats
    spent: Floats
    prices: Floats
    values: Floats
    policy: Ints
    error_bound: float
    method: str
    iterations: int
    backups: int

    def __repr__(self) -> str:
        size = f"{self.model.n_states:,} states, {len(self.budgets)} budgets"
        return f"<ConstrainedSolution: {size}, value {self.value:.6g}, error at most {self.error_bound:.2g}>"

    def to_frame(self) -> pandas.DataFrame:
        """A row per state: its label, likeliest `action`, `value`, and the probability of each action."""
        columns = {"value": self.values} | probability_columns(self.model, self.probabilities)
        return state_frame(self.model, self.policy, columns)
