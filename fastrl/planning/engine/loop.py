"""The state of one solve, and the loop that every method runs in."""

from __future__ import annotations

import math
import time
from array import array
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.model import Model
from fastrl.models.operator import BellmanOperator, PolicyOperator, Residual
from fastrl.planning.engine.checkpoints import write_checkpoint
from fastrl.planning.engine.options import Progress, Settings
from fastrl.planning.graph.backward_order import Outward

OVERFLOW = "the values overflow float64; scale the rewards down, and use inf to forbid an action"
_HOPELESS = 3e6  # further iterations, at the rate measured
_COLLAPSE = 1e-9  # values that shrink by this factor from a warm start may all be 0


class Bounds(NamedTuple):
    """Values (to maximise) with proved bounds."""

    values: Floats
    lower: Floats
    upper: Floats
    width: float


class Outcome(NamedTuple):
    bounds: Bounds  # fetched to the host
    failure: str = ""
    level: float = 0.0  # if not 0, the search should go on with this taken off the values


class Judge(Protocol):
    """The check for one criterion. It trusts nothing but the greedy backup that it is shown."""

    width: float  # the latest error bound

    def examine(self) -> Outcome | None:
        """After a greedy backup: the outcome, or None if the search should go on."""

    def best(self) -> Bounds:
        """Bounds on the latest candidate, however wide, fetched to the host."""

    def goal(self) -> float:
        """About how small the span of a backup's change must be for the check to pass."""

    def noise(self) -> float:
        """About the least span that rounding allows."""

    def mend_policy(self) -> None:
        """Make the policy one whose equations have a solution."""

    def shortfall(self) -> float:
        """What to add to the candidate to bring it below the true values."""

    def target(self) -> float:
        """About the error bound that would meet the tolerance."""


