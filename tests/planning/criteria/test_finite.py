"""Backward induction, against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

import fastrl
from fastrl import problems
from fastrl.bench import families
from fastrl.bench.checks import build
from tests import exact
from tests.cases import assert_encloses, assert_proved, from_pairs, hard_model
from tests.stock import post_decision_pair


@pytest.mark.parametrize("seed", range(60))
def test_finite_horizons_against_exact_fractions(seed):
    (pairs, size), horizon, discount = exact.random_pairs(seed), seed % 7, [1.0, 0.9][seed % 2]
    terminal = np.random.default_rng(seed).choice([0.0, 0.0, 0.3, -1e10 if seed % 4 == 0 else 1.0], size)
    model, best = from_pairs(pairs, size, discount, minimize=seed % 3 == 0), min if seed % 3 == 0 else max
    solution = fastrl.solve_finite(model, horizon, terminal)
    assert solution.values.shape == (horizon + 1, size) and solution.policy.shape == (horizon, size)

    def worth(pair, later):
        return Fraction(pair["r"]) + Fraction(discount) * np.dot(exact.row(pair, size), later)

    truth = earned = list(map(Fraction, terminal))
    for time in reversed(range(horizon)):
        truth = [best(worth(pair, truth) for pair in pairs if pair["s"] == state) for state in range(size)]
        earned = [worth(pair, earned) for pair in exact.taken(pairs, solution.policy[time])]
        for values in truth, earned:
            exact.assert_between(solution.lower[time], values, solution.upper[time])
    first = fastrl.solve_finite(model, horizon, terminal, keep="first")
    assert_proved(first.stage(0), truth) if horizon else np.testing.assert_array_equal(first.values, [terminal])
    assert (first.values == solution.values[:1]).all() and (first.policy == solution.policy[:1]).all()


def test_finite_horizons_on_hard_and_factored_models():
    assert fastrl.solve_finite(hard_model("finite_zero"), 0).values.tolist() == [[0, 0, 0]]
    with pytest.raises(fastrl.ConvergenceError, match="rounding") as caught:
        fastrl.solve_finite(hard_model("finite_cancel"), 3000)
    assert_encloses(caught.value.solution.stage(0), [0.001] * 3)
    factored, listed = (fastrl.solve_finite(model, 9) for model in post_decision_pair(4, 1.0))
    np.testing.assert_allclose(factored.values, listed.values, atol=1e-12)
    assert len(factored.to_frame()) == 9 * factored.model.n_states
    with pytest.raises(fastrl.ModelError, match='keep="first"'):
        fastrl.solve_finite(problems.car_rental(), 10**10)


@pytest.mark.parametrize("keep", ["all", "first"])
def test_values_that_are_mostly_0_take_one_pass(keep):
    listed = families.river_swim(60, discount=0.9)
    plan = fastrl.solve_finite(build(listed), 12, keep=keep)
    assert plan.backups == 12 * 60
    P = np.vectorize(Fraction, otypes=[object])(listed.P.toarray())
    P /= P.sum(axis=1, keepdims=True)
    values = np.zeros(60, object)
    for time in reversed(range(12)):
        values = (np.array([*map(Fraction, listed.R)]) + Fraction(0.9) * (P @ values)).reshape(60, 2).max(axis=1)
        if keep == "all" or time == 0:
            exact.assert_between(plan.lower[time], values, plan.upper[time])
    assert (plan.upper[0] - plan.lower[0] <= 1e-12 * plan.values[0] + 1e-300).all()
