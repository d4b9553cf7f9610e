import numpy as np
import pytest
from scipy.optimize import linprog

import fastrl
from fastrl import ModelError, problems
from tests.planning.criteria.test_periods import dense

HOURS = np.array([[1, 0], [1, 0], [1, 0]])


@pytest.mark.parametrize("seed", range(60))
def test_against_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    size, n_budgets, sign, unit = (
        rng.integers(2, 25),
        rng.integers(1, 5),
        rng.choice([1, -1]),
        10.0 ** rng.integers(-6, 7),
    )
    discount = rng.uniform(0.3, 0.99, (size, 3)) if seed % 5 == 0 else rng.choice([0.5, 0.9, 0.999])
    P, R, model = dense(seed, size, discount=discount, minimize=sign < 0)
    costs = np.round(rng.normal(size=(n_budgets, size, 3)), seed % 3)
    start = rng.dirichlet(np.ones(size)) if seed % 2 else np.eye(size)[0]
    flow = np.eye(size).repeat(3, axis=1) - (np.asarray(discount)[..., None] * P).reshape(-1, size).T

    def visits(policy):
        return policy * np.linalg.solve((flow * policy.ravel()).reshape(size, size, 3).sum(axis=2), start)[:, None]

    even = visits(np.full((size, 3), 1 / 3))
    budgets = (costs * even).sum(axis=(1, 2)) + rng.normal(0, 0.2, n_budgets) * even.sum()
    best = linprog(-sign * R.ravel(), costs.reshape(n_budgets, -1), budgets, flow, start)
    if best.status != 0:
        with pytest.raises(ModelError, match="no policy keeps within"):
            fastrl.solve_constrained(model, unit * costs, unit * budgets, start)
        return
    found = fastrl.solve_constrained(model, unit * costs, unit * budgets, start)
    taken = visits(found.probabilities)
    scale = (taken * np.abs(R)).sum()
    for value in -sign * best.fun, (taken * R).sum():
        assert found.lower - 1e-9 * scale <= value <= found.upper + 1e-9 * scale
    assert found.upper - found.lower <= 1.01e-6 * scale
    assert ((taken * costs).sum(axis=(1, 2)) <= budgets).all()
    np.testing.assert_allclose(found.spent / unit, (taken * costs).sum(axis=(1, 2)), atol=1e-7 * taken.sum())
    np.testing.assert_allclose(found.prices * unit, -best.ineqlin.marginals, rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize(("budget", "policy"), [(0, [1, 1, 1]), (np.inf, [0, 0, 0])])
def test_a_budget_with_no_room_or_no_limit(budget, policy):
    model = problems.forest(discount=0.9)
    found = fastrl.solve_constrained(model, HOURS, budget, start=2)
    assert found.value == pytest.approx(fastrl.evaluate_policy(model, policy).values[2], rel=1e-5)
    assert fastrl.evaluate_policy(model, found).values[2] == pytest.approx(found.value, rel=1e-5)


def test_budgets_that_cannot_be_met_say_what_could():
    model = problems.forest(discount=0.9)
    with pytest.raises(ModelError, match=r"'labour' is 5, but the least that can be spent is 10$"):
        fastrl.solve_constrained(model, {"labour": HOURS + 1}, {"labour": 5}, start=0)
    with pytest.raises(ModelError, match=r"budget 0 is 3, and needs 0 alone, but at least [67].* beside the others"):
        fastrl.solve_constrained(model, [HOURS, 1 - HOURS], [3, 3], start=0)


def test_a_limit_carries_valid_bounds_and_a_callback_is_heard():
    model, seen = problems.car_rental(), []
    moved = np.abs(np.arange(-5, 6)) * np.ones((441, 1))
    found = fastrl.solve_constrained(model, [moved], [2], start=(10, 10), callback=seen.append)
    assert len(seen) == found.iterations and found.spent == pytest.approx([2])
    with pytest.raises(fastrl.ConvergenceError, match="max_iterations=2") as stopped:
        fastrl.solve_constrained(model, [moved], [2], start=(10, 10), max_iterations=2)
    assert stopped.value.solution.lower <= found.value <= stopped.value.solution.upper


@pytest.mark.parametrize("budget", [1e-4, 1e-2])
def test_a_budget_that_is_tiny_beside_what_other_states_spend(budget):
    P = [[1, 0, 0], [0, 0.5, 0.5], [0, 0.3, 0.7], [0, 0.9, 0.1]]
    model = fastrl.SparseMDP(P, [1, 2, 2, 2], [0, 0, 1, 2], [0, 1, 0, 0], 0.999)
    found = fastrl.solve_constrained(model, [[0, 1], [1, 1], [1, 1]], budget, start=0)
    assert found.lower - 1e-9 <= 1000 + budget <= found.upper + 1e-9 and found.spent <= budget
    assert found.prices == pytest.approx(1)
