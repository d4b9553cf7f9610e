from fractions import Fraction

import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv
from scipy import optimize, sparse

import fastrl
from fastrl import problems
from fastrl.bench import families, instances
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
        own_error = Fraction(1, 10**100)  # of the reference
        for low, gain, high in zip(solution.lower.tolist(), gains, solution.upper.tolist(), strict=True):
            assert low <= gain + own_error and gain - own_error <= high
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


@pytest.mark.parametrize("seed", range(250))
def test_the_policy_has_the_best_bias_and_that_is_0_at_the_first_state_of_each_class(seed):
    pairs, size = exact.random_pairs(seed, [[0, 1], [0, 0, 1, -1, 2], [1, 1, 1, 0, 3]][seed % 3])
    if seed % 2:  # certain moves make many exact ties
        pairs = [pair | {"next": [(pair["next"][0][0], 1.0)]} for pair in pairs]
    scale = max(abs(pair["r"]) for pair in pairs) or 1.0
    solution = fastrl.solve_average(from_pairs(pairs, size, 1))
    every = [np.array(exact.laurent(chosen), float) / scale for chosen in exact.policies(pairs, size)]
    best_gain = np.max([gain for gain, _ in every], axis=0)
    best_bias = np.max([bias for gain, bias in every if (gain > best_gain - 1e-12).all()], axis=0)
    chosen = exact.taken(pairs, solution.policy)
    np.testing.assert_allclose(np.array(exact.laurent(chosen), float) / scale, [best_gain, best_bias], atol=1e-6)
    reach, recurrent = exact.recurrent_classes(chosen)
    assert all(solution.bias[reach[state].argmax()] == 0 for state in recurrent)


def gain_by_linear_program(listed):
    """The best long-run shares of the pairs, among those whose flows balance."""
    own = sparse.csr_array((np.ones(len(listed.R)), (np.arange(len(listed.R)), listed.s_indices)))
    constraints = sparse.vstack([np.ones((1, len(listed.R))), (listed.P - own).T])
    accuracy = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    found = optimize.linprog(-listed.R, A_eq=constraints, b_eq=np.eye(1, listed.n_states + 1)[0], options=accuracy)
    assert found.status == 0, found.message
    return -found.fun


def from_rates(successors, rates, R, states, actions):
    """Uniformised, with the rewards as they are."""
    staying = 1.0 - rates.sum(axis=1) / rates.sum(axis=1).max()
    chances = np.column_stack([rates / rates.sum(axis=1).max(), staying])
    P = instances.from_successors(np.column_stack([successors, states]), chances, states[-1] + 1)
    return instances.Instance(R, P, states, actions, 1.0)


def queue(rng):
    size = int(rng.integers(5, 300))
    jobs, speed = instances.all_pairs(size, 3)
    successors = np.column_stack([np.minimum(jobs + 1, size - 1), np.maximum(jobs - 1, 0)])
    rates = np.column_stack([np.full(len(jobs), rng.uniform(0.3, 1.2)), (speed + 1) / 3])
    return from_rates(successors, rates, -jobs - rng.uniform(0, 50) * speed, jobs, speed)


def tandem(rng):
    side = int(rng.integers(3, 25))
    state, admits = instances.all_pairs(side * side, 2)
    first, second = np.divmod(state, side)
    admitted = admits * (first < side - 1)
    passed_on = (first > 0) & (second < side - 1)
    successors = np.column_stack([state + side * admitted, state - (side - 1) * passed_on, state - (second > 0)])
    rates = np.tile(rng.uniform(0.5, 1.5, 3), (len(state), 1))
    return from_rates(successors, rates, rng.uniform(5, 60) * admitted - first - 1.5 * second, state, admits)


def grid(rng):
    shape = (int(rng.integers(3, 20)),) * 2 if rng.random() < 0.5 else (int(rng.integers(3, 8)),) * 3
    state, move = instances.all_pairs(np.prod(shape), 2 * len(shape))
    steps = np.vstack([np.eye(len(shape), dtype=int), -np.eye(len(shape), dtype=int)])
    cells = np.array(np.unravel_index(state, shape))[:, :, None] + steps.T[:, None, :]
    rates = np.eye(len(steps))[move] + rng.choice([0.0, 0.01, 0.2])
    return from_rates(
        np.ravel_multi_index(cells, shape, mode="clip"), rates, rng.random(state[-1] + 1)[state], state, move
    )


