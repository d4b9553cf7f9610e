"""A model given by its transition matrix."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from fastrl.core.arrays import UNIT, Bools, Floats, Ints, as_floats, as_integers, real_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.signatures import shows_options
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, MAX_INDEX, Rows, take_rows
from fastrl.linalg.dense import compressed
from fastrl.models.labels.input_forms import is_labelled, is_sparse
from fastrl.models.labels.labels import Labels, as_labels, ending_label
from fastrl.models.model import ExplicitModel, Model, Sampler, check_discount, require_table
from fastrl.models.readers.arrays import read_arrays
from fastrl.models.readers.gymnasium import read_environment
from fastrl.models.readers.labelled_matrices import PairArrays, pair_arrays
from fastrl.models.readers.observations import read_log
from fastrl.models.readers.outcomes import outcome_form
from fastrl.models.readers.reachable import explore
from fastrl.models.readers.tables import read_table
from fastrl.models.reward_sums import EXACT, RewardErrors, expected_rewards
from fastrl.models.rows import ROW_SUM_SLACK, checked_rows, read_matrix, row_fault
from fastrl.models.saved_state import SavedState
from fastrl.models.sparse.backups import tabulate_action_values
from fastrl.models.sparse.dense import SMALL, dense_structure, every_pair, full_matrix, suits_dense_form
from fastrl.models.sparse.dense_operator import DenseOperator
from fastrl.models.sparse.operator import SparseOperator
from fastrl.models.sparse.options import ArrayOptions, TableOptions
from fastrl.models.sparse.pairs import SortedPairs, list_pairs, require_pair_for_each_state
from fastrl.models.sparse.saved import KIND, read_dynamics, write_dynamics
from fastrl.models.sparse.shared_rows import positions, share_rows
from fastrl.models.sparse.uniformisation import (
    ROUNDINGS,
    for_discounts,
    for_durations,
    slowed,
    uniformise,
    with_ending_state,
)
from fastrl.models.sparse.variants import only_pairs, read_rewards, read_timing
from fastrl.models.structure import DenseStructure, Outcomes, Structure, states_of_pairs

_ENTRY_BYTES = 12  # a probability and its column


class SparseMDP(ExplicitModel):
    """An MDP with one row of transition probabilities per available (state, action) pair.

        v(s) = max over the pairs i of state s of  R[i] + discount * sum over t of P[i, t] v(t)

    Args:
        P: Any scipy.sparse or dense matrix of shape (pairs, states). Repeated successors add up.
        R: The expected reward of each pair, or its cost with `minimize`. An infinitely bad one
            marks the action as unavailable.
        states, actions: The state and action of each pair, in any order: ids, or labels that are text.
        discount: In [0, 1]: one number, or one for each pair, as for survival or steps of unequal length.
        durations: The mean time that each pair takes. `solve_average` then gives the gain per unit of time.
        minimize: Whether `R` holds costs.
        normalize: Divide each row by its sum. That is right for rounded probabilities and for counts,
            and wrong for rates and for chances of survival. Rows within 1e-5 of 1 always are divided.
        state_labels, action_labels: Names for the ids, used in results and errors.
        start: Where simulations begin: a state, or probabilities by state.

    pandas objects are aligned by their labels, and the columns of `P` label the states.
    The arrays are copied, so later changes to them do not reach the model.

    >>> SparseMDP([[0.5, 0.5], [0, 1], [0, 1]], [5, 10, -1], [0, 0, 1], [0, 1, 0], discount=0.95)
    <SparseMDP: 2 states, 2 actions, discount=0.95>
    """

    saved_kind = KIND

    def __init__(
        self,
        P: Any,
        R: Any,
        states: Any,
        actions: Any,
        discount: Any,
        *,
        durations: Any = None,
        minimize: bool = False,
        normalize: bool = False,
        state_labels: Iterable[Hashable] | None = None,
        action_labels: Iterable[Hashable] | None = None,
        start: Any = None,
    ) -> None:
        is_by_pair = is_labelled(discount) or np.ndim(discount) > 0
        one_discount = 1.0 if is_by_pair else check_discount(discount)
        P, R, states, actions, state_labels, action_labels = pair_arrays(
            PairArrays(P, R, states, actions, state_labels, action_labels)
        )
        given, n_pairs, n_states = _read_probabilities(P)
        rewards = as_floats(R, "R")
        states = as_integers(states, "states")
        actions = as_integers(actions, "actions")
        _check_shapes(n_pairs, n_states, R=rewards, states=states, actions=actions)
        n_actions = _count_actions(actions)
        super().__init__(
            as_labels(state_labels, n_states, "state"),
            as_labels(action_labels, n_actions, "action", or_more=True),
            one_discount,
            minimize=minimize,
        )
        require_pair_for_each_state(self, states)
        if start is not None:
            self.start = self.distribution(start)

        team = Team()
        pairs = list_pairs(self, rewards, states, actions, team)
        self.pair_rewards = pairs.rewards
        self.structure = self._checked_structure(given, pairs, states, actions, normalize, team)
        if durations is not None:
            self.durations = read_timing(self, durations, "durations", states, actions, pairs.source)
        if is_by_pair:
            discounts = read_timing(self, discount, "discount", states, actions, pairs.source)
            self.discount = float(discounts.max())
            self.pair_discounts = discounts if discounts.min() < self.discount else None

    def _checked_structure(
        self, given: Rows | Floats, pairs: SortedPairs, states: Ints, actions: Ints, normalize: bool, team: Team
    ) -> Structure:
        """Check and copy the rows that the pairs use. `states` and `actions` are in the user's order."""
        slack = np.inf if normalize else ROW_SUM_SLACK
        as_dense = partial(dense_structure, chosen=pairs.source, first=pairs.first, actions=pairs.actions, slack=slack)
        if not isinstance(given, Rows):
            dense = as_dense(given, team=team)
            if dense:
                return dense
            given = compressed(given)  # to find the fault

        row_of_pair: Ints = ALL
        chosen = pairs.source  # the rows of `given` to copy
        shared = share_rows(given, pairs.source, team)
        if shared is not None:
            row_of_pair = shared.row_of_pair
            chosen = positions(pairs.source, shared.first_users)
        else:
            full = full_matrix(given, self.n_states, team)
            dense = None if full is None else as_dense(full, team=team)
            if dense:
                return dense

        def name_row(index: int) -> str:
            row = chosen[index] if len(chosen) else index
            return self.describe(states[row], actions[row])

        def explain(row: int) -> str:
            same_action = np.flatnonzero(actions == actions[row])
            return row_fault(given, row, self.state_labels, peers=same_action)

        rows, facts = checked_rows(given, chosen, self.n_states, normalize, name_row, team, explain)
        return Structure(pairs.first, pairs.actions, row_of_pair, rows, facts)

    @classmethod
    @shows_options(ArrayOptions)
    def from_arrays(cls, P: Any, R: Any, discount: Any, *, layout: str | None = None, **options: Any) -> SparseMDP:
        """Build a model from the arrays of QuantEcon, pymdptoolbox, R or MATLAB.

        Args:
            P: Shape (S, A, S), (A, S, S) or (S, S, A), or a matrix for each action, in a list or a mapping.
                The matrices may be sparse, dense, or DataFrames, which are read by their labels.
            R: By state (S,), by pair (S, A), or by transition in the same form as P. The first two
                may also be mappings, pandas objects or functions of the labels.
            discount: In [0, 1]: one number, or by state and action.
            layout: "SAS" (or "quantecon"), "ASS" (or "pymdptoolbox") or "SSA". Needed only when S equals A.

        >>> stay, swap = np.eye(2), np.array([[0, 1], [1, 0]])
        >>> SparseMDP.from_arrays([stay, swap], [[1, 0], [0, 2]], 0.9, layout="ASS")
        <SparseMDP: 2 states, 2 actions, discount=0.9>
        """
        if not options and isinstance(discount, float | int) and _is_plain_and_small(P, R, layout):
            model = cls._from_small_arrays(P, R, discount)
            if model:
                return model
        form = read_arrays(P, R, layout, options.get("state_labels"), options.get("action_labels"))
        options.update(state_labels=form.state_labels, action_labels=form.action_labels)
        build = cls._from_entries if form.by_entry else cls
        return build(form.P, form.R, form.states, form.actions, discount, **options)

    @classmethod
    def _from_small_arrays(cls, P: Floats, R: Floats, discount: float) -> SparseMDP | None:
        """A short cut, since looking for labels takes longer than solving such a model. None if it is not so simple."""
        n_states, n_actions = R.shape
        rewards = R.flatten()
        first, actions = every_pair(n_states, n_actions)
        structure = dense_structure(P.reshape(-1, n_states), ALL, first, actions, ROW_SUM_SLACK, Team(1))
        if structure is None or not np.isfinite(rewards).all():
            return None
        model = object.__new__(cls)
        labels = {"state_labels": Labels(n_states), "action_labels": Labels(n_actions)}
        vars(model).update(labels, discount=check_discount(discount), minimize=False)
        vars(model).update(structure=structure, pair_rewards=rewards)
        return model._freeze()

    @classmethod
    @shows_options(ArrayOptions)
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

        Solvers use each pair's expected reward, and simulations each transition's own.

        Args:
            terminal: Ids, or a mask, of the states that stay where they are with reward 0. They
                need no transitions.

        >>> toss = SparseMDP.from_outcomes([0, 0], [0, 0], [0, 1], [0.5, 0.5], [0, 4], 1, terminal=[1])
        >>> toss.to_arrays()[1]
        array([2., 0.])
        """
        entries = outcome_form(states, actions, next_states, probabilities, rewards, terminal)
        return cls._from_entries(*entries, discount, **options)

    @classmethod
    @shows_options(TableOptions)
    def from_table(
        cls, table: Any, discount: float, *, rewards: Any = None, terminal: Any = (), **options: Any
    ) -> SparseMDP:
        """Build a model from a DataFrame with a row per transition.

        Its columns are state, action, next_state, probability, and reward or cost, under these or the other
        usual names. There may instead be a column for each next state. A column `done`,
        `terminated` or `terminal` marks the transitions that end the episode.

        >>> import pandas
        >>> table = pandas.DataFrame(
        ...     [("open", "sell", "sold", 1.0, 5.0), ("open", "wait", "open", 1.0, 1.0)],
        ...     columns=["state", "action", "next_state", "probability", "reward"],
        ... )
        >>> SparseMDP.from_table(table, 0.9, terminal=["sold"]).n_states
        2
        """
        check_discount(discount)
        reading = read_table(table, rewards, terminal, **options)
        with reading.naming_rows():
            return cls.from_outcomes(*reading.transitions, discount, **reading.options)

    @classmethod
    @shows_options(TableOptions, without=["normalize"])
    def from_observations(
        cls, log: Any, discount: float, *, rewards: Any = None, terminal: Any = (), columns: Any = None, **options: Any
    ) -> SparseMDP:
        """Estimate a model from a DataFrame with a row for each observed transition.

            P(t | s, a) = the times that (s, a) led to t / the times that (s, a) was taken

        Its columns are state, action, next_state, reward or cost, and perhaps `done` and `count`. Others are ignored.
        A transition pays its mean reward. An action is available only where it was seen, and the model's
        `counts` say how often, by state and action. The bounds of a solution are for the estimate, not the truth.

        >>> import pandas
        >>> log = pandas.DataFrame({"state": "on", "action": "run", "reward": [1, 3], "next_state": "on"})
        >>> SparseMDP.from_observations(log, 0.9).counts
        array([[2]])
        """
        check_discount(discount)
        reading, counts = read_log(log, rewards, terminal, columns, options)
        counts.flags.writeable = False
        return cls.from_outcomes(*reading.transitions, discount, **reading.options)._variant(counts=counts)

    @classmethod
    @shows_options(ArrayOptions, without=["state_labels", "action_labels", "start"])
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
            terminal: The states that end the process, as a list or a function, or just one. They
                are not expanded.
            max_states: Exploring stops with an error beyond this many.

        >>> def climb(height, action):
        ...     return [(height + 1, 0.5, -1), (0, 0.5, -1)]
        >>> SparseMDP.from_function(lambda height: ["up"], climb, 0, 1, terminal=[3]).n_states
        4
        """
        check_discount(discount)
        columns, found_options = explore(actions, transitions, start, terminal, max_states)
        return cls.from_outcomes(*columns, discount, **(found_options | options))

    @classmethod
    def from_gymnasium(cls, env: Any, discount: float, *, start: Any = None) -> SparseMDP:
        """Build a model from an environment that lists its transitions in `P`, as the toy-text ones do.

        Its states keep their numbers. Outcomes that terminate lead to one more, labelled "terminated".
        `start` replaces the environment's own, and is needed only where that cannot be known exactly.

        >>> import gymnasium
        >>> SparseMDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), 0.99)
        <SparseMDP: 17 states, 4 actions, discount=0.99>
        """
        columns, options, time_limit = read_environment(env, start)
        return cls.from_outcomes(*columns, discount, **options)._variant(max_episode_steps=time_limit)

    @classmethod
    @shows_options(ArrayOptions, without=["normalize", "durations"])
    def from_rates(
        cls, rates: Any, R: Any, states: Any, actions: Any, interest: float = 0.0, **options: Any
    ) -> SparseMDP:
        """Build a model in continuous time. Its values, gains and distributions are in your unit of time.

            interest * v(s) = max over the pairs i of s of  R[i] + sum over t of rates[i, t] (v(t) - v(s))

        Args:
            rates: As `P` is for `SparseMDP`, with the rate of each move. A generator's diagonal may be left in.
            R: The reward per unit of time. A sum that is paid on a move counts as that sum times the move's rate.
            interest: A reward at time t counts e^(-interest × t). With 0, use `solve_average`, or `solve` for a total.

        >>> import fastrl
        >>> machine = SparseMDP.from_rates([[0, 0.1], [0.4, 0]], [10, -5], [0, 1], [0, 0])
        >>> fastrl.solve_average(machine).gain.round(3)
        array([7., 7.])
        """
        interest = real_number(interest, "interest", 0)
        for name in options.keys() & {"normalize", "durations"}:
            raise ModelError(f"from_rates takes no {name}, since the rates say how long each step takes")
        given = pair_arrays(PairArrays(rates, R, states, actions, *map(options.get, ("state_labels", "action_labels"))))
        options.update(state_labels=given.state_labels, action_labels=given.action_labels)
        states = as_integers(given.states, "states")
        ticks = uniformise(given.P, states, interest, lambda row: _name_row(given, states, row))
        model = cls(ticks.P, np.asanyarray(given.R), states, given.actions, ticks.discount, **options)
        structure = model.structure
        facts = structure.facts._replace(longest=structure.facts.longest + ROUNDINGS, consecutive=False)
        structure = Structure(structure.first, structure.actions, structure.row, structure.rows, facts)
        return model._variant(structure=structure, tick=ticks.length)._scaled(ticks.length)

    @classmethod
    def _from_entries(
        cls, P: Any, rewards: Floats, states: Ints, actions: Ints, discount: float, **options: Any
    ) -> SparseMDP:
        """`rewards` has one for each entry of `read_matrix(P)`."""
        given, _ = read_matrix(P, "P")
        means, errors, rewards_differ = expected_rewards(given.starts, given.weights, rewards)
        model = cls(P, means, states, actions, discount, **options)
        if not rewards_differ:
            return model
        team = Team()
        order = np.lexsort((actions, states))
        available = order[np.isfinite(means[order])].astype(np.uint32)  # the row of each of its pairs
        rows, _ = checked_rows(given, available, model.n_states, True, str, team)
        entry_rewards = take_rows(given._replace(weights=rewards), available, team).weights
        model = model._variant(outcomes=Outcomes(rows, entry_rewards))
        return model.with_reward_errors(errors[available])

    @classmethod
    def from_structure(cls, like: Model, structure: Structure, rewards: Floats) -> SparseMDP:
        """For other kinds' `to_sparse`: checked pairs and rewards, with the labels and criterion of `like`."""
        return cls._assemble(like, structure=structure, pair_rewards=rewards)

    @classmethod
    def from_saved_state(cls, outline: Model, saved: SavedState) -> SparseMDP:
        """For `fastrl.load`, which has read the labels and criterion into `outline`."""
        return cls._assemble(outline, **read_dynamics(outline, saved)._asdict())

    def saved_state(self) -> SavedState:
        return write_dynamics(self, self.outcomes)

    def with_reward_errors(self, by_pair: Floats) -> Self:
        """For builders: the same model, whose rewards are known only to within these errors."""
        return self._variant(reward_errors=RewardErrors.of(self.pair_rewards, by_pair))

    def with_rewards(self, R: Any) -> Self:
        rewards = read_rewards(self, R)
        other = self.with_pair_rewards(rewards)
        if rewards.min() == -np.inf:
            other = other.only(rewards > -np.inf)
        return other._scaled(self.tick) if self.tick else other

    def with_pair_rewards(self, rewards: Floats, errors: Floats | None = None) -> Self:
        known = EXACT if errors is None else RewardErrors.of(rewards, errors)
        return self._variant(pair_rewards=rewards, reward_errors=known, outcomes=None)

    def _scaled(self, factors: Floats | float) -> Self:
        rewards = factors * self.pair_rewards
        errors = factors * self.reward_errors.take(np.arange(self.n_pairs)) + ROUNDINGS * UNIT * np.abs(rewards)
        scaled = self.with_pair_rewards(rewards, errors)
        # The longer rows allow for the errors that are in proportion to the rewards.
        absolute = self.reward_errors.absolute * float(np.max(factors))
        return scaled._variant(reward_errors=scaled.reward_errors._replace(absolute=absolute))

    def only(self, is_kept: Bools) -> Self:
        kept = np.flatnonzero(is_kept)
        outcomes = self.outcomes
        if outcomes:
            entry_rewards = take_rows(outcomes.rows._replace(weights=outcomes.rewards), kept, Team()).weights
            outcomes = Outcomes(take_rows(outcomes.rows, kept, Team()), entry_rewards)
        errors = self.reward_errors
        return self._variant(
            structure=only_pairs(self, is_kept),
            pair_rewards=self.pair_rewards[kept],
            reward_errors=errors._replace(by_pair=errors.by_pair[kept]) if len(errors.by_pair) else errors,
            outcomes=outcomes,
            pair_discounts=None if self.pair_discounts is None else self.pair_discounts[kept],
            durations=None if self.durations is None else self.durations[kept],
        )

    def uniformised(self, by_duration: bool) -> tuple[Self, Floats]:
        timing = self.durations if by_duration else self.pair_discounts
        assert timing is not None
        moving, earning = for_durations(timing) if by_duration else for_discounts(timing)
        other = self._variant(structure=slowed(self.structure, moving), pair_discounts=None, durations=None)
        return other._scaled(earning), earning

    def with_ending(self) -> Self:
        size = self.n_states
        discounts = np.full(self.n_pairs, self.discount) if self.pair_discounts is None else self.pair_discounts
        labels = self.state_labels
        names = None if labels.are_ids else [*labels, ending_label(set(labels))]
        errors = np.append(self.reward_errors.take(np.arange(self.n_pairs)), 0.0)
        return self.with_pair_rewards(np.append(self.pair_rewards, 0.0), errors)._variant(
            structure=with_ending_state(self.structure, discounts),
            state_labels=Labels(size + 1, names),
            discount=1.0,
            pair_discounts=None,
            durations=None,
            start=None,
        )

    def to_arrays(self) -> tuple[Any, Floats, Ints, Ints]:
        """Copies of `P` (CSR), `R`, `states` and `actions`, sorted by state and action.

        >>> P, R, states, actions = SparseMDP([[0, 1], [1, 0]], [7, 3], [1, 0], [0, 0], 0.9).to_arrays()
        >>> R, states
        (array([3., 7.]), array([0, 1]))
        """
        pairs = self.pairs
        require_memory(_ENTRY_BYTES * pairs.entries, "the transition matrix")
        P = pairs.rows.to_scipy(self.n_states)
        if len(pairs.row):
            P = P[pairs.row]
        states = pairs.states.astype(np.int64)
        actions = self.structure.actions.astype(np.int64)
        return P, self.sign * pairs.rewards, states, actions

    def operator(self, team: Team) -> SparseOperator:
        if isinstance(self.structure, DenseStructure):
            return DenseOperator(self.structure, self.pair_rewards, self.discount, team, self.reward_errors)
        return SparseOperator(self.structure, self.pair_rewards, self.discount, team, self.reward_errors)

    def action_values(self, values: Floats) -> Floats:
        require_table(self)
        team = Team()
        structure = self.structure
        table = np.empty((self.n_states, self.n_actions))
        if self.pair_discounts is not None:
            table[:] = -np.inf
            later = self.pair_discounts * self.operator(team).expectations(values)
            table[states_of_pairs(structure.first), structure.actions] = self.pair_rewards + later
            return table
        products = self.operator(team).row_expectations(values)
        arguments = structure.first, structure.actions, structure.row, self.pair_rewards, self.discount, products, table
        team.map(tabulate_action_values, self.n_states, 1.0 * (table.size + self.n_pairs), *arguments)
        return table

    def offers(self, states: Ints, actions: Ints) -> Bools:
        return self.operator(Team()).find(states, actions) >= 0

    def sampler(self) -> Sampler:
        from fastrl.models.sparse.sampler import sparse_sampler  # solving needs no random numbers

        return sparse_sampler(self, self.outcomes)


