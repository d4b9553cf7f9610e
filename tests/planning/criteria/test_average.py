import numpy as np
import pytest

import fastrl
from fastrl import problems
from fastrl.bench import instances
from fastrl.bench.checks import build
from tests import exact
from tests.cases import HARD, assert_encloses, assert_proved, from_pairs, hard_model, hard_names, real_case


@pytest.mark.parametrize("name", hard_names("average"))
def test_hard_average_cases(name):
    assert_proved(fastrl.solve_average(hard_model(name)), HARD[name]["expect"]["gain"], slack=1e-15)


def test_howards_taxicab():
    model, case = real_case("avg_howard_taxicab")
    solution = fastrl.solve_average(model)
    assert_proved(solution, np.full(3, 1588 / 119))
    assert solution.policy.tolist() == case["policy"].tolist()
    np.testing.assert_allclose(solution.bias, case["v_star"] - case["v_star"][0], atol=1e-4)


@pytest.mark.parametrize("seed", range(200))
def test_gains_against_exact_fractions(seed):
    (pairs, size), minimize = exact.random_pairs(seed), seed % 3 == 0
    model = from_pairs(pairs, size, 0.5, minimize=minimize)
    solution = fastrl.solve_average(model)
    truth = exact.optimum(pairs, size, lambda chosen: exact.laurent(chosen)[0], minimize)
    for gains in truth, exact.laurent(exact.taken(pairs, solution.policy))[0]:
        exact.assert_between(solution.lower - 1e-100, gains, solution.upper + 1e-100)
    scale = max(abs(pair["r"]) for pair in pairs)
    assert solution.error_bound <= 1e-6 * max(*map(abs, truth), 1e-6 * scale)  # a gain of 0 is proved only to rounding
    np.testing.assert_allclose(solution.q_values()[range(size), solution.policy], solution.bias, atol=1e-5 * scale)
    start = np.random.default_rng(seed).dirichlet(np.ones(size))
    rewards = np.array([pair["r"] for pair in exact.taken(pairs, solution.policy)])
    assert fastrl.state_distribution(model, solution.policy, start) @ rewards == pytest.approx(
        start @ solution.gain, abs=2e-6 * scale
    )


def test_a_long_queue_whose_bias_dwarfs_the_tolerance():
    """Its optimal policy keeps it short, so a short one has the same gain."""
    long, short = (fastrl.solve_average(build(instances.queue(size)), tol=1e-8) for size in (100_000, 300))
    assert np.abs(long.bias).max() > 1e10
    assert_proved(long, np.full(100_000, short.gain[0]), tol=1e-8, slack=1e-8)
    shares = fastrl.state_distribution(long.model, long.policy)
    _, R, states, actions = long.model.to_arrays()
    assert shares @ R[actions == long.policy[states]] == pytest.approx(long.gain[0])


def test_factored_models(monkeypatch):
    model = problems.car_rental(6, 2)
    listed = fastrl.solve_average(model.to_sparse(), tol=1e-11)
    assert_proved(fastrl.solve_average(model), listed.gain, slack=1e-11)
    assert_proved(fastrl.solve_average(model, policy=listed.policy), listed.gain, slack=1e-11)
    periodic = fastrl.PostDecisionMDP(3, 1, lambda s, a: ((s + 1) % 3, 1.0 * s), [None], 1)
    assert_proved(fastrl.solve_average(periodic), np.ones(3))
    multichain = fastrl.PostDecisionMDP(3, 1, lambda s, a: (s, 1.0 * s), [None], 1)
    assert_proved(fastrl.solve_average(multichain), [0, 1, 2])
    monkeypatch.setattr(fastrl.PostDecisionMDP, "expanded_bytes", lambda self: 2**40)
    with pytest.raises(fastrl.ConvergenceError, match="differ from state to state") as caught:
        fastrl.solve_average(multichain)
    assert_encloses(caught.value.solution, [0, 1, 2])
