"""A function model keeps the code and data that it was built with, wherever it goes."""

import multiprocessing
import pickle
import types
from concurrent.futures import ProcessPoolExecutor

import numba
import numpy as np
import pytest

import fastrl
from fastrl import FunctionMDP, ModelError, learning

config = types.ModuleType("config")


def paying(state, action, event, scale=1.0):
    return state, 1.0, scale * config.price


def test_a_sweep_over_a_module_attribute_and_a_trip_to_another_process():
    models = []
    for config.price in 1.0, 2.0:
        models.append(FunctionMDP(2, 1, 1, paying, 0.5, store=False))
    config.price = 99.0
    solutions = [fastrl.solve(model) for model in models]
    assert [solution.values[0] for solution in solutions] == pytest.approx([2, 4])
    assert pickle.loads(pickle.dumps(solutions[0])).values == pytest.approx([2, 2])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert executor.submit(fastrl.solve, models[1]).result().values == pytest.approx([4, 4])
        fit = learning.q_learning(models[1], steps=3000, max_episode_steps=10, executor=executor)
    assert fit.values[0] == pytest.approx([4, 4], abs=0.05)


def test_a_users_compiled_helper_has_its_indices_checked():
    table = np.arange(3.0)
    helper = numba.njit(lambda s: table[s * 10**9])
    with pytest.raises(ModelError, match="state 1, action 0, event 0: step raised IndexError"):
        FunctionMDP(5, 1, 1, lambda s, a, e: (s, 1.0, helper(s)), 0.9)


def test_one_call_in_many_that_differs_from_python_is_found():
    with pytest.raises(ModelError, match=r"state 7777, .* gives \(7777, 1.0, 0.5\) in Python.*negative power"):
        FunctionMDP(10_000, 1, 1, lambda s, a, e: (s, 1.0, 2 ** (-1 if s == 7777 else 1)), 0.9)


def test_extreme_calls_are_compared_with_python():
    small = np.array([200], np.uint8)
    with pytest.raises(ModelError, match=r"state 9999, .* gives \(9999, 1.0, 144\) in Python, but gives .*400"):
        FunctionMDP(10_000, 1, 1, lambda s, a, e: (s, 1.0, small[0] + small[0] if s == 9999 else 0), 0.9)
