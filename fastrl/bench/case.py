"""What a benchmark case is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrl import Solution, solve
from fastrl.models.model import Model

OURS = "fastrl"  # our name among the contestants

NO_SUCH_CASE = "no such case"  # why one is missing from a version

QUICK_AND_FULL = ("quick", "full")
FULL_ONLY = ("full",)

MODELS_VARIABLE = "FASTRL_BENCH_MODELS"  # names the folder of models that are not ours to ship

TOLERANCE = 1e-6  # fastrl's default, which every contestant must meet


class WrongAnswer(Exception):
    """A result failed its check, so its time does not count."""


@dataclass(frozen=True)
class Entry:
    """One way to do a case's job. Only `run` is timed.

    Attributes:
        run: From what `setup` returned to a result.
        check: Takes the case's data and a result, and raises `WrongAnswer` if it is wrong.
        setup: From the case's data to what `run` takes. By default, the data as it is.
        needs: A module that may be missing, in which case the entry is shown as missing.
        peer: Whether, as a rival, it runs only with --peers.
        single_use: Whether `run` changes what it is given, so that each run needs its own `setup`.
    """

    run: Callable[[Any], Any]
    check: Callable[[Any, Any], None]
    setup: Callable[[Any], Any] = lambda data: data
    needs: str = ""
    peer: bool = True
    single_use: bool = False


@dataclass(frozen=True)
class Case:
    """A job, our way of doing it, and rivals.

    Attributes:
        name: "group/member". Each group gets a table of its own.
        data: Makes the job's data, off the clock.
        ours: The entry that is measured and guarded.
        rivals: Entries by name. Several settings of one rival are named "rival: setting".
        targets: By rival, the least that its time over ours should be.
        suites: The suites that hold the case.
        states: The size, where time and memory are to be set against it.
        ladder: Cases on one ladder form one curve of time against size.
        cold: Whether to time the first run only, compilation included.
        patience: Seconds to allow a rival, where the usual limit is too short.

    >>> def check(size, total):
    ...     if total != size * (size - 1) // 2:
    ...         raise WrongAnswer(f"the sum is not {total}")
    >>> case = Case("mine/sum", lambda: 1000, Entry(lambda size: sum(range(size)), check))
    >>> case.ours.run(case.data())
    499500
    """

    name: str
    data: Callable[[], Any]
    ours: Entry
    rivals: Mapping[str, Entry] = field(default_factory=dict)
    targets: Mapping[str, float] = field(default_factory=dict)
    suites: tuple[str, ...] = QUICK_AND_FULL
    states: int = 0
    ladder: str = ""
    cold: bool = False
    patience: float = 0

    def entry(self, who: str) -> Entry:
        return self.ours if who == OURS else self.rivals[who]


def require(condition: object, fault: str) -> None:
    if not condition:
        raise WrongAnswer(fault)


def require_close(found: ArrayLike, truth: ArrayLike, tol: float = TOLERANCE) -> None:
    """Each error is at most `tol` times the larger of its own |value| and the typical |value|."""
    found = np.ravel(found)
    truth = np.ravel(truth)
    require(found.shape == truth.shape, f"{len(found)} values for {len(truth)} states")
    allowed = tol * np.maximum(np.abs(truth), typical_size(truth))
    errors = np.abs(found - truth)
    worst = errors.argmax()
    require((errors <= allowed).all(), f"off by {errors[worst]:.2g}, where {allowed[worst]:.2g} is allowed")


def typical_size(values: ArrayLike) -> float:
    """The median of the non-zero |values|, or 0 if there are none."""
    sizes = np.abs(values)
    nonzero = sizes[sizes != 0]
    return float(np.median(nonzero)) if len(nonzero) else 0.0


def model_case(name: str, build: Callable[[], Model], **options: Any) -> Case:
    """Time building a model and solving it. The check is a second solve, ten times as tight.

    Args:
        name: "group/member".
        build: Makes the model, on the clock.
        options: Any of those of `fastrl.solve`, such as `tol`, `method` and `threads`.

    >>> from fastrl import problems
    >>> CASES = [model_case("mine/rental", lambda: problems.car_rental(100, 25), tol=1e-8)]
    >>> CASES[0].suites
    ('quick', 'full')
    """
    tol = options.get("tol", TOLERANCE)

    def check(_: None, solution: Solution) -> None:
        tighter = solve(solution.model, tol=tol / 10)
        require_close(solution.values, tighter.values, 1.1 * tol)  # the two errors may add

    return Case(name, data=lambda: None, ours=Entry(lambda _: solve(build(), **options), check))
