"""An environment and a learner's options, checked together."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from fastrl.core.arrays import Floats, whole_number
from fastrl.core.errors import ModelError
from fastrl.learning.encoders import Features
from fastrl.learning.environment import Environment
from fastrl.learning.features import read_features
from fastrl.learning.gymnasium import GymnasiumSteps
from fastrl.learning.initial import initial_values, initial_weights, resumed
from fastrl.learning.known_model import KnownModel
from fastrl.learning.options import LearnerOptions, read_settings
from fastrl.learning.simulators import UserSimulator
from fastrl.models.labels.labels import Labels
from fastrl.models.model import Model, check_discount
from fastrl.models.readers.wrappers import is_described_by_p
from fastrl.models.sparse.model import SparseMDP

UNLIMITED = 2**62  # a count that is never reached, and that kernels can add to without overflow
DEFAULT_EPISODE_STEPS = 100_000  # so that a run of `episodes=` stops even if its policy never ends one
_GYMNASIUM_DISCOUNT = 0.99  # its environments state none
NO_ENDING = "no state can be reached where every action stays put and pays nothing"


@dataclass(frozen=True)
class Experiment:
    """What to run, whatever the learner. `Settings` says what the options mean."""

    environment: Environment
    features: Features | None
    initial: Floats | None  # in the user's sign: a number, by row, by row and action, or by run and both
    runs: int
    seed: int
    episodes: int  # one of these two is `UNLIMITED`
    steps: int
    episode_steps: int
    time_limited: bool  # whether `episode_steps` was chosen, and is not just a safeguard
    every: int | None
    threads: int | None
    executor: Executor | None

    @property
    def by_episode(self) -> bool:
        """Whether the length of a run counts episodes, or steps."""
        return self.steps == UNLIMITED

    @property
    def length(self) -> int:
        return min(self.episodes, self.steps)

    @property
    def longest_episode(self) -> int:
        return min(self.episode_steps, self.steps)

    def require_table(self, method: str) -> None:
        if self.features is not None:
            raise ModelError(f"{method} is tabular, so it takes no features")


def read_experiment(
    env: Any,
    options: LearnerOptions,
    *,
    exploring_starts: bool = False,
    learns_values: bool = True,
    default_time_limit: Callable[[Environment], int | None] | None = None,
) -> Experiment:
    """Check what the user gave.

    Args:
        exploring_starts: Whether episodes begin in any state, whatever the environment's start.
        learns_values: If not, continuous states need no features.
        default_time_limit: For where neither the user nor the environment has a `max_episode_steps`.
    """
    settings = read_settings(options)
    if (settings.episodes is None) == (settings.steps is None):
        raise ModelError("say how long each run is, with either episodes= or steps=")
    episodes = UNLIMITED if settings.episodes is None else whole_number(settings.episodes, "episodes")
    steps = UNLIMITED if settings.steps is None else whole_number(settings.steps, "steps")
    environment = read_environment(env, settings.start, settings.discount, exploring_starts)

    time_limit = settings.max_episode_steps
    if time_limit is None:
        time_limit = environment.max_episode_steps
    if time_limit is None and default_time_limit is not None:
        time_limit = default_time_limit(environment)
    episode_steps = _episode_steps(environment, time_limit, by_episode=settings.steps is None)

    features = None
    if settings.features is not None or (environment.dimensions and learns_values):
        features = read_features(settings.features, environment)

    initial = resumed(settings.initial, environment, features)
    runs = settings.runs if initial is None or "runs" in options else len(initial)
    if initial is not None and len(initial) not in (1, runs):
        raise ModelError(f"initial has the values of {len(initial):,} runs, but there are to be {runs!r}")

    return Experiment(
        environment=environment,
        features=features,
        initial=_read_initial(settings.initial, environment, features) if initial is None else initial,
        runs=whole_number(runs, "runs"),
        seed=whole_number(settings.seed, "seed", 0),
        episodes=episodes,
        steps=steps,
        episode_steps=episode_steps,
        time_limited=time_limit is not None,
        every=None if settings.every is None else whole_number(settings.every, "every"),
        threads=settings.threads,
        executor=settings.executor,
    )


def read_environment(
    env: Any, start: Any = None, discount: float | None = None, exploring_starts: bool = False
) -> Environment:
    """From a model, a Gymnasium environment or a simulator."""
    if isinstance(env, str):
        raise ModelError(f"env is the text {env!r}; for a Gymnasium environment, pass gymnasium.make({env!r})")
    is_gymnasium = hasattr(env, "unwrapped")
    if discount is None:
        discount = _GYMNASIUM_DISCOUNT if is_gymnasium else getattr(env, "discount", 1.0)
    discount = check_discount(discount)
    needs_model = start is not None or exploring_starts
    if is_gymnasium and (needs_model or is_described_by_p(env)):
        model = SparseMDP.from_gymnasium(env, discount, start=start)
        if model.start is not None or exploring_starts:
            return KnownModel(model, discount, None, exploring_starts)
    if isinstance(env, Model):
        return KnownModel(env, discount, start, exploring_starts)
    environment = GymnasiumSteps(env, discount) if is_gymnasium else UserSimulator(env, discount)
    if needs_model:
        raise ModelError("a simulator's reset decides where it starts; start= and exploring starts need a model")
    return environment


def _episode_steps(environment: Environment, time_limit: int | None, by_episode: bool) -> int:
    if time_limit is not None:
        return whole_number(time_limit, "max_episode_steps")
    if not by_episode:
        return UNLIMITED
    if environment.never_ends():
        raise ModelError(
            f"this model's episodes never end, as {NO_ENDING}. If it is meant to go on for ever, it needs "
            "a discount below 1, and a learner needs steps= or max_episode_steps="
        )
    return DEFAULT_EPISODE_STEPS


def _read_initial(given: Any, environment: Environment, features: Features | None) -> Floats | None:
    if given is None:
        return None
    if features is None:
        return initial_values(given, environment)
    model = environment.model
    actions = Labels(environment.n_actions) if model is None else model.action_labels
    return initial_weights(given, features.labels, actions)