def chain(rng):
    size = int(rng.integers(5, 60))
    state, action = instances.all_pairs(size, 2)
    successors = np.column_stack([(state + 1) % size, rng.integers(size, size=len(state))])
    rates = 10.0 ** rng.uniform(-3, 0, successors.shape)
    return from_rates(successors, rates, rng.normal(size=len(state)) + 1, state, action)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", [queue, tandem, grid, chain])
def test_queues_grids_and_chains_against_a_linear_program(family, seed):
    listed = family(np.random.default_rng(seed))
    solution = fastrl.solve_average(build(listed), max_iterations=300)
    assert solution.gain == pytest.approx(gain_by_linear_program(listed), rel=2e-6)


@pytest.mark.parametrize("wear", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("ordering", [1, 1e3])
def test_a_machine_whose_rates_lie_far_apart(wear, ordering):
    """It wears through ten levels and then fails (10), unless an overhaul (11) is ordered."""
    state, orders = instances.all_pairs(12, 2)
    is_working = state < 10
    successors = np.where(is_working, np.where(orders, 11, state + 1), 0)
    rates = np.where(is_working, np.where(orders, ordering, wear), np.where(state == 10, 0.001, 0.05))
    R = np.where(is_working, (1 - orders) * (1 - 0.05 * state), np.where(state == 10, -20, -10))
    by_limit = [(R[: 2 * n : 2].sum() / wear - 200) / (n / wear + 1 / ordering + 20) for n in range(1, 10)]
    solution = fastrl.solve_average(build(from_rates(successors[:, None], rates[:, None], R, state, orders)))
    assert_proved(solution, np.full(12, max(by_limit)), slack=1e-12)


@pytest.mark.parametrize("size", [6, 11, 40, 2000])
def test_river_swim(size):
    solution = fastrl.solve_average(build(families.river_swim(size)), max_iterations=100)
    assert_proved(solution, np.full(size, 6 / 7 / (1 - 7.0**-size)), slack=1e-14)


def test_a_task_that_ends_has_gain_0_and_is_still_done_well():
    solution = fastrl.solve_average(build(families.mountain_car(35)))
    assert not solution.lower.any() and not solution.upper.any()
    lake = fastrl.SparseMDP.from_gymnasium(FrozenLakeEnv(), 1)
    assert fastrl.evaluate_policy(lake, fastrl.solve_average(lake).policy).values[0] == pytest.approx(14 / 17)


@pytest.mark.parametrize("listing_bytes", [0, 2**25, 2**40])
def test_a_factored_queue_that_mixes_slowly_however_large_its_listing(listing_bytes, monkeypatch):
    listed = instances.queue(300)
    chance = [listed.P]
    model = fastrl.PostDecisionMDP(300, 3, lambda s, a: (3 * s + a, -s - np.array([0.0, 2.0, 6.0])[a]), chance, 1)
    monkeypatch.setattr(fastrl.PostDecisionMDP, "expanded_bytes", lambda self: listing_bytes)
    solution = fastrl.solve_average(model, max_iterations=100)
    assert solution.gain == pytest.approx(gain_by_linear_program(listed), rel=2e-6)


@pytest.mark.parametrize("limit", range(1, 25, 3))
def test_a_solve_that_is_cut_short_carries_a_gain_within_the_rewards(limit):
    listed = instances.tandem(60)
    with pytest.raises(fastrl.ConvergenceError, match=f"max_iterations={limit}") as caught:
        fastrl.solve_average(build(listed), max_iterations=limit, tol=1e-12)
    carried = caught.value.solution
    assert listed.R.min() <= carried.lower.min() and carried.upper.max() <= listed.R.max()
    assert_encloses(carried, fastrl.solve_average(carried.model).gain, slack=1e-6)


def from_rows(*rows, **options):
    """Each row is (state, action, {next state: probability}, reward)."""
    P = np.zeros((len(rows), rows[-1][0] + 1))
    for pair, (_, _, successors, _) in enumerate(rows):
        P[pair, list(successors)] = list(successors.values())
    states, actions, _, rewards = zip(*rows, strict=True)
    return fastrl.SparseMDP(P, rewards, states, actions, discount=1, **options)


def test_the_best_bias_where_most_states_have_the_same():
    cycle = [(2, 0, {3: 1}, 2), (3, 0, {4: 1}, 2), (4, 0, {2: 1}, 1)]
    model = from_rows((0, 0, {4: 0.5, 2: 0.5}, 2), (1, 0, {3: 0.25, 4: 0.75}, 2), (1, 1, {3: 1}, 2), *cycle)
    assert fastrl.solve_average(model).policy[1] == 1


def test_the_best_bias_stays_where_leaving_earns_the_same_gain():
    way_out = [(0, 0, {1: 1}, 1), (0, 1, {3: 1}, -1), (1, 0, {2: 1}, -1), (2, 0, {2: 1}, 2)]
    model = from_rows(*way_out, (3, 0, {0: 1}, -1), (3, 1, {3: 1}, 2), (4, 0, {4: 1}, 1))
    assert fastrl.solve_average(model).policy.tolist() == [1, 0, 0, 1, 0]


@pytest.mark.parametrize("wear", [1e-7, 1e-10])
def test_a_tiny_gain_from_large_rewards_that_are_rarely_earned(wear):
    good = (0, 0, {0: 1 - wear, 1: wear}, 0)
    worn = [(1, 0, {1: 1 - wear, 2: wear}, 0.1), (1, 1, {0: 1 - wear, 2: wear}, 50.1)]
    failed = [(2, 0, {2: 1}, 1000), (2, 1, {0: 1 - wear, 2: wear}, 1050)]
    solution = fastrl.solve_average(from_rows(good, *worn, *failed, minimize=True))
    assert_proved(solution, np.full(3, 50.1 * wear * (1 - wear) + 1050 * wear**2), slack=1e-12 * wear)


def test_the_bias_of_a_stiff_chain():
    rows = [{3: 5e-10, 0: 1 - 5e-10}, {3: 0.25, 0: 0.25, 1: 0.5}, {1: 0.5, 2: 0.5}, {2: 0.005, 3: 0.995}]
    rewards = [1000, 1000, 1, 1000]
    bias = fastrl.solve_average(from_rows(*zip(range(4), [0] * 4, rows, rewards, strict=True))).bias
    # Each stay in state 2 loses 2 × 999, and there are two of them for each stay in state 0.
    np.testing.assert_allclose(bias, [0, -1998, -3996, -3996], rtol=1e-5)


@pytest.mark.parametrize("side", [20, 40])
def test_a_slippery_grid_with_absorbing_cells_of_different_gains(side):
    rng = np.random.default_rng(2)
    cells = np.arange(side * side)
    absorbs = rng.random(len(cells)) < 0.01
    pay = np.where(absorbs, rng.integers(1, 5, len(cells)), -1.0)
    moves = []
    for step in (0, 1), (0, -1), (1, 0), (-1, 0):
        target = np.ravel_multi_index(np.add(np.divmod(cells, side), np.c_[list(step)]), (side, side), mode="clip")
        moves.append(sparse.eye_array(len(cells), format="csr")[np.where(absorbs, cells, target)])
    P = sparse.vstack([0.8 * move + 0.05 * sum(moves) for move in moves]).tocsr()
    model = fastrl.SparseMDP(P, np.tile(pay, 4), np.tile(cells, 4), np.arange(4).repeat(len(cells)), discount=1)
    solution = fastrl.solve_average(model)
    swept = np.where(absorbs, pay, 0.0)
    for _ in range(10_000):
        swept = (P @ swept).reshape(4, -1).max(axis=0)
    np.testing.assert_allclose(solution.gain, swept, rtol=2e-6)
