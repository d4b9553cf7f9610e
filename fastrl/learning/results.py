"""What learners return."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats
from fastrl.core.csv_output import write_csv
from fastrl.core.errors import ModelError
from fastrl.core.threads import using_threads
from fastrl.experiments.moments import mean_and_error
from fastrl.learning.encoders import Features
from fastrl.learning.environment import UNSOLVABLE, Environment
from fastrl.planning.criteria.average import solve_average
from fastrl.planning.policy_evaluation import evaluate_policy

if TYPE_CHECKING:
    import pandas

# The kinds of weights.
STATE_VALUES = "state values"
ACTION_VALUES = "action values"
DIFFERENTIAL_VALUES = "differential action values"
PREFERENCES = "preferences"
ATTRIBUTES = "only its attributes"  # a user's learner that has no `q`
RECORD = "a record of steps"  # what `simulate` keeps in place of weights

_CURVES_BY_EPISODE = ("returns", "lengths")
_CURVES_BY_CHECKPOINT = ("rewards", "errors")


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The runs of a learner. The first axis of every array but `checkpoints` is the run.

    With `steps=`, runs finish different numbers of episodes, and the rest of each row is NaN.

    Attributes:
        returns, discounted_returns, lengths: By episode.
        truncated: By episode, whether it ran out of time.
        checkpoints: When the next two were measured, in the `unit` "episode" or "step".
        rewards: By checkpoint, the mean per step since the one before.
        errors: By checkpoint, the root mean square error against the exact values, over the states
            that can be reached and do not end. None if there are none to compare with. A learner of its own
            ε-greedy policy's values, such as Sarsa, is compared with the best such policy.
        diverged: The step at which a run was stopped, or 0.
        attributes: Of a learner of your own, by name: each as an array or a list by run.
        compiled: False if a class of your own, or a Gymnasium environment, ran in the interpreter.

    >>> from fastrl import learning, problems
    >>> fit = learning.q_learning(problems.cliff_walking(), episodes=500, runs=10, step_size=0.5)
    >>> fit
    <Fit: q_learning, 10 runs of 500 episodes>
    >>> fit.returns.shape, fit.q.shape
    ((10, 500), (10, 48, 4))
    >>> episodes, mean, standard_error = fit.curve("returns")
    """

    method: str
    returns: Floats
    discounted_returns: Floats
    lengths: Floats
    truncated: Bools
    unit: str
    checkpoints: Ints
    rewards: Floats
    errors: Floats | None
    diverged: Ints
    kind: str
    tables: list[Floats]  # the weights, to maximise, after the critic's if there is one
    environment: Environment
    features: Features | None
    threads: int | None
    time_limit: int | None  # of an episode
    attributes: dict[str, Any] = field(default_factory=dict)
    compiled: bool = True

    def __repr__(self) -> str:
        summary = f"{self.method}, {len(self.returns):,} runs of {self.checkpoints[-1]:,} {self.unit}s"
        if self.truncated.any():
            summary += f", {self.truncated.sum():,} episodes cut short"
        return f"<Fit: {summary}>"

    @property
    def weights(self) -> Floats:
        """By feature (or state), and by action unless they are state values."""
        self._require(STATE_VALUES, ACTION_VALUES, DIFFERENTIAL_VALUES, PREFERENCES)
        sign = 1.0 if self.kind == PREFERENCES else self.environment.sign
        weights = sign * self.tables[-1]
        return weights[..., 0] if self.kind == STATE_VALUES else weights

    @cached_property
    def q(self) -> Floats:
        """By state and action, infinitely bad where unavailable."""
        self._require(ACTION_VALUES, DIFFERENTIAL_VALUES)
        return self.environment.sign * self._scores

    @cached_property
    def values(self) -> Floats:
        """By state: the estimates, the best action's, or the critic's."""
        if self.kind in (ACTION_VALUES, DIFFERENTIAL_VALUES):
            return self.environment.sign * self._scores.max(axis=2)
        self._require(STATE_VALUES, PREFERENCES)
        return self.environment.sign * self._by_state(self.tables[0])[..., 0]

    @cached_property
    def policy(self) -> Ints:
        """By state: the greedy or likeliest action, and of equals the first."""
        self._require(ACTION_VALUES, DIFFERENTIAL_VALUES, PREFERENCES)
        return self._scores.argmax(axis=2)

    @cached_property
    def probabilities(self) -> Floats:
        """By state and action: the softmax policy of a policy-gradient method."""
        self._require(PREFERENCES)
        odds = np.exp(self._scores - self._scores.max(axis=2, keepdims=True))
        return odds / odds.sum(axis=2, keepdims=True)

    @cached_property
    def policy_values(self) -> Floats:
        """By state: the exact value of each run's `policy` or `probabilities`, with no time limit, or its gain."""
        model = self.environment.model
        if model is None:
            raise ModelError(UNSOLVABLE)
        policies = self.probabilities if self.kind == PREFERENCES else self.policy
        distinct, by_run = np.unique(policies, axis=0, return_inverse=True)
        with using_threads(self.threads):
            if self.kind == DIFFERENTIAL_VALUES:
                values = np.array([solve_average(model, policy=policy).gain for policy in distinct])
            else:
                values = np.array([evaluate_policy(model, policy).values for policy in distinct])
        return values[by_run.ravel()]

    @cached_property
    def regret(self) -> Floats:
        """How much less each run has earned so far than the exact optimum expects to. Luck can make it negative.

        It is by episode, in discounted returns, against the best plan for the time limit if there is one.
        Where one episode goes on for ever, it is by checkpoint, against the best average reward.
        """
        environment = self.environment
        with using_threads(self.threads):
            if self._is_one_long_episode:
                shortfalls = (environment.best_gain() - self.rewards) * np.diff(self.checkpoints, prepend=0)
            else:
                shortfalls = environment.best_return(self.time_limit) - self.discounted_returns
        return environment.sign * np.cumsum(shortfalls, axis=1)

    @property
    def _is_one_long_episode(self) -> bool:
        return self.time_limit is None and self.unit == "step" and self.environment.never_ends()

    def unit_of(self, curve: str) -> str:
        """What a curve is counted in: "episode" or "step"."""
        return "episode" if self._is_by_episode(curve) else self.unit

    def _is_by_episode(self, curve: str) -> bool:
        return curve in _CURVES_BY_EPISODE or (curve == "regret" and not self._is_one_long_episode)

    def summary(self) -> dict[str, float]:
        """Means over runs, with standard errors: of a whole run, of its last tenth, and of its last error."""
        name, curve = ("return", self.returns) if self.unit == "episode" else ("reward", self.rewards)
        weights = None if self.unit == "episode" else np.diff(self.checkpoints, prepend=0)
        last_tenth = max(1, curve.shape[1] // 10)
        by_run = {f"average_{name}": np.average(curve, 1, weights), f"late_{name}": curve[:, -last_tenth:].mean(axis=1)}
        if self.errors is not None:
            by_run["error"] = self.errors[:, -1]
        summary = {}
        for key, samples in by_run.items():
            summary[key], summary[f"{key}_se"] = map(float, mean_and_error(samples))
        return summary

    def predict(self, points: Any) -> Floats:
        """What the weights give at these continuous states: by run, point and action."""
        points = np.atleast_2d(as_floats(points, "points"))
        dimensions = self.environment.dimensions
        are_points = dimensions > 0 and points.shape[1:] == (dimensions,) and np.isfinite(points).all()
        if self.features is None or not are_points:
            raise ModelError("predict takes finite points of a simulator with continuous states")
        return self.features.values(self.tables[-1], points)

    def curve(self, name: str = "returns") -> tuple[Ints, Floats, Floats]:
        """The episodes or checkpoints that every run reached, and the mean and standard error there.

        Args:
            name: "returns" or "lengths" by episode, "rewards" or "errors" by checkpoint, or "regret".
        """
        if name not in (*_CURVES_BY_EPISODE, *_CURVES_BY_CHECKPOINT, "regret") or getattr(self, name) is None:
            raise ModelError(
                f"there is no curve {name!r}; there are returns, lengths, rewards and, for a model, errors and regret"
            )
        by_run = getattr(self, name)
        is_known = ~np.isnan(by_run).any(axis=0)
        when = np.arange(1, len(is_known) + 1) if self._is_by_episode(name) else self.checkpoints
        mean, error = mean_and_error(by_run[:, is_known])
        return when[is_known], mean, error

    def to_frame(self) -> pandas.DataFrame:
        """Means over runs with standard errors: a row per episode, or with `steps=` per checkpoint."""
        import pandas

        curves = ["returns", "lengths"] if self.unit == "episode" else ["rewards"]
        if self.errors is not None:
            curves.append("errors")
        columns = {}
        for curve in curves:
            when, mean, error = self.curve(curve)
            singular = curve.removesuffix("s")
            columns[singular] = pandas.Series(mean, when)
            columns[f"{singular}_se"] = pandas.Series(error, when)
        return pandas.DataFrame(columns).rename_axis(self.unit).reset_index()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame()`."""
        write_csv(self.to_frame(), path)

    def _require(self, *kinds: str) -> None:
        if self.kind not in kinds:
            raise AttributeError(f"{self.method} learns {self.kind}, not {kinds[0]}")

    @cached_property
    def _scores(self) -> Floats:
        """Action values or preferences by state, to maximise, and -inf where unavailable."""
        scores = self._by_state(self.tables[-1])
        if self.features is None:
            return scores
        return np.where(self.environment.available, scores, -np.inf)

    def _by_state(self, weights: Floats) -> Floats:
        if self.environment.dimensions:
            raise ModelError("continuous states have no table; use predict(points) or weights")
        if self.features is None:
            return weights
        return self.features.values(weights, np.empty((self.environment.n_states, 0)))
