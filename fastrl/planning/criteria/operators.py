"""Opening a model's operator on the device that the user chose, and listing its transitions where that is needed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from fastrl.core.devices import back_end
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team, using_threads
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator, ExplicitOperator
from fastrl.models.policy import Policy
from fastrl.planning.engine.bounds import ROUNDING_FAILURE
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.options import Options, Settings

_LARGEST_LISTING = 2**29  # bytes that a solver may take unasked


@contextlib.contextmanager
def solving(model: Model, options: Options, method: str) -> Iterator[Budget]:
    """Check a solver's arguments, and open its budget. `threads=` applies to everything inside."""
    settings = Settings.read(options)
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as fastrl.SparseMDP, not {type(model).__name__}")
    with contextlib.ExitStack() as stack:
        if settings.device != "cpu":  # a back end watches over the whole solve
            settings = stack.enter_context(back_end(settings.device).solving(method, settings))
        stack.enter_context(using_threads(settings.threads))
        yield Budget(model, settings, method)


def open_operator(model: Model, settings: Settings, policy: Policy | None = None) -> BellmanOperator:
    """With `policy`, the choice of action is taken away."""
    if settings.device == "cpu":
        operator = model.operator(Team())
    else:
        operator = back_end(settings.device).open_operator(model, Team())
        if policy:
            operator.space.require_same("the policy", policy.states, policy.actions, policy.weights)
    return policy.restrict(model, operator) if policy else operator


def open_for_graph_analysis(model: Model, settings: Settings, policy: Policy | None) -> ExplicitOperator:
    """The undiscounted operator, with its transitions listed."""
    if settings.device != "cpu":
        raise ModelError(f"total and average reward need graph analysis, which device={settings.device!r} lacks")
    listed = policy.listed(model) if policy else model.to_sparse()
    operator = open_operator(listed.undiscounted(), settings, policy).explicit
    assert operator is not None
    return operator


def listed_for(method: str, model: Model, settings: Settings) -> Model:
    """The form for a method that updates one state at a time."""
    if settings.device != "cpu":
        raise ModelError(f"{method} updates one state at a time, so it cannot run with device={settings.device!r}")
    if not (model.is_listed or can_list(model)):
        advice = "use solve or modified_policy_iteration, or pass model.to_sparse()"
        raise ModelError(f"{method} needs the transitions listed, and this model is large; {advice}")
    return model.to_sparse()


def can_list(model: Model) -> bool:
    """Whether a solver may list this model's transitions unasked."""
    return model.expanded_bytes() <= _LARGEST_LISTING


def listing_may_help(model: Model, settings: Settings, failure: str) -> bool:
    """With its transitions listed, each pair answers only for its own rounding."""
    return failure == ROUNDING_FAILURE and settings.device == "cpu" and not model.is_listed and can_list(model)
