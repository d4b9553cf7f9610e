"""Each update rule, against values worked out by hand."""

import numba
import numpy as np
import pytest

from fastrl import learning
from fastrl.experiments.random import Stream, new_generators
from fastrl.experiments.schedules import as_rate
from fastrl.learning.estimates import UNUSED, Table
from fastrl.learning.methods.double_q_learning import double_q_error
from fastrl.learning.methods.expected_sarsa import expected_sarsa_error
from fastrl.learning.methods.q_learning import q_learning_error
from fastrl.learning.methods.sarsa import sarsa_error
from fastrl.learning.methods.td import td_error
from fastrl.learning.policies import EpsilonGreedy
from fastrl.learning.protocols import Clock, Transition
from tests.learning.tasks import LINE


def table(weights):
    return Table(np.array(weights, float), UNUSED, as_rate(1.0, "step_size"), UNUSED)


@numba.njit
def all_errors(q, other, v, step, policy, rng):
    """With a discount of 1/2. Only compiled code can call the rules."""
    return (
        q_learning_error(q, step, 0.5),
        sarsa_error(q, step, 0, 0.5),
        expected_sarsa_error(q, step, policy, Clock(1, 1), 0.5),
        double_q_error(q, other, step, 0.5, rng),
        td_error(v, step, 0.5),
    )


def errors(*, ended, last):
    """Action 1 pays 3 in state 0, and leads to state 1, whose last action is unavailable."""
    q = table([[9, 1, 9], [2, 10, -np.inf]])
    other = table([[9, 9, 9], [20, 4, -np.inf]])
    v = table([[5], [6]])
    step = Transition(features=0, action=1, reward=3.0, next_state=1, next_features=1, ended=ended, last=last)
    policy = EpsilonGreedy(as_rate(0.5, "epsilon"), np.empty(0))
    found = all_errors(q, other, v, step, policy, Stream(new_generators(1), 0))
    return dict(zip(["q_learning", "sarsa", "expected_sarsa", "double_q", "td"], found, strict=True))


@pytest.mark.parametrize("out_of_time", [False, True])
def test_errors_of_one_step(out_of_time):
    assert errors(ended=False, last=out_of_time) == {
        "q_learning": 3 + 10 / 2 - 1,
        "sarsa": 3 + 2 / 2 - 1,
        "expected_sarsa": 3 + (0.25 * 2 + 0.75 * 10) / 2 - 1,
        "double_q": 3 + 4 / 2 - 1,  # q picks action 1, and the other table values it
        "td": 3 + 6 / 2 - 5,
    }


def test_an_end_is_worth_nothing():
    assert errors(ended=True, last=True) == {"q_learning": 2, "sarsa": 2, "expected_sarsa": 2, "double_q": 2, "td": -2}


@pytest.mark.parametrize(
    ("prediction", "control", "options", "expected"),
    [
        ("td", "sarsa", {}, [6.5, 7, 6]),
        ("n_step_td", "n_step_sarsa", {"n": 2}, [6, 6, 6]),  # targets 1 + 1 + 2, 2 + 2, 4
        ("mc_prediction", "mc_control", {}, [5.5, 6, 6]),
        # The errors are -3, -2 and -4, and the traces fall to a quarter at each step.
        ("td_lambda", "sarsa_lambda", {"trace_decay": 0.5}, [6.125, 6.5, 6]),
        ("td", "q_learning", {"max_episode_steps": 2}, [6.5, 7, 8]),  # out of time, they bootstrap
        ("n_step_td", "n_step_sarsa", {"n": 5, "max_episode_steps": 2}, [6, 7, 8]),
        ("mc_prediction", "mc_control", {"max_episode_steps": 2}, [6, 7, 8]),
    ],
)
def test_an_episode_worked_by_hand(prediction, control, options, expected):
    for name in prediction, control:
        fit = getattr(learning, name)(LINE, episodes=1, initial=8.0, step_size=0.5, **options)
        assert fit.values[0].tolist() == [*expected, 0]
        assert fit.truncated.tolist() == [["max_episode_steps" in options]]
    assert fit.errors[0, 0] == pytest.approx(np.sqrt(np.mean((np.array(expected) - [3, 4, 4]) ** 2)))
