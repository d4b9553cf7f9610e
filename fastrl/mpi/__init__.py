"""The MPI back end, which solvers load for `device="mpi"`.

Import it at the top of a program. From then on, the ranks on a machine divide its cores and its
memory, and a rank that fails ends them all.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from fastrl.core.devices import operator_factory, register_operators
from fastrl.core.threads import Team
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.mpi.failures import together, watch_for_exits
from fastrl.mpi.machine import divide_cores, divide_memory
from fastrl.mpi.post_decision import PostDecisionOnRanks
from fastrl.mpi.scattering import scatter
from fastrl.mpi.shards import ShardedMDP, SplitMDP
from fastrl.mpi.share import Share
from fastrl.mpi.sparse import SparseOnRanks
from fastrl.mpi.world import RANKS, WORLD, my_states
from fastrl.planning.engine.options import Settings

__all__ = ["ShardedMDP", "Share", "my_states", "scatter"]

register_operators(
    "mpi",
    {
        PostDecisionMDP: PostDecisionOnRanks,
        SplitMDP: SparseOnRanks,
        Model: SparseOnRanks.of_whole,
    },
)
if RANKS > 1:
    watch_for_exits()
    divide_cores()
    divide_memory()


@contextlib.contextmanager
def solving(method: str, settings: Settings) -> Iterator[Settings]:
    """The ranks take each decision together, so they must agree on the options that bear on one."""
    with together(_describe_call(method, settings)):
        divide_memory()
        has_callbacks = any(WORLD.allgather(settings.callback is not None))
        if has_callbacks and settings.callback is None:  # all take part in measuring the progress
            settings = replace(settings, callback=lambda progress: None)
        yield settings


def _describe_call(method: str, settings: Settings) -> str:
    limits = {name: getattr(settings, name) for name in ("tol", "max_iterations", "time_limit", "checkpoint_every")}
    options = [f"{name}={value}" for name, value in limits.items() if value != getattr(Settings, name)]
    given = [name for name in ("initial", "initial_policy", "checkpoint") if getattr(settings, name) is not None]
    return f"the solver {method}({', '.join(options + given)})"


def open_operator(model: Model, team: Team) -> BellmanOperator:
    """Every rank must call this together."""
    return operator_factory("mpi", type(model))(model, team)
