"""Simulating a fixed policy. Each episode is one run of a learner that learns nothing."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Bools, Floats, Ints, unsigned, whole_number
from fastrl.core.errors import ModelError
from fastrl.experiments.choosing import pick, softmax
from fastrl.experiments.moments import mean_and_error
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import as_step_size
from fastrl.learning.builder import Builder
from fastrl.learning.environment import Environment
from fastrl.learning.estimates import UNUSED, Table
from fastrl.learning.experiment import DEFAULT_EPISODE_STEPS, Experiment, read_experiment
from fastrl.learning.options import OPTION_NAMES, takes_options
from fastrl.learning.policies import NO_ACTION, FixedPolicy, choose_first, without_ratios
from fastrl.learning.protocols import Clock, Estimates, Step
from fastrl.learning.results import ATTRIBUTES, PREFERENCES, RECORD, STATE_VALUES, Fit
from fastrl.learning.training import train
from fastrl.models.model import Model

_OPTIONS = ("seed", "start", "discount", "max_episode_steps", "threads", "executor")
_NEGLIGIBLE = 1e-9  # a discount factor far below any simulation's standard error

# The columns of the record. A continuous state takes one for each coordinate.
_ACTION, _REWARD, _STATE = range(3)


class Trajectory(NamedTuple):
    """One whole episode."""

    states: Ints | Floats  # one more than there are steps; a row each, where they are continuous
    actions: Ints
    rewards: Floats


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """What `simulate` returns. Arrays are by episode.

    `mean` and `standard_error` are of the discounted returns. They estimate the policy's value, but
    for what it would have earned after the episodes that were `truncated`.
    """

    mean: float
    standard_error: float
    returns: Floats
    discounted_returns: Floats
    lengths: Ints
    truncated: Bools
    trajectories: list[Trajectory]

    def __repr__(self) -> str:
        summary = f"mean={self.mean}, standard_error={self.standard_error}"
        if self.truncated.any():
            summary += f", {self.truncated.sum():,} of {len(self.truncated):,} episodes cut short"
        return f"Rollouts({summary})"


@compiled
class _Recorder(NamedTuple):
    estimates: Estimates  # empty, unless the policy reads them
    policy: Any  # it needs only the `act` of a `BehaviorPolicy`
    record: Floats  # a row for each state of the episode, with the action and reward that led to it

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        self.write_row(0, NO_ACTION, 0.0, state, point)
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        self.write_row(step.age + 1, step.action, step.reward, step.next_state, step.next_point)
        return choose_first(self.policy, self.estimates, step.next_state, step.next_point, clock, rng)

    def write_row(self, row: int, action: int, reward: float, state: int, point: Floats) -> None:
        if row < len(self.record):
            self.record[row, _ACTION] = action
            self.record[row, _REWARD] = reward
            self.record[row, _STATE] = state
            for axis in range(len(point)):
                self.record[row, _STATE + axis] = point[axis]


@compiled
class _LearnedPolicy(NamedTuple):
    """On continuous states: greedy on action values, or the softmax of preferences."""

    probabilities: Floats  # scratch space, which is empty for a greedy policy

    def act(self, estimates: Estimates, features: int, state: int, clock: Clock, rng: Stream) -> int:
        if len(self.probabilities) == 0:
            return unsigned(estimates.greedy(features, rng))
        softmax(estimates.scores(features).by_action, 1.0, self.probabilities)
        return unsigned(pick(self.probabilities, rng.random()))


@takes_options(without=set(OPTION_NAMES) - set(_OPTIONS))
def simulate(
    env: Any, policy: Any = None, episodes: int = 1000, *, run: int = 0, trajectories: int = 1, **options: Any
) -> Rollouts:
    """Follow a policy, and estimate its value by the mean of the returns R_1 + γ R_2 + γ² R_3 + ...

    With a discount and no time limit, an episode that does not end goes on until γ^t is below 1e-9.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        policy: As for `evaluate_policy`. By default uniform. Or a fit, for what one of its runs learned,
            at its own discount unless `env` is a model.
        run: Which run, of a fit.
        episodes: How many to simulate.
        trajectories: How many of the first episodes to keep whole.

    >>> from fastrl import learning, problems, solve
    >>> cliff = problems.cliff_walking()
    >>> rollouts = learning.simulate(cliff, solve(cliff).policy, episodes=10)
    >>> rollouts.mean, len(rollouts.trajectories[0].actions)
    (-13.0, 13)
    """
    unknown = sorted(options.keys() - _OPTIONS)
    if unknown:
        raise TypeError(
            f"unknown option {unknown[0]!r}; simulate takes episodes, run, trajectories, {', '.join(_OPTIONS)}"
        )
    if isinstance(policy, Fit) and options.get("discount") is None and not isinstance(env, Model):
        options["discount"] = policy.environment.discount
    one_per_run: Any = options | {"episodes": 1, "runs": whole_number(episodes, "episodes")}
    experiment = read_experiment(env, one_per_run, learns_values=False, default_time_limit=_time_limit)
    n_kept = whole_number(trajectories, "trajectories", 0)
    followed = _read_policy(policy, run, experiment.environment)
    if isinstance(followed, _Weights):
        experiment = dataclasses.replace(experiment, features=policy.features)

    fit = _follow(experiment, followed, recorded_states=0)
    lengths = fit.lengths[:, 0].astype(np.int64)
    mean, error = mean_and_error(fit.discounted_returns[:, 0])
    return Rollouts(
        mean=float(mean),
        standard_error=float(error),
        returns=fit.returns[:, 0],
        discounted_returns=fit.discounted_returns[:, 0],
        lengths=lengths,
        truncated=fit.truncated[:, 0],
        trajectories=_replay(experiment, followed, lengths[:n_kept]),
    )


class _Weights(NamedTuple):
    """Of one run of a fit on continuous states."""

    by_feature: Floats
    are_preferences: bool


def _read_policy(given: Any, run: int, environment: Environment) -> FixedPolicy | _Weights:
    if not isinstance(given, Fit):
        return without_ratios(environment.policy_rows(given))
    learned_in = given.environment
    if any(getattr(learned_in, name) != getattr(environment, name) for name in ("n_states", "n_actions", "dimensions")):
        raise ModelError("this fit was learned with other states or actions than the environment has")
    if given.kind in (STATE_VALUES, ATTRIBUTES):
        raise ModelError(f"{given.method} learns {given.kind}, so it has no policy to follow")
    if whole_number(run, "run", 0) >= len(given.returns):
        raise ModelError(f"run is {run}, but the fit's runs are 0 to {len(given.returns) - 1}")
    if environment.dimensions:
        return _Weights(np.ascontiguousarray(given.tables[-1][run]), given.kind == PREFERENCES)
    by_state = given.probabilities if given.kind == PREFERENCES else given.policy
    return without_ratios(environment.policy_rows(by_state[run]))


def _time_limit(environment: Environment) -> int | None:
    if environment.discount == 1:
        return None
    steps = math.ceil(-math.log(_NEGLIGIBLE) / (1 - environment.discount))
    return steps if environment.never_ends() else max(steps, DEFAULT_EPISODE_STEPS)


def _follow(experiment: Experiment, policy: FixedPolicy | _Weights, recorded_states: int) -> Fit:
    builder = Builder(experiment)
    record = builder.layout.output(recorded_states, _STATE + max(experiment.environment.dimensions, 1))
    if isinstance(policy, _Weights):
        estimates = builder.estimates(policy.by_feature, as_step_size(1.0), builder.slots(1), by_action=True)
        probabilities = builder.layout.scratch(experiment.environment.n_actions * policy.are_preferences)
        recorder = _Recorder(estimates, _LearnedPolicy(probabilities), record)
    else:
        recorder = _Recorder(Table(UNUSED, UNUSED, as_step_size(1.0), UNUSED), policy, record)
    return train("simulate", builder, recorder, RECORD, measures_errors=False, is_bounded=False)


def _replay(experiment: Experiment, policy: FixedPolicy | _Weights, lengths: Ints) -> list[Trajectory]:
    """Do the first runs again, and record them, now that it is known how much room they need."""
    if len(lengths) == 0:
        return []
    environment = experiment.environment
    first_runs = dataclasses.replace(experiment, runs=len(lengths))
    (records,) = _follow(first_runs, policy, recorded_states=1 + int(lengths.max())).tables
    trajectories = []
    for record, length in zip(records, lengths, strict=True):
        rows = record[: length + 1]
        states = rows[:, _STATE:] if environment.dimensions else rows[:, _STATE].astype(np.int64)
        actions = rows[1:, _ACTION].astype(np.int64)
        trajectories.append(Trajectory(states, actions, environment.sign * rows[1:, _REWARD]))
    return trajectories
