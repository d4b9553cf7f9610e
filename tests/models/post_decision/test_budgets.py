from fractions import Fraction

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, PostDecisionMDP, learning, problems
from fastrl.bench import hand_tuned
from fastrl.core.threads import Team
from fastrl.models.post_decision.budgets import Budgets
from tests import exact
from tests.cases import assert_encloses, assert_proved, dense_optimum


def written_out(cash, spent, risk_aversion=1, weight=1):
    left = cash - spent
    power = np.where(risk_aversion == 1, 1.0, 1.0 - risk_aversion)
    return np.where(left > 0, weight * np.where(risk_aversion == 1, np.log(left), left**power / power), -np.inf)


def pair_of_models(seed, discount=0.9):
    """Unsorted whole numbers, so that many states and many actions tie. The second model has a table."""
    rng = np.random.default_rng(seed)
    size, n_shocks, n_actions = rng.integers(2, 70), rng.integers(1, 4), rng.integers(2, 70)
    cash = rng.integers(1, 12, (size, n_shocks)).astype(float)
    spent = rng.integers(0, 12, (n_actions, n_shocks)).astype(float)
    bonus = rng.choice([0, 0, 1, 2.5, -np.inf], n_actions)
    spent[0] = bonus[0] = 0
    kept = rng.integers(size, size=n_actions)
    aversion = rng.choice([0, 0, 0.5, 1, 2, 3.7], n_shocks)
    weight = rng.choice([0, 1, 1, 3], n_shocks)
    rent = rng.integers(3, size=(size, n_shocks))
    chain = rng.dirichlet(np.ones(n_shocks), n_shocks)

    def model(utility):
        def decide(state, choice):
            held, shock = state
            enjoyed = utility(cash[held, shock], spent[choice, shock], aversion[shock], weight[shock])
            return (kept[choice], shock), [enjoyed, bonus[choice], rent[held, shock]]

        return PostDecisionMDP((size, n_shocks), n_actions, decide, [None, chain], discount, start=(0, 0))

    return model(fastrl.utility), model(written_out)


@pytest.mark.parametrize("seed", range(100))
def test_the_search_against_the_plain_scan(seed):
    searched, scanned = pair_of_models(seed)
    assert isinstance(searched.dynamics.decisions, Budgets)
    rng = np.random.default_rng(seed)
    operator = searched.operator(Team())
    policy = operator.first_policy()
    for values in np.zeros(searched.n_states), *rng.integers(4, size=(2, searched.n_states)).astype(float):
        found = np.empty(searched.n_states)
        operator.greedy_backup(values, found, policy)
        table = scanned.action_values(values)
        np.testing.assert_allclose(found, table.max(axis=1), rtol=0, atol=1e-13)
        np.testing.assert_allclose(table[np.arange(len(table)), policy], found, rtol=0, atol=1e-13)
        assert operator.greedy_backup(values, found, policy).switched == 0


@pytest.mark.parametrize("seed", range(8))
def test_every_criterion(seed):
    searched, scanned = pair_of_models(seed)
    solution = fastrl.solve(searched)
    assert_proved(solution, dense_optimum(scanned.to_sparse()), slack=1e-12)
    assert_proved(fastrl.evaluate_policy(searched, solution.policy), solution.values, tol=2e-6, slack=1e-4)
    np.testing.assert_allclose(
        fastrl.solve_finite(searched, 4).values, fastrl.solve_finite(scanned, 4).values, atol=1e-12
    )
    np.testing.assert_allclose(fastrl.solve_average(searched).gain, fastrl.solve_average(scanned).gain, rtol=3e-6)


@pytest.mark.parametrize("risk_aversion", [0, 2, 3])
def test_the_bounds_against_exact_fractions(risk_aversion):
    cash, spent, bonus = np.array([1.1, 2.3, 0.7]), np.array([0.1, 0.6, 1.0]), np.array([1e3, 1e3 + 0.1, 1e3 + 0.3])

    def decide(held, saved):
        return saved, fastrl.utility(cash[held], spent[saved], risk_aversion, 0.3) + bonus[saved] - 1e3

    pairs = []
    for held, saved in zip(*np.nonzero(cash[:, None] > spent), strict=True):
        left = Fraction(cash[held]) - Fraction(spent[saved])
        reward = Fraction(0.3) * left ** (1 - risk_aversion) / (1 - risk_aversion) + Fraction(bonus[saved]) - 1000
        pairs.append({"s": int(held), "a": int(saved), "r": reward, "next": [[int(saved), 1.0]]})
    truth = exact.optimum(pairs, 3, lambda chosen: exact.discounted(chosen, 0.9), False)
    model = PostDecisionMDP(3, 3, decide, [None], 0.9)
    exact.assert_between(*bounds_of(fastrl.solve(model, tol=1e-12), truth))
    with pytest.raises(fastrl.ConvergenceError) as cut_short:  # so the bounds are those of the search itself
        fastrl.value_iteration(model, initial=[float(value) for value in truth], tol=1e-16, max_iterations=1)
    exact.assert_between(*bounds_of(cut_short.value.solution, truth))


