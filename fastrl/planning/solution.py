"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.model import Model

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
        return self._result(self.model.state_labels.index(label))

    def _result(self, state: int) -> StateResult:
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
        if self.method.endswith("evaluation"):
            advice = "call it on solve(model), or compare q_values() to improve this policy by one step"
            raise ModelError(f"these bounds are on one policy's values, so they rule out no action; {advice}")
        best, worst = (self.lower, self.upper) if self.model.minimize else (self.upper, self.lower)
        hoped = self._action_values(best)
        floor = self.model.sign * worst[:, None]
        mask: Bools = (hoped >= floor - 2.0**-48 * np.abs(np.nan_to_num(floor))) & (
            (hoped > -np.inf) | (floor == -np.inf)
        )
        if (floor == -np.inf).any():
            mask &= self._action_values(np.zeros(len(mask))) > -np.inf
        mask[np.arange(len(mask)), self.policy] = True
        return mask

    def to_frame(self) -> pandas.DataFrame:
        """A row per state, in state order: its label, `action`, `value`, `lower` and `upper`."""
        return state_frame(self.model, self.policy, {"value": self.values, "lower": self.lower, "upper": self.upper})

    def _action_values(self, values: Floats) -> Floats:
        values, backup = self.model.sign * values, _accurate_form(self.model, self.error_bound).action_values
        table = backup(np.where(np.isinf(values), 0.0, values))
        for infinity in np.inf, -np.inf:  # any chance of -inf outweighs a chance of +inf
            if (reached := values == infinity).any():
                table[backup(1e300 * reached) > backup(np.zeros(len(values)))] = infinity
        return table


@dataclass(frozen=True, repr=False, eq=False)
class FiniteSolution:
    """Row t is for the decision with `horizon - t` steps to go. The last row of values is the terminal one.

    With `keep="first"`, each array has only row 0. Bounds are as for `Solution`.
    """

    model: Model
    horizon: int
    values: Floats
    lower: Floats
    upper: Floats
    policy: Ints
    error_bound: float  # of row 0
    backups: int
    method: str = "backward_induction"

    @property
    def iterations(self) -> int:
        return self.horizon

    def __repr__(self) -> str:
        size = f"{self.model.n_states:,} states, horizon {self.horizon:,}"
        return f"<FiniteSolution: {size}, error at most {self.error_bound:.2g}>"

    def stage(self, time: int = 0) -> Solution:
        """One row, to look up by label, tabulate or plot."""
        if not 0 <= time < len(self.policy):
            raise ModelError(f"there is no decision at time {time}; this solution holds {len(self.policy)}")
        rows = self.values[time], self.lower[time], self.upper[time], self.policy[time]
        return Stage(self.model, *rows, float((rows[2] - rows[1]).max()), self.method, self.horizon, self.backups)

    def q_values(self, time: int = 0) -> Floats:
        """Action values at a time, of shape (states, actions)."""
        if not 0 <= time < len(self.values) - 1:
            raise ModelError(f"action values at time {time} need row {time + 1}, which this solution does not hold")
        form = _accurate_form(self.model, self.error_bound)
        return form.sign * form.action_values(form.sign * self.values[time + 1])

    def to_frame(self) -> pandas.DataFrame:
        """A row per time and state."""
        import pandas

        frames = [self.stage(time).to_frame() for time in range(len(self.policy))]
        if not frames:
            return state_frame(
                self.model, None, {"value": self.values[0], "lower": self.lower[0], "upper": self.upper[0]}
            )
        return (
            pandas.concat(frames, keys=range(len(frames)), names=["time", None])
            .reset_index("time", allow_duplicates=True)
            .reset_index(drop=True)
        )


@dataclass(frozen=True, repr=False, eq=False)
class Stage(Solution):
    def _action_values(self, values: Floats) -> Floats:
        raise ModelError("action values depend on the next stage; use solution.q_values(time)")


@dataclass(frozen=True, repr=False, eq=False)
class AverageSolution(Solution):
    """The optimal gain and the gain of `policy` both lie between `lower` and `upper`. `values` is the gain."""

    bias: Floats = field(default_factory=lambda: np.empty(0))  # relative values under `policy`; not bounded

    @property
    def gain(self) -> Floats:
        return self.values

    def q_values(self) -> Floats:
        """Relative action values: reward - gain + E[bias]."""
        form = _accurate_form(self.model, self.error_bound).with_discount(1)
        return form.sign * form.action_values(form.sign * self.bias) - self.gain[:, None]

    def optimal_actions(self) -> Bools:
        raise ModelError("the gain does not single out actions, as any detour is forgotten; compare q_values()")

    def to_frame(self) -> pandas.DataFrame:
        return state_frame(
            self.model, self.policy, {"gain": self.gain, "lower": self.lower, "upper": self.upper, "bias": self.bias}
        )


def _accurate_form(model: Model, error_bound: float) -> Model:
    """Where rewards cancel, a model's own backup may be rougher than a solution that was proved on its listed form."""
    rounding = getattr(model, "rounding", None)
    return model.to_sparse() if rounding and rounding.absolute > error_bound else model


def state_frame(model: Model, policy: Ints | None, numbers: dict[str, Floats]) -> pandas.DataFrame:
    import pandas

    results = ({} if policy is None else model.action_labels.columns(policy, "action")) | numbers
    states = model.state_labels.columns(np.arange(model.n_states), "state")
    return pandas.DataFrame({f"state_{name}" if name in results else name: c for name, c in states.items()} | results)
