from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy.special import logsumexp

import fastrl
from fastrl import ModelError, problems
from tests import exact
from tests.planning.criteria.test_periods import dense


def decimals(array):
    return np.vectorize(Decimal, otypes=[object])(np.asarray(array, float))


def precise(P, R, discount, scale):
    """Values and log probabilities to 50 digits, by Newton's method."""
    with localcontext(prec=70):
        P, R, scale = decimals(P), decimals(R), Decimal(scale)
        P = P / P.sum(axis=2, keepdims=True) * decimals(discount)[..., None]
        values = decimals(np.zeros(len(R)))
        for _ in range(60):
            q = (R + P @ values) / scale
            best = q.max(axis=1, keepdims=True)
            best = best + np.array([[row.sum().ln()] for row in np.exp(q - best)])
            residual = scale * best[:, 0] - values
            if max(map(abs, residual)) < Decimal("1e-50"):
                return values, (q - best).astype(float)
            chain = (np.exp(q - best)[..., None] * P).sum(axis=1)
            values = values + exact.solve_linear((np.eye(len(R), dtype=int) - chain).tolist(), residual.tolist())
    raise AssertionError


@pytest.mark.parametrize("seed", range(40))
def test_against_fifty_digits(seed):
    rng = np.random.default_rng(seed)
    scale, sign = 10.0 ** rng.integers(-3, 3), rng.choice([1, -1])
    discount = rng.uniform(0.1, 0.999, (5, 3)) if seed % 4 == 0 else rng.choice([0, 0.9, 0.9999])
    P, R, model = dense(seed, discount=discount, minimize=sign < 0)
    R = R + rng.choice([0, 1e6]) * (seed % 4 > 0)
    found = fastrl.solve_logit(model.with_rewards(R), scale, max_iterations=100 if seed % 3 else None)
    values, logs = precise(P, sign * R, discount, scale)
    exact.assert_between(found.lower, int(sign) * values, found.upper)
    np.testing.assert_allclose(found.log_probabilities, logs, rtol=1e-6, atol=2e-6)

    slopes = rng.normal(size=(5, 3, 1))
    step = 2.0**-16 * scale
    moved = [np.round((R + side * step * slopes[..., 0]) * 2**32) / 2**32 for side in (1, -1)]
    up, down = (precise(P, sign * rewards, discount, scale)[1] for rewards in moved)
    actual_slopes = (moved[0] - moved[1])[..., None] / (2 * step)
    np.testing.assert_allclose(
        found.derivatives(actual_slopes)[..., 0], (up - down) / (2 * step), rtol=1e-3, atol=1e-3 / scale
    )


def test_a_probability_far_below_the_smallest_float_and_one_just_below_1():
    found = fastrl.solve_logit(fastrl.SparseMDP([[1]] * 3, [0, -5000, -50], [0] * 3, [0, 1, 2], 0.9))
    np.testing.assert_allclose(found.log_probabilities[0], [-np.exp(-50), -5000, -50], rtol=1e-12)


LARGE = {
    "sparse": lambda: problems.garnet(500),
    "slow": lambda: problems.forest(1000, fire=1e-4, discount=0.999),
    "shared rows": lambda: problems.car_rental().to_sparse(),
    "post-decision": lambda: problems.car_rental(30),
    "budget": lambda: problems.household(60),
    "function": lambda: fastrl.FunctionMDP(300, 2, 3, lambda s, a, e: (min(s * a + e, 299), 1 / 3, -a * s / 99), 0.99),
}


@pytest.mark.parametrize("kind", LARGE)
def test_every_kind_of_model(kind):
    model = LARGE[kind]()
    found = fastrl.solve_logit(model, 0.5)
    q = found.q_values()
    np.testing.assert_allclose(0.5 * logsumexp(q / 0.5, axis=1), found.values, rtol=0, atol=found.error_bound)
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)
    rewards = model.action_values(np.zeros(model.n_states))
    slopes = np.random.default_rng(0).normal(size=(*q.shape, 1))
    up, down = (
        fastrl.solve_logit(model.with_rewards(rewards + h * slopes[..., 0]), 0.5, tol=1e-9) for h in (1e-4, -1e-4)
    )
    offered = np.isfinite(q)
    expected = (up.log_probabilities[offered] - down.log_probabilities[offered]) / 2e-4
    np.testing.assert_allclose(found.derivatives(slopes)[offered, 0], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_finite_horizon(seed):
    periods = [dense([seed, time]) for time in range(3)]
    terminal, slopes = (
        np.array([0, 1, 2, 3, -np.inf if seed % 2 else 0]),
        np.random.default_rng(seed).normal(size=(5, 3, 1)),
    )

    def by_hand(step):
        values, logs = terminal, []
        for P, R, _ in reversed(periods):
            is_dead = np.isinf(values)
            q = np.where(P @ is_dead > 0, -np.inf, R + step * slopes[..., 0] + 1.1 * P @ np.where(is_dead, 0, values))
            values = 0.7 * logsumexp(q / 0.7, axis=1)
            logs.insert(0, (q - np.where(np.isinf(values), 0, values)[:, None]) / 0.7)
        return values, np.array(logs)

    plan = fastrl.solve_logit(lambda time: periods[time][2], 0.7, horizon=3, terminal=terminal, discount=1.1)
    values, logs = by_hand(0)
    is_live = np.isfinite(logs)
    np.testing.assert_allclose(plan.values[0], values)
    np.testing.assert_allclose(plan.log_probabilities[is_live], logs[is_live], atol=1e-12)
    expected = (by_hand(1e-6)[1][is_live] - by_hand(-1e-6)[1][is_live]) / 2e-6
    np.testing.assert_allclose(plan.derivatives(slopes)[is_live, 0], expected, atol=1e-6)
    np.testing.assert_allclose(plan.distributions(0)[1], plan.probabilities[0, 0] @ periods[0][0][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 0}, "scale"),
        ({"device": "mpi"}, "device"),
        ({"must_end": True}, "must_end"),
        ({"terminal": 1}, "horizon"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(ModelError, match=message):
        fastrl.solve_logit(problems.forest(), **options)


def test_its_frame_is_the_same_policy():
    model = problems.forest(discount=0.9)
    found = fastrl.solve_logit(model, 5)
    by_frame, by_solution = (fastrl.evaluate_policy(model, policy).values for policy in (found.to_frame(), found))
    np.testing.assert_array_equal(by_frame, by_solution)


@pytest.mark.parametrize("model", [problems.forest(), problems.car_rental(5)])
def test_a_plan_is_drawn_at_its_first_period(model):
    from fastrl import plot

    for plan in fastrl.solve_logit(model, horizon=4), fastrl.solve_finite(model, 4):
        (panel, *_) = plot.values(plan).axes
        drawn = panel.images[0].get_array() if panel.images else panel.lines[0].get_ydata()
        np.testing.assert_array_equal(drawn.ravel(), plan.values[0])
        plot.solution(plan)
