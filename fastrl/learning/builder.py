"""The options that every learner takes, and building a learner's parts from them."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.experiments.schedules import Rate, Schedule, as_rate, as_step_size
from fastrl.learning.estimates import LinearValues, Table
from fastrl.learning.features import read_features
from fastrl.learning.initial import initial_values, initial_weights
from fastrl.learning.loop import Memory
from fastrl.learning.policies import Exploring, Following
from fastrl.learning.task import Task
from fastrl.linalg.csr import Rows
from fastrl.models.labels import Labels

EPISODE_STEPS = 100_000
_NEVER = 2**62
NO_ENDING = "no state can be reached where every action stays put and pays nothing"


class Options(TypedDict, total=False):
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


@dataclass(frozen=True)
class Settings:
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


def _episode_steps(task: Task, limit: int | None, by_episode: bool) -> int:
    if limit is not None:
        return whole_number(limit, "max_episode_steps")
    if not by_episode:
        return _NEVER
    if task.never_ends():
        raise ModelError(
            f"this model's episodes never end, as {NO_ENDING}. If it is meant to go on for ever, it needs "
            "a discount below 1, and a learner needs steps= or max_episode_steps="
        )
    return EPISODE_STEPS


class Workshop:
    """A learner's recipe is a function of this. It is run twice: to measure the memory, and then to carve it up."""

    def __init__(
        self,
        env: Any,
        options: Options,
        *,
        anywhere: bool = False,
        valued: bool = True,
        time_limit: Callable[[Task], int | None] | None = None,
    ) -> None:
        """`time_limit(task)` stands in where neither the user nor the task has a `max_episode_steps`."""
        known = [option.name for option in fields(Settings)]
        unknown = sorted(options.keys() - known)
        if unknown:
            raise TypeError(f"unknown option {unknown[0]!r}; besides its own, a learner takes {', '.join(known)}")
        settings = Settings(**options)
        if (settings.episodes is None) == (settings.steps is None):
            raise ModelError("say how long each run is, with either episodes= or steps=")
        self.episodes = _NEVER if settings.episodes is None else whole_number(settings.episodes, "episodes")
        self.steps = _NEVER if settings.steps is None else whole_number(settings.steps, "steps")
        self.task = task = Task(env, settings.start, settings.discount, anywhere)
        limit = task.max_episode_steps if settings.max_episode_steps is None else settings.max_episode_steps
        if limit is None and time_limit:
            limit = time_limit(task)
        self.time_limited = limit is not None
        self.episode_steps = _episode_steps(task, limit, settings.steps is None)
        self.features = None
        if settings.features is not None or (task.dimensions and valued):
            self.features = read_features(settings.features, task)
        self.initial_given = settings.initial is not None
        if not self.initial_given:
            self.initial = np.zeros(())
        elif self.features:
            actions = task.model.action_labels if task.model else Labels(task.n_actions)
            self.initial = initial_weights(settings.initial, self.features.labels, actions)
        else:
            self.initial = initial_values(settings.initial, task)
        # What has been read is dropped: it may be the user's functions, which cannot be sent to other processes.
        self.settings = replace(settings, executor=None, initial=None, features=None, start=None)
        self.discount = task.discount
        self.executor, self.target = settings.executor, None
        self.layout: list[tuple[int, int]] = []  # the shapes of the weights
        self.open()

    target: Rows | None  # the policy whose values are being learned
    n_weights: int

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"executor": None}

    def open(self, memory: Memory | None = None) -> None:
        self._memory, self.used, self.layout, self.n_weights = memory, [0, 0], [], 0

    def _carve(self, kind: int, shape: tuple[int, ...], fill: Any = 0.0) -> Any:
        first, self.used[kind] = self.used[kind], self.used[kind] + int(np.prod(shape, dtype=object))
        if self._memory is None:
            return np.empty((0,) * len(shape), np.int64 if kind else np.float64)
        if kind == 0:
            self._memory.fresh[first : self.used[0]].reshape(shape)[...] = fill
        return (self._memory.integers if kind else self._memory.floats)[first : self.used[kind]].reshape(shape)

    def floats(self, *shape: int, fill: Any = 0.0) -> Floats:
        """An array that is `fill` at the start of each run."""
        return self._carve(0, shape, fill)

    def integers(self, *shape: int) -> Ints:
        """An array that is 0 at the start of each run."""
        return self._carve(1, shape)

    def scratch(self, *shape: int, dtype: Any = np.float64) -> Any:
        """An array that is always written before it is read."""
        require_memory(8 * int(np.prod(shape, dtype=object)), "an episode's record")
        return np.empty(shape, dtype)

    @property
    def longest_episode(self) -> int:
        return min(self.episode_steps, self.steps)

    @property
    def available(self) -> Bools:
        return self.task.available()

    def weights(self, columns: int, by_action: bool = False, fill: Any = None) -> Floats:
        """They start as `fill`, by default the user's `initial` values as rewards."""
        shape = self.features.number if self.features else self.task.n_states, columns
        given = np.asarray(self.task.sign * self.initial if fill is None else fill)
        if given.shape not in ((), shape[:1], shape) or not np.isfinite(given).all():
            raise ModelError(f"initial must be a finite number, or an array of shape {shape[:1]} or {shape}")
        fill = (given[:, None] if given.ndim == 1 else given) + 0.0
        if not self.features:
            fill = np.where(self.task.ending[:, None], 0.0, fill)
            fill = np.where(self.available, fill, -np.inf) if by_action else fill
        self.last_fill = fill
        return self.output(*shape, fill)

    def output(self, rows: int, columns: int, fill: Any = 0.0) -> Floats:
        """An array that each run returns. These must be carved before any other."""
        self.layout.append((rows, columns))
        self.n_weights += rows * columns
        return self.floats(rows, columns, fill=fill)

    def estimates(self, weights: Floats, step_size: Rate, slots: int = 2, by_action: bool = False) -> Any:
        """`slots` is how many states must be remembered at once."""
        visits = self.floats(*self.layout[-1]) if step_size.counts_visits() else np.empty((0, 0))
        if not self.features:
            return Table(weights, visits, step_size, np.empty((0, 0)))
        if step_size == as_step_size(None) and self.features.most_active > 1:
            raise ModelError("sample averages need one feature per state; pass a step_size")
        barred = np.where(self.available, 0.0, -np.inf) if by_action and not self.available.all() else np.empty((0, 0))
        shape, (states, counts) = (slots + 1, self.features.most_active), self.scratch(2, slots + 1, dtype=np.int64)
        record = states, counts, self.scratch(*shape, dtype=np.uint64), self.scratch(*shape)
        return LinearValues(
            weights, visits, step_size, self.features.encoder, barred, *record, np.empty(weights.shape[1])
        )

    def action_values(self, step_size: Any, slots: int = 2) -> Any:
        return self.estimates(self.weights(self.task.n_actions, True), as_step_size(step_size), slots, True)

    def state_values(self, step_size: Any, slots: int = 2) -> Any:
        return self.estimates(self.weights(1), as_step_size(step_size), slots)

    def exploring(self, epsilon: Schedule) -> Exploring:
        rate = as_rate(epsilon, "epsilon")
        if rate.counts_visits() and self.task.dimensions:
            raise ModelError("continuous states have no visit counts; schedule epsilon by time or episode")
        return Exploring(rate, self.floats(self.task.n_states * rate.counts_visits()))

    def following(self, policy: Any, behavior: Any = None) -> Following:
        """The actor that learns about `policy`, by following it or `behavior`."""
        self.target = target = self.task.policy_rows(policy)
        if behavior is None:
            return Following(target, np.empty(0))
        followed = self.task.policy_rows(behavior, "the behavior policy")
        self.require_cover(target.to_scipy(self.task.n_actions), followed)
        states = np.repeat(np.arange(self.task.n_states), np.diff(followed.starts))
        return Following(followed, target.to_scipy(self.task.n_actions)[states, followed.columns] / followed.weights)

    def require_cover(self, wanted: Any, followed: Rows) -> None:
        states, actions = wanted.nonzero()
        missed = (followed.to_scipy(self.task.n_actions)[states, actions] == 0) & ~self.task.ending[states]
        if missed.any():
            pair = missed.argmax()
            where = self.task.labelled.place(states[pair], actions[pair])
            raise ModelError(
                f"{where}: the behavior policy never takes this action, so it does not cover the target policy"
            )

    def require_table(self, method: str) -> None:
        if self.features:
            raise ModelError(f"{method} is tabular, so it takes no features")
