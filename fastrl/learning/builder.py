"""Building the parts that learners are made of."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.experiments.schedules import SAMPLE_AVERAGE, Rate, Schedule, as_rate, as_step_size
from fastrl.learning.estimates import BEST_VALUE, UNDECIDED, UNUSED, FeatureSlots, LinearValues, Table
from fastrl.learning.experiment import Experiment
from fastrl.learning.memory import Layout
from fastrl.learning.policies import EpsilonGreedy
from fastrl.learning.protocols import Estimates


class Builder:
    """Makes one learner's estimates and policy to suit an experiment, and reserves their arrays.

    A learner reserves any other array that it writes to from `layout`.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.environment = experiment.environment
        self.features = experiment.features
        self.discount = experiment.environment.discount
        self.layout = Layout()

    @property
    def n_features(self) -> int:
        """The rows of the weights. A table has one for each state."""
        return self.environment.n_states if self.features is None else self.features.number

    def state_values(self, step_size: Schedule | None, n_slots: int = 2) -> Estimates:
        """The values that the fit returns. `n_slots` is how many states the learner holds at once."""
        weights = self.layout.output(self.n_features, 1, fill=self.starting_weights(by_action=False))
        return self.estimates(weights, as_step_size(step_size), self.slots(n_slots), by_action=False)

    def action_values(self, step_size: Schedule | None, n_slots: int = 2, remember_best: bool = False) -> Estimates:
        """As `state_values`. With `remember_best`, call `refresh_best` after each update."""
        start = self.starting_weights(by_action=True)
        weights = self.layout.output(self.n_features, self.environment.n_actions, fill=start)
        q = self.estimates(weights, as_step_size(step_size), self.slots(n_slots), by_action=True)
        if remember_best and isinstance(q, Table):
            known_best = np.full((*start.shape[:-1], 2), UNDECIDED)
            known_best[..., BEST_VALUE] = start.max(axis=-1)
            return q._replace(known_best=self.layout.floats(self.n_features, 2, fill=known_best))
        return q

    def epsilon_greedy(self, epsilon: Schedule) -> EpsilonGreedy:
        rate = as_rate(epsilon, "epsilon")
        if rate.counts_visits() and self.environment.dimensions:
            raise ModelError("continuous states have no visit counts; schedule epsilon by time or episode")
        n_counts = self.environment.n_states if rate.counts_visits() else 0
        return EpsilonGreedy(rate, self.layout.floats(n_counts))

    # The steps of the above, for learners that need more than one set of weights.

    def starting_weights(self, by_action: bool, are_values: bool = True) -> Floats:
        """The user's `initial`, in a form that broadcasts, perhaps with the run first. Costs are negated."""
        environment = self.environment
        shape = self.n_features, environment.n_actions if by_action else 1
        start = np.zeros(()) if self.experiment.initial is None else self.experiment.initial
        for_one_run = start.shape[1:] if start.ndim == 3 else start.shape
        if for_one_run not in ((), shape[:1], shape) or not np.isfinite(start).all():
            raise ModelError(f"initial must be a finite number, or an array of shape {shape[:1]} or {shape}, or by run")
        if start.ndim == 1:
            start = start[:, None]
        sign = environment.sign if are_values else 1.0
        start = sign * start + 0.0  # the sum turns -0.0 into 0.0
        if self.features is None:
            start = np.where(environment.ending[:, None], 0.0, start)
            if by_action:
                start = np.where(environment.available, start, -np.inf)
        return start

    def slots(self, n_slots: int) -> FeatureSlots | None:
        """Room for the features of this many states, and a spare slot. A table needs none."""
        if self.features is None:
            return None
        rows = n_slots + 1
        return FeatureSlots(
            encoder=self.features.encoder,
            states=self.layout.scratch(rows, dtype=np.int64),
            n_active=self.layout.scratch(rows, dtype=np.int64),
            indices=self.layout.scratch(rows, self.features.most_active, dtype=np.uint64),
            amounts=self.layout.scratch(rows, self.features.most_active),
        )

    def estimates(self, weights: Floats, step_size: Rate, slots: FeatureSlots | None, by_action: bool) -> Estimates:
        """On weights that are already reserved. Estimates that share `slots` share their handles."""
        visits = self.layout.floats(*weights.shape) if step_size.counts_visits() else UNUSED
        if slots is None:
            return Table(weights, visits, step_size, known_best=UNUSED)
        most_active = slots.indices.shape[1]
        if step_size.kind == SAMPLE_AVERAGE and most_active > 1:
            raise ModelError("sample averages need one feature per state; pass a step_size")
        mask: Floats = UNUSED
        if by_action and not self.environment.available.all():
            mask = np.where(self.environment.available, 0.0, -np.inf)
        return LinearValues(weights, visits, step_size, slots, mask, self.layout.scratch(weights.shape[1]))
