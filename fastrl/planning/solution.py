"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.model import Model
from fastrl.models.policy_labels import probability_header

if TYPE_CHECKING:
    import pandas

_COMPARISON_SLACK = 32 * UNIT  # for the rounding of an action value that is compared with a bound
_HUGE = 1e300  # stands in for infinity, to find the actions that have any chance of it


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

    Attributes:
        values, lower, upper: Flat arrays by state.
        policy: Action ids by state. `model.action_labels[id]` is the label.
        error_bound: The largest of upper - lower.
        method, iterations: What was done.
        backups: Updates of one state's value, the proof's included.
        trace: The error bound after each iteration.

    >>> import fastrl
    >>> solution = fastrl.solve(fastrl.problems.forest(discount=0.9))
    >>> bool(solution.lower[0] <= 26.244 <= solution.upper[0])
    True
    >>> solution.q_values()[0].round(2)
    array([26.24, 23.62])
    >>> solution.optimal_actions()[0]
    array([ True, False])
    """

    is_split: ClassVar[bool] = False  # whether its arrays hold only one MPI rank's states
    is_plain_optimum: ClassVar[bool] = True  # whether its values follow from the model's own Bellman equation

    model: Model
    values: Floats
    lower: Floats
    upper: Floats
    policy: Ints
    error_bound: float
    method: str
    iterations: int
    backups: int
    trace: Floats = field(default_factory=lambda: np.empty(0))

    def __repr__(self) -> str:
        work = f"{self.iterations:,} iterations of {self.method}"
        return f"<{type(self).__name__}: {self.model.n_states:,} states, error at most {self.error_bound:.2g}, {work}>"

    def __getitem__(self, label: Any) -> StateResult:
        """Look a state up by its label."""
        return self._result(self.model.state_labels.index(label))

    def _result(self, state: int) -> StateResult:
        action = self.model.action_labels[int(self.policy[state])]
        return StateResult(action, float(self.values[state]), float(self.lower[state]), float(self.upper[state]))

    __iter__ = None  # lookup by label does not make it a sequence

    def starting_values(self) -> Floats:
        """What another solve starts from, when it is given this solution as `initial`."""
        return self.values

    def q_values(self) -> Floats:
        """Action values r + discount * E[v], of shape (states, actions). An unavailable action is infinitely bad."""
        table = self._action_values(self.values)
        return np.negative(table, out=table) if self.model.minimize else table

    def optimal_actions(self) -> Bools:
        """A (states, actions) mask of the actions that the bounds cannot rule out.

        It holds every optimal action, and none that loses more than twice the error bound.
        """
        if self.method.endswith("evaluation"):
            advice = "call it on solve(model), or compare q_values() to improve this policy by one step"
            raise ModelError(f"these bounds are on one policy's values, so they rule out no action; {advice}")
        best_case = self.lower if self.model.minimize else self.upper
        worst_case = self.upper if self.model.minimize else self.lower
        most = self._action_values(best_case)  # that each action can be worth
        least = self.model.sign * worst_case[:, None]  # that the best is worth
        mask = most >= least - _COMPARISON_SLACK * np.abs(np.nan_to_num(least))
        if (least == -np.inf).any():  # there every action passes, available or not
            mask &= self._action_values(np.zeros(len(mask))) > -np.inf
        mask[np.arange(len(mask)), self.policy] = True
        return mask

    def to_frame(self) -> pandas.DataFrame:
        """A row per state, in state order: its label, `action`, `value`, `lower` and `upper`."""
        self.require_whole()
        return state_frame(self.model, self.policy, {"value": self.values, "lower": self.lower, "upper": self.upper})

    def _action_values(self, values: Floats) -> Floats:
        """To maximise, from values in the user's sense, which may be infinite."""
        self.require_whole()
        is_inexact = self.lower < self.upper
        widths = self.upper[is_inexact] - self.lower[is_inexact]
        form = self.model.sharpest_form(widths.min(initial=self.error_bound))  # some states may be far sharper
        return action_values(form, self.model.sign * values)

    def require_whole(self) -> None:
        if self.is_split:
            advice = "call gather() on every rank, and use rank 0's result"
            raise ModelError(f"this is one rank's share of a solution; {advice}")


@dataclass(frozen=True, repr=False, eq=False)
class AverageSolution(Solution):
    """The optimal gain and the gain of `policy` both lie between `lower` and `upper`. `values` is the gain.

    Attributes:
        bias: The relative values under `policy`. Only their differences mean anything, and they carry no bound.

    >>> import fastrl
    >>> solution = fastrl.solve_average(fastrl.problems.forest(discount=1))
    >>> (solution.bias - solution.bias[0]).round(2)
    array([0. , 3.6, 7.6])
    """

    bias: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def gain(self) -> Floats:
        """By state, the long-run reward per step, or per unit of time where the model has rates or durations."""
        return self.values

    def starting_values(self) -> Floats:
        return self.bias

    def q_values(self) -> Floats:
        """Relative action values: reward - gain × duration + E[bias]."""
        form = self.model.sharpest_form(self.error_bound).undiscounted()
        times = np.full((form.n_states, form.n_actions), form.tick or 1.0)
        if form.durations is not None:
            structure = form.to_sparse().structure
            times[structure.pairs.states, structure.actions] = form.durations
        return form.sign * form.action_values(form.sign * self.bias) - self.gain[:, None] * times

    def optimal_actions(self) -> Bools:
        """It raises `ModelError`, since the gain does not single out actions. Compare `q_values()` instead."""
        raise ModelError("the gain does not single out actions, as any detour is forgotten; compare q_values()")

    def to_frame(self) -> pandas.DataFrame:
        """A row per state: its label, `action`, `gain`, `lower`, `upper` and `bias`."""
        numbers = {"gain": self.gain, "lower": self.lower, "upper": self.upper, "bias": self.bias}
        return state_frame(self.model, self.policy, numbers)


def action_values(model: Model, values: Floats, forbidding: bool = False) -> Floats:
    """As the model's own, for values that may be infinite. If those are `forbidding`, no discount cancels them."""
    if np.isfinite(values).all():
        return model.action_values(values)
    table = model.action_values(np.where(np.isinf(values), 0.0, values))
    backup = model.undiscounted().action_values if forbidding else model.action_values
    for infinity in np.inf, -np.inf:  # in this order, since any chance of -inf outweighs a chance of +inf
        is_infinite = values == infinity
        if is_infinite.any():
            table[backup(_HUGE * is_infinite) > backup(np.zeros(len(values)))] = infinity
    return table


def probability_columns(model: Model, probabilities: Floats) -> dict[str, Floats]:
    return dict(zip(map(probability_header, model.action_labels), probabilities.T, strict=True))


def state_frame(model: Model, policy: Ints | None, numbers: dict[str, Floats]) -> pandas.DataFrame:
    """A table by state. A column of the state's label is renamed if a result has its name."""
    import pandas

    actions = {} if policy is None else model.action_labels.columns(policy, "action")
    results = actions | numbers
    labels = model.state_labels.columns(np.arange(model.n_states), "state")
    states = {(f"state_{name}" if name in results else name): column for name, column in labels.items()}
    return pandas.DataFrame(states | results)
