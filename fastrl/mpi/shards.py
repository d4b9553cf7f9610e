"""A sparse model cut into ranges of states, one for each rank."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats, as_integers
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import MAX_INDEX, Rows, take_rows
from fastrl.linalg.rounding import Rounding
from fastrl.models.labels.input_forms import is_pandas
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.rows import read_matrix
from fastrl.models.sparse.model import SparseMDP
from fastrl.mpi.agreement import sharing_errors
from fastrl.mpi.failures import together
from fastrl.mpi.world import RANK, WORLD, my_states

_ENTRY_BYTES = 32  # while a shard is being made
_ENTRIES_AT_ONCE = 2**20  # caps the temporaries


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
        with together("ShardedMDP"):
            with sharing_errors():
                try:
                    pairs = _read_pairs(P, R, states, actions)
                    self.shard = make_shard(pairs, discount, minimize, normalize)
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


def make_shard(pairs: OwnPairs, discount: float, minimize: bool, normalize: bool = False) -> Shard:
    own = my_states(pairs.n_states)
    n_entries = int(pairs.rows.starts[-1])
    require_memory(_ENTRY_BYTES * n_entries, f"a rank's share of {n_entries:,} probabilities")
    ghosts, place_of = _find_ghosts(pairs.rows.columns[:n_entries], own, pairs.n_states)

    local_ghosts = len(own) + np.arange(len(ghosts))
    build = partial(
        SparseMDP,
        _local_matrix(pairs.rows, own, len(ghosts), place_of),
        np.append(pairs.rewards, np.zeros(len(ghosts))),
        np.append(pairs.states - own.start, local_ghosts),
        np.append(pairs.actions, np.zeros_like(local_ghosts)),
        discount,
        minimize=minimize,
        normalize=normalize,
    )
    with contextlib.suppress(ModelError):
        return Shard(build(), ghosts)
    # Labels take much memory, but only with them does the error name the state by its number in the whole model.
    return Shard(build(state_labels=[*own, *ghosts.tolist()]), ghosts)


def _find_ghosts(successors: Ints, own: range, n_states: int) -> tuple[Ints, Callable[[Ints], Ints]]:
    """The successors that other ranks hold, in order, and a function that gives their places in that order."""
    elsewhere = successors[(successors < own.start) | (successors >= own.stop)]
    if n_states > len(elsewhere):
        ghosts = np.unique(elsewhere).astype(np.int64)
        return ghosts, ghosts.searchsorted
    # A table by state is then no larger than the entries, and much quicker than a search for each.
    is_ghost = np.zeros(n_states, np.bool_)
    is_ghost[elsewhere] = True
    return np.flatnonzero(is_ghost), (np.cumsum(is_ghost) - 1).take


def _local_matrix(rows: Rows, own: range, n_ghosts: int, place_of: Callable[[Ints], Ints]) -> Any:
    """The rows with their successors numbered as in a shard, followed by one for each ghost."""
    from scipy.sparse import csr_array

    n_entries = int(rows.starts[-1])
    n_local = len(own) + n_ghosts
    index = np.int32 if n_entries + n_local <= MAX_INDEX else np.int64
    columns = np.empty(n_entries + n_ghosts, index)
    for start in range(0, n_entries, _ENTRIES_AT_ONCE):
        part = slice(start, min(start + _ENTRIES_AT_ONCE, n_entries))
        local = rows.columns[part].astype(np.int64) - own.start
        is_ghost = (local < 0) | (local >= len(own))
        local[is_ghost] = len(own) + place_of(local[is_ghost] + own.start)
        columns[part] = local
    columns[n_entries:] = np.arange(len(own), n_local)
    starts = np.append(rows.starts, n_entries + 1 + np.arange(n_ghosts)).astype(index)
    weights = np.append(rows.weights[:n_entries], np.ones(n_ghosts))
    return csr_array((weights, columns, starts), shape=(len(starts) - 1, n_local))
