import pickle

import numpy as np
import pytest
from scipy import sparse

import fastrl
from fastrl import ModelError, SparseMDP
from tests.cases import HARD, assert_proved, hard_model, hard_names

# Puterman's two-state example, whose values at discount 0.95 are known in closed form.
P = np.array([[0.5, 0.5], [0, 1], [0, 1]])
R = np.array([5.0, 10, -1])
STATES = [0, 0, 1]
ACTIONS = [0, 1, 0]
VALUES = [(5 - 5.5 * 0.95) / ((1 - 0.5 * 0.95) * 0.05), -20]
MESSAGES = {
    "invalid_discount": r"discount must be in \[0, 1\], not 1.2",
    "invalid_index": "state 0, action 0: successor 2 is out of range",
    "invalid_nan_reward": "state 0, action 0: the reward is NaN",
    "invalid_negative_p": "state 0, action 0: negative probability -0.2",
    "invalid_no_action": "state 1 has no action",
    "invalid_row_09": "state 0, action 0: the probabilities sum to 0.9,",
    "rows_0999": "state 0, action 0: the probabilities sum to 0.999,.*normalize=True",
}


@pytest.mark.parametrize("name", hard_names("discounted", refused=True))
def test_hard_cases_are_refused_by_name(name):
    with pytest.raises(ModelError, match=MESSAGES[name]):
        hard_model(name)


def test_normalize():
    solution = fastrl.solve(hard_model("rows_0999", normalize=True))
    assert_proved(solution, HARD["rows_0999"]["values_normalised"])


@pytest.mark.parametrize(
    "form", [f"{f}_{k}" for f in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia") for k in ("array", "matrix")]
)
def test_every_sparse_format(form):
    model = SparseMDP(getattr(sparse, form)(P.astype(np.float32)), R, STATES, ACTIONS, 0.95)
    assert_proved(fastrl.solve(model), VALUES, slack=1e-14)


def test_order_gaps_unavailable_actions_and_costs():
    rows = np.vstack([P[::-1], [np.nan, -3]])  # an unavailable action's row is never read
    model = SparseMDP(rows, [1, -10, -5, np.inf], [1, 0, 0, 1], [7, 4, 2, 0], 0.95, minimize=True)
    solution = fastrl.solve(model)
    assert_proved(solution, np.negative(VALUES), slack=1e-14)
    assert solution.policy.tolist() == [2, 7]


def test_the_callers_arrays_are_neither_changed_nor_kept():
    matrix = sparse.csr_array(P * 1.000001)
    rewards = R.copy()
    model = SparseMDP(matrix, rewards, STATES, ACTIONS, 0.95)
    assert (matrix.toarray() == P * 1.000001).all()
    matrix.indices[:] = matrix.indptr[:] = 10**9
    matrix.data[:] = rewards[:] = np.nan
    assert_proved(fastrl.solve(pickle.loads(pickle.dumps(model))), VALUES, slack=1e-14)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"P": [[np.nan, 1], [0, 1], [0, 1]]}, "state 'a', action 'x': the probability of successor 'a' is NaN"),
        ({"P": [[1, 0], [0, 0], [0, 1]], "normalize": True}, "state 'a', action 'y'.*sum to 0"),
        ({"P": P + 0j}, "complex"),
        ({"P": P[0]}, "two dimensions"),
        ({"R": [1, 2]}, r"R has shape \(2,\)"),
        ({"R": [1, np.inf, 2]}, "state 'a', action 'y': the reward is \\+inf"),
        ({"R": [1, 2, -np.inf]}, "state 'b' has no action"),
        ({"R": ["1", "two", "3"]}, "real numbers"),
        ({"states": [0, 0, 2]}, "state 2 is out of range"),
        ({"states": [0, 0.5, 1]}, "whole numbers"),
        ({"actions": [1, 1, 0]}, "state 'a', action 'y' is repeated"),
        ({"actions": [0, -1, 0]}, "action -1 is out of range"),
        ({"discount": float("nan")}, "discount"),
        ({"discount": -0.1}, "discount"),
        ({"state_labels": "aa"}, "'a' is used twice"),
        ({"state_labels": "abc"}, "2 states but 3"),
    ],
)
def test_faults_are_named(change, message):
    given = {"P": P, "R": R, "states": STATES, "actions": ACTIONS, "discount": 0.9}
    with pytest.raises(ModelError, match=message):
        SparseMDP(**given | {"state_labels": "ab", "action_labels": "xy"} | change)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[0, 0.01], [1, 0]], "rates, uniformise"),
        ([[0, 2.5], [1, 0]], "rates, uniformise"),
        ([[-2, 2], [1, -1]], "generator"),
        ([[0.9, 0], [0, 0.9]], "ending state.*discount"),
        ([[0.995, 0], [0, 0.995]], "survival"),
        ([[0.495, 0.495], [0.495, 0.495]], "survival"),
        ([[30, 70], [100, 0]], "percentages"),
        ([[3, 4], [1, 0]], "counts"),
        ([[0.9, 0.3], [0.1, 0.7]], "transpose"),
        ([[0.5, 0], [0, 1]], "missing outcome, a mistyped label"),
        ([[0, 0], [0, 1]], "-inf"),
        ([[1, -1e-17], [0, 1]], "rounding"),
        ([[0.333, 0.333, 0.333], [0, 0.5, 0], [0, 0, 1]], "rounded"),  # rescaling would hide the second row's fault
    ],
)
def test_a_faulty_row_is_told_its_likely_cause_and_not_to_normalize(rows, cause):
    size = len(rows)
    with pytest.raises(ModelError, match=cause) as sparse_error:
        SparseMDP(rows, np.zeros(size), range(size), [0] * size, 0.9)
    with pytest.raises(ModelError, match=cause) as factor_error:
        fastrl.PostDecisionMDP(size, 1, lambda s, a: (s, 0.0), [rows], 0.9)
    assert "normalize" not in f"{sparse_error.value} {factor_error.value}"


