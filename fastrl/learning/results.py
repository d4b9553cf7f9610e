"""What learners return."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Bools, Floats, Ints, as_floats
from fastrl.core.csv_output import write_csv
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.experiments.moments import mean_and_error
from fastrl.learning.builder import Workshop
from fastrl.planning.policy_evaluation import evaluate_policy

if TYPE_CHECKING:
    import pandas

STATE_VALUES, ACTION_VALUES, PREFERENCES = "state values", "action values", "preferences"
RECORD = "a record of steps"  # what `simulate` keeps in place of weights


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The first axis of every array but `checkpoints` is the run.

    With `steps=`, runs finish different numbers of episodes, and the rest of each row is NaN.
    """

    method: str
    returns: Floats  # by episode, undiscounted
    discounted_returns: Floats
    lengths: Floats
    truncated: Bools  # by episode: whether it ran out of time
    unit: str  # what `checkpoints` count: "episode" or "step"
    checkpoints: Ints
    rewards: Floats  # by checkpoint: the mean per step since the one before
    errors: Floats | None  # by checkpoint: RMS against the exact values, over reachable states that do not end
    diverged: Ints  # the step at which a run was stopped, or 0
    kind: str
    tables: list[Floats]
    shop: Workshop

    def __repr__(self) -> str:
        cut = f", {self.truncated.sum():,} episodes cut short" * bool(self.truncated.any())
        return f"<Fit: {self.method}, {len(self.returns):,} runs of {self.checkpoints[-1]:,} {self.unit}s{cut}>"

    @property
    def weights(self) -> Floats:
        """By feature (or state), and by action unless they are state values."""
        table = self.tables[-1] * (1.0 if self.kind == PREFERENCES else self.shop.task.sign)
        return table[..., 0] if self.kind == STATE_VALUES else table

    @cached_property
    def q(self) -> Floats:
        """By state and action, infinitely bad where unavailable."""
        self._require(ACTION_VALUES)
        return self.shop.task.sign * self._scores

    @cached_property
    def values(self) -> Floats:
        """By state: the estimates, the best action's, or the critic's."""
        return self.shop.task.sign * (
            self._scores.max(axis=2) if self.kind == ACTION_VALUES else self._by_state(self.tables[0])[..., 0]
        )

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
        """By state: the exact worth of each run's `policy`, or of its `probabilities`, with no time limit."""
        if (model := self.shop.task.model) is None:
            raise ModelError("a simulator cannot be solved, so its policies have no exact worth")
        distinct, runs = np.unique(
            self.probabilities if self.kind == PREFERENCES else self.policy, axis=0, return_inverse=True
        )
        return np.array([evaluate_policy(model, policy).values for policy in distinct])[runs.ravel()]

    def predict(self, points: Any) -> Floats:
        """What the weights give at these continuous states: by run, point and action."""
        points = np.atleast_2d(as_floats(points, "points"))
        if points.shape[1:] != (self.shop.task.dimensions,) or not np.isfinite(points).all():
            raise ModelError("predict takes finite points of a simulator with continuous states")
        return self._combined(self.tables[-1], points)

    def curve(self, name: str = "returns") -> tuple[Ints, Floats, Floats]:
        """The episodes or checkpoints that every run reached, and the mean and standard error there."""
        if name not in ("returns", "lengths", "rewards", "errors") or getattr(self, name) is None:
            raise ModelError(
                f"there is no curve {name!r}; the curves are returns, lengths, rewards and, for a model, errors"
            )
        table = getattr(self, name)[:, ~np.isnan(getattr(self, name)).any(axis=0)]
        x = np.arange(1, table.shape[1] + 1) if name in ("returns", "lengths") else self.checkpoints[: table.shape[1]]
        return x, *mean_and_error(table)

    def to_frame(self) -> pandas.DataFrame:
        """Means over runs with standard errors: a row per episode, or with `steps=` per checkpoint."""
        import pandas

        names = {"returns": "return", "lengths": "length"} if self.unit == "episode" else {"rewards": "reward"}
        columns: dict[str, Any] = {}
        for curve, name in (names | ({} if self.errors is None else {"errors": "error"})).items():
            x, mean, error = self.curve(curve)
            columns |= {name: pandas.Series(mean, x), f"{name}_se": pandas.Series(error, x)}
        return pandas.DataFrame(columns).rename_axis(self.unit).reset_index()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(self.to_frame(), path)

    def _require(self, *kinds: str) -> None:
        if self.kind not in kinds:
            raise AttributeError(f"{self.method} learns {self.kind}, not {kinds[0]}")

    @cached_property
    def _scores(self) -> Floats:
        table = self._by_state(self.tables[-1])
        return np.where(self.shop.available, table, -np.inf) if self.shop.features else table

    def _by_state(self, table: Floats) -> Floats:
        if self.shop.task.dimensions:
            raise ModelError("continuous states have no table; use predict(points) or weights")
        return self._combined(table, np.empty((self.shop.task.n_states, 0))) if self.shop.features else table

    def _combined(self, table: Floats, points: Floats) -> Floats:
        features = self.shop.features
        assert features is not None
        require_memory(8 * len(table) * len(points) * table.shape[2], "the values of every run in every state")
        out = np.zeros((len(table), len(points), table.shape[2]))
        _combine(
            features.encoder,
            points,
            np.ascontiguousarray(table),
            np.empty(features.most_active, np.uint64),
            np.empty(features.most_active),
            out,
        )
        return out


@kernel
def _combine(encoder: Any, points: Floats, weights: Floats, indices: Ints, amounts: Floats, out: Floats) -> None:
    for state in range(len(points)):
        for term in range(encoder.encode(state, points[state], indices, amounts)):
            for run in range(len(out)):
                for action in range(out.shape[2]):
                    out[run, state, action] += amounts[term] * weights[run, indices[term], action]