def bounds_of(solution, truth):
    return solution.lower, truth, solution.upper


def test_it_saves_loads_and_is_sampled(tmp_path):
    searched, scanned = pair_of_models(3)
    solution = fastrl.solve(searched)
    fastrl.save(solution, tmp_path / "budget.npz")
    loaded = fastrl.load(tmp_path / "budget.npz")
    assert isinstance(loaded.model.dynamics.decisions, Budgets)
    assert np.array_equal(fastrl.solve(loaded.model).values, solution.values)
    own, tabulated = (learning.simulate(model, solution.policy, episodes=20, seed=1) for model in (searched, scanned))
    np.testing.assert_allclose(own.returns, tabulated.returns, rtol=1e-12)


GRID = np.linspace(0, 4, 30)


@pytest.mark.parametrize(
    "reward",
    [
        lambda u, held, saved: 2 * u(1 + GRID[held], GRID[saved], 2) / 3 + GRID[saved] - 1,
        lambda u, held, saved: [u(1 + GRID[held], GRID[saved]), -abs(held - saved) / 9],
        lambda u, held, saved: u(1 + GRID[held] + saved % 2, GRID[saved]),
        lambda u, held, saved: u(1 + GRID[held], GRID[saved]) + u(2 + GRID[held], GRID[saved], 3),
        lambda u, held, saved: np.where(saved <= held + 2, u(1 + GRID[held], GRID[saved]), -np.inf),
    ],
)
def test_a_use_that_allows_no_search_is_still_right(reward):
    def solved(utility):
        return fastrl.solve(PostDecisionMDP(30, 30, lambda s, a: (a, reward(utility, s, a)), [None], 0.9), tol=1e-11)

    assert_encloses(solved(fastrl.utility), solved(written_out).values, slack=1e-9)


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda held, saved: fastrl.utility(GRID[held], GRID[saved]), "state 0.*Its cash is 0"),
        (lambda held, saved: fastrl.utility(1 + GRID[held], GRID[saved], -1), "risk_aversion must be"),
        (lambda held, saved: fastrl.utility(np.nan * held, GRID[saved]), "cash must be finite"),
    ],
)
def test_faults_are_named(reward, message):
    with pytest.raises(ModelError, match=message):
        PostDecisionMDP(30, 30, lambda held, saved: (saved, reward(held, saved)), [None], 0.9)


def test_a_table_that_cannot_fit_points_to_the_utility():
    grid = np.linspace(1, 2, 10**6)
    with pytest.raises(ModelError, match=r"fastrl\.utility"):
        PostDecisionMDP(10**6, 10**6, lambda held, saved: (saved, np.log(2 * grid[held] - grid[saved])), [None], 0.9)


def test_the_growth_benchmark():
    output, capital, chain = hand_tuned.growth_model()
    truth = 0.05 * hand_tuned.savings(output, capital, 1.0, chain, 0.95, 1e-12)[0].T.ravel()
    assert_proved(fastrl.solve(problems.growth()), truth, slack=1e-11)
    assert fastrl.policy_iteration(problems.growth())[999, 2].action == pytest.approx(0.146539, abs=1e-6)


@pytest.mark.parametrize("points", [300, 10_000])
def test_a_household_and_where_it_ends_up(points):
    assets, (income, chain) = 100 * np.linspace(0, 1, points) ** 2, hand_tuned.income_process()
    values, choice = hand_tuned.savings(1.028 * assets + 1.2 * income[:, None], assets, 3.0, chain, 0.96, 1e-12)
    model = problems.household(points)
    solution = fastrl.solve(model)
    assert_proved(solution, values.T.ravel(), slack=1e-10)
    assert np.array_equal(fastrl.solve(model, threads=1).values, solution.values)
    shares = fastrl.state_distribution(model, choice.T.ravel())
    assert np.abs(shares - hand_tuned.stationary(choice, chain).T.ravel()).sum() < 1e-6
