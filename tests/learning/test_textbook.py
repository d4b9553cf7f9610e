"""Sutton and Barto's learning examples, against independent simulations and exact values."""

import numpy as np
import pytest

import fastrl
from fastrl import learning, problems
from tests.cases import TEXTBOOK


def assert_near(by_run, known):
    standard_error = np.sqrt(known["se"] ** 2 + known["sd_per_run"] ** 2 / len(by_run))
    allowed = 4 * standard_error + 5e-5  # they are quoted to 4 decimals
    assert by_run.mean() == pytest.approx(known["value"], abs=allowed)


def assert_windows(by_episode, windows):
    for name, known in windows.items():
        if "done" not in name:
            first, last = map(int, name.split("_")[1:])
            assert_near(by_episode[:, first - 1 : last].mean(axis=1), known)


def test_exact_values():
    for size, name in (5, "example_6_2_random_walk"), (19, "example_7_1_walk_19"):
        assert fastrl.solve(problems.random_walk(size)).values[:-1] == pytest.approx(TEXTBOOK[name]["v"], abs=1e-6)
    for moves, steps in zip((4, 8, 9), TEXTBOOK["example_6_5_windy"]["shortest_path"].values(), strict=True):
        assert fastrl.solve(problems.windy_gridworld(moves))[3, 0].value == pytest.approx(-steps)
    maze = fastrl.solve(problems.dyna_maze())
    assert maze[2, 0].value == pytest.approx(TEXTBOOK["example_8_1_maze_exact"]["v_star_start"])


def test_exact_values_of_the_cliff():
    known = TEXTBOOK["example_6_6_cliff_exact"]
    cliff = fastrl.solve(problems.cliff_walking())
    best = cliff.optimal_actions()
    epsilon_greedy = fastrl.evaluate_policy(cliff.model, 0.025 + 0.9 * best / best.sum(axis=1, keepdims=True))
    assert cliff[3, 0].value == pytest.approx(known["v_star_start"])
    assert epsilon_greedy[3, 0].value == pytest.approx(known["eps_greedy_on_q_star_return"])


def test_exact_values_of_the_short_corridor():
    known = TEXTBOOK["example_13_1_short_corridor"]
    for p, name in (known["p_star"], "v_star"), (0.95, "v_at_0_95"), (0.05, "v_at_0_05"):
        found = fastrl.evaluate_policy(problems.short_corridor(), [[1 - p, p]] * 4)
        assert found.values[0] == pytest.approx(known[name])


@pytest.mark.parametrize("name", ["sarsa", "q_learning"])
def test_cliff(name):
    fit = getattr(learning, name)(problems.cliff_walking(), episodes=500, runs=1000, step_size=0.5, epsilon=0.1, seed=0)
    assert_windows(fit.returns, TEXTBOOK["example_6_6_cliff_learners"]["values"][name])


def test_windy():
    known = TEXTBOOK["example_6_5_windy_sarsa"]["values"]["sarsa"]
    fit = learning.sarsa(problems.windy_gridworld(), episodes=500, runs=1000, step_size=0.5)
    assert_windows(fit.lengths, known)
    by_steps = learning.sarsa(problems.windy_gridworld(), steps=8000, runs=1000, step_size=0.5)
    assert_near(np.isfinite(by_steps.lengths).sum(axis=1), known["episodes_done_by_step_8000"])


@pytest.mark.parametrize("n", [0, 5, 50])
def test_dyna(n):
    fit = learning.dyna_q(problems.dyna_maze(), planning_steps=n, episodes=50, runs=500)
    assert_windows(fit.lengths, TEXTBOOK["fig_8_2_dyna"]["values"][f"n={n}"])


@pytest.mark.parametrize(
    ("name", "learner"), [("q_learning", learning.q_learning), ("double_q", learning.double_q_learning)]
)
def test_maximization_bias(name, learner):
    fit = learner(problems.MaximizationBias(), episodes=300, runs=5000)
    assert_windows(100 * (fit.lengths == 2), TEXTBOOK["fig_6_5_maximization_bias"]["values"][name])