class Search:
    """A candidate, and the work spent on it. Methods change `values` in any way they like."""

    judge: Judge
    change: Residual  # of the latest greedy backup
    outward: Outward | None = None  # if graph analysis has already found it
    span: float  # of the latest fixed-policy backup

    def __init__(
        self, model: Model, operator: BellmanOperator, settings: Settings, start: Floats | None, method: str
    ) -> None:
        self.model, self.operator, self.settings, self.method = model, operator, settings, method
        self.space = operator.space
        self.values = self.space.zeros() if start is None else self.space.place(start)
        self.spare = self.space.zeros()  # after a sweep, the values that it started from
        self.policy = operator.first_policy()
        # From the operator's states and policy to the model's, where the two differ.
        self.expand_values: Callable[[Floats], Floats] = lambda values: values
        self.expand_policy: Callable[[Ints], Ints] = operator.action_ids
        self.warm = start is not None
        self.until_stable = method == "policy_iteration"  # whether only a policy that no longer changes may end it
        self.shift = 0.0  # taken off the rewards of `operator`
        self._largest = 0.0
        self.iterations = self.backups = 0
        self.trace = array("d")
        self._started = self._saved = time.monotonic()
        self._chain: PolicyOperator | None = None
        self._milestone = 8192 + operator.n_states, math.inf

    def greedy_backup(self) -> Residual:
        """One greedy backup."""
        self.change = change = self.operator.greedy_backup(self.values, self.spare, self.policy)
        self._swap()
        if not change.magnitude < 1e305:
            raise ModelError(OVERFLOW)
        if change.switched:
            self._chain = None
        return change

    def follow(self, chain: PolicyOperator | None = None) -> Residual:
        """One backup under the current policy, or with a stand-in for its chain."""
        change = (chain or self.chain())(self.values, self.spare)
        self._swap()
        self.span = change.span
        return change

    def chain(self) -> PolicyOperator:
        self._chain = self._chain or self.operator.policy_operator(self.policy)
        return self._chain

    def adopt(self, policy: Ints) -> None:
        self.policy, self._chain = policy, None

    def policy_rewards(self) -> Floats:
        rewards = self.space.zeros()
        self.chain()(self.space.zeros(), rewards)
        return rewards

    @property
    def level(self) -> float:
        """What `shift` takes off the values."""
        return self.shift and self.shift / (1 - self.operator.discount)

    def change_operator(self, operator: BellmanOperator, shift: float) -> None:
        """Go on with another form of the same model, that has `shift` taken off its rewards."""
        if shift:  # the values may still lack part of their level, so centre them on what they have
            self.values -= float(np.median(self.space.sample(self.values)))
        else:
            self.values += self.level
        policy = self.policy if type(operator) is type(self.operator) else operator.first_policy()
        self.operator = operator
        self.shift = shift
        self.adopt(policy)
        self.expand_policy = operator.action_ids
        self.warm = True

    def _swap(self) -> None:
        self.values, self.spare = self.spare, self.values
        self.backups += self.operator.n_states

    def expired(self) -> bool:
        limit = self.settings.time_limit
        return limit is not None and self.space.max(time.monotonic() - self._started) > limit

    def run(self, steps: Iterator[None]) -> Outcome:
        """Check and step in turn, until the check passes or a limit is reached."""
        try:
            return self._alternate(steps)
        finally:
            del self.judge  # it refers back here, and a cycle would keep every large array alive

    def _alternate(self, steps: Iterator[None]) -> Outcome:
        while True:
            self.greedy_backup()
            self._restart_if_collapsed()
            self.iterations += 1
            outcome = self.judge.examine()
            self.trace.append(outcome.bounds.width if outcome else self.judge.width)
            if self.settings.callback is not None:
                self.settings.callback(self._progress())
            if outcome and not outcome.level:
                return outcome
            reason = self._reason_to_stop()
            self._save_checkpoint(now=bool(reason) or self.iterations == 1)  # a path that fails should fail early
            if reason:
                return Outcome(self.judge.best(), reason)
            if outcome:
                return outcome
            next(steps)

    def _restart_if_collapsed(self) -> None:
        """No iterate comes within a relative error of values that are all 0, but a cold start is exactly there."""
        self._largest = max(self._largest, self.change.magnitude)
        if self.warm and not self.shift and self.change.magnitude < _COLLAPSE * self._largest:
            self.warm = False
            self.values[:] = 0.0
            self.greedy_backup()

    def _save_checkpoint(self, now: bool) -> None:
        path = self.settings.checkpoint
        if path is not None and (
            now or self.space.max(time.monotonic() - self._saved) >= self.settings.checkpoint_every
        ):
            values = self.expand_values(self.space.collect(self.values)) + self.level
            if self.space.leads:
                write_checkpoint(path, self.model, values)
            self._saved = time.monotonic()

    def _reason_to_stop(self) -> str:
        limit = self.settings.max_iterations
        if limit is not None and self.iterations >= limit:
            return f"it reached max_iterations={limit}; raise that, or resume with initial=error.solution"
        if self.expired():
            return (
                f"it reached time_limit={self.settings.time_limit:g}; raise that, or resume with initial=error.solution"
            )
        due, earlier = self._milestone
        if self.iterations >= due and limit is None and self.settings.time_limit is None:
            span, self._milestone = self.change.span, (2 * due, self.change.span)
            if earlier < math.inf and span > 0:
                rate = math.log(max(earlier / span, 1.0)) / (due / 2)
                if rate * _HOPELESS <= math.log(max(span / max(self.judge.goal(), 1e-300), 1.01)):
                    advice = "try fastrl.solve or policy_iteration, or set max_iterations to go on"
                    return f"at its present rate it needs millions more iterations; {advice}"
        return ""

    def _progress(self) -> Progress:
        return Progress(
            self.iterations,
            self.trace[-1],
            self.judge.target(),
            self.change.switched,
            self.backups,
            time.monotonic() - self._started,
            lambda: self.model.sign * (self.expand_values(self.space.fetch(self.values)) + self.level),
            lambda: self.expand_policy(self.space.fetch(self.policy)),
        )


# A method is a generator. It is resumed after each failed check, and yields for the next one.
Method: TypeAlias = Callable[[Search], Iterator[None]]
