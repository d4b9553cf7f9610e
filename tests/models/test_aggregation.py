"""The fused kernels against the two plain steps, and another aggregation under the same proof."""

import numpy as np
import pytest
from scipy import special

import fastrl
from fastrl.core.threads import Team
from fastrl.models.aggregation import AggregatedOperator
from fastrl.planning.criteria.aggregated import solve_aggregated
from fastrl.planning.criteria.discounted import solve_discounted
from fastrl.planning.criteria.operators import open_operator, solving
from fastrl.planning.methods.auto import AUTO
from fastrl.planning.methods.value_iteration import VALUE_ITERATION
from tests import families
from tests.cases import assert_proved


def random_model(kind, seed):
    successors, chances, rng = families.draw(seed)
    model, _ = families.build(kind, successors, chances, rng.normal(size=chances.shape), 0.9)
    return model


@pytest.mark.parametrize("kind", families.KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_a_fused_backup_is_an_expectation_and_then_a_maximum(kind, seed):
    model = random_model(kind, seed)
    fused = model.operator(Team())
    plain = AggregatedOperator(fused, model.action_values, lambda q: (q.max(axis=1), q.argmax(axis=1)))
    values = np.random.default_rng(seed).normal(size=model.n_states)
    results = []
    for operator in fused, plain:
        out = np.empty(model.n_states)
        policy = operator.first_policy()
        residual = operator.greedy_backup(values, out, policy)
        results.append([*out, *operator.action_ids(policy), *residual])
    np.testing.assert_allclose(*results, atol=1e-14)


@pytest.mark.parametrize("kind", families.KINDS)
@pytest.mark.parametrize("method", [VALUE_ITERATION, AUTO], ids=lambda method: method.name)
def test_a_soft_maximum_is_solved_and_proved(kind, method):
    model = random_model(kind, 0)
    P, R, _, _ = model.to_sparse().to_arrays()
    truth = np.zeros(model.n_states)
    for _ in range(400):
        truth = special.logsumexp((R + 0.9 * (P @ truth)).reshape(model.n_states, -1), axis=1)

    def soft_maximum(q):
        return special.logsumexp(q, axis=1), q.argmax(axis=1)

    with solving(model, {}, "soft") as budget:

        def operator_of(form):
            return AggregatedOperator(open_operator(form, budget.settings), form.action_values, soft_maximum)

        assert_proved(solve_discounted(budget, method, operator_of), truth, slack=1e-13)


def test_another_aggregation_is_not_mistaken_for_the_maximum(tmp_path):
    model = random_model("sparse", 0)
    found = solve_aggregated(model, "mean", lambda q: (q.mean(axis=1), q.argmax(axis=1)), {})
    assert_proved(found, fastrl.evaluate_policy(model, np.full((4, 2), 0.5), tol=1e-12).values, slack=1e-11)
    with pytest.raises(fastrl.ModelError, match="does not maximise"):
        found.optimal_actions()
    with pytest.raises(fastrl.ModelError, match="cannot hold"):
        fastrl.save(found, tmp_path / "mean.npz")


@pytest.mark.parametrize(
    ("aggregate", "discount", "message"),
    [
        (lambda q: 0.9 * q.max(axis=1), 0.9, "adding a constant"),
        (lambda q: 9 * q[:, 0] - 8 * q[:, 1], 0.9, "falls"),
        (lambda q: q.max(axis=1), 1, "discount below 1"),
    ],
)
def test_an_aggregation_that_the_proof_does_not_cover_is_refused(aggregate, discount, message):
    model = fastrl.problems.garnet(30, 2, 3).with_discount(discount)
    with pytest.raises(fastrl.ModelError, match=message):
        solve_aggregated(model, "toy", lambda q: (aggregate(q), q.argmax(axis=1)), {})