def test_random_walks():
    for name, windows in TEXTBOOK["example_6_2_td_vs_mc"]["values"].items():
        options = {"step_size": float(name.split("=")[1]), "episodes": 100, "runs": 2000, "initial": 0.5}
        walk = problems.random_walk()
        if name.startswith("td"):
            fit = learning.td(walk, **options)
        else:
            fit = learning.mc_prediction(walk, first_visit=False, **options)
        assert_windows(fit.errors, windows)


def test_n_step_td():
    walk = problems.random_walk(19)
    for n_name, by_step_size in TEXTBOOK["fig_7_2_n_step"]["values"].items():
        n = int(n_name.removeprefix("n="))
        for name, known in by_step_size.items():
            fit = learning.n_step_td(walk, n=n, step_size=float(name.removeprefix("alpha=")), episodes=10, runs=500)
            assert_near(fit.errors.mean(axis=1), known)


@pytest.mark.parametrize("step_size", [0.1, 0.2, 0.5])
def test_mountain_car(step_size):
    fit = learning.sarsa(
        problems.MountainCar(),
        features=learning.TileCoding(),
        step_size=step_size / 8,
        epsilon=0,
        episodes=500,
        runs=30,
    )
    assert_windows(fit.lengths, TEXTBOOK["fig_10_2_mountain_car"]["values"][f"alpha={step_size}/8"])
    assert (fit.predict([-0.5, 0.0]) < -50).all()


def test_baird_diverges_and_says_so():
    model, target, behavior, features, initial = problems.baird()
    weights = learning.semi_gradient_dp(model, target, features, initial, 0.01, 1000)
    assert weights[-1] == pytest.approx(TEXTBOOK["fig_11_2_baird"]["w_after_1000_sweeps"])
    options = {"behavior": behavior, "features": features, "initial": initial, "step_size": 0.01}
    sampled = learning.td(model, target, steps=200, runs=4000, **options).weights
    standard_error = sampled.std(axis=0) / np.sqrt(4000)
    assert (np.abs(sampled.mean(axis=0) - weights[199]) < 0.02 * weights[199] + 4 * standard_error).all()
    with pytest.raises(fastrl.ConvergenceError, match="diverged in 3 of 3 runs") as caught:
        learning.td(model, target, steps=10**6, runs=3, **options)
    assert caught.value.solution.diverged.all()
    assert np.isfinite(caught.value.solution.weights).all()


@pytest.mark.parametrize("sampling", ["ordinary", "weighted"])
def test_blackjack_off_policy(sampling):
    model = problems.blackjack()
    cautious = [isinstance(state, tuple) and state[0] < 20 for state in model.state_labels]
    start = (13, 2, True)
    fit = learning.mc_prediction(
        model,
        cautious,
        behavior=np.full((203, 2), 0.5),
        sampling=sampling,
        start=start,
        episodes=5000,
        runs=200,
        every=5000,
    )
    values = fit.values[:, model.state_labels.index(start)]
    assert values.mean() == pytest.approx(
        TEXTBOOK["example_5_4_blackjack"]["value"], abs=4 * values.std() / np.sqrt(200)
    )


def test_blackjack_with_exploring_starts():
    model = problems.blackjack()
    fit = learning.mc_control(model, exploring_starts=True, episodes=10**6, runs=2, every=10**6)
    assert fit.policy_values @ model.start == pytest.approx(
        [TEXTBOOK["fig_5_2_blackjack"]["game_value_optimal"]] * 2, abs=0.002
    )


@pytest.mark.parametrize(("baseline", "step_size"), [(False, 2**-13), (True, 2**-9)])
def test_short_corridor(baseline, step_size):
    options = {
        "features": np.ones((4, 1)),
        "initial": np.log([[19, 1]]),
        "baseline_step_size": 2**-6,
        "max_episode_steps": 1000,
    }
    fit = learning.reinforce(
        problems.short_corridor(), step_size=step_size, baseline=baseline, episodes=4000, runs=100, **options
    )
    assert np.median(fit.probabilities[:, 0, 1]) == pytest.approx(
        TEXTBOOK["example_13_1_short_corridor"]["p_star"], abs=0.03
    )
