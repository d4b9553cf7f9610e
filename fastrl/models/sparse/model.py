"""A model given by its transition matrix."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, MAX_INDEX, take_rows
from fastrl.models.labelled_matrices import PairArrays, pair_arrays
from fastrl.models.labels import as_labels
from fastrl.models.model import Model, check_discount, require_table
from fastrl.models.outcomes import Outcomes, outcome_form
from fastrl.models.pairs import list_pairs, require_pair_for_each_state
from fastrl.models.readers.arrays import pair_form
from fastrl.models.readers.gymnasium import read_environment
from fastrl.models.readers.reachable import explore
from fastrl.models.readers.tables import model_from_table
from fastrl.models.reward_sums import EXACT, RewardErrors, expected_rewards
from fastrl.models.rows import checked_rows, read_matrix, row_fault
from fastrl.models.sparse.operator import SparseOperator
from fastrl.models.sparse.shared_rows import share_rows
from fastrl.models.structure import Pairs, RowFacts, Structure


class SparseMDP(Model):
    """An MDP with one row of transition probabilities per available (state, action) pair.

    Args:
        P: Any scipy.sparse or dense matrix of shape (pairs, states). Repeated successors add up.
        R: The expected reward of each pair, or its cost with `minimize`. An infinitely bad one
            marks the action as unavailable.
        states, actions: The state and action of each pair, in any order: ids, or labels that are text.
        discount: In [0, 1].
        normalize: Divide each row by its sum. That is right for rounded probabilities and for counts,
            and wrong for rates and for chances of survival. Rows within 1e-5 of 1 always are divided.
        state_labels, action_labels: Names for the ids, used in results and errors.
        start: Where simulations begin: a state, or probabilities by state.

    pandas objects are aligned by their labels, and the columns of `P` label the states.
    The arrays are copied, so later changes to them do not reach the model.

    >>> SparseMDP([[0.5, 0.5], [0, 1], [0, 1]], [5, 10, -1], [0, 0, 1], [0, 1, 0], discount=0.95)
    <SparseMDP: 2 states, 2 actions, discount=0.95>
    """

    structure: Structure
    pair_rewards: Floats  # to maximise
    outcomes: Outcomes | None = None  # where rewards differ among a pair's transitions
    reward_errors: RewardErrors = EXACT  # where the rewards are sums

    def __init__(
        self,
        P: Any,
        R: Any,
        states: Any,
        actions: Any,
        discount: float,
        *,
        minimize: bool = False,
        normalize: bool = False,
        state_labels: Iterable[Hashable] | None = None,
        action_labels: Iterable[Hashable] | None = None,
        start: Any = None,
    ) -> None:
        self.discount, self.minimize = check_discount(discount), bool(minimize)
        P, R, states, actions, state_labels, action_labels = pair_arrays(
            PairArrays(P, R, states, actions, state_labels, action_labels)
        )
        given, n_states = read_matrix(P, "P")
        rewards, states, actions = as_floats(R, "R"), as_integers(states, "states"), as_integers(actions, "actions")
        n_pairs = len(given.starts) - 1
        if n_pairs == 0 or n_states == 0:
            raise ModelError(f"P has shape ({n_pairs}, {n_states}), but a model needs a state and an action")
        for name, array in ("R", rewards), ("states", states), ("actions", actions):
            if array.shape != (n_pairs,):
                raise ModelError(f"{name} has shape {array.shape}, but needs one entry for each of P's {n_pairs} rows")
        n_actions = max(int(actions.max()), 0) + 1
        if n_actions > MAX_INDEX:
            raise ModelError(f"action {n_actions - 1} is out of range; action ids must be below {MAX_INDEX:,}")
        self.state_labels = as_labels(state_labels, n_states, "state")
        self.action_labels = as_labels(action_labels, n_actions, "action", or_more=True)
        require_pair_for_each_state(self, states)
        self.start = None if start is None else self.distribution(start)

        team = Team()
        first, self.pair_rewards, pair_actions, source = list_pairs(self, rewards, states, actions, team)
        row, chosen = ALL, source
        if shared := share_rows(given, source, team):
            leaders, row = shared
            chosen = source[leaders] if len(source) else leaders

        def place(index: int) -> str:
            pair = chosen[index] if len(chosen) else index
            return self.place(states[pair], actions[pair])

        def explain(pair: int) -> str:
            return row_fault(given, pair, self.state_labels, peers=np.flatnonzero(actions == actions[pair]))

        rows, facts = checked_rows(given, chosen, n_states, normalize, place, team, explain)
        self.structure = Structure(first, pair_actions, row, rows, facts)

    @classmethod
    def from_arrays(cls, P: Any, R: Any, discount: float, *, layout: str | None = None, **options: Any) -> SparseMDP:
        """Build a model from QuantEcon's or pymdptoolbox's arrays.

        Args:
            P: Shape (S, A, S), shape (A, S, S), or a matrix for each action, in a list or a mapping.
                The matrices may be sparse, dense, or DataFrames, which are read by their labels.
            R: By state (S,), by pair (S, A), or by transition in the same form as P. The first two
                may also be mappings, pandas objects or functions of the labels.
            layout: "SAS" (or "quantecon") or "ASS" (or "pymdptoolbox"). Needed only when S equals A.
            options: As for `SparseMDP`.
        """
        matrix, rewards, states, actions, by_entry = pair_form(P, R, layout, options)
        if by_entry:
            return cls._from_entries(matrix, rewards, states, actions, discount, **options)
        return cls(matrix, rewards, states, actions, discount, **options)

    @classmethod
    def from_outcomes(
        cls,
        states: Any,
        actions: Any,
        next_states: Any,
        probabilities: Any,
        rewards: Any,
        discount: float,
        *,
        terminal: Any = (),
        **options: Any,
    ) -> SparseMDP:
        """Build a model from five arrays with an entry per transition, in any order.

        States in `terminal` (ids, or a mask) stay where they are with reward 0, and need no transitions. Solvers
        use each pair's expected reward, and simulations each transition's own. `options` are as for `SparseMDP`.
        """
        return cls._from_entries(
            *outcome_form(states, actions, next_states, probabilities, rewards, terminal), discount, **options
        )

    @classmethod
    def from_table(
        cls, table: Any, discount: float, *, rewards: Any = None, terminal: Any = (), **options: Any
    ) -> SparseMDP:
        """Build a model from a DataFrame with columns state, action, next_state, probability, and reward or cost.

        A column `done`, `terminated` or `terminal` marks the transitions that end the episode.

        Args:
            rewards: Instead of the last column, a second table with state, action, and reward or cost.
            terminal: The states that end the process, and so need no rows.
            options: `normalize` and `start`, as for `SparseMDP`. `state_labels` and `action_labels` list the
                table's labels in the order wanted, and confirm that any which look alike are distinct.
        """
        return model_from_table(cls, table, rewards, terminal, discount, options)

    @classmethod
    def from_function(
        cls,
        actions: Callable[[Any], Iterable[Any]],
        transitions: Callable[[Any, Any], Iterable[tuple[Any, float, float]]],
        start: Any,
        discount: float,
        *,
        terminal: Any = (),
        max_states: int = 1_000_000,
        **options: Any,
    ) -> SparseMDP:
        """Build a model by exploring from the start. States and actions may be anything hashable.

        Each are in numerical order if they are all whole numbers, and otherwise in order of discovery.

        Args:
            actions: `actions(state)` lists what can be done there.
            transitions: `transitions(state, action)` lists or yields (next state, probability, reward).
            start: A state, a list of equally likely states, or a mapping from states to probabilities.
            terminal: The states that end the process, as a list or a function, or just one. They are not expanded.
            max_states: Exploring stops with an error beyond this many.
            options: `minimize` and `normalize`, as for `SparseMDP`.
        """
        check_discount(discount)
        columns, found = explore(actions, transitions, start, terminal, max_states)
        return cls.from_outcomes(*columns, discount, **dict(found, **options))

    @classmethod
    def from_gymnasium(cls, env: Any, discount: float, *, start: Any = None) -> SparseMDP:
        """Build a model from an environment that lists its transitions in `P`, as the toy-text ones do.

        Its states keep their numbers. Outcomes that terminate lead to one more, labelled "terminated".
        `start` replaces the environment's own, and is needed only where that cannot be known exactly.
        """
        columns, found, limit = read_environment(env, start)
        return cls.from_outcomes(*columns, discount, **found)._variant(max_episode_steps=limit)

    @classmethod
    def _from_entries(
        cls, P: Any, rewards: Floats, states: Ints, actions: Ints, discount: float, **options: Any
    ) -> SparseMDP:
        """`rewards` has one for each entry of `read_matrix(P)`."""
        given = read_matrix(P, "P")[0]
        expected, errors, varied = expected_rewards(given.starts, given.weights, rewards)
        model = cls(P, expected, states, actions, discount, **options)
        if varied:
            team, order = Team(), np.lexsort((actions, states))
            order = order[np.isfinite(expected[order])].astype(np.uint32)
            rows = checked_rows(given, order, model.n_states, True, str, team)[0]
            outcomes = Outcomes(rows, take_rows(given._replace(weights=rewards), order, team).weights)
            model = model._variant(outcomes=outcomes).with_reward_errors(errors[order])
        return model

    @classmethod
    def _assemble(cls, like: Model, pairs: Pairs, actions: Ints, facts: RowFacts) -> SparseMDP:
        """A model from parts that are already checked, with the labels and criterion of `like`."""
        model = cls.__new__(cls)
        model.state_labels, model.action_labels = like.state_labels, like.action_labels
        model.discount, model.minimize = like.discount, like.minimize
        model.start, model.max_episode_steps = like.start, like.max_episode_steps
        model.structure = Structure(pairs.first, actions, pairs.row, pairs.rows, facts)
        model.pair_rewards = pairs.rewards
        return model.freeze()

    def with_reward_errors(self, by_pair: Floats) -> Self:
        """For builders: the same model, whose rewards are known only to within these errors."""
        return self._variant(reward_errors=RewardErrors.of(self.pairs.rewards, by_pair))

    def less_constant(self, constant: float) -> Self:
        return self._variant(pair_rewards=self.pair_rewards - constant)

    @property
    def pairs(self) -> Pairs:
        return self.structure.with_rewards(self.pair_rewards)

    @property
    def is_listed(self) -> bool:
        return True

    @property
    def n_pairs(self) -> int:
        return len(self.structure.actions)

    def to_arrays(self) -> tuple[Any, Floats, Ints, Ints]:
        """Copies of `P` (CSR), `R`, `states` and `actions`, sorted by state and action."""
        require_memory(12 * self.pairs.entries, "the transition matrix")
        P = self.pairs.rows.to_scipy(self.n_states)
        if len(self.pairs.row):
            P = P[self.pairs.row]
        return (
            P,
            self.sign * self.pairs.rewards,
            self.pairs.states.astype(np.int64),
            self.structure.actions.astype(np.int64),
        )

    def operator(self, team: Team) -> SparseOperator:
        return SparseOperator(self.structure, self.pair_rewards, self.discount, team, self.reward_errors)

    def action_values(self, values: Floats) -> Floats:
        require_table(self)
        table = np.full((self.n_states, self.n_actions), -np.inf)
        table[self.pairs.states, self.structure.actions] = self.pairs.rewards + self.discount * self.operator(
            Team()
        ).expectations(values)
        return table

    def offers(self, states: Ints, actions: Ints) -> Bools:
        offered: Bools = self.operator(Team()).find(states, actions) >= 0
        return offered

    def to_sparse(self) -> SparseMDP:
        return self
