"""The operator of one period of a finite horizon."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.space import Space
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual
from fastrl.models.policy import Policy
from fastrl.planning.criteria.operators import open_operator
from fastrl.planning.engine.options import Settings
from fastrl.planning.engine.payments import PaidOperator
from fastrl.planning.periods import Period

# Another backup than the maximum, from any form of a period's model. It heeds a discount by pair itself.
Criterion = Callable[[Model], BellmanOperator]


class Opened(NamedTuple):
    operator: BellmanOperator
    is_dead: Bools | None  # the states that cannot avoid a forbidden ending, if there are any


def open_period(
    period: Period, settings: Settings, criterion: Criterion | None, dies_next: Bools | None = None
) -> Opened:
    """The values of dead states mean nothing, and never reach the others."""
    form, growth, policy = period
    operator: BellmanOperator | None = None
    is_dead = None
    if dies_next is not None:
        if settings.device != "cpu":
            raise ModelError(f"device={settings.device!r} takes no infinite terminal values")
        unlisted = None if policy or criterion else form.operator(Team()).avoiding(dies_next)
        if unlisted:
            operator, is_dead = unlisted
        else:
            form, is_dead = without_risks(form, policy, dies_next)
    if operator is None:
        operator = criterion(form) if criterion else _plain_operator(form, settings, policy)
    if growth != 1:
        operator = PaidOperator(operator, operator.space.zeros(), growth)
    return Opened(operator, is_dead if is_dead is not None and is_dead.any() else None)


def without_risks(form: Model, policy: Policy | None, dies_next: Bools) -> tuple[ExplicitModel, Bools]:
    """The listed form with no pair that may lead to those states, except in the dead states, which it also returns."""
    listed = policy.listed(form) if policy else form.to_sparse()
    operator = listed.operator(Team())
    is_risky = operator.expectations(1.0 * dies_next) > 0
    if policy:
        return listed, policy.average(1.0 * is_risky[operator.find(policy.states, policy.actions)]) > 0
    states = listed.structure.pairs.states
    is_dead = np.bincount(states[~is_risky], minlength=form.n_states) == 0
    return listed.only(~is_risky | is_dead[states]), is_dead


def _plain_operator(form: Model, settings: Settings, policy: Policy | None) -> BellmanOperator:
    if form.pair_discounts is None:
        return open_operator(form, settings, policy)
    if settings.device != "cpu":
        raise ModelError(f"device={settings.device!r} takes no discount by pair over a finite horizon")
    longer = form.to_sparse().with_ending()
    return _WithoutEnding(open_operator(longer, settings, policy and policy.with_ending(longer)))


class _WithoutEnding(BellmanOperator):
    """The operator of a model `with_ending`, on the other states."""

    def __init__(self, base: BellmanOperator) -> None:
        self.n_states = base.n_states - 1
        self.discount = 1.0
        self.rounding = base.rounding
        self.space = Space(self.n_states)
        self.team = base.team
        self.work = base.work
        self.policy_work = base.policy_work
        self._base = base
        self._out = np.empty(base.n_states)

    def first_policy(self) -> Ints:
        return self._base.first_policy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        residual = self._base.greedy_backup(np.append(values, 0.0), self._out, policy)
        out[:] = self._out[:-1]
        return residual

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        base_backup = self._base.policy_operator(policy)

        def backup(values: Floats, out: Floats) -> Residual:
            residual = base_backup(np.append(values, 0.0), self._out)
            out[:] = self._out[:-1]
            return residual

        return backup

    def action_ids(self, policy: Ints) -> Ints:
        return self._base.action_ids(policy)[:-1]

    def write_action_ids(self, policy: Ints, ids: Ints) -> None:
        ids[:] = self.action_ids(policy)
