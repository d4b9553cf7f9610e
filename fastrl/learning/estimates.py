"""The two kinds of `Estimates`, a table and weights on features, and the updates that serve both."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.experiments.choosing import greatest, random_argmax
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import SAMPLE_AVERAGE, Rate
from fastrl.learning.encoders import Encoder
from fastrl.learning.protocols import Clock, Estimates, FeatureHandle, Scores, Step, Transition

# In place of a table that an option leaves out. Unlike None, it needs no loop compiled for it alone.
UNUSED = np.empty((0, 0))
STATE_VALUE = unsigned(0)  # the one column of state values
BEST_VALUE, BEST_ACTION = range(2)  # the columns of `Table.known_best`
UNDECIDED = -1.0  # the `BEST_ACTION` of a state that has not been updated


@compiled
class Table(NamedTuple):
    """A value for each state and action. A state is its own `FeatureHandle`, so slots are ignored."""

    weights: Floats  # -inf where an action is unavailable
    visits: Floats
    step_size: Rate
    # By state, or `UNUSED`. With it, the scan in `refresh_best` does for `best` and `greedy` too.
    known_best: Floats

    def encode(self, state: int, point: Floats, slot: int) -> FeatureHandle:
        return unsigned(state)

    def recall(self, state: int, slot: int) -> FeatureHandle:
        return unsigned(state)

    def prepare(self) -> None:
        pass

    def spare_slot(self) -> int:
        return 0

    def value(self, state: int, action: int) -> float:
        return self.weights[state, action]

    def scores(self, state: int) -> Scores:
        return Scores(self.weights[state])

    def best(self, state: int) -> float:
        if len(self.known_best):
            return self.known_best[state, BEST_VALUE]
        return greatest(self.weights[state])

    def greedy(self, state: int, rng: Stream) -> int:
        if rarely(len(self.known_best) == 0 or self.known_best[state, BEST_ACTION] < 0):
            return random_argmax(self.weights[state], rng)
        return signed(self.known_best[state, BEST_ACTION])

    def refresh_best(self, state: int, rng: Stream) -> None:
        if len(self.known_best):
            action = unsigned(random_argmax(self.weights[state], rng))
            self.known_best[state, BEST_VALUE] = self.weights[state, action]
            self.known_best[state, BEST_ACTION] = signed(action)

    def n_active(self, state: int) -> int:
        return 1

    def active(self, state: int, term: int) -> tuple[int, float]:
        return unsigned(state), 1.0


class FeatureSlots(NamedTuple):
    """The features of the states that a learner has in mind. The arrays have a row for each slot."""

    encoder: Encoder
    states: Ints
    n_active: Ints
    indices: Ints  # of the active features
    amounts: Floats


@compiled
class LinearValues(NamedTuple):
    """A weight for each feature and action. A `FeatureHandle` is the slot that the state is in."""

    weights: Floats
    visits: Floats
    step_size: Rate
    slots: FeatureSlots
    mask: Floats  # by state and action: 0, or -inf where unavailable. `UNUSED` if all are available.
    scratch: Floats  # by action

    def encode(self, state: int, point: Floats, slot: int) -> FeatureHandle:
        slots = self.slots
        slots.states[slot] = state
        slots.n_active[slot] = slots.encoder.encode(state, point, slots.indices[slot], slots.amounts[slot])
        return unsigned(slot)

    def recall(self, state: int, slot: int) -> FeatureHandle:
        return unsigned(slot)

    def prepare(self) -> None:
        pass

    def spare_slot(self) -> int:
        return len(self.slots.states) - 1

    def value(self, slot: int, action: int) -> float:
        slots = self.slots
        total = 0.0
        for term in range(slots.n_active[slot]):
            total += slots.amounts[slot, term] * self.weights[slots.indices[slot, term], action]
        return total

    def scores(self, slot: int) -> Scores:
        for action in range(len(self.scratch)):
            mask = self.mask[self.slots.states[slot], action] if len(self.mask) else 0.0
            self.scratch[action] = self.value(slot, action) + mask
        return Scores(self.scratch)

    def best(self, slot: int) -> float:
        return greatest(self.scores(slot).by_action)

    def greedy(self, slot: int, rng: Stream) -> int:
        return random_argmax(self.scores(slot).by_action, rng)

    def refresh_best(self, slot: int, rng: Stream) -> None:
        """An update changes many states' values, so no best is remembered."""

    def n_active(self, slot: int) -> int:
        return self.slots.n_active[slot]

    def active(self, slot: int, term: int) -> tuple[int, float]:
        return self.slots.indices[slot, term], self.slots.amounts[slot, term]


@inline
def encode_step(estimates: Estimates, step: Step) -> Transition:
    """Each state is encoded once: slots 0 and 1 take turns to hold the state and the next state."""
    slot = step.age % 2
    features = estimates.recall(step.state, slot)
    next_features = estimates.encode(step.next_state, step.next_point, 1 - slot)
    return Transition(features, step.action, step.reward, step.next_state, next_features, step.ended, step.last)


@inline
def column_of(estimates: Estimates, action: int) -> int:
    """Where an action's value is, for the learners that serve both state values and action values."""
    return unsigned(action) if estimates.weights.shape[1] > 1 else STATE_VALUE


@inline
def update(
    estimates: Estimates, features: FeatureHandle, action: int, error: float, clock: Clock, ratio: float
) -> None:
    """weights += step size × importance ratio × error × the gradient of this value."""
    if rarely(estimates.step_size.counts_visits()):
        for term in range(estimates.n_active(features)):
            index, feature = estimates.active(features, term)
            step_size = count_visit(estimates, index, action, feature, clock, ratio)
            estimates.weights[index, action] += step_size * ratio * error * feature
    else:
        step_size = estimates.step_size.at(clock.time, 1.0, clock.episode)
        add_gradient(estimates, features, action, step_size * ratio * error)


@inline
def add_gradient(estimates: Estimates, features: FeatureHandle, action: int, amount: float) -> None:
    """weights += amount × the gradient of this value."""
    for term in range(estimates.n_active(features)):
        index, feature = estimates.active(features, term)
        estimates.weights[index, action] += amount * feature


@inline
def count_visit(estimates: Estimates, index: int, action: int, feature: float, clock: Clock, ratio: float) -> float:
    """Count a visit to one weight, and return that weight's own step size.

    A sample average counts a visit as ratio × feature², which makes it a weighted least-squares fit.
    """
    step_size = estimates.step_size
    if not step_size.counts_visits():
        return step_size.at(clock.time, 1.0, clock.episode)
    is_average = step_size.kind == SAMPLE_AVERAGE
    estimates.visits[index, action] += ratio * feature * feature if is_average else 1.0
    visits = estimates.visits[index, action]
    return step_size.at(clock.time, visits, clock.episode) if visits > 0 else 0.0


@inline
def uncount_visit(estimates: Estimates, features: FeatureHandle, action: int, share: float) -> None:
    """Take this share of a visit back from a sample average, so that later samples weigh more."""
    for term in range(estimates.n_active(features)):
        index, feature = estimates.active(features, term)
        estimates.visits[index, action] -= share * feature * feature
