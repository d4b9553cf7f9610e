"""A given policy: checking it, and its Bellman operator as that of a model with one action."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints, as_floats, as_integers, offsets
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.models.pairs import Pairs
from fastrl.models.protocol import Bellman, Chain, Change, Model
from fastrl.models.reward_sums import RewardErrors, expected_rewards
from fastrl.models.rows import ALL, RowFacts, checked_rows, is_sparse, read_matrix, take_rows
from fastrl.models.sparse_bellman import SparseBellman


class Policy:
    """A checked policy: the pairs that it takes with positive probability, sorted by state."""

    def __init__(self, model: Model, given: Any) -> None:
        self.model = model
        given = given if is_sparse(given) else as_floats(given, "the policy")
        if given.shape == (model.n_states,):
            self.states, self.actions = np.arange(model.n_states), as_integers(given, "the policy")
            self.weights = self._stated_weights = np.ones(model.n_states)
            for state in np.flatnonzero((self.actions < 0) | (self.actions >= model.n_actions))[:1]:
                span = f"ids are 0 to {model.n_actions - 1}, and action_labels.index gives a label's id"
                raise ModelError(f"{model.place(state)}: the policy's action {self.actions[state]} is no id; {span}")
        elif given.shape == (model.n_states, model.n_actions):
            self._read_probabilities(given)
        else:
            wanted = f"({model.n_states},) for action ids or {model.n_states, model.n_actions} for probabilities"
            raise ModelError(f"the policy has shape {given.shape}, but must be {wanted}")
        for pair in np.flatnonzero(~model.offers(self.states, self.actions))[:1]:
            where = model.place(self.states[pair], self.actions[pair])
            raise ModelError(f"{where}: the policy takes this action, but it is not available")

    def _read_probabilities(self, given: Any) -> None:
        view, width = read_matrix(given if is_sparse(given) else self._filled(given), "the policy")
        try:
            rows, _ = checked_rows(view, ALL, width, False, lambda s: f"the policy in {self.model.place(s)}", Team())
        except ModelError as error:  # the columns are actions here, and there is no option to normalise
            raise ModelError(str(error).partition(";")[0].replace("successor", "action")) from None
        taken = rows.weights > 0
        self.states = np.repeat(np.arange(self.model.n_states), np.diff(rows.starts))[taken]
        self.actions, self.weights = rows.columns[taken].astype(np.int64), rows.weights[taken]
        self._stated_weights = view.weights[: len(taken)][taken]  # before rescaling rounded them

    def _filled(self, given: Floats) -> Floats:
        """A row may be left all zero where every action does the same, as in an ending state."""
        if not (blank := ~given.any(axis=1)).any():
            return given
        worth = self.model.with_discount(1).action_values(np.random.default_rng(0).random(len(given)))
        alike = ((worth == worth.max(axis=1, keepdims=True)) | (worth == -np.inf)).all(axis=1)
        filled = given.copy()
        filled[blank & alike, worth.argmax(axis=1)[blank & alike]] = 1.0
        return filled

    @property
    def is_deterministic(self) -> bool:
        return len(self.states) == self.model.n_states

    def likeliest(self) -> Ints:
        """Each state's most probable action."""
        if self.is_deterministic:
            return self.actions
        order = np.lexsort((-self.weights, self.states))
        return self.actions[order[np.searchsorted(self.states, np.arange(self.model.n_states))]]

    def restrict(self, full: Bellman) -> Bellman:
        """The model's operator with the choice of action taken away."""
        return self.restrict_sparse(full) if isinstance(full, SparseBellman) else OnePolicy(self, full)

    def restrict_sparse(self, full: SparseBellman) -> SparseBellman:
        """Each state's rows side by side, weighted: repeated successors add up."""
        pairs = full.find(self.states, self.actions)
        rows, rewards = take_rows(full.pairs.rows, full.pairs.rows_of(pairs), full.team), full.pairs.rewards[pairs]
        facts = full.facts
        errors = full.reward_errors.take(pairs)
        if not self.is_deterministic:
            rows.weights[:] *= np.repeat(self.weights, np.diff(rows.starts))
            counts = np.bincount(self.states)
            rows = rows._replace(starts=rows.starts[offsets(counts)])
            facts = RowFacts(int(np.diff(rows.starts).max()) + 2 * int(counts.max()), False)
            rewards, mixing_errors, _ = expected_rewards(offsets(counts), self._stated_weights, rewards)
            errors = self.average(errors) * (1 + facts.longest * UNIT) + mixing_errors
        chain = Pairs(np.arange(full.n_states + 1, dtype=np.uint32), rewards, ALL, rows)
        return SparseBellman(chain, self.likeliest(), facts, full.discount, full.team, RewardErrors.of(rewards, errors))

    def average(self, by_pair: Floats) -> Floats:
        return np.bincount(self.states, self.weights * by_pair)

    def cancellation(self, by_pair: Floats) -> float:
        """The rounding error of `average` that is not small beside its result."""
        cancelled = np.minimum(self.average(np.maximum(by_pair, 0)), self.average(np.maximum(-by_pair, 0)))
        return 4 * (int(np.bincount(self.states).max()) + 2) * UNIT * float(cancelled.max())


class OnePolicy(Bellman):
    """A policy's operator, for a model that has no rows to pick from."""

    def __init__(self, policy: Policy, full: Bellman) -> None:
        self.n_states, self.discount, self.space, self.team = full.n_states, full.discount, full.space, full.team
        self.work = self.chain_work = full.chain_work if policy.is_deterministic else 10 * full.work
        self.rounding, self._policy = full.rounding, policy
        if policy.is_deterministic:
            self._chain = full.fix(full.encode(policy.actions))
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

    def _mix(self, values: Floats, out: Floats) -> Change:
        out[:] = self.space.place(self._policy.average(self._pair_values(self.space.collect(values))))
        return Change(-self.space.max((values - out).max()), self.space.max((out - values).max()))

    def first_policy(self) -> Ints:
        return self.space.place(self._policy.likeliest())

    def improve(self, values: Floats, out: Floats, policy: Ints) -> Change:
        least, greatest, *_ = self._chain(values, out)
        magnitude = self.space.max(self.space.xp.maximum(abs(values).max(), abs(out).max()))
        return Change(least, greatest, magnitude)

    def fix(self, policy: Ints) -> Chain:
        return self._chain
