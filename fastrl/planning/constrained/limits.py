"""Reading the costs and their budgets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.input_forms import is_series
from fastrl.models.model import ExplicitModel


class Limits(NamedTuple):
    names: list[str]  # for messages
    costs: Floats  # by budget and pair
    amounts: Floats  # by budget


def read_limits(form: ExplicitModel, costs: Any, budgets: Any) -> Limits:
    are_named = isinstance(budgets, Mapping) or is_series(budgets)
    if not are_named and isinstance(costs, Mapping) and (np.ndim(budgets) or _has_only_names(form, costs)):
        raise ModelError(f"the costs are named {list(costs)}, so budgets must be a mapping with those names")
    if are_named:
        keys = list(budgets.keys())
        if not isinstance(costs, Mapping) or set(costs) != set(keys):
            raise ModelError(f"the budgets are named {keys}, so costs must be a mapping with just those names")
        names = [f"budget {key!r}" for key in keys]
        costs = [costs[key] for key in keys]
        budgets = [budgets[key] for key in keys]
    elif np.ndim(budgets) == 0:
        is_listed = isinstance(costs, list | tuple) and len(costs) == 1 and form.n_states > 1
        names = ["the budget"]
        costs = costs if is_listed else [costs]
        budgets = [budgets]
    else:
        names = [f"budget {place}" for place in range(len(budgets))]

    amounts = as_floats(budgets, "budgets").copy()
    if not isinstance(costs, list | tuple | np.ndarray) or amounts.shape != (len(costs),) or len(costs) == 0:
        raise ModelError(f"costs must list one table for each of the {len(names)} budgets, and there must be some")
    if not (amounts > -np.inf).all():
        raise ModelError(f"each budget must be a number, but they are {amounts.tolist()}")
    tables = np.array([form.by_pair(cost, f"the cost of {name}") for name, cost in zip(names, costs, strict=True)])
    for name, is_finite in zip(names, np.isfinite(tables), strict=True):
        if not is_finite.all():
            where = form.describe_pair(int(is_finite.argmin()))
            raise ModelError(f"{where}: the cost of {name} is not finite; forbid an action by its reward")
    return Limits(names, (form.tick or 1.0) * tables, amounts)


def _has_only_names(form: ExplicitModel, costs: Mapping[Any, Any]) -> bool:
    """One table of costs may be a mapping too, by state."""
    return all(isinstance(key, str) and form.state_labels.find(key) is None for key in costs)


def beyond_reach(limits: Limits, least: Floats, prices: Floats, shortfall: float) -> ModelError:
    """`least` is what each could be alone. At these prices, every policy overspends by at least `shortfall`."""
    is_too_small = least > limits.amounts
    parts = []
    for name, amount, low, price, is_alone in zip(
        limits.names, limits.amounts, least, prices, is_too_small, strict=True
    ):
        if is_alone:
            parts.append(f"{name} is {amount:.8g}, but the least that can be spent is {low:.8g}")
        elif price > 0 and not is_too_small.any():
            needed = f"at least {amount + shortfall / price:.8g} beside the others"
            parts.append(f"{name} is {amount:.8g}, and needs {low:.8g} alone, but {needed}")
    return ModelError(f"no policy keeps within the budgets: {'; '.join(parts)}")
