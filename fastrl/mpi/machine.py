"""How the ranks on one machine divide its cores and its memory. Every rank must call these together."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from fastrl.core.memory import memory_share, room_on_machine
from fastrl.core.threads import cores
from fastrl.mpi.world import MPI, WORLD

_NEIGHBOURS = WORLD.Split_type(MPI.COMM_TYPE_SHARED)  # the ranks on this machine


def divide_cores() -> None:
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
    cores.share = fair_threads(own, _NEIGHBOURS.allgather(own), cores.quota)


def fair_threads(own: set[int], by_rank: Sequence[set[int]], quota: float) -> int:
    """Each core is divided among the ranks that may run on it, so a rank that is bound to its own keeps them all."""
    users = Counter(core for allowed in by_rank for core in allowed)
    share = sum(Fraction(1, users[core]) for core in own)
    return max(1, int(min(share, quota / len(by_rank))))


def divide_memory() -> None:
    """No rank goes on before all have looked, so none sees what another has just taken."""
    room = min(_NEIGHBOURS.allgather(room_on_machine().size))
    memory_share.take(room, _NEIGHBOURS.size)
