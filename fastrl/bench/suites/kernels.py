"""Single backups, and the speed of memory that bounds them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastrl.bench import instances
from fastrl.bench.case import FULL_ONLY, Case, Entry, require, require_close
from fastrl.bench.checks import build, scipy_backup
from fastrl.bench.instances import Instance
from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import Team


def start_values(model: Instance) -> Floats:
    return np.random.default_rng(1).random(model.n_states)


def check_backup(model: Instance, values: Floats) -> None:
    require_close(values, scipy_backup(model, start_values(model)), 1e-12)


def touched_bytes(model: Instance) -> int:
    """What a backup must touch: 12 bytes for an entry, 12 for a pair, 24 for a state."""
    return 12 * model.P.nnz + 12 * len(model.R) + 24 * model.n_states


def _prepare_backup(model: Instance) -> Callable[[], Floats]:
    operator = build(model).operator(Team())
    values = start_values(model)
    out = np.empty(model.n_states)
    policy = operator.first_policy()

    def back_up() -> Floats:
        operator.full_backup(values, out, policy)
        return out

    return back_up


@kernel
def _sum_piece(start: int, stop: int, words: Ints) -> int:
    total = 0
    for index in range(unsigned(start), unsigned(stop)):
        total += words[index]
    return total


def _count_unread(ones: Ints) -> int:
    work = len(ones)  # about a nanosecond a word
    return len(ones) - sum(Team().map(_sum_piece, len(ones), work, ones))


_BACKUP = Entry(setup=_prepare_backup, run=lambda back_up: back_up(), check=check_backup)
_READING = Entry(
    setup=lambda model: np.ones(touched_bytes(model) // 8, np.int64),
    run=_count_unread,
    check=lambda _, unread: require(unread == 0, "not every word was read"),
    peer=False,
)

CASES = [
    Case(
        "backup/banded, 840 MB",
        data=instances.banded,
        ours=_BACKUP,
        rivals={"reading as many bytes": _READING},
        targets={"reading as many bytes": 0.7},
        suites=FULL_ONLY,
    ),
    Case("backup/garnet99", data=instances.garnet, ours=_BACKUP),
    Case("backup/savings", data=instances.savings, ours=_BACKUP),
]
