"""Average reward."""

from __future__ import annotations

import dataclasses
from typing import Any, Unpack

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.policies import Policy
from fastrl.models.protocol import Model
from fastrl.models.sparse_bellman import SparseBellman
from fastrl.planning import strategy
from fastrl.planning.chain_solver import ChainSolver
from fastrl.planning.driver import check_model, in_users_sense, listed_bellman, open_bellman, proved
from fastrl.planning.end_components import EndComponents, end_components
from fastrl.planning.gains import Gains, component_gains, uniform_gain
from fastrl.planning.options import Options, Settings
from fastrl.planning.quotient import STOP, merge, unmerge
from fastrl.planning.search import Search
from fastrl.planning.solution import AverageSolution
from fastrl.planning.total_bounds import TotalJudge

_ROUNDS = 1000  # of improving the bias of transient states, on which the gain does not depend


def solve_average(model: Model, *, policy: Any = None, **options: Unpack[Options]) -> AverageSolution:
    """The best long-run reward per step from each state, a policy that earns it, and that policy's bias.

    The model's discount is ignored. A sparse model may be periodic or multichain. Any other must
    have the same gain everywhere. With `policy`, that policy is evaluated instead. Options are as
    for `solve`, and `initial` is a bias.
    """
    settings = Settings.read(options)
    check_model(model)
    if settings.initial_policy is not None:
        raise ModelError("solve_average takes no initial_policy; pass an earlier solution as initial=")
    given = None if policy is None else Policy(model, policy)
    if model.is_listed or settings.device != "cpu":
        bellman = listed_bellman(model, settings, given)
        found = _multichain(model, bellman, settings)
        actions = bellman.action_ids(found.policy)
    else:
        full = open_bellman(model.with_discount(1), settings)
        found = uniform_gain(model, given.restrict(full) if given else full, settings)
        found = found._replace(lower=found.lower.repeat(model.n_states), upper=found.upper.repeat(model.n_states))
        actions = full.action_ids(found.policy)
    width, search = float((found.upper - found.lower).max()), found.search
    middle = np.where((found.lower <= 0) & (found.upper >= 0), 0.0, (found.lower + found.upper) / 2)
    gain, lower, upper = in_users_sense(model, middle, found.lower, found.upper)
    work = search.method, search.iterations, search.backups, np.array(search.trace)
    solution = AverageSolution(model, gain, lower, upper, actions, width, *work, bias=model.sign * found.bias + 0.0)
    return proved(solution, found.failure, settings)


def _multichain(model: Model, bellman: SparseBellman, settings: Settings) -> Gains:
    """Every policy ends up in end components. So find each one's gain, and then which are best to head for."""
    ends = end_components(bellman.pairs, np.ones(len(bellman.actions), np.bool_))
    inner = dataclasses.replace(settings, tol=settings.tol / (1 if ends.number == 1 else 8))
    found = component_gains(model, bellman, ends, inner, settings.start(model))
    if ends.number == 1:
        settled = ends.label == 0
        policy = np.where(settled, found.policy, bellman.pairs.first[:-1])
        found = found._replace(
            lower=found.lower.repeat(len(policy)), upper=found.upper.repeat(len(policy)), policy=policy
        )
    else:
        found, settled = _choose_components(model, bellman, ends, found, inner)
    if settled.all():
        return found
    return _complete_bias(bellman, found, settled, improve=ends.number == 1)


def _choose_components(
    model: Model, bellman: SparseBellman, ends: EndComponents, found: Gains, settings: Settings
) -> tuple[Gains, Bools]:
    """A total-reward problem, in which only stopping in a component pays: once with each bound on the gains."""
    unpaid = bellman.pairs._replace(rewards=np.zeros(len(bellman.actions)))
    moves, failure, start = (
        SparseBellman(unpaid, bellman.actions, bellman.facts, 1.0, bellman.team),
        found.failure,
        None,
    )
    options, bounds = Settings(tol=settings.tol, time_limit=settings.time_limit), []
    for gains in found.upper, found.lower:
        merged = merge(moves, ends, gains, np.zeros(bellman.n_states, np.bool_))
        search = Search(model, merged.bellman, options, start, "")
        search.judge = TotalJudge(search)
        outcome = search.run(strategy.steps(search))
        failure, start = failure or outcome.failure, outcome.bounds.values
        found.search.backups += search.backups
        bounds.append(outcome.bounds)
    exits = merged.origin[search.policy]
    # A gain is a mean of the components' gains, whether or not the proof above closed.
    lower, upper = np.maximum(bounds[1].lower, found.lower.min()), np.minimum(bounds[0].upper, found.upper.max())
    policy, settled = unmerge(bellman, ends, exits, found.policy), (exits == STOP)[merged.node]
    return found._replace(lower=lower[merged.node], upper=upper[merged.node], policy=policy, failure=failure), settled


def _complete_bias(bellman: SparseBellman, found: Gains, settled: Bools, improve: bool) -> Gains:
    """Extend the bias to the states that the policy leaves. With one gain for all, they take the best action."""
    gain, scratch = (found.lower + found.upper) / 2, np.empty(bellman.n_states)
    bias: Floats = np.where(settled, found.bias, 0.0)
    policy: Ints = found.policy.astype(np.uint32)
    for _ in range(_ROUNDS):
        rows, rewards = bellman.packed(policy)
        held = rows._replace(weights=rows.weights * np.repeat(~settled, np.diff(rows.starts)))
        ChainSolver(held, 1.0, found.search.expired).solve(rewards - gain, bias, 0.0)
        better = policy.copy()
        bellman.improve_fully(bias, scratch, better)
        gaining = ~settled & (scratch - gain - bias > 1e-9 * (np.abs(bias) + np.abs(gain)))
        if not improve or not gaining.any() or found.search.expired():
            break
        policy = np.where(gaining, better, policy)
    return found._replace(bias=bias, policy=policy)
