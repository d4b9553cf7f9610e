import numpy as np
import pytest

import fastrl
from fastrl import problems
from tests import exact
from tests.cases import (
    HARD,
    NAMED,
    REAL,
    SOLVERS,
    assert_encloses,
    assert_proved,
    from_pairs,
    hard_model,
    hard_names,
    real_case,
)

REAL_NAMES = ["aima_4x3", "icu_sepsis", "sutton_gambler_p04"] + [
    f"gym_{n}_total" for n in ("cliffwalking", "frozenlake8x8", "taxi")
]
REAL_NAMES += sorted(path.stem for path in REAL.glob("qvbs_*"))


@pytest.mark.parametrize("name", hard_names("total"))
@pytest.mark.parametrize("solver", SOLVERS)
def test_hard_cases(name, solver):
    model, truth = hard_model(name), np.array(HARD[name]["expect"]["values"], float)
    slow = solver in NAMED and solver is not fastrl.policy_iteration and name in ("total_hm_12", "total_improper")
    try:
        solution = solver(model, max_iterations=500)
    except fastrl.ConvergenceError as error:
        assert slow or name == "total_hm_30"
        assert_encloses(error.solution, truth)
    else:
        assert_proved(solution, truth)
        assert_proved(fastrl.evaluate_policy(model, solution.policy), truth)


def test_a_cycle_with_no_limit_is_refused_by_name():
    with pytest.raises(fastrl.ModelError, match="states 0 and 1 can follow a cycle whose rewards average to zero"):
        fastrl.solve(hard_model("total_oscillating"))


@pytest.mark.parametrize("name", REAL_NAMES)
def test_real_models(name):
    model, case = real_case(name)
    if name == "qvbs_haddad_monmege_n100":
        with pytest.raises(fastrl.ConvergenceError) as caught:
            fastrl.solve(model)
        return assert_encloses(caught.value.solution, case["v_star"], slack=1e-15)
    solution = fastrl.solve(model)
    assert_proved(solution, case["v_star"], slack=1e-12)
    worth = fastrl.evaluate_policy(model, solution.policy, tol=1e-8)
    assert (worth.upper >= solution.lower).all() and (worth.lower <= solution.upper).all()
    assert case["initial"] @ solution.values == pytest.approx(case["initial"] @ case["v_star"], rel=1e-6, abs=0)


def test_the_clinicians_policy():
    model, case = real_case("icu_sepsis")
    assert case["initial"] @ fastrl.solve(model).values == pytest.approx(0.875142, abs=1e-6)
    for method in "auto", "iterative", "direct":
        worth = fastrl.evaluate_policy(model, case["expert_policy"], method=method)
        assert case["initial"] @ worth.values == pytest.approx(0.781845, abs=1e-6)


@pytest.mark.parametrize("seed", range(300))
def test_against_exact_fractions(seed):
    pairs, size = exact.random_pairs(seed, [None, [0, 0, 0, -1, -2.5], [0, 0, 0, 0, 1], [0, 0, -3, -1, 1]][seed % 4])
    every = [exact.total(policy) for policy in exact.policies(pairs, size)]
    flip = -1 if seed % 3 == 0 else 1
    model = from_pairs([pair | {"r": flip * pair["r"]} for pair in pairs], size, 1.0, minimize=flip < 0)
    for solver in SOLVERS if seed < 60 else [fastrl.solve]:
        try:
            solution = solver(model, initial=np.arange(size) if seed % 5 == 0 else None)
        except fastrl.ModelError:
            assert any(value != value for values in every for value in values)
            return
        truth = [flip * max(value for value in column if value == value) for column in zip(*every, strict=True)]
        exact.assert_between(solution.lower, truth, solution.upper)
        exact.assert_between(
            solution.lower, [flip * v for v in exact.total(exact.taken(pairs, solution.policy))], solution.upper
        )
        assert_proved(solution, truth)
        assert (
            not np.isnan(solution.q_values()).any() and solution.optimal_actions()[range(size), solution.policy].all()
        )


def test_a_slippery_maze_and_a_factored_model():
    maze = problems.maze(["G" + "." * 79] + ["." * 80] * 9, slip=0.3, discount=1)
    solution = fastrl.solve(maze)
    P = fastrl.markov_chain(maze, solution.policy).toarray()[1:, 1:]
    assert_encloses(solution, np.append(0, np.linalg.solve(np.eye(799) - P, -np.ones(799))), slack=1e-13)
    assert np.abs(solution.q_values().max(axis=1) - solution.values).max() < 1e-5
    halving = fastrl.PostDecisionMDP(2, 1, lambda s, a: (s, 1.0 * s), [[[1, 0], [0.5, 0.5]]], 1)
    assert_proved(fastrl.solve(halving), [0, 2])
