"""A given policy: checking it, and its Bellman operator as that of a model with one action."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints, as_floats, as_integers, offsets
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, take_rows
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator, ExplicitOperator, PolicyOperator, Residual
from fastrl.models.policy_labels import Choices, policy_array
from fastrl.models.reward_sums import RewardErrors, expected_rewards
from fastrl.models.rows import checked_rows, is_sparse, read_matrix, row_fault
from fastrl.models.structure import RowFacts, Structure


class Policy:
    """A checked policy: the pairs that it takes with positive probability, sorted by state."""

    def __init__(self, model: Model, given: Any) -> None:
        self.model = model
        choices = Choices(model)
        given = policy_array(model, given, choices)
        given = given if is_sparse(given) else as_floats(given, "the policy")
        if given.shape == (model.n_states,):
            self._read_ids(as_integers(given, "the policy"))
        elif given.shape == (model.n_states, model.n_actions):
            self._read_probabilities(given if is_sparse(given) else _filled(given, choices))
        else:
            wanted = f"({model.n_states},) for action ids or {model.n_states, model.n_actions} for probabilities"
            raise ModelError(f"the policy has shape {given.shape}, but must be {wanted}")
        offered = model.offers(self.states, self.actions)
        if not offered.all():
            where = model.place(self.states[offered.argmin()], self.actions[offered.argmin()])
            raise ModelError(f"{where}: the policy takes this action, but it is not available")

    def _read_ids(self, actions: Ints) -> None:
        outside = (actions < 0) | (actions >= self.model.n_actions)
        if outside.any():
            state = int(outside.argmax())
            advice = f"an array holds ids, 0 to {self.model.n_actions - 1}; for labels give a mapping or a function"
            raise ModelError(f"{self.model.place(state)}: the policy's action {actions[state]} is no id; {advice}")
        self.states = np.arange(self.model.n_states)
        self.actions = actions
        self.weights = self._stated_weights = np.ones(self.model.n_states)

    def _read_probabilities(self, given: Any) -> None:
        view, width = read_matrix(given, "the policy")

        def place(state: int) -> str:
            return f"the policy in {self.model.place(state)}"

        def explain(state: int) -> str:
            """The columns are actions here, and the usual causes do not apply."""
            return row_fault(view, state, self.model.action_labels).partition(";")[0].replace("successor", "action")

        rows, _ = checked_rows(view, ALL, width, False, place, Team(), explain)
        taken = rows.weights > 0
        self.states = np.repeat(np.arange(self.model.n_states), np.diff(rows.starts))[taken]
        self.actions, self.weights = rows.columns[taken].astype(np.int64), rows.weights[taken]
        self._stated_weights = view.weights[: len(taken)][taken]  # before rescaling rounded them

    @property
    def is_deterministic(self) -> bool:
        return len(self.states) == self.model.n_states

    def likeliest(self) -> Ints:
        """Each state's most probable action."""
        if self.is_deterministic:
            return self.actions
        order = np.lexsort((-self.weights, self.states))
        return self.actions[order[np.searchsorted(self.states, np.arange(self.model.n_states))]]

    def restrict(self, full: BellmanOperator) -> BellmanOperator:
        """The model's operator with the choice of action taken away."""
        return self.restrict_explicit(full.explicit) if full.explicit else OnePolicy(self, full)

    def restrict_explicit(self, full: ExplicitOperator) -> ExplicitOperator:
        """Each state's rows side by side, weighted: repeated successors add up."""
        pairs = full.find(self.states, self.actions)
        rows, rewards = take_rows(full.pairs.rows, full.pairs.rows_of(pairs), full.team), full.pairs.rewards[pairs]
        facts = full.structure.facts
        errors = full.reward_errors.take(pairs)
        if not self.is_deterministic:
            rows.weights[:] *= np.repeat(self.weights, np.diff(rows.starts))
            counts = np.bincount(self.states)
            rows = rows._replace(starts=rows.starts[offsets(counts)])
            facts = RowFacts(int(np.diff(rows.starts).max()) + 2 * int(counts.max()), False)
            rewards, mixing_errors, _ = expected_rewards(offsets(counts), self._stated_weights, rewards)
            errors = self.average(errors) * (1 + facts.longest * UNIT) + mixing_errors
        chain = Structure(np.arange(full.n_states + 1, dtype=np.uint32), self.likeliest(), ALL, rows, facts)
        return full.variant(chain, rewards, RewardErrors.of(rewards, errors))

    def average(self, by_pair: Floats) -> Floats:
        return np.bincount(self.states, self.weights * by_pair)

    def cancellation(self, by_pair: Floats) -> float:
        """The rounding error of `average` that is not small beside its result."""
        cancelled = np.minimum(self.average(np.maximum(by_pair, 0)), self.average(np.maximum(-by_pair, 0)))
        return 4 * (int(np.bincount(self.states).max()) + 2) * UNIT * float(cancelled.max())


def _filled(given: Floats, choices: Choices) -> Floats:
    """A row may be left all zero where every action does the same, as in an ending state."""
    blank = ~given.any(axis=1)
    if not blank.any():
        return given
    free = blank & choices.alike
    filled = given.copy()
    filled[free, choices.any_action[free]] = 1.0
    return filled


class OnePolicy(BellmanOperator):
    """A policy's operator, for a model that has no rows to pick from."""

    def __init__(self, policy: Policy, full: BellmanOperator) -> None:
        self.n_states, self.discount, self.space, self.team = full.n_states, full.discount, full.space, full.team
        self.work = self.policy_work = full.policy_work if policy.is_deterministic else 10 * full.work
        self.rounding, self._policy = full.rounding, policy
        if policy.is_deterministic:
            self._chain = full.policy_operator(full.encode(policy.actions))
        else:
            self._chain = self._mix
            error = policy.cancellation(self._pair_values(np.zeros(self.n_states)))
            relative = full.rounding.relative + 2 * policy.model.n_actions * UNIT
            scale = 1 + relative / (4 * UNIT)  # each action's own error survives the cancellation too
            self.rounding = full.rounding._replace(
                relative=2 * relative, absolute=full.rounding.absolute + scale * error
            )

    def _pair_values(self, values: Floats) -> Floats:
        pair_values: Floats = self._policy.model.action_values(values)[self._policy.states, self._policy.actions]
        return pair_values

    def _mix(self, values: Floats, out: Floats) -> Residual:
        out[:] = self.space.place(self._policy.average(self._pair_values(self.space.collect(values))))
        return Residual(-self.space.max((values - out).max()), self.space.max((out - values).max()))

    def first_policy(self) -> Ints:
        return self.space.place(self._policy.likeliest())

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        least, greatest, *_ = self._chain(values, out)
        magnitude = self.space.max(self.space.xp.maximum(abs(values).max(), abs(out).max()))
        return Residual(least, greatest, magnitude)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        return self._chain