@pytest.mark.parametrize(("form", "part"), [("csr", "indptr"), ("csc", "indices"), ("coo", "row")])
def test_a_damaged_matrix_cannot_crash(form, part):
    matrix = sparse.csr_array(P).asformat(form)
    getattr(matrix, part)[1] = 10**9
    with pytest.raises(ModelError, match="damaged"):
        SparseMDP(matrix, R, STATES, ACTIONS, 0.9)


def test_every_layout_gives_the_same_model():
    rng = np.random.default_rng(0)
    sas = rng.dirichlet(np.ones(4), (4, 3))
    by_transition = rng.normal(size=(4, 3, 4))
    by_pair = (sas * by_transition).sum(axis=2)
    ass = sas.swapaxes(0, 1)
    ass_rewards = by_transition.swapaxes(0, 1)
    listed = [sparse.csr_matrix(matrix) for matrix in ass]
    for given in [
        (sas, by_pair),
        (sas.tolist(), by_transition),
        (sparse.coo_array(sas), by_pair),
        (ass, by_pair),
        (ass, by_pair.T),
        (ass, sparse.dok_array(by_pair)),
        (ass, ass_rewards),
        (list(ass), by_pair),
        (listed, [sparse.csr_matrix(matrix) for matrix in ass_rewards]),
        (np.array(listed, dtype=object), ass_rewards),
    ]:
        matrix, rewards, _, _ = SparseMDP.from_arrays(*given, 0.9).to_arrays()
        np.testing.assert_allclose(matrix.toarray(), sas.reshape(12, 4))
        np.testing.assert_allclose(rewards, by_pair.ravel())
    _, rewards, _, _ = SparseMDP.from_arrays(listed, [1, 2, 3, 4], 0.9).to_arrays()
    assert rewards.tolist() == np.repeat([1, 2, 3, 4], 3).tolist()
    with pytest.raises(ModelError, match="R has shape"):
        SparseMDP.from_arrays(sas, by_pair[:2], 0.9)


def test_a_cube_needs_its_layout():
    cube = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]])
    rewards = [[5, 10], [-1, -np.inf]]
    with pytest.raises(ModelError, match="layout="):
        SparseMDP.from_arrays(cube, rewards, 0.95)
    assert_proved(fastrl.solve(SparseMDP.from_arrays(cube, rewards, 0.95, layout="SAS")), VALUES, slack=1e-14)


def test_sparse_input_stays_sparse():
    size = 500_000  # dense, each matrix would take 2 TB
    model = SparseMDP.from_arrays([sparse.eye_array(size)] * 2, [sparse.eye_array(size)] * 2, 0.5)
    assert fastrl.solve(model).values[-1] == pytest.approx(2)


def test_repeated_entries_are_not_added_up_in_a_narrow_type():
    counts = sparse.coo_array((np.ones(401, np.int8), ([0] * 400 + [1], [0] * 300 + [1] * 101)))
    P = SparseMDP(counts, [1, 0], [0, 1], [0, 0], 0.9, normalize=True).to_arrays()[0]
    np.testing.assert_allclose(P.toarray(), [[0.75, 0.25], [0, 1]])
