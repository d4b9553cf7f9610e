"""A sparse model cut into ranges of states, one for each rank."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import Rows, take_rows
from fastrl.linalg.rounding import Rounding
from fastrl.models.labels.input_forms import is_pandas
from fastrl.models.labels.labels import Labels
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.rows import read_matrix
from fastrl.models.sparse.model import SparseMDP
from fastrl.mpi.failures import sharing_refusals, together
from fastrl.mpi.world import RANK, WORLD, my_states

_ENTRY_BYTES = 48  # while a shard is being made


class Shard(NamedTuple):
    """One rank's pairs, as a model of their own.

    Its states are the rank's own, and then the ghosts: other ranks' states that those lead to. A
    ghost has one action that stays put and pays nothing, only so that the model is whole.
    """

    local: SparseMDP
    ghosts: Ints  # their numbers in the whole model, in order


class OwnPairs(NamedTuple):
    """A rank's pairs, with the whole model's state numbers."""

    rows: Rows
    rewards: Floats  # or costs
    states: Ints
    actions: Ints
    n_states: int  # of the whole model


class SplitMDP(Model):
    """A sparse model of which each rank holds one shard."""

    is_split = True
    shard: Shard
    rounding: Rounding  # of a backup of any shard
    whole: ExplicitModel | None = None  # on the rank that built it, if one did

    def less_constant(self, constant: float) -> Self:
        local = self.shard.local.less_constant(constant)
        return self._variant(shard=self.shard._replace(local=local))

    def to_sparse(self) -> NoReturn:
        raise ModelError(
            'this model is split among MPI ranks; it can only be optimised, with device="mpi" and a discount below 1'
        )


class ShardedMDP(SplitMDP):
    """A sparse model of which each rank gives only the pairs of `my_states(n_states)`.

    The arguments are as for `SparseMDP`, with global state numbers: `P` has a column for every
    state. Every rank must build it together, and a fault on one is raised on all. For a ring:

        own = np.array(fastrl.mpi.my_states(1000))
        P = csr_array((np.ones(len(own)), (own - own[0], (own + 1) % 1000)), shape=(len(own), 1000))
        ring = fastrl.mpi.ShardedMDP(P, own == 0, own, np.zeros(len(own)), discount=0.99)
        whole = fastrl.solve(ring, device="mpi").gather()
    """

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
        with together():
            with sharing_refusals():
                try:
                    pairs = _read_pairs(P, R, states, actions)
                    self.shard = make_shard(pairs, discount, minimize, normalize, names_faults=True)
                except ModelError as error:
                    raise ModelError(f"rank {RANK}: {error}") from None
            if len(set(WORLD.allgather((pairs.n_states, discount, minimize)))) > 1:
                raise ModelError("the ranks disagree on the number of states, the discount or minimize")
            local = self.shard.local
            n_actions = max(WORLD.allgather(local.n_actions))
            self.rounding = Rounding.of_sums(max(WORLD.allgather(local.structure.facts.longest)))
        super().__init__(pairs.n_states, n_actions, discount, minimize=minimize)


def pairs_of_states(whole: ExplicitModel, states: range) -> OwnPairs:
    pairs = whole.pairs
    first = pairs.first[states.start : states.stop + 1]
    chosen = np.arange(first[0], first[-1])
    return OwnPairs(
        rows=take_rows(pairs.rows, pairs.rows_of(chosen), Team()),
        rewards=whole.sign * pairs.rewards[chosen],
        states=np.repeat(np.arange(states.start, states.stop), np.diff(first)),
        actions=whole.structure.actions[chosen],
        n_states=whole.n_states,
    )


def _read_pairs(P: Any, R: Any, states: Any, actions: Any) -> OwnPairs:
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
    return OwnPairs(rows, rewards, states, actions, n_states)


def make_shard(
    pairs: OwnPairs, discount: float, minimize: bool, normalize: bool = False, names_faults: bool = False
) -> Shard:
    """With `names_faults`, its states are labelled by their numbers in the whole model, for errors to name."""
    own = my_states(pairs.n_states)
    n_entries = int(pairs.rows.starts[-1])
    require_memory(_ENTRY_BYTES * n_entries, f"a rank's share of {n_entries:,} probabilities")
    successors = pairs.rows.columns[:n_entries]
    is_ghost = (successors < own.start) | (successors >= own.stop)
    elsewhere = successors[is_ghost]
    ghosts = np.unique(elsewhere).astype(np.int64)
    n_local = len(own) + len(ghosts)

    local_ghosts = np.arange(len(own), n_local)
    columns = np.empty(n_entries + len(ghosts), np.int64)
    columns[:n_entries] = successors
    columns[:n_entries] -= own.start
    columns[:n_entries][is_ghost] = len(own) + ghosts.searchsorted(elsewhere)
    columns[n_entries:] = local_ghosts
    rows = Rows(
        starts=np.append(pairs.rows.starts, n_entries + 1 + np.arange(len(ghosts))),
        columns=columns,
        weights=np.append(pairs.rows.weights[:n_entries], np.ones(len(ghosts))),
    )
    local = SparseMDP(
        rows.to_scipy(n_local),
        np.append(pairs.rewards, np.zeros(len(ghosts))),
        np.append(pairs.states - own.start, local_ghosts),
        np.append(pairs.actions, np.zeros_like(local_ghosts)),
        discount,
        minimize=minimize,
        normalize=normalize,
        state_labels=Labels(n_local, [*own, *ghosts.tolist()]) if names_faults else None,
    )
    return Shard(local, ghosts)
