"""Value iteration."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Unpack

from fastrl.models.model import Model
from fastrl.planning.driver import run
from fastrl.planning.engine.loop import Search
from fastrl.planning.engine.options import Options
from fastrl.planning.solution import Solution


def value_iteration(model: Model, **options: Unpack[Options]) -> Solution:
    """Repeat v ← max over actions of r + discount * P v. Options are as for `solve`."""
    return run(model, "value_iteration", steps, options)


def steps(search: Search) -> Iterator[None]:
    """The check is itself a greedy backup, so nothing is left to do."""
    return itertools.repeat(None)
