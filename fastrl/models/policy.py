"""A given policy: checking it, and its Bellman operator as that of a model with one action in each state."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints, as_floats, as_integers, offsets
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows
from fastrl.linalg.rounding import Rounding
from fastrl.linalg.space import Space
from fastrl.models.aggregation import AggregatedOperator
from fastrl.models.labels.input_forms import is_sparse
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.operator import BellmanOperator, ExplicitOperator, PolicyOperator, Residual
from fastrl.models.policy_labels import Choices, policy_array
from fastrl.models.reward_sums import RewardErrors, expected_rewards
from fastrl.models.rows import checked_rows, read_matrix, row_fault
from fastrl.models.structure import RowFacts, Structure

_MOST_LISTED_ENTRIES = 2**22  # of a policy that mixes actions, in a model that is not listed


class Policy:
    """A checked policy: the pairs that it takes with positive probability, sorted by state."""

    states: Ints
    actions: Ints
    weights: Floats  # the probability of each
    _stated_weights: Floats

    def __init__(self, model: Model, given: Any) -> None:
        self.model = model
        choices = Choices(model)
        given = policy_array(model, given, choices)
        if not is_sparse(given):
            given = as_floats(given, "the policy")
        if given.shape == (model.n_states,):
            self._read_ids(as_integers(given, "the policy"))
        elif given.shape == (model.n_states, model.n_actions):
            self._read_probabilities(given if is_sparse(given) else _filled(given, choices))
        else:
            wanted = f"({model.n_states},) for action ids or {model.n_states, model.n_actions} for probabilities"
            raise ModelError(f"the policy has shape {given.shape}, but must be {wanted}")
        offered = model.offers(self.states, self.actions)
        if not offered.all():
            where = model.describe(self.states[offered.argmin()], self.actions[offered.argmin()])
            raise ModelError(f"{where}: the policy takes this action, but it is not available")

    def _read_ids(self, actions: Ints) -> None:
        outside = (actions < 0) | (actions >= self.model.n_actions)
        if outside.any():
            state = int(outside.argmax())
            advice = f"an array holds ids, 0 to {self.model.n_actions - 1}; for labels give a mapping or a function"
            raise ModelError(f"{self.model.describe(state)}: the policy's action {actions[state]} is no id; {advice}")
        self.states = np.arange(self.model.n_states)
        self.actions = actions
        self.weights = np.ones(self.model.n_states)
        self._stated_weights = self.weights

    def _read_probabilities(self, given: Any) -> None:
        view, width = read_matrix(given, "the policy")

        def describe(state: int) -> str:
            return f"the policy in {self.model.describe(state)}"

        def explain(state: int) -> str:
            """The columns are actions here, and the usual causes do not apply."""
            return row_fault(view, state, self.model.action_labels).partition(";")[0].replace("successor", "action")

        rows, _ = checked_rows(view, ALL, width, False, describe, Team(), explain)
        taken = rows.weights > 0
        self.states = np.repeat(np.arange(self.model.n_states), np.diff(rows.starts))[taken]
        self.actions = rows.columns[taken].astype(np.int64)
        self.weights = rows.weights[taken]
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

    def average(self, by_pair: Floats) -> Floats:
        """By state, the mean of a number that is given for each of the policy's pairs."""
        return np.bincount(self.states, self.weights * by_pair)  # type: ignore[return-value]

    def listed(self, form: Model) -> ExplicitModel:
        """Any form of the model, with the transitions of at least this policy's pairs listed."""
        return form.listed_pairs(self.states, self.actions)

    def uniformised(self, slowed: Model, earning: Floats) -> Policy:
        """The same policy in `model.uniformised()`. A pair that is slowed down more takes up more of the ticks."""
        other = copy.copy(self)
        other.model = slowed
        if not self.is_deterministic:
            weights = self.weights / earning[self.model.to_sparse().operator(Team()).find(self.states, self.actions)]
            other.weights = other._stated_weights = weights / np.bincount(self.states, weights)[self.states]
        return other

    def with_ending(self, longer: Model) -> Policy:
        """The same policy in `model.with_ending()`."""
        other = copy.copy(self)
        other.model = longer
        other.states = np.append(self.states, self.model.n_states)
        other.actions = np.append(self.actions, 0)
        other.weights = np.append(self.weights, 1.0)
        other._stated_weights = np.append(self._stated_weights, 1.0)
        return other

    def chain(self) -> ExplicitOperator:
        """With its transitions listed."""
        return self.restrict_explicit(self.listed(self.model).operator(Team()))

    def step_forwards(self, shares: Floats) -> Floats:
        """The distribution of the next state."""
        steps = self.model.unlisted_chain(self.states, self.actions, self.weights)
        return steps.forwards(shares) if steps else shares @ self.chain().pairs.rows.to_scipy(len(shares))

    def restrict(self, form: Model, full: BellmanOperator) -> BellmanOperator:
        """The operator `full`, of any form of the model, with the choice of action taken away."""
        if full.explicit:
            return self.restrict_explicit(full.explicit)
        if self.is_deterministic:
            return _FixedActions(full, self.actions)
        if 0 < form.row_length() * len(self.states) <= _MOST_LISTED_ENTRIES and type(full.space) is Space:
            return self.restrict_explicit(self.listed(form).operator(full.team))
        likeliest = self.likeliest()
        taken_values = form.values_of_pairs(self.states, self.actions)
        rounding = self._rounding_of_mean(full.rounding, taken_values(np.zeros(form.n_states)))
        return AggregatedOperator(full, taken_values, lambda q: (self.average(q), likeliest), rounding)

    def restrict_explicit(self, full: ExplicitOperator) -> ExplicitOperator:
        """A state's row is those of its pairs, weighted and side by side: repeated successors add up."""
        pairs = full.find(self.states, self.actions)
        rows = full.structure.rows_of_pairs(pairs, full.team)
        rewards = full.rewards[pairs]
        errors = full.reward_errors.take(pairs)
        facts = full.structure.facts
        if not self.is_deterministic:
            counts = np.bincount(self.states)
            first = offsets(counts)
            rows.weights[:] *= np.repeat(self.weights, np.diff(rows.starts))
            rows = rows._replace(starts=rows.starts[first])
            # `longest` sets the rounding allowance, and the weights have now been rounded too.
            facts = RowFacts(int(np.diff(rows.starts).max()) + 2 * int(counts.max()), consecutive=False)
            rewards, mixing_errors, _ = expected_rewards(first, self._stated_weights, rewards)
            errors = self.average(errors) * (1 + facts.longest * UNIT) + mixing_errors
        one_pair_each = np.arange(full.n_states + 1, dtype=np.uint32)
        chain = Structure(one_pair_each, self.likeliest(), ALL, rows, facts)
        return full.variant(chain, rewards, RewardErrors.of(rewards, errors))

    def _rounding_of_mean(self, rounding: Rounding, rewards: Floats) -> Rounding:
        """Where a state's rewards cancel, the error of their mean is not small beside its result."""
        cancelled = np.minimum(self.average(np.maximum(rewards, 0)), self.average(np.maximum(-rewards, 0)))
        most_actions = int(np.bincount(self.states).max())
        sum_error = 4 * (most_actions + 2) * UNIT * float(cancelled.max())
        relative = rounding.relative + 2 * self.model.n_actions * UNIT
        scale = 1 + relative / (4 * UNIT)  # each action's own error survives the cancellation too
        return rounding._replace(relative=2 * relative, absolute=rounding.absolute + scale * sum_error)


def _filled(given: Floats, choices: Choices) -> Floats:
    """A row may be left all zero where every action does the same, as in an ending state."""
    blank = ~given.any(axis=1)
    if not blank.any():
        return given
    free = blank & choices.alike
    filled = given.copy()
    filled[free, choices.any_action[free]] = 1.0
    return filled


class _FixedActions(BellmanOperator):
    """The operator of a deterministic policy, for a model that has no rows to pick from."""

    def __init__(self, full: BellmanOperator, actions: Ints) -> None:
        self.n_states = full.n_states
        self.discount = full.discount
        self.rounding = full.rounding
        self.space = full.space
        self.team = full.team
        self.work = self.policy_work = full.policy_work
        self.policy_row_length = full.policy_row_length
        self._full = full
        self._actions = actions
        self._policy_operator = full.policy_operator(full.encode(actions))

    def first_policy(self) -> Ints:
        return self.space.put(self._actions)

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        residual = self._policy_operator(values, out)
        return residual._replace(magnitude=max(self.space.largest(out), self.space.largest(values)))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        return self._policy_operator

    def policy_rows(self, policy: Ints) -> tuple[Rows, Floats]:
        return self._full.policy_rows(self._actions)
