"""What a benchmark case is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastrl.models.model import Model
from fastrl.planning.solve import solve

OURS = "fastrl"


class WrongAnswer(Exception):
    """A result failed its check, so its time does not count."""


@dataclass(frozen=True)
class Entry:
    """One way to do a case's job. Only `run` is timed."""

    run: Callable[[Any], Any]  # from what `setup` returned to a result
    check: Callable[[Any, Any], None]  # of (the case's data, a result); raises WrongAnswer
    setup: Callable[[Any], Any] = lambda data: data
    needs: str = ""  # a module that may be missing
    peer: bool = True  # a rival that runs only with --peers


@dataclass(frozen=True)
class Case:
    """A job, our way of doing it, and rivals. Several settings of one rival are named "rival: setting"."""

    name: str  # "group/member"
    data: Callable[[], Any]
    ours: Entry
    rivals: Mapping[str, Entry] = field(default_factory=dict)
    targets: Mapping[str, float] = field(default_factory=dict)  # by rival: its time over ours, at least
    suites: tuple[str, ...] = ("quick", "full")
    states: int = 0  # where time and memory are to be set against size
    ladder: str = ""  # cases on one ladder form one curve of time against size
    cold: bool = False  # time the first run only, compilation included
    patience: float = 0  # seconds to allow a rival, where the usual limit is too short

    def entry(self, who: str) -> Entry:
        return self.ours if who == OURS else self.rivals[who]


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise WrongAnswer(fault)


def require_close(found: Any, truth: Any, tol: float = 1e-6) -> None:
    """Within `tol` as fastrl defines it."""
    found, truth = np.ravel(found), np.ravel(truth)
    require(found.shape == truth.shape, f"{len(found)} values for {len(truth)} states")
    sizes = np.abs(truth[truth != 0])
    allowed = tol * np.maximum(np.abs(truth), np.median(sizes) if len(sizes) else 0.0)
    errors = np.abs(found - truth)
    require((errors <= allowed).all(), f"off by {errors.max():.2g}, where {allowed[errors.argmax()]:.2g} is allowed")


def model_case(name: str, build: Callable[[], Model], **options: Any) -> Case:
    """Time building a model and solving it with `options`. The check is a second solve, ten times as tight."""
    tol = options.get("tol", 1e-6)

    def check(_: None, solution: Any) -> None:
        require_close(solution.values, solve(solution.model, tol=tol / 10).values, 1.1 * tol)

    return Case(name, lambda: None, Entry(lambda _: solve(build(), **options), check))
