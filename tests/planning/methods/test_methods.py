"""The methods, on the models that each is there for."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse

import fastrl
from fastrl import problems
from fastrl.bench import families, instances
from fastrl.bench.checks import build, check_solution
from tests.cases import (
    assert_proved,
    dense_optimum,
)


def ring(size, discount, seed):
    """Slow to mix, with states numbered at random."""
    rng = np.random.default_rng(seed)
    name, (states, actions) = rng.permutation(size), np.divmod(np.arange(2 * size), 2)
    targets = name[(states[:, None] + [-1, 1, 17]) % size]
    weights = np.array([[0.5, 0.49, 0.01], [0.3, 0.7, 0.0]])[actions]
    P = sparse.csr_array((weights.ravel(), targets.ravel(), 3 * np.arange(2 * size + 1)), shape=(2 * size, size))
    return fastrl.SparseMDP(P, np.sin(6 * states / size) - 0.01 * actions + 2, name[states], actions, discount)


@pytest.mark.parametrize("size", [50, 200, 1200])
def test_slow_mixing_takes_little_work(size):
    model = ring(size, 0.99999, size)
    solution = fastrl.solve(model)
    assert_proved(solution, dense_optimum(model), slack=1e-10)
    assert solution.backups < 3000 * size


SMALL_FAMILIES = {
    "routing": lambda: families.routing(5),
    "mountain_car": lambda: families.mountain_car(30),
    "epidemic": lambda: families.epidemic(800),
    "maintenance": lambda: families.maintenance(3, 8),
    "lost_sales": lambda: families.lost_sales(6),
    "battery": lambda: families.battery(11, 3),
    "job_search": lambda: families.job_search(200),
    "growth": lambda: families.growth(600),
    "power_law": lambda: families.power_law(900),
    "clusters": lambda: families.clusters(12, 60),
    "airline": lambda: families.airline(60, 12),
    "pig": lambda: families.pig(40),
    "river_swim": lambda: families.river_swim(150),
}


@pytest.mark.parametrize("name", SMALL_FAMILIES)
def test_each_family_takes_little_work_however_it_is_numbered(name):
    listed = SMALL_FAMILIES[name]()
    truth = dense_optimum(build(listed))
    renumbered = np.empty_like(truth)
    renumbered[np.random.default_rng(0).permutation(len(truth))] = truth  # as `shuffled` does it
    for model, values in (build(listed), truth), (build(instances.shuffled(listed)), renumbered):
        solution = fastrl.solve(model)
        assert_proved(solution, values, slack=1e-10)
        assert solution.iterations <= 30 and solution.backups <= 600 * model.n_states


def test_rough_evaluations_do_not_cycle_on_a_maze_with_uneven_costs():
    maze = instances.grid(300, seed=1)
    costs = np.random.default_rng(0).lognormal(size=maze.n_states)
    listed = dataclasses.replace(maze, R=maze.R * costs[maze.s_indices])
    check_solution(listed, fastrl.solve(build(listed), max_iterations=300))


def test_policy_iteration_does_not_crawl_through_values_that_are_vanishingly_small():
    model = build(families.river_swim(6000, discount=0.99))
    solution = fastrl.solve(model, max_iterations=100)
    swept = fastrl.gauss_seidel(model)
    assert (solution.lower <= swept.upper).all() and (swept.lower <= solution.upper).all()


def test_a_game_is_solved_a_component_at_a_time():
    model = build(families.pig(150))
    assert fastrl.solve(model).backups < fastrl.modified_policy_iteration(model).backups / 2


def test_a_periodic_post_decision_model_near_discount_one():
    cycle = np.roll(np.eye(7), 1, axis=1)
    model = fastrl.PostDecisionMDP(7, 2, lambda s, a: (s, np.sin(s + a) + 2), [cycle], 1 - 1e-6)
    assert_proved(fastrl.solve(model), dense_optimum(model), slack=1e-9)


def test_direct_evaluation_refuses_fill_in_but_not_a_hub():
    with pytest.raises(fastrl.ModelError, match="fill in"):
        fastrl.evaluate_policy(problems.garnet(30_000, 1, 8), np.zeros(30_000), method="direct")
    forest, waiting = problems.forest(30_000), np.zeros(30_000)
    direct = fastrl.evaluate_policy(forest, waiting, method="direct")
    assert direct.values[-1] == pytest.approx(4 / (1 - 0.96 * 0.9))


def scipy_optimum(model):
    P, R, states, _ = model.to_sparse().to_arrays()
    first, values = np.searchsorted(states, np.arange(model.n_states)), np.zeros(model.n_states)
    for _ in range(int(36 / (1 - model.discount))):
        values = np.maximum.reduceat(R + model.discount * (P @ values), first)
    return values


@pytest.mark.parametrize("slip", [0.0, 0.2, 0.5])
def test_deep_models_take_few_backups_and_an_edit_takes_fewer(slip):
    listed = instances.shuffled(instances.grid(60, slip=slip, discount=0.99))
    model = build(listed)
    solution, truth = fastrl.solve(model), scipy_optimum(model)
    assert_proved(solution, truth, slack=1e-13)
    plain = fastrl.value_iteration(model).backups
    assert solution.backups < plain / 2 and fastrl.prioritized_sweeping(model).backups < plain / 4
    edited = build(dataclasses.replace(listed, R=listed.R - (listed.s_indices == truth.argmin())))
    again = fastrl.solve(edited, initial=solution)
    assert_proved(again, scipy_optimum(edited), slack=1e-13)
    assert again.backups < 8 * model.n_states


@pytest.mark.parametrize("initial", [None, 5.0])
def test_prioritized_sweeping_crosses_an_undiscounted_maze_from_any_start(initial):
    model = build(instances.grid(60, discount=1.0))
    solution = fastrl.prioritized_sweeping(model, initial=initial, max_iterations=30)
    np.testing.assert_allclose(solution.values, fastrl.solve(model, tol=1e-9).values, rtol=2e-6)
