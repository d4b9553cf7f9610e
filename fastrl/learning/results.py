"""What learners return."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, as_floats
from fastrl.core.csv_output import write_csv
from fastrl.core.errors import ModelError
from fastrl.core.threads import using_threads
from fastrl.experiments.moments import mean_and_error
from fastrl.learning.encoders import Features
from fastrl.learning.environment import Environment
from fastrl.planning.policy_evaluation import evaluate_policy

if TYPE_CHECKING:
    import pandas

# The kinds of weights.
STATE_VALUES = "state values"
ACTION_VALUES = "action values"
PREFERENCES = "preferences"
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
            that can be reached and do not end. None if there are none to compare with.
        diverged: The step at which a run was stopped, or 0.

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

    def __repr__(self) -> str:
        summary = f"{self.method}, {len(self.returns):,} runs of {self.checkpoints[-1]:,} {self.unit}s"
        if self.truncated.any():
            summary += f", {self.truncated.sum():,} episodes cut short"
        return f"<Fit: {summary}>"

    @property
    def weights(self) -> Floats:
        """By feature (or state), and by action unless they are state values."""
        sign = 1.0 if self.kind == PREFERENCES else self.environment.sign
        weights = sign * self.tables[-1]
        return weights[..., 0] if self.kind == STATE_VALUES else weights

    @cached_property
    def q(self) -> Floats:
        """By state and action, infinitely bad where unavailable."""
        self._require(ACTION_VALUES)
        return self.environment.sign * self._scores

    @cached_property
    def values(self) -> Floats:
        """By state: the estimates, the best action's, or the critic's."""
        if self.kind == ACTION_VALUES:
            return self.environment.sign * self._scores.max(axis=2)
        return self.environment.sign * self._by_state(self.tables[0])[..., 0]

    @cached_property
    def policy(self) -> Ints:
        """By state: the greedy or likeliest action, and of equals the first."""
        self._require(ACTION_VALUES, PREFERENCES)
        return self._scores.argmax(axis=2)

    @cached_property
    def probabilities(self) -> Floats:
        """By state and action: the softmax policy of a policy-gradient method."""
        self._require(PREFERENCES)
        odds = np.exp(self._scores - self._scores.max(axis=2, keepdims=True))
        return odds / odds.sum(axis=2, keepdims=True)

    @cached_property
    def policy_values(self) -> Floats:
        """By state: the exact value of each run's `policy` or `probabilities`, with no time limit."""
        model = self.environment.model
        if model is None:
            raise ModelError("a simulator cannot be solved, so its policies have no exact worth")
        policies = self.probabilities if self.kind == PREFERENCES else self.policy
        distinct, by_run = np.unique(policies, axis=0, return_inverse=True)
        with using_threads(self.threads):
            values = np.array([evaluate_policy(model, policy).values for policy in distinct])
        return values[by_run.ravel()]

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
            name: "returns" or "lengths" by episode, or "rewards" or "errors" by checkpoint.
        """
        if name not in _CURVES_BY_EPISODE + _CURVES_BY_CHECKPOINT or getattr(self, name) is None:
            raise ModelError(
                f"there is no curve {name!r}; the curves are returns, lengths, rewards and, for a model, errors"
            )
        by_run = getattr(self, name)
        by_run = by_run[:, ~np.isnan(by_run).any(axis=0)]
        reached = by_run.shape[1]
        when = np.arange(1, reached + 1) if name in _CURVES_BY_EPISODE else self.checkpoints[:reached]
        mean, error = mean_and_error(by_run)
        return when, mean, error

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
