"""Average reward."""

from __future__ import annotations

import dataclasses
from typing import Any, Unpack

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.linalg.chain_solver import ChainSolver
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.certificates.average import NEEDS_LISTING, Gains, component_gains, uniform_gain
from fastrl.planning.certificates.discounted import ROUNDING_FAILURE
from fastrl.planning.certificates.residuals import down, up
from fastrl.planning.certificates.total import TotalJudge
from fastrl.planning.driver import (
    check_model,
    in_users_sense,
    listed_operator,
    listing_may_help,
    on_model,
    open_operator,
    proved,
)
from fastrl.planning.engine.decisiveness import Spread
from fastrl.planning.engine.loop import Search
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.graph.end_components import EndComponents, end_components
from fastrl.planning.graph.quotient import STOP, merge, unmerge
from fastrl.planning.methods import auto as strategy
from fastrl.planning.solution import AverageSolution

_ROUNDS = 1000  # of improving the bias of transient states, on which the gain does not depend


def solve_average(model: Model, *, policy: Any = None, **options: Unpack[Options]) -> AverageSolution:
    """The best long-run reward per step from each state, a policy that earns it, and that policy's bias.

    The model's discount is ignored. It may be periodic or multichain, though one that is too large
    to list must have the same gain everywhere. With `policy`, that policy is evaluated instead. Options are as
    for `solve`, and `initial` is a bias.
    """
    settings = Settings.read(options)
    check_model(model)
    if settings.initial_policy is not None:
        raise ModelError("solve_average takes no initial_policy; pass an earlier solution as initial=")
    form = model.with_discount(1)
    given = None if policy is None else Policy(form, policy)
    found = _gains(form, given, settings)
    if found.failure == NEEDS_LISTING or listing_may_help(form, settings, found.failure):
        form = form.to_sparse()
        found = _again(form, given, settings, found, 0.0)
    if shift := _constant_in_rewards(found, settings):
        found = _again(form, given, settings, found, shift)
    width, search = float((found.upper - found.lower).max()), found.search
    middle = np.where((found.lower <= 0) & (found.upper >= 0), 0.0, (found.lower + found.upper) / 2)
    gain, lower, upper = in_users_sense(model, middle, found.lower, found.upper)
    work = search.method, search.iterations, search.backups, np.array(search.trace)
    solution = AverageSolution(
        model, gain, lower, upper, found.policy, width, *work, bias=model.sign * found.bias + 0.0
    )
    return proved(solution, found.failure, settings)


def _gains(model: Model, given: Policy | None, settings: Settings) -> Gains:
    """The bounds are by state here, and the policy is in action ids."""
    if model.is_listed or settings.device != "cpu":
        operator = listed_operator(model, settings, given)
        found = _multichain(model, operator, settings)
        return found._replace(policy=operator.action_ids(found.policy))
    full = open_operator(model, settings)
    found = uniform_gain(model, given.restrict(full) if given else full, settings)
    return found._replace(
        lower=found.lower.repeat(model.n_states),
        upper=found.upper.repeat(model.n_states),
        policy=full.action_ids(found.policy),
    )


def _constant_in_rewards(found: Gains, settings: Settings) -> float:
    """Most of the gain, if that is so large that its rounding hides the differences in bias; else 0."""
    if found.failure not in ("", ROUNDING_FAILURE):
        return 0.0
    least, greatest = float(found.lower.min()), float(found.upper.max())
    deviation = Spread.of(found.search.space.sample(found.bias)).deviation
    if not Spread(least, deviation).needs_centring(found.search.operator.rounding, settings.tol):
        return 0.0
    margin = 2 * (greatest - least) + deviation  # so that the gain that is left has a size to be proved against
    return least - margin if 16 * margin < abs(least) else 0.0


