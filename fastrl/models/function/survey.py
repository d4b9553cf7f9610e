"""Trying a step function on every state, action and event: to check it, and to measure it."""

from __future__ import annotations

import contextlib
import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel, uncached
from fastrl.core.arrays import UNIT, Ints
from fastrl.core.errors import ModelError
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding
from fastrl.models.faults import no_action, reward_fault
from fastrl.models.function.dynamics import END_ACTION, END_EVENT, FIRST_ACTION, FIRST_EVENT, Dynamics
from fastrl.models.function.rehearsal import rehearse, what_python_does
from fastrl.models.function.tabulation import Counts
from fastrl.models.function.wrapping import StepFunction
from fastrl.models.labels.labels import Labels
from fastrl.models.model import Model
from fastrl.models.row_sums import row_sum_fault
from fastrl.models.rows import ROW_SUM_SLACK

_NEGLIGIBLE = 2.0**-70  # sweeps may skip an event that is never likelier, and the bounds allow for it
_NEGLIGIBLE_REWARD = 1e-15  # the most that such an event may add, as a share of the largest reward

# The kernel keeps its position in an array, where it outlives an exception in the user's code.
_STATE, _ACTION, _EVENT, _VERDICT = range(4)
_SOUND, _BAD_PROBABILITY, _OFF_GRID, _BAD_REWARD, _BAD_SUM, _NO_ACTION, _RAISED = range(7)


class CheckedStep(NamedTuple):
    dynamics: Dynamics
    swept: Dynamics  # the same, less the last events if they are negligible in every pair
    rounding: Rounding  # of an action value under `swept`
    counts: Counts


class _Measures(NamedTuple):
    """Each is the largest over the pairs."""

    cancellation: float  # by which the gains and the losses in an expected reward cancel
    events_needed: float  # to reach the last event that matters
    negligible_reward: float  # that one negligible event adds to an expected reward
    largest_reward: float  # E|reward|


class _Fault(NamedTuple):
    state: int
    action: int
    event: int
    verdict: int


class Survey:
    """Checks the step function of a model that so far has its labels and its criterion."""

    def __init__(self, model: Model, step: StepFunction, event_labels: Labels) -> None:
        self._model = model
        self._step = step
        self._event_labels = event_labels

    def run(self, normalize: bool, pace: Pace) -> CheckedStep:
        """Raise `ModelError` at the first fault. `pace` learns what the calls of one state cost."""
        counts = Counts.zeros(self._model.n_states, max(self._model.n_actions, len(self._step.events)))
        measures = self._try_every_call(math.inf if normalize else ROW_SUM_SLACK, counts, pace)
        rehearse(self._step, self._name_call)

        events = self._step.events
        n_skipped = len(events) - int(measures.events_needed)  # as the long tail of a distribution is
        if normalize or measures.negligible_reward > _NEGLIGIBLE_REWARD * measures.largest_reward:
            n_skipped = 0
        cancellation_error = 4 * (len(events) + 4) * UNIT * measures.cancellation
        rounding = Rounding.of_sums(
            len(events) + 2,
            spill=4 * n_skipped * _NEGLIGIBLE,
            absolute=cancellation_error + 2 * n_skipped * measures.negligible_reward,
        )
        dynamics = self._step.dynamics(self._model.sign, checked=False)
        swept = dynamics._replace(events=events[: len(events) - n_skipped])
        return CheckedStep(dynamics, swept, rounding, counts)

    def _try_every_call(self, slack: float, counts: Counts, pace: Pace) -> _Measures:
        dynamics = self._step.dynamics(self._model.sign, checked=True)
        try_calls = uncached(_try_calls)
        faults: list[_Fault] = []

        def try_states(start: int, stop: int) -> tuple[float, ...]:
            measures = (0.0, 0.0, 0.0, 0.0)
            if any(fault.state < start for fault in faults):  # only the first is reported
                return measures
            position = np.array([0, 0, 0, _RAISED])
            with contextlib.suppress(Exception):  # whatever it is, `_explain` meets it again
                measures = try_calls(start, stop, dynamics, slack, counts, position)
            if position[_VERDICT] != _SOUND:
                faults.append(_Fault(*position.tolist()))
            return measures

        try_calls(0, 0, dynamics, slack, counts, np.zeros(4, np.int64))  # so that compiling is not timed
        by_stretch = pace.measure(Team(), try_states, self._model.n_states)
        if faults:
            raise self._explain(min(faults))
        return _Measures(*np.max(by_stretch, axis=0).tolist())

    def _name_call(self, state: int, action: int, event: int) -> str:
        return f"{self._model.describe(state, action)}, event {self._event_labels[event]!r}"

    def _explain(self, fault: _Fault) -> ModelError:
        state, action, event, verdict = fault
        if verdict == _NO_ACTION:
            return no_action(self._model, state)
        if verdict == _BAD_SUM:
            return ModelError(f"{self._model.describe(state, action)}: {self._sum_fault(state, action)}")
        return ModelError(f"{self._name_call(state, action, event)}: {self._call_fault(fault)}")

    def _sum_fault(self, state: int, action: int) -> str:
        labels = self._event_labels
        outcomes = [self._step(state, action, event) for event in range(labels.size)]
        fault = row_sum_fault([probability for _, probability, _ in outcomes])
        events = f"events {labels[0]!r} to {labels[-1]!r}"
        return fault.replace("the probabilities", f"the probabilities of {events}", 1)

    def _call_fault(self, fault: _Fault) -> str:
        state, action, event, verdict = fault
        try:
            next_state, probability, reward = self._step(state, action, event)
        except ModelError as error:
            python = what_python_does(self._step, state, action, event)
            return f"step {python} in Python, but compiled it fails at {error}"
        except Exception as error:
            return f"step raised {error!r}"
        if verdict == _BAD_PROBABILITY:
            return f"the probability is {probability}"
        if verdict == _OFF_GRID:
            return f"the next state {next_state} is off the grid {self._step.shape}"
        return reward_fault(self._model, reward)


