"""Value iteration (Puterman, section 6.3)."""

from __future__ import annotations

from collections.abc import Iterator

from fastrl.core.arrays import Floats
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal, Method


def value_iteration(operator: MeteredOperator, values: Floats, goal: Goal | None = None) -> Iterator[Backup]:
    while True:
        backup = operator.greedy_backup(values)
        yield backup  # the loop checks the bounds here, and may stop
        values = backup.values


VALUE_ITERATION = Method("value_iteration", value_iteration)
