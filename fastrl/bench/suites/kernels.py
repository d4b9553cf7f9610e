"""Single backups."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.bench import instances
from fastrl.bench.case import Case, Entry, require, require_close
from fastrl.bench.checks import build, scipy_backup
from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Ints
from fastrl.core.threads import Team


def start_values(model: instances.Instance) -> Any:
    return np.random.default_rng(1).random(model.n_states)


def _operands(model: instances.Instance) -> tuple[Any, ...]:
    operator = build(model).operator(Team())
    return operator, start_values(model), np.empty(model.n_states), operator.first_policy()


def _back_up(given: tuple[Any, ...]) -> Any:
    given[0].full_backup(*given[1:])
    return given[2]


def check_backup(model: instances.Instance, values: Any) -> None:
    require_close(values, scipy_backup(model, start_values(model)), 1e-12)


def touched_bytes(model: instances.Instance) -> int:
    """What a backup must touch: 12 bytes for an entry, 12 for a pair, 24 for a state."""
    return 12 * model.P.nnz + 12 * len(model.R) + 24 * model.n_states


@kernel
def _total(start: int, stop: int, words: Ints) -> int:
    total = 0
    for index in range(np.uint64(start), np.uint64(stop)):
        total += words[index]
    return total


_OURS = Entry(_back_up, check_backup, _operands)
_STREAM = Entry(
    lambda words: sum(Team().map(_total, len(words), len(words), words)) - len(words),
    lambda _, missed: require(missed == 0, "not every word was read"),
    lambda model: np.ones(touched_bytes(model) // 8, np.int64),
    peer=False,
)

CASES = [
    Case(
        "backup/banded, 840 MB",
        instances.banded,
        _OURS,
        {"reading as many bytes": _STREAM},
        {"reading as many bytes": 0.7},
        ("full",),
    ),
    *(Case(f"backup/{name}", instances.INSTANCES[name], _OURS) for name in ("garnet99", "savings")),
]
