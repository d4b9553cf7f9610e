import dataclasses

import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map
from scipy import sparse
from scipy.sparse.linalg import spsolve

import fastrl
from fastrl import problems
from fastrl.bench import families, instances
from fastrl.bench.checks import build, scipy_backup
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


@pytest.mark.parametrize(("side", "seed"), [(32, 0), (32, 1), (32, 4), (48, 0)])
def test_a_large_lake_with_almost_free_loops(side, seed):
    model = fastrl.SparseMDP.from_gymnasium(FrozenLakeEnv(desc=generate_random_map(side, 0.9, seed=seed)), 1)
    solution = fastrl.solve(model)
    P, R, states, _ = model.to_arrays()
    first = np.searchsorted(states, np.arange(model.n_states))
    swept = np.zeros(model.n_states)
    for _ in range(20_000):  # from 0, so they stay below the truth
        swept = np.maximum.reduceat(R + P @ swept, first)
    assert (swept <= solution.upper + 1e-12).all() and solution.error_bound < 1e-6
    assert solution.values[0] == pytest.approx(swept[0], rel=1e-3)


@pytest.mark.parametrize("must_end", [False, True])
@pytest.mark.parametrize("success_rate", [0.8, 0.98])
def test_a_lake_on_which_a_policy_could_linger_for_ever(success_rate, must_end):
    lake = FrozenLakeEnv(desc=generate_random_map(32, 0.9, seed=1), success_rate=success_rate)
    model = fastrl.SparseMDP.from_gymnasium(lake, 1)
    solution = fastrl.solve(model, must_end=must_end)
    P, R, states, actions = model.to_arrays()
    taken = actions == solution.policy[states]
    goes_on = sparse.diags_array(1.0 * (P[taken].diagonal() < 1)) @ P[taken]
    worth = spsolve((sparse.eye_array(model.n_states) - goes_on).tocsc(), R[taken])
    assert solution.error_bound < 1e-6 and solution.trace[-1] == solution.error_bound
    assert_encloses(solution, worth, slack=1e-9)
    assert (R + P @ worth <= worth[states] + 1e-9).all()


@pytest.mark.parametrize("penalty", [-1e15, -1e30])
@pytest.mark.parametrize("solver", [fastrl.solve, fastrl.policy_iteration])
def test_an_unused_penalty_does_not_hide_a_losing_cycle(penalty, solver):
    rows = [(0, 0, 1, 1, 1), (1, 0, 0, 0.5, -2), (1, 0, 1, 0.5, -2), (1, 1, 2, 1, 0), (2, 0, 2, 1, 0), (1, 2, 3, 1, 0)]
    model = fastrl.SparseMDP.from_outcomes(*zip(*rows, (3, 0, 0, 1, penalty), strict=True), 1)
    solution = solver(model)
    assert_encloses(solution, [1, 0, 0, penalty + 1], slack=0)
    assert (solution.upper - solution.lower)[:3].max() < 1e-6


def test_a_cycle_that_is_left_once_in_1e13_steps():
    rare = 1e-13
    P = [[0, 1 - 4 * rare, rare, 3 * rare], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1]]
    model = fastrl.SparseMDP(P, [0, 0, 1, 0], [0, 1, 2, 3], [0, 0, 0, 0], 1)
    assert_proved(fastrl.solve(model), [0.25, 0.25, 1, 0], slack=1e-15)


@pytest.mark.parametrize("listed", [families.pig(60), families.airline(80, 20)], ids=["pig", "airline"])
@pytest.mark.parametrize("threads", [1, 2])
def test_value_that_flows_one_way_is_proved_in_one_pass(listed, threads):
    model = build(instances.shuffled(dataclasses.replace(listed, discount=1.0)))
    solution = fastrl.solve(model, threads=threads)
    assert solution.iterations == 1
    assert_proved(solution, fastrl.policy_iteration(model).values, slack=1e-13)


def test_a_slippery_maze_with_costs_of_every_size():
    maze = instances.grid(120, slip=0.6, discount=1.0)
    costs = 0.1 + 10.0 ** np.random.default_rng(0).integers(-4, 5, len(maze.R))
    listed = dataclasses.replace(maze, R=maze.R * costs)
    start = np.random.default_rng(1).normal(size=maze.n_states) * 1e9
    solution = fastrl.solve(build(listed), initial=start, max_iterations=400)
    assert np.abs(scipy_backup(listed, solution.values) - solution.values).max() <= solution.error_bound


def ends_surely(chosen, endings):
    """By state."""
    reach, recurrent = exact.recurrent_classes(chosen)
    return [all(state in endings for state in recurrent if row[state]) for row in reach]


@pytest.mark.parametrize("seed", range(150))
def test_must_end_against_exact_fractions(seed):
    pairs, size = exact.random_pairs(seed, [[0, 0, 0, -1, -2.5], [0, 0, -3, -1, 1]][seed % 2])
    pairs.append({"s": size, "a": 0, "r": 0.0, "next": [(size, 1.0)]})
    pairs[0] = pairs[0] | {"next": [*pairs[0]["next"][1:], (size, pairs[0]["next"][0][1])]}
    size += 1
    moving = {pair["s"] for pair in pairs if pair["r"] or any(target != pair["s"] for target, _ in pair["next"])}
    endings = set(range(size)) - moving

    def worth(chosen):
        totals = zip(exact.total(chosen), ends_surely(chosen, endings), strict=True)
        return [total if ends else -np.inf for total, ends in totals]

    try:
        solution = fastrl.solve(from_pairs(pairs, size, 1.0), must_end=True)
    except fastrl.ModelError as error:
        assert "cycle" in str(error)
        assert any(not total < np.inf for chosen in exact.policies(pairs, size) for total in exact.total(chosen))
        return
    exact.assert_between(solution.lower, exact.optimum(pairs, size, worth, False), solution.upper)
    exact.assert_between(solution.lower, worth(exact.taken(pairs, solution.policy)), solution.upper)


def test_must_end_gives_the_least_cost_of_really_arriving(tmp_path):
    wait_or_go = np.array([[[1.0, 0], [0, 1]], [[0, 1], [0, 1]]])
    model = fastrl.SparseMDP.from_arrays(wait_or_go, [[0, 5], [0, 0]], 1, layout="SAS", minimize=True)
    assert fastrl.solve(model).values[0] == 0
    for solver in SOLVERS:
        solution = solver(model, must_end=True)
        assert solution.policy[0] == 1
        assert_proved(solution, [5, 0])
    fastrl.save(solution, tmp_path / "solution.npz")
    assert fastrl.load(tmp_path / "solution.npz").policy[0] == 1


def test_must_end_is_refused_where_it_means_nothing():
    with pytest.raises(fastrl.ModelError, match="this model has none"):
        fastrl.solve(problems.forest(discount=1), must_end=True)
    gambler = problems.gambler()
    for call in (
        lambda: fastrl.solve(gambler.with_discount(0.9), must_end=True),
        lambda: fastrl.evaluate_policy(gambler, fastrl.solve(gambler).policy, must_end=True),
        lambda: fastrl.solve_average(gambler, must_end=True),
        lambda: fastrl.solve_finite(gambler, 3, must_end=True),
    ):
        with pytest.raises(fastrl.ModelError, match="applies to total reward"):
            call()
