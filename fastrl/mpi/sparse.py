"""Backups of a sparse model across ranks. Before each, a rank is sent the values of its ghosts."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.models.model import SOLUTION_BYTES, Model
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual
from fastrl.models.sparse.operator import SparseOperator
from fastrl.models.structure import Structure
from fastrl.mpi.agreement import require_same_model, sharing_errors
from fastrl.mpi.scattering import ScatteredMDP
from fastrl.mpi.shards import SplitMDP
from fastrl.mpi.space import RankSpace
from fastrl.mpi.world import WORLD, over_all_ranks, split_evenly


class SparseOnRanks(BellmanOperator):
    space: RankSpace

    @staticmethod
    def of_whole(model: Model, team: Team) -> SparseOnRanks:
        """For a listed model that every rank holds."""
        if not model.is_listed:
            raise ModelError('device="mpi" needs a sparse or post-decision model; a FunctionMDP must have store=True')
        with sharing_errors():
            whole = model.to_sparse()
        require_same_model(whole)
        with sharing_errors():
            split = ScatteredMDP.cut_from(whole)
        return SparseOnRanks(split, team)

    def __init__(self, model: SplitMDP, team: Team) -> None:
        require_same_model(model)
        shard = model.shard
        self.n_states = model.n_states
        self.discount = model.discount
        self.rounding = model.rounding
        self.team = team
        self.space = RankSpace(split_evenly(model.n_states))
        with sharing_errors():
            needed = SOLUTION_BYTES * self.space.size + 8 * shard.local.n_states
            require_memory(needed, f"solving a rank's {self.space.size:,} states")

        structure = shard.local.structure
        own_first = structure.first[: self.space.size + 1]
        without_ghosts = Structure(own_first, structure.actions, structure.row, structure.rows, structure.facts)
        self._local = SparseOperator(without_ghosts, shard.local.pair_rewards, model.discount, team)
        self.work = self.space.max(self._local.work)
        self.policy_work = self.space.max(self._local.policy_work)

        # Each rank tells the others, once, which of their values it needs.
        wanted_from = np.split(shard.ghosts, np.searchsorted(shard.ghosts, self.space.edges[1:-1]))
        wanted_by = WORLD.alltoall(wanted_from)
        self._sent_states = np.concatenate(wanted_by) - self.space.states.start
        self._send_counts = list(map(len, wanted_by))
        self._receive_counts = list(map(len, wanted_from))
        self._local_values = np.empty(shard.local.n_states)

    def _with_ghosts(self, values: Floats) -> Floats:
        """This rank's values, followed by those of its ghosts."""
        self._local_values[: len(values)] = values
        sent = [values.take(self._sent_states), self._send_counts]
        received = [self._local_values[len(values) :], self._receive_counts]
        WORLD.Alltoallv(sent, received)
        return self._local_values

    def first_policy(self) -> Ints:
        return self._local.first_policy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        return over_all_ranks(self._local.full_backup(self._with_ghosts(values), out, policy))

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        local_backup = self._local.policy_operator(policy)

        def backup(values: Floats, out: Floats) -> Residual:
            return over_all_ranks(local_backup(self._with_ghosts(values), out))

        return backup

    def write_action_ids(self, policy: Ints, ids: Ints) -> None:
        ids[:] = self._local.action_ids(policy)

    def encode(self, actions: Ints) -> Ints:
        return self._local.encode(self.space.put(actions))
