"""What a learner adjusts: a table, or weights on features. Update rules see only these methods, and serve both.

`see(state, point, slot)` returns a handle by which the state can be referred to, for as long as
that slot is not used again, and `recall(state, slot)` returns it again. State values are action values with one column.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import compiled, inline
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.experiments.random import Stream, greatest, random_argmax
from fastrl.experiments.schedules import Rate, as_step_size

SAMPLE_AVERAGE = as_step_size(None).kind


class Scores(NamedTuple):
    """Without reference counting, numba returns a view only inside a tuple."""

    by_action: Floats


@compiled
class Table(NamedTuple):
    weights: Floats  # -inf where an action is unavailable
    visits: Floats
    step_size: Rate
    # By state, its best value and a best action (-1 until needed), for a learner that calls `changed`
    # after each update. One scan a step then does for three. Otherwise empty.
    ranks: Floats

    def best(self, seen: int) -> float:
        return self.ranks[seen, 0] if len(self.ranks) else greatest(self.weights[seen])

    def greedy(self, seen: int, rng: Stream) -> int:
        if rarely(len(self.ranks) == 0 or self.ranks[seen, 1] < 0):
            return random_argmax(self.weights[seen], rng)
        return signed(self.ranks[seen, 1])

    def changed(self, seen: int, rng: Stream) -> None:
        if len(self.ranks):
            choice = unsigned(random_argmax(self.weights[seen], rng))
            self.ranks[seen, 0], self.ranks[seen, 1] = self.weights[seen, choice], signed(choice)

    def see(self, state: int, point: Floats, slot: int) -> int:
        return unsigned(state)

    def recall(self, state: int, slot: int) -> int:
        return unsigned(state)

    def spare_slot(self) -> int:
        return 0

    def scores(self, seen: int) -> Scores:
        return Scores(self.weights[seen])

    def value(self, seen: int, action: int) -> float:
        return self.weights[seen, action]

    def terms(self, seen: int) -> int:
        return 1

    def term(self, seen: int, term: int) -> tuple[int, float]:
        return unsigned(seen), 1.0


@compiled
class LinearValues(NamedTuple):
    weights: Floats
    visits: Floats
    step_size: Rate
    encoder: Any
    barred: Floats  # by state and action, 0 or -inf; empty if all actions are available
    states: Ints  # by slot, as are the next three
    counts: Ints
    indices: Ints
    amounts: Floats
    scratch: Floats

    def best(self, seen: int) -> float:
        return greatest(self.scores(seen).by_action)

    def greedy(self, seen: int, rng: Stream) -> int:
        return random_argmax(self.scores(seen).by_action, rng)

    def changed(self, seen: int, rng: Stream) -> None:
        pass

    def see(self, state: int, point: Floats, slot: int) -> int:
        self.states[slot], self.counts[slot] = (
            state,
            self.encoder.encode(state, point, self.indices[slot], self.amounts[slot]),
        )
        return unsigned(slot)

    def recall(self, state: int, slot: int) -> int:
        return unsigned(slot)

    def spare_slot(self) -> int:
        return len(self.states) - 1

    def scores(self, seen: int) -> Scores:
        for action in range(len(self.scratch)):
            self.scratch[action] = self.value(seen, action) + (
                self.barred[self.states[seen], action] if len(self.barred) else 0.0
            )
        return Scores(self.scratch)

    def value(self, seen: int, action: int) -> float:
        total = 0.0
        for term in range(self.counts[seen]):
            total += self.amounts[seen, term] * self.weights[self.indices[seen, term], action]
        return total

    def terms(self, seen: int) -> int:
        return self.counts[seen]

    def term(self, seen: int, term: int) -> tuple[int, float]:
        return self.indices[seen, term], self.amounts[seen, term]


@inline
def add(estimates: Any, seen: int, action: int, amount: float) -> None:
    """weights += amount × the gradient of this value."""
    for term in range(estimates.terms(seen)):
        index, feature = estimates.term(seen, term)
        estimates.weights[index, action] += amount * feature


@inline
def count_visit(estimates: Any, index: int, action: int, feature: float, clock: tuple[int, int], ratio: float) -> float:
    """Count a visit to one weight, and return its own step size.

    A sample average counts a visit by its importance ratio and its feature, which makes it a least-squares fit.
    """
    rate = estimates.step_size
    if not rate.counts_visits():
        return rate.at(clock[0], 1.0, clock[1])
    estimates.visits[index, action] += ratio * feature * feature if rate.kind == SAMPLE_AVERAGE else 1.0
    visits = estimates.visits[index, action]
    return rate.at(clock[0], visits, clock[1]) if visits > 0 else 0.0


@inline
def take_back(estimates: Any, seen: int, action: int, share: float) -> None:
    """Uncount this share of a visit from a sample average, so that later samples weigh more."""
    for term in range(estimates.terms(seen)):
        index, feature = estimates.term(seen, term)
        estimates.visits[index, action] -= share * feature * feature


@inline
def move_towards(estimates: Any, seen: int, action: int, target: float, clock: tuple[int, int], ratio: float) -> None:
    """The update of nearly every learner: value += step size × ratio × (target - value)."""
    error = target - estimates.value(seen, action)
    if rarely(estimates.step_size.counts_visits()):
        for term in range(estimates.terms(seen)):
            index, feature = estimates.term(seen, term)
            size = count_visit(estimates, index, action, feature, clock, ratio)
            estimates.weights[index, action] += size * ratio * error * feature
    else:
        add(estimates, seen, action, estimates.step_size.at(clock[0], 1.0, clock[1]) * ratio * error)
