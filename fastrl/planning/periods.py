"""The model, the discount and perhaps the policy of each period of a finite horizon."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, as_floats, real_number, whole_number
from fastrl.core.errors import ModelError
from fastrl.models.labels.input_forms import is_labelled, is_series
from fastrl.models.labels.labels import Grid, Labels
from fastrl.models.model import Model
from fastrl.models.policy import Policy

Stages = Model | Sequence[Model] | Callable[[int], Model]


class Period(NamedTuple):
    """The future is discounted by `growth`, and then as the model says."""

    model: Model
    growth: float
    policy: Policy | None


@dataclass(frozen=True, eq=False)
class Periods:
    """It asks for one model at a time, and keeps none but the first and the latest."""

    stages: Stages
    horizon: int
    first: Model  # whose labels and sense all must have
    discounts: Floats | None  # by period, in place of the models' own
    policies: Sequence[Any] | None  # by period
    latest: dict[str, Any]
    offset: int = 0  # of period 0, in all of the above

    @staticmethod
    def read(stages: Stages, horizon: int | None, discount: Any, policy: Any) -> Periods:
        if isinstance(stages, Sequence):
            stages = tuple(stages)
            horizon = len(stages) if horizon is None else horizon
            if len(stages) != whole_number(horizon, "horizon", 0) or not stages:
                raise ModelError(f"there are {len(stages):,} models for {horizon:,} periods; give one for each")
        elif not (isinstance(stages, Model) or callable(stages)):
            wanted = "a model such as fastrl.SparseMDP, a list of models or a function of the period"
            raise TypeError(f"expected {wanted}, not {type(stages).__name__}")
        horizon = whole_number(horizon, "horizon", 0)
        first = _model_at(stages, 0)
        return Periods(stages, horizon, first, _discounts(discount, horizon), _policies(policy, horizon, first), {})

    @property
    def is_plain(self) -> bool:
        """Whether the first model says it all."""
        return isinstance(self.stages, Model) and self.discounts is None and self.policies is None

    def last(self, count: int) -> Periods:
        return replace(self, horizon=count, offset=self.offset + self.horizon - count)

    def at(self, time: int) -> Period:
        """The same object as before, if the period is like the one that was last asked for."""
        time += self.offset
        model = _model_at(self.stages, time) if time else self.first
        discount = None if self.discounts is None else float(self.discounts[time])
        policy = None if self.policies is None else self.policies[time]
        latest = self.latest
        if not (latest and model is latest["model"] and discount == latest["discount"] and policy is latest["policy"]):
            _require_alike(model, self.first, time)
            latest.update(model=model, discount=discount, policy=policy, period=_period(model, discount, policy, time))
        period: Period = latest["period"]
        return period


def _model_at(stages: Stages, time: int) -> Model:
    model = stages if isinstance(stages, Model) else stages[time] if isinstance(stages, Sequence) else stages(time)
    if not isinstance(model, Model):
        raise ModelError(f"period {time} is a {type(model).__name__}, but must be a model such as fastrl.SparseMDP")
    if model.tick:
        advice = "build a model for a step of fixed length, with scipy.linalg.expm"
        raise ModelError(f"a finite horizon counts decisions, and a model that is given by rates has none; {advice}")
    return model


def _period(model: Model, discount: float | None, policy: Any, time: int) -> Period:
    growth = 1.0
    if discount is not None:
        if model.pair_discounts is not None:
            raise ModelError("this model has a discount by pair, which discount= would replace; multiply them yourself")
        growth = max(discount, 1.0)
        model = model.with_discount(min(discount, 1.0))
    try:
        if discount is None:
            model.refuse_undiscounted_durations()
        return Period(model, growth, None if policy is None else Policy(model, policy))
    except ModelError as error:
        raise ModelError(f"period {time}: {error}") from None


def _require_alike(model: Model, first: Model, time: int) -> None:
    agreements = {
        "states": _are_same(model.state_labels, first.state_labels),
        "actions": _are_same(model.action_labels, first.action_labels),
        "sense (minimize=)": model.minimize == first.minimize,
    }
    for name, agrees in agreements.items():
        if not agrees:
            advice = "list the same states and actions in every period, in one order, and mark actions unavailable"
            raise ModelError(f"period {time} differs from period 0 in its {name}; {advice}")


def _are_same(one: Labels, other: Labels) -> bool:
    if one is other:
        return True
    if isinstance(one, Grid) and isinstance(other, Grid):
        return one.shape == other.shape and one.axes == other.axes and np.array_equal(one.cells, other.cells)  # type: ignore[arg-type]
    if isinstance(one, Grid) or isinstance(other, Grid) or one.are_ids != other.are_ids:
        return list(one) == list(other)
    return one.size == other.size and one.names == other.names


def _discounts(given: Any, horizon: int) -> Floats | None:
    if given is None:
        return None
    if callable(given):
        given = [given(time) for time in range(horizon)]
    elif is_labelled(given):
        periods = given.index if is_series(given) else given
        if set(periods) != set(range(horizon)):
            raise ModelError(f"discount must name the periods 0 to {horizon - 1}; for other labels, pass its values")
        given = [given[time] for time in range(horizon)]
    discounts = as_floats(given, "discount")
    if discounts.shape not in ((), (horizon,)):
        raise ModelError(
            f"discount has shape {discounts.shape}, but must be one number, or one for each of {horizon} periods"
        )
    for extreme in discounts.min(initial=0.0), discounts.max(initial=0.0):
        real_number(extreme, "discount", 0)
    return np.broadcast_to(discounts.copy(), horizon)


def _policies(given: Any, horizon: int, model: Model) -> Sequence[Any] | None:
    """One policy for all periods, or one for each: in a list, as the rows of an array, or as an earlier plan."""
    if given is None:
        return None
    if hasattr(given, "horizon"):
        if len(given.policy) != horizon:
            raise ModelError(f"the plan that is given as the policy has {len(given.policy)} periods, not {horizon}")
        return [given.stage(time) for time in range(horizon)]
    if not isinstance(given, list | tuple | np.ndarray) or len(given) == 0:
        return [given] * horizon
    first = given[0]
    is_policy = np.shape(first)[:1] == (model.n_states,) or np.shape(first) == getattr(model, "shape", None)
    is_by_period = len(given) == horizon and (is_policy or is_labelled(first) or hasattr(first, "policy"))
    if is_by_period and horizon == model.n_states == model.n_actions and np.ndim(first) == 1:
        is_by_period = _holds_ids(np.asarray(given))
    if is_by_period:
        return [np.array(policy) if isinstance(policy, np.ndarray) else policy for policy in given]
    return [np.array(given) if isinstance(given, np.ndarray) else given] * horizon


def _holds_ids(table: Any) -> bool:
    """For a square table, which could be actions by period and state, or probabilities by state and action."""
    if table.dtype.kind not in "biuf" or not np.allclose(table.sum(axis=1), 1):
        return True
    if table.dtype.kind in "iu" and len(table) > 1:
        advice = "give probabilities as floats, or the periods' policies as mappings"
        raise ModelError(f"the policy could be actions by period, or probabilities by state; {advice}")
    return False
