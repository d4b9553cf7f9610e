"""Options, and the reasons for which the loop gives up."""

from functools import partial

import numpy as np
import pytest

import fastrl
from fastrl import problems


def test_a_hopeless_method_says_so():
    model = fastrl.SparseMDP([[0, 1], [1, 0]], [1, 0], [0, 1], [0, 0], 1 - 1e-8)
    with pytest.raises(fastrl.ConvergenceError, match="millions more iterations"):
        fastrl.value_iteration(model)


def test_overflow_is_refused():
    with pytest.raises(fastrl.ModelError, match="overflow"):
        fastrl.solve(fastrl.SparseMDP([[1.0]], [1e308], [0], [0], 0.9))


@pytest.mark.parametrize("build", [partial(problems.garnet, 20_000, 4, 5), partial(problems.car_rental, 150, 9)])
def test_the_result_does_not_depend_on_threads(build):
    one, three = (fastrl.solve(build(), threads=threads) for threads in (1, 3))
    assert (one.values == three.values).all() and (one.policy == three.policy).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": 0}, "tol"),
        ({"tol": float("nan")}, "tol"),
        ({"initial": [1, 2, 3]}, "initial has shape"),
        ({"initial": [1, np.nan]}, "state 'low'"),
        ({"threads": 0}, "threads"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"method": "simplex"}, "policy_iteration"),
        ({"initial_policy": [2, 0]}, "state 'high', action 'recharge'"),
        ({"initial_policy": [0, 3]}, "state 'low'"),
        ({"initial_policy": [[0.5, 0.4, 0], [1, 0, 0]]}, "state 'high'.*sum to 0.9"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fastrl.ModelError, match=message):
        fastrl.solve(problems.recycling_robot(), **options)
