"""A sparse model cut into ranges of states, one for each rank."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows, take_rows
from fastrl.models.labels.input_forms import is_pandas
from fastrl.models.labels.labels import Labels
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.rows import read_matrix
from fastrl.models.sparse.model import SparseMDP
from fastrl.mpi.world import RANK, WORLD, my_states


class Shard(NamedTuple):
    """One rank's pairs, as a model of their own.

    Its states are the rank's own, and then the ghosts: other ranks' states that those lead to. A
    ghost has one action that stays put and pays nothing, only so that the model is whole.
    """

    local: SparseMDP
    ghosts: Ints  # their numbers in the whole model, in order


class _OwnPairs(NamedTuple):
    """A rank's pairs, with the whole model's state numbers."""

    rows: Rows
    rewards: Floats  # or costs
    states: Ints
    actions: Ints
    n_states: int  # of the whole model


class _Report(NamedTuple):
    """What each rank tells the others of what it was given."""

    fault: str = ""
    n_actions: int = 0
    in_common: tuple[Any, ...] = ()  # what all must agree on


class ShardedMDP(Model):
    """A sparse model of which each rank gives only the pairs of `my_states(n_states)`.

    The arguments are as for `SparseMDP`, with global state numbers: `P` has a column for every
    state. Every rank must build it together, and a fault on one is raised on all. For a ring:

        own = np.array(fastrl.mpi.my_states(1000))
        P = csr_array((np.ones(len(own)), (own - own[0], (own + 1) % 1000)), shape=(len(own), 1000))
        ring = fastrl.mpi.ShardedMDP(P, own == 0, own, np.zeros(len(own)), discount=0.99)
        whole = fastrl.solve(ring, device="mpi").gather()
    """

    is_split = True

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
        try:
            pairs = _read_pairs(P, R, states, actions)
            self.shard = _make_shard(pairs, discount, minimize, normalize)
            report = _Report("", self.shard.local.n_actions, (pairs.n_states, discount, minimize))
        except ModelError as error:
            report = _Report(fault=f"rank {RANK}: {error}")
        reports: list[_Report] = WORLD.allgather(report)
        for other in reports:
            if other.fault:
                raise ModelError(other.fault)
        if len({other.in_common for other in reports}) > 1:
            raise ModelError("the ranks disagree on the number of states, the discount or minimize")
        n_actions = max(other.n_actions for other in reports)
        super().__init__(pairs.n_states, n_actions, discount, minimize=minimize)

    def less_constant(self, constant: float) -> Self:
        local = self.shard.local.less_constant(constant)
        return self._variant(shard=self.shard._replace(local=local))

    def to_sparse(self) -> NoReturn:
        raise ModelError(
            'no rank holds all of a ShardedMDP; it can only be optimised, with device="mpi" and a discount below 1'
        )


def own_shard(whole: ExplicitModel) -> Shard:
    """This rank's part of a model that every rank holds."""
    own = my_states(whole.n_states)
    pairs = whole.pairs
    chosen = np.arange(pairs.first[own.start], pairs.first[own.stop])
    own_pairs = _OwnPairs(
        rows=take_rows(pairs.rows, pairs.rows_of(chosen), Team()),
        rewards=whole.sign * pairs.rewards[chosen],
        states=pairs.states[chosen].astype(np.int64),
        actions=whole.structure.actions[chosen],
        n_states=whole.n_states,
    )
    return _make_shard(own_pairs, whole.discount, whole.minimize, normalize=False)


def _read_pairs(P: Any, R: Any, states: Any, actions: Any) -> _OwnPairs:
    if any(map(is_pandas, (P, R, states, actions))):
        raise ModelError("a ShardedMDP has no labels to align pandas objects by; pass arrays in one order")
    rows, n_states = read_matrix(P, "P")
    rewards = as_floats(R, "R")
    states = as_integers(states, "states")
    actions = as_integers(actions, "actions")
    own = my_states(n_states)

    n_rows = len(rows.starts) - 1
    if not rewards.shape == states.shape == actions.shape == (n_rows,):
        raise ModelError(f"R, states and actions need one entry for each of P's {n_rows} rows")
    strays = states[(states < own.start) | (states >= own.stop)]
    if len(strays):
        held = f"this one holds {own.start} to {own.stop - 1}"
        raise ModelError(f"state {strays[0]} belongs to another rank; {held}")
    successors = rows.columns[: rows.starts[-1]]
    strays = successors[(successors < 0) | (successors >= n_states)]
    if len(strays):
        raise ModelError(f"successor {strays[0]} is out of range; the states are 0 to {n_states - 1}")
    return _OwnPairs(rows, rewards, states, actions, n_states)


def _make_shard(pairs: _OwnPairs, discount: float, minimize: bool, normalize: bool) -> Shard:
    own = my_states(pairs.n_states)
    n_entries = int(pairs.rows.starts[-1])
    successors = pairs.rows.columns[:n_entries].astype(np.int64)
    is_ghost = (successors < own.start) | (successors >= own.stop)
    ghosts, ghost_positions = np.unique(successors[is_ghost], return_inverse=True)

    local_successors = successors - own.start
    local_successors[is_ghost] = len(own) + ghost_positions
    local_ghosts = len(own) + np.arange(len(ghosts))
    rows = Rows(
        starts=np.append(pairs.rows.starts, n_entries + 1 + np.arange(len(ghosts))),
        columns=np.append(local_successors, local_ghosts),
        weights=np.append(pairs.rows.weights[:n_entries], np.ones(len(ghosts))),
    )
    global_numbers = np.append(own, ghosts).tolist()  # as labels, so that errors name the right state
    local = SparseMDP(
        rows.to_scipy(len(global_numbers)),
        np.append(pairs.rewards, np.zeros(len(ghosts))),
        np.append(pairs.states - own.start, local_ghosts),
        np.append(pairs.actions, np.zeros_like(local_ghosts)),
        discount,
        minimize=minimize,
        normalize=normalize,
        state_labels=Labels(len(global_numbers), global_numbers),
    )
    return Shard(local, ghosts)
