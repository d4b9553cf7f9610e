"""A new learner needs only what `protocols.py` declares."""

from typing import NamedTuple

import numpy as np
import pytest

from fastrl.compilation.jit import compiled
from fastrl.learning import protocols
from fastrl.learning.builder import Builder
from fastrl.learning.estimates import LinearValues, Table, encode_step, update
from fastrl.learning.experiment import read_experiment
from fastrl.learning.model_environment import ModelEnvironment
from fastrl.learning.policies import EpsilonGreedy, FixedPolicy, choose_first, choose_next
from fastrl.learning.results import ACTION_VALUES
from fastrl.learning.training import train
from tests.learning.tasks import LINE


@pytest.mark.parametrize(
    ("protocol", "part"),
    [
        (protocols.Estimates, Table),
        (protocols.Estimates, LinearValues),
        (protocols.BehaviorPolicy, EpsilonGreedy),
        (protocols.BehaviorPolicy, FixedPolicy),
        (protocols.CompiledEnvironment, ModelEnvironment),
    ],
)
def test_parts_have_every_member(protocol, part):
    for name, member in vars(protocol).items():
        if isinstance(member, property):
            assert name in part._fields
        elif not name.startswith("_"):
            assert getattr(part, name).__code__.co_argcount == member.__code__.co_argcount


@compiled
class Myopic(NamedTuple):
    """It learns each action's reward, times the number of steps so far."""

    estimates: protocols.Estimates
    policy: protocols.BehaviorPolicy
    n_steps: np.ndarray

    def begin(self, state, point, clock, rng):
        return choose_first(self.policy, self.estimates, state, point, clock, rng)

    def learn(self, step, clock, rng):
        q = self.estimates
        self.n_steps[0] += 1
        transition = encode_step(q, step)
        error = self.n_steps[0] * step.reward - q.value(transition.features, step.action)
        update(q, transition.features, step.action, error, clock, 1.0)
        return choose_next(self.policy, q, transition, clock, rng)


def test_a_new_learner_starts_each_run_afresh():
    builder = Builder(read_experiment(LINE, {"episodes": 2, "runs": 20, "threads": 1}))
    learner = Myopic(builder.action_values(1.0), builder.epsilon_greedy(0.1), builder.layout.integers(1))
    fit = train("myopic", builder, learner, ACTION_VALUES)
    assert fit.values.tolist() == [[4 * 1, 5 * 2, 6 * 4, 0]] * 20