def _name_row(given: PairArrays, states: Ints, row: int) -> str:
    state = int(states[row])
    return f"row {row}, of state {state if given.state_labels is None else list(given.state_labels)[state]!r}"


def _read_probabilities(P: Any) -> tuple[Rows | Floats, int, int]:
    """The matrix in the form in which it will be kept, and its shape."""
    if not is_sparse(P):
        P = as_floats(P, "P")
        if P.ndim == 2 and suits_dense_form(P):
            return P, *P.shape
    rows, n_columns = read_matrix(P, "P")
    return rows, len(rows.starts) - 1, n_columns


def _check_shapes(n_pairs: int, n_states: int, **by_pair: Floats | Ints) -> None:
    if n_pairs == 0 or n_states == 0:
        raise ModelError(f"P has shape ({n_pairs}, {n_states}), but a model needs a state and an action")
    for name, array in by_pair.items():
        if array.shape != (n_pairs,):
            wanted = f"one entry for each of P's {n_pairs} rows"
            raise ModelError(f"{name} has shape {array.shape}, but needs {wanted}")


def _is_plain_and_small(P: Any, R: Any, layout: str | None) -> bool:
    """Whether these are NumPy's own arrays of floats, of shapes (S, A, S) and (S, A)."""
    if not (type(P) is type(R) is np.ndarray and P.dtype == R.dtype == np.float64 and P.flags.c_contiguous):
        return False
    if R.ndim != 2 or P.shape != (*R.shape, len(R)) or not 0 < P.size <= SMALL:
        return False
    return layout == "SAS" or (layout is None and R.shape[0] != R.shape[1])


def _count_actions(actions: Ints) -> int:
    largest = max(int(actions.max()), 0)  # a negative id is reported later, with its state
    if largest >= MAX_INDEX:
        raise ModelError(f"action {largest} is out of range; action ids must be below {MAX_INDEX:,}")
    return largest + 1
