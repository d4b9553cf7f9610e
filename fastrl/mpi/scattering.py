"""Building a sparse model on one rank, which sends each of the others its shard."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from fastrl.core.memory import memory_share
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding
from fastrl.models.labels.labels import Labels
from fastrl.models.model import ExplicitModel, Model
from fastrl.mpi.agreement import sharing_errors
from fastrl.mpi.failures import together
from fastrl.mpi.machine import divide_memory
from fastrl.mpi.shards import OwnPairs, SplitMDP, make_shard, pairs_of_states
from fastrl.mpi.world import FOR_LARGE_OBJECTS, RANK, RANKS, my_states, split_evenly


class _Outline(NamedTuple):
    """All of a model but its pairs."""

    state_labels: Labels
    action_labels: Labels
    discount: float
    minimize: bool
    tick: float | None
    rounding: Rounding

    @staticmethod
    def of(model: ExplicitModel) -> _Outline:
        rounding = model.operator(Team()).rounding
        return _Outline(model.state_labels, model.action_labels, model.discount, model.minimize, model.tick, rounding)


class ScatteredMDP(SplitMDP):
    """A model that was checked whole, and of which this rank was given its own pairs."""

    def __init__(self, outline: _Outline, pairs: OwnPairs, whole: ExplicitModel | None) -> None:
        super().__init__(outline.state_labels, outline.action_labels, outline.discount, minimize=outline.minimize)
        self.shard = make_shard(pairs, outline.discount, outline.minimize)
        self.tick = outline.tick
        self.rounding = outline.rounding
        self.whole = whole

    @staticmethod
    def cut_from(whole: ExplicitModel) -> ScatteredMDP:
        """From a model that this rank holds itself."""
        return ScatteredMDP(_Outline.of(whole), pairs_of_states(whole, my_states(whole.n_states)), whole)


def scatter(build: Callable[[], Model]) -> Model:
    """Build a sparse model on rank 0 alone, and give each rank the pairs of its own states.

    Every rank must call this together, and an error in `build` is raised on all. Rank 0 keeps the
    whole model, for the solution that `gather` returns. A model of any other kind, or with a
    discount or a duration by pair, is built on every rank.

        model = fastrl.mpi.scatter(lambda: fastrl.load("table.csv", discount=0.95))
        whole = fastrl.solve(model, device="mpi").gather()
    """
    with together("scatter"):
        built = None
        with sharing_errors():
            if RANK == 0:
                memory_share.waive()
                built = build()
        divide_memory()

        whole = built if isinstance(built, ExplicitModel) and _has_equal_steps(built) else None
        outline: _Outline | None = FOR_LARGE_OBJECTS.bcast(whole and _Outline.of(whole))
        if outline is None:
            with sharing_errors():
                model = built or build()
            return model
        pairs = _deal_pairs(whole, outline.state_labels.size)
        with sharing_errors():
            model = ScatteredMDP(outline, pairs, whole)
        return model


def _has_equal_steps(model: Model) -> bool:
    return model.pair_discounts is None and model.durations is None


def _deal_pairs(whole: ExplicitModel | None, n_states: int) -> OwnPairs:
    """This rank's pairs. The one with the whole model copies out a single share at a time."""
    edges = split_evenly(n_states).tolist()
    if whole is None:
        return FOR_LARGE_OBJECTS.recv(source=0)
    for rank in range(1, RANKS):
        FOR_LARGE_OBJECTS.send(pairs_of_states(whole, range(edges[rank], edges[rank + 1])), rank)
    return pairs_of_states(whole, my_states(n_states))
