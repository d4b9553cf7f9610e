"""The options that every learner takes, as the user gives them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from typing import Any, TypedDict, TypeVar, cast

from fastrl.core.signatures import shows_options
from fastrl.core.threads import using_threads

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Settings:
    """A learner's `**options`, with their defaults.

    Options:
        episodes: The length of each run. Give either this or `steps`.
        steps: The length of each run, in steps.
        runs: The number of independent runs.
        seed: Run i depends only on the seed and i.
        initial: The first values: a number, or by state, or by state and action. They are costs
            where the model has costs. With features, the first weights. By default 0.
        features: `Aggregation`, `TileCoding`, or a row of numbers for each state. The values are
            then linear in them. By default the values are a table.
        start: A state or a distribution, in place of the model's. With neither, an episode begins
            in any state that does not end it.
        discount: γ, in place of the environment's.
        max_episode_steps: The time limit of an episode, by default the environment's. Running out
            of time is not ending: learners bootstrap through it.
        every: Episodes or steps between checkpoints. By default, often enough to cost little.
        threads: The most threads to use, for exact solves too. By default, one per core.
        executor: A `concurrent.futures.Executor` on which to do the runs, in place of threads.
    """

    episodes: int | None = None
    steps: int | None = None
    runs: int = 1
    seed: int = 0
    initial: Any = None
    features: Any = None
    start: Any = None
    discount: float | None = None
    max_episode_steps: int | None = None
    every: int | None = None
    threads: int | None = None
    executor: Executor | None = None


class LearnerOptions(TypedDict, total=False):
    """The keywords of `Settings`, for type checkers."""

    episodes: int | None
    steps: int | None
    runs: int
    seed: int
    initial: Any
    features: Any
    start: Any
    discount: float | None
    max_episode_steps: int | None
    every: int | None
    threads: int | None
    executor: Executor | None


OPTION_NAMES = tuple(option.name for option in fields(Settings))


def read_settings(options: LearnerOptions) -> Settings:
    unknown = sorted(options.keys() - OPTION_NAMES)
    if unknown:
        raise TypeError(f"unknown option {unknown[0]!r}; besides its own, a learner takes {', '.join(OPTION_NAMES)}")
    return Settings(**options)


def takes_options(without: Collection[str] = ()) -> Callable[[F], F]:
    """Make `help()` show a learner's options, and `threads=` cover all of its work."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def within_threads(*arguments: Any, **options: Any) -> Any:
            with using_threads(options.get("threads")):
                return function(*arguments, **options)

        return cast(F, shows_options(Settings, without)(within_threads))

    return decorate