@kernel
def _try_calls(
    start: int, stop: int, dynamics: Dynamics, slack: float, counts: Counts, position: Ints
) -> tuple[float, float, float, float]:
    """Fill `counts`, and return the fields of `_Measures`. A fault ends it, with `position` there."""
    unmeasured = (0.0, 0.0, 0.0, 0.0)
    cancellation = 0.0
    events_needed = 0.0
    negligible_reward = 0.0
    largest_reward = 0.0
    for state in range(start, stop):
        position[_STATE] = state
        coordinates = dynamics.coordinates(state)
        first_action = end_action = end_event = 0
        first_event = len(dynamics.events)
        for action in range(len(dynamics.actions)):
            position[_ACTION] = action
            mass = 0.0
            gains = 0.0
            losses = 0.0
            entries = 0
            previous_state = -1
            is_marked_unavailable = False
            for event in range(len(dynamics.events)):
                position[_EVENT] = event
                next_state, probability, reward, on_grid = dynamics.outcome(coordinates, action, event)
                if probability > _NEGLIGIBLE or reward == -math.inf:
                    events_needed = max(events_needed, event + 1.0)
                elif probability > 0:
                    negligible_reward = max(negligible_reward, probability * abs(reward))
                if probability != 0:
                    first_event = min(first_event, event)
                    end_event = max(end_event, event + 1)

                if reward == -math.inf:
                    # In an event that cannot happen, the mark counts only if no other can happen.
                    is_marked_unavailable = True
                    if probability != 0:
                        mass = 0.0
                        break
                elif probability != 0:
                    if not 0 < probability < math.inf:
                        position[_VERDICT] = _BAD_PROBABILITY
                        return unmeasured
                    if not on_grid:
                        position[_VERDICT] = _OFF_GRID
                        return unmeasured
                    if not reward < math.inf:
                        position[_VERDICT] = _BAD_REWARD
                        return unmeasured
                    mass += probability
                    gains += probability * max(reward, 0.0)
                    losses -= probability * min(reward, 0.0)
                    if next_state != previous_state:
                        entries += 1
                    previous_state = next_state

            if mass == 0 and is_marked_unavailable:
                continue
            if mass == 0 or not abs(mass - 1) <= slack:
                position[_VERDICT] = _BAD_SUM
                return unmeasured
            first_action = first_action if counts.pairs[state] else action
            end_action = action + 1
            counts.pairs[state] += 1
            counts.entries[state] += entries
            cancellation = max(cancellation, min(gains, losses) / mass)
            largest_reward = max(largest_reward, gains + losses)

        if counts.pairs[state] == 0:
            position[_VERDICT] = _NO_ACTION
            return unmeasured
        counts.reaches[state, FIRST_ACTION] = first_action
        counts.reaches[state, END_ACTION] = end_action
        counts.reaches[state, FIRST_EVENT] = first_event
        counts.reaches[state, END_EVENT] = end_event
    position[_VERDICT] = _SOUND
    return cancellation, events_needed, negligible_reward, largest_reward
