"""What `solve_logit` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.by_label import read_by_pair
from fastrl.models.labels.input_forms import is_labelled
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.models.structure import states_of_pairs
from fastrl.planning.criteria.logit_operator import LogitOperator
from fastrl.planning.criteria.stage_operators import without_risks
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.options import Settings
from fastrl.planning.finite_solution import FiniteSolution, Stage
from fastrl.planning.periods import Period
from fastrl.planning.solution import Solution, probability_columns, state_frame

if TYPE_CHECKING:
    import pandas

_ACCURACY = 1e-6  # of a derivative's residual, in each of
_REFINEMENTS = 2  # this many rounds


@dataclass(frozen=True, repr=False, eq=False)
class LogitSolution(Solution):
    """The bounds are on the smoothed values. `policy` holds the likeliest actions.

    Attributes:
        log_probabilities: Of shape (states, actions), and -inf where an action is unavailable.

    >>> import fastrl
    >>> found = fastrl.solve_logit(fastrl.problems.forest(discount=0.9))
    >>> subsidy_for_cutting = np.array([[0, 1], [0, 1], [0, 1]])
    >>> found.derivatives(subsidy_for_cutting[..., None]).shape
    (3, 2, 1)
    """

    is_plain_optimum: ClassVar[bool] = False

    scale: float = 1.0
    log_probabilities: Floats = field(default_factory=lambda: np.empty(0))

    @cached_property
    def probabilities(self) -> Floats:
        """Of shape (states, actions)."""
        return np.exp(self.log_probabilities)

    def derivatives(self, slopes: Any) -> Floats:
        """Of `log_probabilities` by K parameters, of shape (states, actions, K). They carry no bound.

        `slopes` are the derivatives of the model's rewards, or costs: an array of that shape, or a list of K
        tables by label. The transitions are taken not to depend on the parameters.
        """
        operator = _with_choices(LogitOperator(self.model, self.scale), self.log_probabilities)
        budget = Budget(self.model, Settings(), "")
        table = operator.table
        by_parameter = _read_slopes(self.model, operator, slopes)
        for action_slopes in by_parameter:
            reward_slopes = action_slopes.copy()
            value_slopes = np.zeros(operator.n_states)
            for _ in range(_REFINEMENTS):
                value_slopes += operator.accumulate(operator.by_state(action_slopes) - value_slopes, _ACCURACY, budget)
                action_slopes[:] = reward_slopes + table.discounts * table.expectations(value_slopes)
        return _of_log_probabilities(operator, by_parameter, self.model.n_actions)

    def optimal_actions(self) -> Bools:
        """It raises `ModelError`, since every available action is best for some shocks."""
        raise ModelError("with logit shocks every available action is sometimes best; see probabilities")

    def to_frame(self) -> pandas.DataFrame:
        """As for `Solution`, with a column for the probability of each action."""
        numbers = {"value": self.values, "lower": self.lower, "upper": self.upper}
        return state_frame(self.model, self.policy, numbers | probability_columns(self.model, self.probabilities))


@dataclass(frozen=True, repr=False, eq=False)
class LogitStage(Stage, LogitSolution):
    """One row of a `FiniteLogitSolution`."""

    def derivatives(self, slopes: Any) -> Floats:
        raise ModelError("derivatives depend on the later stages; call them on the whole solution")


@dataclass(frozen=True, repr=False, eq=False)
class FiniteLogitSolution(FiniteSolution):
    """As `LogitSolution`, with the period as a first axis.

    >>> import fastrl
    >>> fastrl.solve_logit(fastrl.problems.forest(discount=1), horizon=4).probabilities.shape
    (4, 3, 2)
    """

    is_plain_optimum: ClassVar[bool] = False

    scale: float = 1.0
    log_probabilities: Floats = field(default_factory=lambda: np.empty(0))

    @cached_property
    def probabilities(self) -> Floats:
        """Of shape (horizon, states, actions)."""
        return np.exp(self.log_probabilities)

    def stage(self, time: int = 0) -> LogitStage:
        """One row, to look up by label, tabulate or plot."""
        return LogitStage(**vars(super().stage(time)), scale=self.scale, log_probabilities=self.log_probabilities[time])

    def derivatives(self, slopes: Any) -> Floats:
        """Of shape (horizon, states, actions, K). `slopes` are as for `LogitSolution`, or have the period first too."""
        is_by_period = isinstance(slopes, np.ndarray) and slopes.ndim == 4
        if is_by_period and len(slopes) != self.horizon:
            raise ModelError(f"slopes has {len(slopes)} periods, but the horizon is {self.horizon}")
        by_period = []
        value_slopes = None
        for time in reversed(range(self.horizon)):
            period = self._period(time)
            operator, _ = period_operator(period, self.values[time + 1], self.scale)
            table = _with_choices(operator, self.log_probabilities[time]).table
            by_parameter = _read_slopes(self.model, operator, slopes[time] if is_by_period else slopes)
            if value_slopes is not None:
                by_parameter += [period.growth * table.discounts * table.expectations(later) for later in value_slopes]
            value_slopes = list(map(operator.by_state, by_parameter))
            by_period.append(_of_log_probabilities(operator, by_parameter, self.model.n_actions))
        return np.array(by_period[::-1])

    def _policy(self, time: int, period: Period) -> Policy:
        return Policy(period.model, self.probabilities[time])

    def _bonus(self, time: int) -> Floats:
        chances = self.probabilities[time]
        return -self.scale * (chances * np.where(chances > 0, self.log_probabilities[time], 0.0)).sum(axis=1)


def log_table(operator: LogitOperator, values: Floats, n_actions: int) -> Floats:
    logs = np.full((operator.n_states, n_actions), -np.inf)
    logs[_pairs(operator)] = operator.log_probabilities(values)
    return logs


def period_operator(period: Period, later: Floats, scale: float) -> tuple[LogitOperator, Floats]:
    """With the values to back up, from the next period's in the user's sense."""
    form = period.model
    is_dead = np.isinf(later)
    if is_dead.any():
        form, _ = without_risks(form, None, is_dead)
    return LogitOperator(form, scale), period.growth * form.sign * np.where(is_dead, 0.0, later)


def _pairs(operator: LogitOperator) -> tuple[Ints, Ints]:
    return states_of_pairs(operator.table.first), operator.table.actions


def _with_choices(operator: LogitOperator, log_probabilities: Floats) -> LogitOperator:
    operator.probabilities = np.exp(log_probabilities[_pairs(operator)])
    return operator


def _read_slopes(model: Model, operator: LogitOperator, slopes: Any) -> Floats:
    """Of the rewards to maximise, by parameter and pair."""
    states, actions = _pairs(operator)
    if is_labelled(slopes):
        raise ModelError("slopes must be an array, or a list with a table for each parameter")
    if isinstance(slopes, list | tuple) and any(map(is_labelled, slopes)):
        labels = model.state_labels, model.action_labels
        found = np.array([read_by_pair(*labels, states, actions, table, "slopes", missing=0.0) for table in slopes])
    else:
        array = as_floats(slopes, "slopes")
        if array.ndim != 3 or array.shape[:2] != (model.n_states, model.n_actions):
            wanted = f"({model.n_states}, {model.n_actions}, K) for K parameters"
            raise ModelError(f"slopes has shape {array.shape}, but must be {wanted}")
        found = array[states, actions].T.copy()
    if not np.isfinite(found).all():
        pair = np.isfinite(found).all(axis=0).argmin()
        raise ModelError(f"{model.describe(states[pair], actions[pair])}: a slope is not finite")
    return model.sign * found


def _of_log_probabilities(operator: LogitOperator, by_parameter: Floats, n_actions: int) -> Floats:
    """From the derivatives of the action values. It is 0 where an action is unavailable."""
    table = np.zeros((operator.n_states, n_actions, len(by_parameter)))
    pairs = _pairs(operator)
    for parameter, slopes in enumerate(by_parameter):
        table[(*pairs, parameter)] = (slopes - operator.by_state(slopes).repeat(operator.counts)) / operator.scale
    return table
