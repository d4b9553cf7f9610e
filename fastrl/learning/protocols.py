"""The four parts of a run, and what each may ask of the others.

    CompiledEnvironment --Step--> Learner --action--> CompiledEnvironment
                                   |    |
                           Estimates    BehaviorPolicy

Each part is a `compiled` NamedTuple, so its fields are fixed, and whatever changes lives in arrays
that a `Builder` reserves. Kernels call methods by position. States and actions are `unsigned`.

A new learner is one file in `methods/`, like `q_learning.py`: its update rule, a class that meets
`Learner`, and a function that builds one and calls `train`.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol, TypeAlias

from fastrl.core.arrays import Floats
from fastrl.experiments.random import Stream
from fastrl.experiments.schedules import Rate

# How `Estimates` refer to a state's features. For a table it is the state itself.
FeatureHandle: TypeAlias = int


class Clock(NamedTuple):
    """What schedules go by. Both count from 1 in each run."""

    time: int
    episode: int


class Step(NamedTuple):
    """One step of experience."""

    state: int
    action: int
    reward: float  # to maximise: costs are negated
    next_state: int
    next_point: Floats  # the next state's coordinates, where states are continuous
    ended: bool  # whether the next state is terminal, and so worth nothing
    last: bool  # whether the episode stops here: it ended, or ran out of time
    age: int  # the steps of the episode before this one


class Transition(NamedTuple):
    """A `Step` as a one-step update rule reads it, with both states encoded by `encode_step`."""

    features: FeatureHandle
    action: int
    reward: float
    next_state: int
    next_features: FeatureHandle
    ended: bool
    last: bool


class Scores(NamedTuple):
    """Without reference counting, numba returns a view of an array only inside a tuple."""

    by_action: Floats


class Learner(Protocol):
    """What the loop runs. One call learns and chooses, as algorithms differ in which is first."""

    @property
    def estimates(self) -> Estimates:
        """What is compared with the exact values at each checkpoint."""

    def begin(self, state: int, point: Floats, clock: Clock, rng: Stream) -> int:
        """Start an episode, and return its first action."""

    def learn(self, step: Step, clock: Clock, rng: Stream) -> int:
        """Learn from a step, and return the next action. After a `last` step that is ignored."""


class CompiledEnvironment(Protocol):
    """What the loop samples. It keeps the time limit itself."""

    @property
    def point(self) -> Floats:
        """The latest state's coordinates, if states are continuous: its index is then always 0."""

    def rewind(self, rng: Stream) -> None:
        """Before each run, forget the one before."""

    def reset(self, rng: Stream) -> int:
        """Start an episode, and return its first state."""

    def step(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        """Return the next state, the reward to maximise, and whether the episode ended."""

    def is_truncated(self) -> bool:
        """Whether the environment itself cut the episode short at the last step."""


class Estimates(Protocol):
    """Values that are linear in features: q(s, a) = sum over i of x_i(s) weights[i, a].

    A table has one feature for each state, so an update rule that uses only these members serves
    tables and features alike. State values are action values with one column.
    """

    @property
    def weights(self) -> Floats:
        """By feature and action."""

    @property
    def visits(self) -> Floats:
        """Like the weights, if the step size goes by visits. Otherwise empty."""

    @property
    def step_size(self) -> Rate: ...

    def encode(self, state: int, point: Floats, slot: int) -> FeatureHandle:
        """Find a state's features. They are kept until this slot is used again."""

    def recall(self, state: int, slot: int) -> FeatureHandle:
        """What `encode` last returned for this slot."""

    def prepare(self) -> None:
        """Called before errors are measured."""

    def spare_slot(self) -> int:
        """A slot that no learner uses, for measuring errors in the middle of an episode."""

    def value(self, features: FeatureHandle, action: int) -> float: ...

    def scores(self, features: FeatureHandle) -> Scores:
        """Every action's value, or -inf where it is unavailable. Valid until the next call."""

    def best(self, features: FeatureHandle) -> float:
        """The greatest value of an available action."""

    def greedy(self, features: FeatureHandle, rng: Stream) -> int:
        """An action with the `best` value. Ties break at random."""

    def refresh_best(self, features: FeatureHandle, rng: Stream) -> None:
        """Estimates that were built to remember each state's best need this after each update."""

    def n_active(self, features: FeatureHandle) -> int:
        """How many of the state's features are not 0."""

    def active(self, features: FeatureHandle, term: int) -> tuple[int, float]:
        """One of those, as (i, x_i(s)). Together they are the gradient of a value."""


class BehaviorPolicy(Protocol):
    """How a learner chooses its actions."""

    def act(self, estimates: Estimates, features: FeatureHandle, state: int, clock: Clock, rng: Stream) -> int:
        """Draw an action. This counts as a visit to the state."""

    def expected_value(self, estimates: Estimates, features: FeatureHandle, state: int, clock: Clock) -> float:
        """The estimated value of the state, under the policy that is being learned about."""

    def exploration(self, state: int, clock: Clock) -> float:
        """The ε with which the next action in this state will be drawn."""

    def probability(
        self, estimates: Estimates, features: FeatureHandle, state: int, action: int, epsilon: float
    ) -> float:
        """The probability with which an action was drawn, given the `exploration` just before."""

    def importance_ratio(self, state: int, action: int) -> float:
        """The action's probability under a fixed target policy, over its probability here."""
