"""Sparse models split by state. Before a sweep, each rank is sent just the values that its rows refer to."""

from __future__ import annotations

import dataclasses
from typing import Any, NoReturn, Self

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows, take_rows
from fastrl.linalg.rounding import Rounding
from fastrl.models.by_label import is_pandas
from fastrl.models.labels import Labels
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual
from fastrl.models.rows import read_matrix
from fastrl.models.sparse.model import SparseMDP
from fastrl.models.sparse.operator import SparseOperator
from fastrl.mpi.space import RankSpace
from fastrl.mpi.world import RANK, WORLD, edges, my_states


class ShardedMDP(Model):
    """A sparse model of which each rank gives only the pairs of `my_states(n_states)`.

    The arguments are as for `SparseMDP`, with global state numbers: `P` has a column for every state.
    """

    reward_error = 0.0  # of the whole model, where this is a part of one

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
    ) -> None:
        fault, size = "", (0, 0)
        try:
            if any(map(is_pandas, (P, R, states, actions))):
                raise ModelError("a ShardedMDP has no labels to align pandas objects by; pass arrays in one order")
            rows, n_states = read_matrix(P, "P")
            self._build(
                rows,
                n_states,
                as_floats(R, "R"),
                as_integers(states, "states"),
                as_integers(actions, "actions"),
                discount,
                minimize,
                normalize,
            )
            size = n_states, self.local.n_actions
        except ModelError as error:
            fault = f"rank {RANK}: {error}"
        faults, sizes, criteria = zip(*WORLD.allgather((fault, size, (discount, minimize))), strict=True)
        if any(faults) or len({n for n, _ in sizes}) > 1 or len(set(criteria)) > 1:
            raise ModelError(
                next(filter(None, faults), "the ranks disagree on the number of states, the discount or minimize")
            )
        self.state_labels, self.action_labels = Labels(size[0]), Labels(max(n for _, n in sizes))

    @classmethod
    def part_of(cls, whole: SparseMDP) -> ShardedMDP:
        own, pairs, model = my_states(whole.n_states), whole.pairs, cls.__new__(cls)
        chosen = np.arange(pairs.first[own.start], pairs.first[own.stop])
        arrays = (
            whole.sign * pairs.rewards[chosen],
            pairs.states[chosen].astype(np.int64),
            whole.structure.actions[chosen],
        )
        model._build(
            take_rows(pairs.rows, pairs.rows_of(chosen), Team()),
            whole.n_states,
            *arrays,
            whole.discount,
            whole.minimize,
            False,
        )
        model.state_labels, model.action_labels = whole.state_labels, whole.action_labels
        model.reward_error = whole.reward_errors.absolute
        return model.freeze()

    def less_constant(self, constant: float) -> Self:
        return self._variant(local=self.local.less_constant(constant))

    def _build(
        self,
        rows: Rows,
        n_states: int,
        R: Floats,
        states: Ints,
        actions: Ints,
        discount: float,
        minimize: bool,
        normalize: bool,
    ) -> None:
        """Locally, the own states come first, and then the others that they lead to, as if those were endings."""
        own, columns = my_states(n_states), rows.columns[: rows.starts[-1]].astype(np.int64)
        if not R.shape == states.shape == actions.shape == (len(rows.starts) - 1,):
            raise ModelError(f"R, states and actions need one entry for each of P's {len(rows.starts) - 1} rows")
        for state in states[(states < own.start) | (states >= own.stop)][:1]:
            raise ModelError(f"state {state} belongs to another rank; this one holds {own.start} to {own.stop - 1}")
        for column in columns[(columns < 0) | (columns >= n_states)][:1]:
            raise ModelError(f"successor {column} is out of range; the states are 0 to {n_states - 1}")
        foreign = (columns < own.start) | (columns >= own.stop)
        self.ghosts, numbers = np.unique(columns[foreign], return_inverse=True)
        columns, added = columns - own.start, len(own) + np.arange(len(self.ghosts))
        columns[foreign] = len(own) + numbers
        starts = np.append(rows.starts, len(columns) + 1 + np.arange(len(added)))
        P = Rows(
            starts, np.append(columns, added), np.append(rows.weights[: len(columns)], np.ones(len(added)))
        ).to_scipy(len(own) + len(added))
        pairs = np.append(R, 0.0 * added), np.append(states - own.start, added), np.append(actions, 0 * added)
        names = Labels(P.shape[1], np.append(own, self.ghosts).tolist())
        self.local = SparseMDP(P, *pairs, discount, minimize=minimize, normalize=normalize, state_labels=names)
        self.discount, self.minimize = self.local.discount, self.local.minimize

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError(
            'no rank holds all of a ShardedMDP; it can only be optimised, with device="mpi" and a discount below 1'
        )

    operator = action_values = offers = to_sparse = _refuse


class SparseOnRanks(BellmanOperator):
    space: RankSpace

    def __init__(self, model: ShardedMDP, team: Team) -> None:
        self.n_states, self.discount, self.team, local = model.n_states, model.discount, team, model.local
        self.space = space = RankSpace(edges(model.n_states))
        own = dataclasses.replace(local.structure, first=local.structure.first[: space.size + 1])
        self._local = SparseOperator(own, local.pair_rewards, model.discount, team)
        self.rounding = Rounding.of_sums(int(space.max(local.structure.facts.longest)), absolute=model.reward_error)
        self.work, self.policy_work = space.max(self._local.work), space.max(self._local.policy_work)
        wanted = np.split(model.ghosts, np.searchsorted(model.ghosts, space.edges[1:-1]))
        asked = WORLD.alltoall(wanted)
        self._sent, self._operand = np.concatenate(asked) - space.own.start, np.empty(local.n_states)
        self._send_counts, self._receive_counts = list(map(len, asked)), list(map(len, wanted))

    def _exchanged(self, values: Floats) -> Floats:
        self._operand[: len(values)] = values
        WORLD.Alltoallv(
            [values.take(self._sent), self._send_counts], [self._operand[len(values) :], self._receive_counts]
        )
        return self._operand

    def first_policy(self) -> Ints:
        return self._local.first_policy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        return self.space.agree(self._local.full_backup(self._exchanged(values), out, policy))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        chain = self._local.policy_operator(policy)
        return lambda values, out: self.space.agree(chain(self._exchanged(values), out))

    def action_ids(self, policy: Ints) -> Ints:
        return self._local.action_ids(policy)

    def encode(self, actions: Ints) -> Ints:
        return self._local.encode(self.space.place(actions))