def _again(model: Model, given: Policy | None, settings: Settings, earlier: Gains, shift: float) -> Gains:
    """Solve with `shift` taken off the rewards, from an earlier answer. That stands if this one is no better."""
    shifted = model.less_constant(shift)
    warm = dataclasses.replace(settings, initial=model.sign * earlier.bias, checkpoint=None)
    found = _gains(shifted, given and on_model(given, shifted), warm)
    found.search.iterations += earlier.search.iterations
    found.search.backups += earlier.search.backups
    found.search.trace = earlier.search.trace + found.search.trace
    if not shift:
        return found
    error = 2 * found.search.operator.rounding.relative * abs(shift)  # see `Model.less_constant`
    lower, upper = down(found.lower + (shift - error)), up(found.upper + (shift + error))
    if not (upper - lower <= settings.tol * np.maximum(lower, -upper)).all():
        return earlier
    return found._replace(lower=lower, upper=upper, failure="" if found.failure == ROUNDING_FAILURE else found.failure)


def _multichain(model: Model, operator: SparseOperator, settings: Settings) -> Gains:
    """Every policy ends up in end components. So find each one's gain, and then which are best to head for."""
    ends = end_components(operator.pairs, np.ones(len(operator.structure.actions), np.bool_))
    inner = dataclasses.replace(settings, tol=settings.tol / (1 if ends.number == 1 else 8))
    found = component_gains(model, operator, ends, inner, settings.start(model))
    if ends.number == 1:
        settled = ends.label == 0
        policy = np.where(settled, found.policy, operator.pairs.first[:-1])
        found = found._replace(
            lower=found.lower.repeat(len(policy)), upper=found.upper.repeat(len(policy)), policy=policy
        )
    else:
        found, settled = _choose_components(model, operator, ends, found, inner)
    if settled.all():
        return found
    return _complete_bias(operator, found, settled, improve=ends.number == 1)


def _choose_components(
    model: Model, operator: SparseOperator, ends: EndComponents, found: Gains, settings: Settings
) -> tuple[Gains, Bools]:
    """A total-reward problem, in which only stopping in a component pays: once with each bound on the gains."""
    unpaid = operator.pairs._replace(rewards=np.zeros(len(operator.structure.actions)))
    moves, failure, start = (
        operator.variant(operator.structure, unpaid.rewards),
        found.failure,
        None,
    )
    options, bounds = Settings(tol=settings.tol, time_limit=settings.time_limit), []
    for gains in found.upper, found.lower:
        merged = merge(moves, ends, gains, np.zeros(operator.n_states, np.bool_))
        search = Search(model, merged.operator, options, start, "")
        search.judge = TotalJudge(search)
        outcome = search.run(strategy.steps(search))
        failure, start = failure or outcome.failure, outcome.bounds.values
        found.search.backups += search.backups
        bounds.append(outcome.bounds)
    exits = merged.origin[search.policy]
    # A gain is a mean of the components' gains, whether or not the proof above closed.
    lower, upper = np.maximum(bounds[1].lower, found.lower.min()), np.minimum(bounds[0].upper, found.upper.max())
    policy, settled = unmerge(operator, ends, exits, found.policy), (exits == STOP)[merged.node]
    return found._replace(lower=lower[merged.node], upper=upper[merged.node], policy=policy, failure=failure), settled


def _complete_bias(operator: SparseOperator, found: Gains, settled: Bools, improve: bool) -> Gains:
    """Extend the bias to the states that the policy leaves. With one gain for all, they take the best action."""
    gain, scratch = (found.lower + found.upper) / 2, np.empty(operator.n_states)
    bias: Floats = np.where(settled, found.bias, 0.0)
    policy: Ints = found.policy.astype(np.uint32)
    for _ in range(_ROUNDS):
        rows, rewards = operator.policy_rows(policy)
        held = rows._replace(weights=rows.weights * np.repeat(~settled, np.diff(rows.starts)))
        ChainSolver(held, 1.0, found.search.expired).solve(rewards - gain, bias, 0.0)
        better = policy.copy()
        operator.full_backup(bias, scratch, better)
        gaining = ~settled & (scratch - gain - bias > 1e-12 * (np.abs(bias) + np.abs(gain)))
        if not improve or not gaining.any() or found.search.expired():
            break
        policy = np.where(gaining, better, policy)
    return found._replace(bias=bias, policy=policy)
