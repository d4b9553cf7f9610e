"""Every kind of model on every criterion, against exact fractions, whatever the unit and origin of the rewards."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import fastrl
from fastrl.core.threads import Team
from tests import exact
from tests.families import END, KINDS, STATES, build, draw

HORIZON = 4
CRITERIA = {"discounted": 0.95, "total": 1.0, "average": 1.0, "finite": 0.9}
WORTH = {
    "discounted": partial(exact.discounted, discount=0.95),
    "total": exact.total,
    "average": lambda chosen: exact.laurent(chosen)[0],
}


def backed_up(pair, later, discount):
    return pair["r"] + Fraction(discount) * np.dot(exact.row(pair, STATES), later)


def solved(model, criterion, **options):
    if criterion == "finite":
        return fastrl.solve_finite(model, HORIZON, **options)
    return (fastrl.solve_average if criterion == "average" else fastrl.solve)(model, **options)


def optimum_and_worth(pairs, solution, criterion):
    if criterion != "finite":
        worth = WORTH[criterion]
        return exact.optimum(pairs, STATES, worth, solution.model.minimize), worth(exact.taken(pairs, solution.policy))
    best = min if solution.model.minimize else max
    truth = earned = [0] * STATES
    for policy in solution.policy[::-1]:
        truth = [best(backed_up(p, truth, 0.9) for p in pairs if p["s"] == state) for state in range(STATES)]
        earned = [backed_up(pair, earned, 0.9) for pair in exact.taken(pairs, policy)]
    return truth, earned


def assert_bounds_hold(solution, *truths):
    lower, upper = np.atleast_2d(solution.lower)[0], np.atleast_2d(solution.upper)[0]
    for truth in truths:
        exact.assert_between(lower - 1e-100, truth, upper + 1e-100)  # exact gains are good to that


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-12, 0), (1e9, 0), (1, 1e7), (1e-13, -0.25), (1e3, 1e16)])
def test_accuracy_depends_on_neither_unit_nor_origin(kind, criterion, unit, origin):
    for seed in range(3):
        successors, chances, rng = draw(seed, ending=criterion == "total")
        rewards = unit * rng.normal(size=chances.shape)
        if criterion == "total":  # the constant is paid once, on ending
            origin = np.clip(origin, -1e7 * unit, 1e7 * unit)
            rewards += origin * (successors == END)
            rewards[END] = 0
        elif kind == "post-decision":
            rewards[..., seed] += origin / chances[..., seed]
        else:
            rewards += origin
        model, pairs = build(kind, successors, chances, rewards, CRITERIA[criterion], minimize=seed == 1)
        solution = solved(model, criterion)
        truth, earned = optimum_and_worth(pairs, solution, criterion)
        assert_bounds_hold(solution, truth, earned)
        assert solution.error_bound <= 1e-6 * max(map(abs, truth))
        assert max(abs(a - b) for a, b in zip(truth, earned, strict=True)) <= 1e-5 * unit + 2e-15 * abs(origin)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("stakes", [1, 1e6, 1e14])
def test_bounds_hold_at_the_limit_of_float64(kind, criterion, stakes):
    for seed in range(2):
        successors, chances, rng = draw(seed, ending=criterion == "total")
        rewards = rng.normal(size=chances.shape)
        bets = stakes * rng.normal(size=chances.shape)
        rewards += bets - (chances * bets).sum(axis=2, keepdims=True)
        rewards[END] *= criterion != "total"
        model, pairs = build(kind, successors, chances, rewards, CRITERIA[criterion])
        with pytest.raises(fastrl.ConvergenceError, match="rounding") as caught:
            solved(model, criterion, tol=1e-17)
        assert_bounds_hold(caught.value.solution, *optimum_and_worth(pairs, caught.value.solution, criterion))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stakes", [0, 1e12])
def test_each_backup_is_within_its_operators_allowance(kind, stakes):
    """The solvers list a small model when its own allowance is too wide, so here that is put to the test alone."""
    for seed in range(5):
        successors, chances, rng = draw(seed)
        bets = stakes * rng.normal(size=chances.shape)
        rewards = rng.normal(size=chances.shape) + bets - (chances * bets).sum(axis=2, keepdims=True)
        model, pairs = build(kind, successors, chances, rewards, 0.9)
        operator, values, out = model.operator(Team()), 100 * rng.normal(size=STATES), np.empty(STATES)
        allowance = operator.rounding.allowance(operator.greedy_backup(values, out, operator.first_policy()).magnitude)
        for state in range(STATES):
            truth = max(backed_up(pair, list(map(Fraction, values)), 0.9) for pair in pairs if pair["s"] == state)
            assert abs(Fraction(out[state]) - truth) <= allowance <= 1e-11 + 1e-13 * stakes
