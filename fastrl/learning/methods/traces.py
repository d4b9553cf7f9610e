"""TD(λ) and Sarsa(λ), with eligibility traces (Sutton and Barto, sections 12.2 and 12.7)."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Unpack

from fastrl.compilation.jit import compiled
from fastrl.core.arrays import Floats, Ints, real_number
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Schedule, as_rate
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import (
    UNUSED,
    column_of,
    count_visit,
    encode_step,
)
from fastrl.learning.experiment import read_experiment
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    NO_ACTION,
    choose_first,
    without_ratios,
)
from fastrl.learning.protocols import BehaviorPolicy, Clock, Estimates, FeatureHandle, Step
from fastrl.learning.results import ACTION_VALUES, STATE_VALUES, Fit
from fastrl.learning.training import train

# A trace that falls to this share of a feature is dropped, so that a step's work does not grow
# with the table.
_FADED = 1e-9
_TYPICAL_TRACES = 100  # a rough count of those that are live, by which to judge the work of a step

_INDEX, _COLUMN = range(2)  # of a weight, in `Traces.live`


@compiled
class Traces(NamedTuple):
    """An eligibility trace for each weight, with a list of those that are not 0."""

    amounts: Floats  # like the weights, as are the next two
    step_sizes: Floats  # each one's at its last visit, if they go by visits; otherwise `UNUSED`
    is_live: Ints
    live: Ints  # a row for each trace that is not 0
    n_live: Ints  # one number
    replacing: bool
    faded: float

    def mark(self, estimates: Estimates, features: FeatureHandle, column: int, clock: Clock) -> None:
        """z += the gradient of this value. A replacing trace is set to it instead."""
        for term in range(estimates.n_active(features)):
            index, feature = estimates.active(features, term)
            kept = 0.0 if self.replacing else self.amounts[index, column]
            self.amounts[index, column] = feature + kept
            if len(self.step_sizes):
                self.step_sizes[index, column] = count_visit(estimates, index, column, feature, clock, 1.0)
            if not self.is_live[index, column]:
                self.is_live[index, column] = True
                row = self.n_live[0]
                self.live[row, _INDEX] = index
                self.live[row, _COLUMN] = column
                self.n_live[0] = row + 1

    def apply_and_decay(self, weights: Floats, amount: float, decay: float) -> None:
        """weights += amount × z, and then z *= decay, in one pass over the live traces."""
        n_kept = 0
        for row in range(self.n_live[0]):
            index = self.live[row, _INDEX]
            column = self.live[row, _COLUMN]
            own_step_size = self.step_sizes[index, column] if len(self.step_sizes) else 1.0
            weights[index, column] += own_step_size * amount * self.amounts[index, column]
            self.amounts[index, column] *= decay
            if abs(self.amounts[index, column]) > self.faded:
                self.live[n_kept, _INDEX] = index
                self.live[n_kept, _COLUMN] = column
                n_kept += 1
            else:
                self.amounts[index, column] = 0.0
                self.is_live[index, column] = False
        self.n_live[0] = n_kept


@compiled
class TDLambda(NamedTuple):
    """On action values, it is Sarsa(λ)."""

    estimates: Estimates
    policy: BehaviorPolicy
    discount: float
    trace_decay: float
    traces: Traces

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        self.traces.apply_and_decay(self.estimates.weights, 0.0, 0.0)  # clears them
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        q = self.estimates
        transition = encode_step(q, step)
        column = column_of(q, step.action)
        next_action = NO_ACTION
        next_value = 0.0
        if not step.ended:
            next_action = self.policy.act(q, transition.next_features, step.next_state, clock, rng)
            next_value = q.value(transition.next_features, column_of(q, next_action))
        error = step.reward + self.discount * next_value - q.value(transition.features, column)

        self.traces.mark(q, transition.features, column, clock)
        # By visits, each trace carries its own step size.
        step_size = 1.0 if q.step_size.counts_visits() else q.step_size.at(clock.time, 1.0, clock.episode)
        self.traces.apply_and_decay(q.weights, step_size * error, self.discount * self.trace_decay)
        return next_action


def _new_learner(
    builder: Builder, estimates: Estimates, policy: BehaviorPolicy, trace_decay: float, replacing: bool
) -> TDLambda:
    layout = builder.layout
    shape = estimates.weights.shape
    largest_feature = 1.0 if builder.features is None else builder.features.largest
    traces = Traces(
        amounts=layout.floats(*shape),
        step_sizes=layout.floats(*shape) if estimates.step_size.counts_visits() else UNUSED,
        is_live=layout.integers(*shape),
        live=layout.integers(math.prod(shape), 2),
        n_live=layout.integers(1),
        replacing=bool(replacing),
        faded=_FADED * largest_feature,
    )
    return TDLambda(estimates, policy, builder.discount, real_number(trace_decay, "trace_decay", 0, 1), traces)


@takes_options()
def td_lambda(
    env: Any,
    policy: Any = None,
    *,
    trace_decay: float = 0.8,
    replacing: bool = False,
    step_size: Schedule | None = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """TD(λ): learn the state values of a policy, passing each error back along a trace z.

        z = γ λ z + ∇V(S)
        w += α [R + γ V(S') - V(S)] z

    Args:
        env: A model, a Gymnasium environment or a simulator.
        policy: As for `evaluate_policy`. By default uniform.
        trace_decay: λ, from 0 for TD(0) to 1.
        replacing: Whether a visit sets its features' traces, or adds to them.
        step_size: α, as a number or a schedule. None gives sample averages.

    >>> from fastrl import learning, problems
    >>> fit = learning.td_lambda(problems.gridworld(), step_size=0.01, steps=50_000)
    >>> print(fit.errors[0, -1] < 0.5)
    True
    """
    builder = Builder(read_experiment(env, options))
    target = builder.environment.policy_rows(policy)
    learner = _new_learner(builder, builder.state_values(step_size), without_ratios(target), trace_decay, replacing)
    return train("td_lambda", builder, learner, STATE_VALUES, target=target, effort=_TYPICAL_TRACES)


@takes_options()
def sarsa_lambda(
    env: Any,
    *,
    trace_decay: float = 0.8,
    replacing: bool = True,
    step_size: Schedule | None = 0.1,
    epsilon: Schedule = 0.1,
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Sarsa(λ): Sarsa that passes each error back along a trace z.

        z = γ λ z + ∇Q(S, A)
        w += α [R + γ Q(S', A') - Q(S, A)] z

    Args:
        env: A model, a Gymnasium environment or a simulator.
        trace_decay: λ, from 0 for Sarsa to 1.
        replacing: Whether a visit sets its features' traces, or adds to them. Traces that
            accumulate can diverge on revisits.
        step_size: α, as a number or a schedule. None gives sample averages.
        epsilon: ε, the probability of a random action, as a number or a schedule.

    >>> from fastrl import learning, problems
    >>> fit = learning.sarsa_lambda(problems.dyna_maze(), trace_decay=0.9, episodes=50, runs=20)
    >>> print(fit.lengths[:, -1].mean() < 50)  # the shortest way takes 14 steps
    True
    """
    builder = Builder(read_experiment(env, options))
    q = builder.action_values(step_size)
    learner = _new_learner(builder, q, builder.epsilon_greedy(epsilon), trace_decay, replacing)
    return train(
        "sarsa_lambda", builder, learner, ACTION_VALUES, exploring=as_rate(epsilon, "epsilon"), effort=_TYPICAL_TRACES
    )
