import numpy as np
import pytest
from scipy import sparse

import fastrl
from fastrl import PostDecisionMDP, problems
from fastrl.bench.checks import check_rental
from fastrl.core.threads import Team


@pytest.mark.parametrize(
    "rules", [(300, 75, (45, 60), (45, 30)), (257, 33, (30, 70), (55, 35)), (200, 0, (40, 50), (45, 45))]
)
def test_a_large_car_rental_takes_few_backups(rules):
    model = problems.car_rental(*rules)
    solution = fastrl.solve(model)
    check_rental(solution.values, *rules)
    assert solution.backups < 25 * model.n_states
    assert np.array_equal(fastrl.solve(model, threads=1).values, solution.values)
    assert fastrl.solve(model, initial=solution).iterations == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_a_coarse_grid_that_misleads_does_no_harm(seed, form):
    """The chance is smooth, or circles, but the rewards are noise."""
    rng = np.random.default_rng(seed)
    points = np.arange(160)
    distance = (points - points[:, None] - 40 * (seed % 2) + 80) % 160 - 80
    blur = np.exp(-((distance / 12) ** 2))
    blur /= blur.sum(axis=1, keepdims=True)
    rewards, bonus = rng.normal(size=(3, 160, 160)), rng.normal(size=(160, 160))

    def decide(state, move):
        return (np.minimum(state[0] + move, 159), state[1]), rewards[move, state[0], state[1]]

    model = PostDecisionMDP((160, 160), 3, decide, [form(blur)] * 2, 0.97, post_reward=bonus)
    assert model.operator(Team()).coarse_grid()
    for solution in fastrl.solve(model), fastrl.modified_policy_iteration(model):
        values = solution.values.reshape(160, 160)
        later = bonus + 0.97 * blur @ values @ blur.T
        backed_up = np.max([rewards[move] + later[np.minimum(points + move, 159)] for move in range(3)], axis=0)
        assert np.abs(backed_up - values).max() <= solution.error_bound <= 1e-6 * np.abs(values).max()
