"""Whether a solution that was read from a file can be one that a solver returned for its model.

These are necessary conditions, not a new proof. The true values v lie between the bounds, so do
those of the policy, and the Bellman operator T is monotone. From v = Tv it follows that

    T lower  ≤  upper        lower  ≤  T_policy upper

An edit that matters nearly always breaks one of these.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, real_number
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.rows import ROW_SUM_SLACK
from fastrl.models.saved_state import expect
from fastrl.planning.constrained.solution import ConstrainedSolution
from fastrl.planning.criteria.logit_solution import FiniteLogitSolution, LogitSolution
from fastrl.planning.finite_solution import FiniteSolution, Stage
from fastrl.planning.solution import AverageSolution, Solution

_SLACK = 1e-11  # relative; far above any rounding, so that no solver's own answer is refused
_MOST_WORK = 5e8  # in rough nanoseconds of backups, so that loading stays quick
_WORK_PER_STAGE = 2e5  # the interpreter's share of checking one stage
_MOST_UNLISTED_STATES = 10**6  # beyond this, a structured model's operator takes much memory


class _Bounds(NamedTuple):
    """As float64, on values to maximise."""

    lower: Floats
    upper: Floats

    @staticmethod
    def of(model: Model, lower: Floats, upper: Floats) -> _Bounds:
        lower = lower.astype(np.float64)
        upper = upper.astype(np.float64)
        return _Bounds(-upper, -lower) if model.minimize else _Bounds(lower, upper)


def check_solution(solution: Solution | FiniteSolution | ConstrainedSolution, has_dynamics: bool) -> None:
    """Raise `ModelError` at the first thing that no solver would have returned."""
    if isinstance(solution, ConstrainedSolution):
        _check_constrained(solution, has_dynamics)
        return
    _check_form(solution)
    if isinstance(solution, LogitSolution | FiniteLogitSolution):
        real_number(solution.scale, "scale", 0, above=True)
        _check_probabilities(solution)
    _check_bounds(solution)
    _check_actions(solution, has_dynamics)
    model = solution.model
    has_equal_steps = model.pair_discounts is None and model.durations is None and model.tick is None
    if not (solution.is_plain_optimum and has_equal_steps):
        return
    if not has_dynamics or (not model.is_listed and model.n_states > _MOST_UNLISTED_STATES):
        return
    if isinstance(solution, FiniteSolution):
        _check_stages(solution)
    elif isinstance(solution, AverageSolution):
        _check_gain(solution)
    elif not isinstance(solution, Stage):  # a stage follows from the next, which is not saved
        _check_fixed_point(solution)


def _check_constrained(solution: ConstrainedSolution, has_dynamics: bool) -> None:
    expect(solution.values.shape == solution.policy.shape == (solution.model.n_states,), "the values")
    expect(solution.budgets.shape == solution.spent.shape == solution.prices.shape, "the budgets")
    expect(solution.lower <= solution.upper and solution.policy.dtype.kind in "iu", "the bounds")
    _check_actions(solution, has_dynamics)
    _check_probabilities(solution)


def _check_probabilities(solution: LogitSolution | FiniteLogitSolution | ConstrainedSolution) -> None:
    table = solution.probabilities
    expect(table.shape == (*solution.policy.shape, solution.model.n_actions), "the probabilities")
    is_sound = (table >= 0).all(axis=-1) & (np.abs(table.sum(axis=-1) - 1) <= ROW_SUM_SLACK)
    _refuse(solution.model, ~is_sound, "the probabilities of the actions do not add up to 1")


def _check_form(solution: Solution | FiniteSolution) -> None:
    size = solution.model.n_states
    shape: tuple[int, ...] = (size,)
    policy_shape = shape
    if isinstance(solution, FiniteSolution):
        keeps_only_first = solution.values.shape[:1] == (1,)
        rows = 1 if keeps_only_first else solution.horizon + 1
        shape = (rows, size)
        policy_shape = (min(rows, solution.horizon), size)
    names = ["values", "lower", "upper"]
    if isinstance(solution, AverageSolution):
        names.append("bias")
    for name in names:
        array = getattr(solution, name)
        if array.shape != shape or array.dtype.kind != "f":
            found = f"{array.dtype} of shape {array.shape}"
            raise ModelError(f"{name} must be real numbers of shape {shape}, not {found}")
    if solution.policy.shape != policy_shape or solution.policy.dtype.kind not in "iu":
        raise ModelError(f"the policy must be action ids of shape {policy_shape}")
    if not isinstance(solution.method, str):
        raise ModelError(f"the method must be a name, not {solution.method!r}")
    real_number(solution.iterations, "iterations", 0)
    real_number(solution.backups, "backups", 0)


def _check_bounds(solution: Solution | FiniteSolution) -> None:
    model = solution.model
    lower, values, upper = np.atleast_2d(solution.lower, solution.values, solution.upper)
    _refuse(model, ~((lower <= values) & (values <= upper)), "the value is not between its bounds")
    # Over a finite horizon, the error bound is that of the first row.
    are_apart = lower[0] < upper[0]  # a value that is known to be infinite has no error
    widths = np.subtract(upper[0], lower[0], out=np.zeros(model.n_states), where=are_apart)
    allowed = solution.error_bound + _SLACK * _magnitude(lower[0], upper[0])
    _refuse(model, ~(widths <= allowed), f"the bounds are further apart than {solution.error_bound:.3g}")


def _check_actions(solution: Solution | FiniteSolution | ConstrainedSolution, has_dynamics: bool) -> None:
    model = solution.model
    policy = solution.policy
    _refuse(model, (policy < 0) | (policy >= model.n_actions), "the policy's action is out of range")
    if has_dynamics and policy.size:
        states = np.broadcast_to(np.arange(model.n_states), policy.shape)
        offered = model.offers(states.ravel(), policy.ravel().astype(np.int64))
        _refuse(model, ~offered, "the policy's action is not available")


def _check_fixed_point(solution: Solution) -> None:
    model = solution.model
    operator = model.operator(Team())
    if model.is_listed or operator.work <= _MOST_WORK:
        bounds = _Bounds.of(model, solution.lower, solution.upper)
        # An evaluated policy need not be optimal, and of one that mixes actions only the likeliest is kept.
        policy = None if solution.method.endswith("evaluation") else solution.policy
        _check_backup(model, operator, bounds, bounds, policy)


def _check_stages(solution: FiniteSolution) -> None:
    model = solution.model
    operator = model.operator(Team())
    affordable = int(_MOST_WORK / (operator.work + _WORK_PER_STAGE))
    for time in range(min(len(solution.values) - 1, affordable)):
        if np.isinf(solution.values[time + 1]).any():  # a forbidden ending takes actions away
            continue
        now = _Bounds.of(model, solution.lower[time], solution.upper[time])
        later = _Bounds.of(model, solution.lower[time + 1], solution.upper[time + 1])
        _check_backup(model, operator, now, later, solution.policy[time])


def _check_gain(solution: AverageSolution) -> None:
    """Whatever the bias h, no policy gains more than the largest entry of Th - h."""
    model = solution.model
    if not model.is_listed or not np.isfinite(solution.bias).all():
        return
    operator = model.undiscounted().operator(Team())
    bias = model.sign * solution.bias.astype(np.float64)
    lower = _Bounds.of(model, solution.lower, solution.upper).lower
    most = (_greedy_backup(operator, bias) - bias).max() + _slack(operator, bias, lower)
    _refuse(model, lower > most, "the gain is better than the model allows")


def _check_backup(model: Model, operator: BellmanOperator, now: _Bounds, later: _Bounds, policy: Ints | None) -> None:
    """`now` must agree with one step from `later`. With no `policy`, the values need not be optimal."""
    slack = _slack(operator, *now, *later)
    if (later.upper < np.inf).all():
        upper = _loosened(later.upper)
        most = _greedy_backup(operator, upper) if policy is None else _policy_backup(operator, policy, upper)
        _refuse(model, now.lower > most + slack, "the value is better than the policy earns in this model")
    if policy is not None and (later.lower > -np.inf).all():
        least = _greedy_backup(operator, _loosened(later.lower))
        _refuse(model, now.upper < least - slack, "the value is worse than the best action earns in this model")


def _loosened(bound: Floats) -> Floats:
    """With 0 for an upper bound of -inf, or a lower bound of +inf. It is still a bound, and finite."""
    return np.where(np.isinf(bound), 0.0, bound)


def _greedy_backup(operator: BellmanOperator, values: Floats) -> Floats:
    out = np.empty(len(values))
    operator.greedy_backup(values, out, operator.first_policy())
    return out


def _policy_backup(operator: BellmanOperator, policy: Ints, values: Floats) -> Floats:
    out = np.empty(len(values))
    backup = operator.policy_operator(operator.encode(policy.astype(np.int64)))
    backup(values, out)
    return out


def _slack(operator: BellmanOperator, *arrays: Floats) -> float:
    magnitude = _magnitude(*arrays)
    return _SLACK * magnitude + 4 * operator.rounding.allowance(magnitude)


def _magnitude(*arrays: Floats) -> float:
    return max(float(np.abs(array).max(initial=0.0, where=np.isfinite(array))) for array in arrays)


def _refuse(model: Model, faulty: Bools, fault: str) -> None:
    """`faulty` is by state, or by time and state."""
    if faulty.any():
        state = int(faulty.argmax()) % model.n_states
        raise ModelError(f"{model.describe(state)}: {fault}")
