"""What a solver returns for a finite horizon."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastrl.core.arrays import Floats, Ints, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.planning.periods import Period, Periods
from fastrl.planning.solution import Solution, action_values, state_frame

if TYPE_CHECKING:
    import pandas

_CHANGED = 1e-9  # of the values' size: a period's model that misses them by more is not the one that was solved


@dataclass(frozen=True, repr=False, eq=False)
class FiniteSolution:
    """Row t is for the decision with `horizon - t` steps to go. The last row of values is the terminal one.

    With `keep="first"`, each array has only row 0. The bounds are as for `Solution`, and `error_bound` is row 0's.

    >>> import fastrl
    >>> plan = fastrl.solve_finite(fastrl.problems.forest(discount=1), horizon=3)
    >>> plan.values.shape, plan.policy.shape
    ((4, 3), (3, 3))
    >>> plan.q_values(2)[2]
    array([4., 2.])
    """

    is_plain_optimum: ClassVar[bool] = True  # see `Solution`

    model: Model  # of period 0
    horizon: int
    values: Floats
    lower: Floats
    upper: Floats
    policy: Ints
    error_bound: float
    backups: int
    method: str = "backward_induction"
    periods: Periods | None = None  # files do not hold them

    @property
    def iterations(self) -> int:
        return self.horizon

    def __repr__(self) -> str:
        size = f"{self.model.n_states:,} states, horizon {self.horizon:,}"
        return f"<{type(self).__name__}: {size}, error at most {self.error_bound:.2g}>"

    def starting_values(self) -> Floats:
        """As for `Solution`: the row with the most steps to go."""
        return self.values[0]

    def stage(self, time: int = 0) -> Solution:
        """One row, to look up by label, tabulate or plot."""
        if whole_number(time, "time", 0) >= len(self.policy):
            raise ModelError(f"there is no decision at time {time}; this solution holds {len(self.policy)}")
        rows = self.values[time], self.lower[time], self.upper[time], self.policy[time]
        is_finite = np.isfinite(self.values[time])
        error_bound = float((self.upper[time][is_finite] - self.lower[time][is_finite]).max(initial=0.0))
        return Stage(self.model, *rows, error_bound, self.method, self.horizon, self.backups)

    def q_values(self, time: int = 0) -> Floats:
        """Action values at a time, of shape (states, actions)."""
        if whole_number(time, "time", 0) >= len(self.values) - 1:
            raise ModelError(f"action values at time {time} need row {time + 1}, which this solution does not hold")
        model, growth, _ = self._period(time)
        later = model.sign * self.values[time + 1]
        later[np.isfinite(later)] *= growth
        return model.sign * action_values(model.sharpest_form(self.error_bound), later, forbidding=True)

    def distributions(self, start: Any = None) -> Floats:
        """The chance of each state at each time under the plan, of shape (horizon + 1, states).

        `start` is a state, or probabilities by state. By default it is the model's own.
        """
        if len(self.policy) < self.horizon:
            raise ModelError('distributions need the policy of every period; solve with keep="all"')
        shares = self.model.start if start is None else self.model.distribution(start)
        if shares is None:
            raise ModelError("the distributions depend on where the process starts; pass start=")
        table = np.empty((self.horizon + 1, self.model.n_states))
        table[0] = shares
        for time in range(self.horizon):
            table[time + 1] = self._policy(time, self._period(time)).step_forwards(table[time])
        return table

    def _policy(self, time: int, period: Period) -> Policy:
        return period.policy or Policy(period.model, self.policy[time])

    def _period(self, time: int) -> Period:
        if self.periods is None:
            return Period(self.model, 1.0, None)
        period = self.periods.at(time)
        if callable(self.periods.stages) and not self._fits(time, period):
            advice = "whatever it reads has changed since, so solve again, or pass a list of models"
            raise ModelError(f"the function no longer gives the model that was solved for period {time}; {advice}")
        return period

    def _fits(self, time: int, period: Period) -> bool:
        """Whether the policy earns its values in this model."""
        model, growth, _ = period
        now, later = model.sign * self.values[time : time + 2]
        is_live = np.isfinite(now)
        later = growth * np.where(np.isfinite(later), later, 0.0)
        policy = self._policy(time, period)
        if model.pair_discounts is None and self.is_plain_optimum:
            operator = policy.restrict(model, model.recomputing(Team()))
            earned: Floats = np.empty(len(now))
            operator.greedy_backup(later, earned, operator.first_policy())
        else:
            earned = policy.average(model.action_values(later)[policy.states, policy.actions]) + self._bonus(time)
        allowed = _CHANGED * max(np.abs(earned).max(), np.abs(later).max()) + self.stage(time).error_bound
        return bool((np.abs(earned - now)[is_live] <= allowed).all())

    def _bonus(self, time: int) -> Floats | float:
        """What a period pays besides the model's rewards."""
        return 0.0

    def to_frame(self) -> pandas.DataFrame:
        """A row per time and state."""
        import pandas

        if self.horizon == 0:
            terminal = {"value": self.values[0], "lower": self.lower[0], "upper": self.upper[0]}
            return state_frame(self.model, None, terminal)
        frames = {time: self.stage(time).to_frame() for time in range(len(self.policy))}
        by_time = pandas.concat(frames, names=["time", None])
        return by_time.reset_index("time", allow_duplicates=True).reset_index(drop=True)


@dataclass(frozen=True, repr=False, eq=False)
class Stage(Solution):
    """One row of a `FiniteSolution`."""

    def _action_values(self, values: Floats) -> Floats:
        raise ModelError("action values depend on the next stage; use solution.q_values(time)")
