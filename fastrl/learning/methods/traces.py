"""TD(λ) and Sarsa(λ), with eligibility traces."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, real_number, unsigned
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Options, Workshop
from fastrl.learning.estimates import count_visit
from fastrl.learning.loop import Step
from fastrl.learning.methods.temporal_difference import first_action
from fastrl.learning.policies import Following
from fastrl.learning.results import ACTION_VALUES, STATE_VALUES, Fit
from fastrl.learning.training import train

# A trace that falls to this share of a feature is dropped, so that a step's work does not grow with the table.
_FADED = 1e-9


@compiled
class _Traces(NamedTuple):
    estimates: Any
    actor: Any
    discount: float
    decay: float
    replacing: bool
    faded: float
    traces: Floats  # like the weights
    sizes: Floats  # like the weights: each one's step size at its last visit. Empty unless they go by visits.
    places: Ints  # like the weights: where each is listed in `live`, from 1
    live: Ints  # row 0 holds their number; then (index, column)

    def begin(self, state: int, point: Floats, clock: tuple[int, int], rng: Stream) -> int:
        self.sweep(0.0, 0.0)
        return first_action(self, state, point, clock, rng)

    def learn(self, now: Step, clock: tuple[int, int], rng: Stream) -> int:
        q, column = self.estimates, self.actor.column(now.action)
        seen, ahead = q.recall(now.state, now.age & 1), q.see(now.after, now.point, ~now.age & 1)
        following = unsigned(0) if now.ended else self.actor.act(q, ahead, now.after, clock, rng)
        worth = 0.0 if now.ended else q.value(ahead, self.actor.column(following))
        error = now.reward + self.discount * worth - q.value(seen, column)
        for term in range(q.terms(seen)):
            index, feature = q.term(seen, term)
            self.traces[index, column] = feature + (0.0 if self.replacing else self.traces[index, column])
            if len(self.sizes):
                self.sizes[index, column] = count_visit(q, index, column, feature, clock, 1.0)
            if not self.places[index, column]:
                self.places[index, column] = self.live[0, 0] = count = self.live[0, 0] + 1
                self.live[count, 0], self.live[count, 1] = index, column
        shared_size = 1.0 if len(self.sizes) else q.step_size.at(clock[0], 1.0, clock[1])
        self.sweep(shared_size * error, self.discount * self.decay)
        return following

    def sweep(self, amount: float, fall: float) -> None:
        """Move every eligible weight, and let its trace fall."""
        kept = 0
        for place in range(1, self.live[0, 0] + 1):
            index, column = self.live[place, 0], self.live[place, 1]
            own_size = self.sizes[index, column] if len(self.sizes) else 1.0
            self.estimates.weights[index, column] += own_size * amount * self.traces[index, column]
            self.traces[index, column] *= fall
            if abs(self.traces[index, column]) > self.faded:
                kept += 1
                self.live[kept, 0], self.live[kept, 1] = index, column
            else:
                self.traces[index, column], self.places[index, column] = 0.0, 0
        self.live[0, 0] = kept


def _recipe(decay: float, replacing: bool, step_size: Any, actor: Any, shop: Workshop) -> _Traces:
    control = not isinstance(actor, Following)
    estimates, (rows, columns) = (shop.action_values if control else shop.state_values)(step_size), shop.layout[0]
    settings = (
        shop.discount,
        real_number(decay, "trace_decay", 0, 1),
        bool(replacing),
        _FADED * (shop.features.largest if shop.features else 1.0),
    )
    sizes = shop.floats(rows, columns) if estimates.step_size.counts_visits() else np.empty((0, 0))
    memory = shop.floats(rows, columns), sizes, shop.integers(rows, columns), shop.integers(rows * columns + 1, 2)
    return _Traces(estimates, shop.exploring(actor) if control else actor, *settings, *memory)


def td_lambda(
    env: Any,
    policy: Any = None,
    *,
    trace_decay: float = 0.8,
    replacing: bool = False,
    step_size: Schedule | None = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """`trace_decay` is λ. Traces accumulate, unless `replacing`."""
    shop = Workshop(env, options)
    return train(
        "td_lambda",
        shop,
        partial(_recipe, trace_decay, replacing, step_size, shop.following(policy)),
        STATE_VALUES,
        100,
    )


def sarsa_lambda(
    env: Any,
    *,
    trace_decay: float = 0.8,
    replacing: bool = True,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[Options],
) -> Fit:
    """`trace_decay` is λ. Traces are `replacing` by default, as accumulating ones can diverge on revisits."""
    return train(
        "sarsa_lambda",
        Workshop(env, options),
        partial(_recipe, trace_decay, replacing, step_size, epsilon),
        ACTION_VALUES,
        100,
    )
