"""The options that every learner takes."""

import inspect
import re

import numpy as np
import pytest

from fastrl import ModelError, learning, problems
from fastrl.core.threads import Team
from fastrl.learning.options import OPTION_NAMES, LearnerOptions
from tests.learning.tasks import LINE, UNIFORM, machine

FUNCTIONS = [name for name in learning.__all__ if name.islower()]
LEARNERS = sorted(set(FUNCTIONS) - {"simulate", "semi_gradient_dp"})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: learning.sarsa(LINE), "episodes= or steps="),
        (lambda: learning.sarsa(LINE, episodes=1, epsilon=2), "epsilon"),
        (lambda: learning.td(LINE, episodes=1, step_size=0), "step_size"),
        (lambda: learning.td_lambda(LINE, episodes=1, trace_decay=1.5), "trace_decay"),
        (lambda: learning.td(machine(), UNIFORM, behavior=[0, 1, 1, 0], steps=1), "state 0, action 2.*does not cover"),
        (lambda: learning.q_learning(problems.car_rental(), episodes=1), "never end"),
        (lambda: learning.q_learning(problems.car_rental(), steps=9, runs=10**8), "needs .* of memory"),
        (lambda: learning.q_learning(problems.MountainCar(), episodes=1), "TileCoding"),
        (lambda: learning.dyna_q(LINE, episodes=1, features=np.eye(4)), "tabular"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(ModelError, match=message):
        attempt()


def test_type_checkers_see_the_same_options():
    assert tuple(LearnerOptions.__annotations__) == OPTION_NAMES


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_names_every_option_and_has_an_example(name):
    function = getattr(learning, name)
    parameters = inspect.signature(function).parameters
    assert "options" not in parameters
    if name in LEARNERS:
        assert {"episodes", "steps", "runs", "seed", "threads"} <= parameters.keys()
    for parameter in parameters.keys() - {"model"}:
        assert re.search(rf"^    (\w+, )*{parameter}[:,]", inspect.getdoc(function), re.MULTILINE), parameter
    assert ">>>" in function.__doc__


def test_threads_reach_the_exact_solves(monkeypatch):
    sizes = []
    make_team = Team.__init__

    def note_size(team, threads=None):
        make_team(team, threads)
        sizes.append(team.threads)

    model = machine()
    monkeypatch.setattr(Team, "__init__", note_size)
    assert learning.q_learning(model, episodes=5, threads=13).policy_values.shape == (1, 4)
    learning.td(model, episodes=5, threads=13)
    learning.simulate(model, episodes=5, threads=13)
    assert set(sizes) - {1} == {13}  # work that is serial by design asks for one
