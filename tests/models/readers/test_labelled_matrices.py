"""DataFrames, Series and mappings given to the constructors are aligned by label."""

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError, PostDecisionMDP, SparseMDP
from fastrl.models.readers.arrays import read_arrays

STATES = ["wet", "dry", "mud"]
ACTIONS = ["wait", "pump"]
RNG = np.random.default_rng(0)
P = RNG.dirichlet(np.ones(3), (2, 3))
R = RNG.normal(size=(3, 2))
FRAMES = [pd.DataFrame(matrix, STATES, STATES) for matrix in P]
SHUFFLED = [FRAMES[0].iloc[:, ::-1], FRAMES[1].iloc[[2, 0, 1], [1, 0, 2]]]
REWARDS = pd.DataFrame(R, STATES, ACTIONS)
BY_PAIR = REWARDS.stack(future_stack=True)
ROWS = pd.DataFrame(P.swapaxes(0, 1).reshape(6, 3), BY_PAIR.index, STATES)


def assert_same(model, rewards=R):
    matrix, found, _, _ = model.to_arrays()
    np.testing.assert_allclose(matrix.toarray(), ROWS)
    np.testing.assert_allclose(found, np.broadcast_to(rewards, (3, 2)).ravel())


def assert_labelled(model):
    assert list(model.state_labels) == STATES
    assert list(model.action_labels) == ACTIONS


@pytest.mark.parametrize(
    "rewards",
    [
        R,
        REWARDS.iloc[::-1, ::-1],
        REWARDS.T,
        BY_PAIR[::-1],
        dict(BY_PAIR),
        dict(REWARDS[::-1]),
        lambda s, a: REWARDS.loc[s, a],
    ],
)
def test_a_frame_for_each_action(rewards):
    model = SparseMDP.from_arrays(dict(zip(ACTIONS, SHUFFLED, strict=True)), rewards, 0.9)
    assert_same(model)
    assert_labelled(model)


def test_rewards_by_state_and_by_transition():
    by_state = REWARDS["wait"][::-1]
    for rewards in by_state, dict(by_state), by_state.to_frame(), lambda state: by_state[state]:
        assert_same(SparseMDP.from_arrays(SHUFFLED, rewards, 0.9), R[:, :1])
    paid = [pd.DataFrame(np.tile([1.0, 2, 3], (3, 1)), STATES, STATES).iloc[::-1, ::-1]] * 2
    assert_same(SparseMDP.from_arrays(SHUFFLED, paid, 0.9), (P @ [1, 2, 3]).T)


def test_labels_come_from_the_rewards_or_from_the_user():
    for rewards in REWARDS, REWARDS.T, BY_PAIR, REWARDS.to_dict("index"):
        model = SparseMDP.from_arrays(P, rewards, 0.9)
        assert_same(model)
        assert_labelled(model)
    boxed = np.fromiter(SHUFFLED, object)
    assert_same(SparseMDP.from_arrays(boxed, REWARDS[::-1], 0.9))
    assert_same(SparseMDP.from_arrays([frame[::-1] for frame in FRAMES], R, 0.9, state_labels=STATES))
    assert_same(SparseMDP.from_arrays([pd.DataFrame(matrix) for matrix in P], R, 0.9, state_labels=STATES))
    assert_same(SparseMDP.from_arrays([frame.reset_index(drop=True) for frame in FRAMES], R, 0.9))


def test_the_reader_returns_plain_arrays_and_labels():
    form = read_arrays(dict(zip(ACTIONS, SHUFFLED, strict=True)), REWARDS[::-1], layout=None)
    assert_labelled(form)
    np.testing.assert_array_equal(form.P, P[form.actions, form.states])
    np.testing.assert_array_equal(form.R, R[form.states, form.actions])
    assert not form.by_entry


def test_whole_number_labels_are_put_in_order():
    frames = [pd.DataFrame(matrix, [1, 2, 3], ["1", "2", "3"]).iloc[::-1] for matrix in P]  # as read_csv leaves them
    assert_same(SparseMDP.from_arrays(frames, pd.DataFrame(R, [1, 2, 3]), 0.9))
    with pytest.raises(ModelError, match="out of order"):
        SparseMDP.from_arrays(frames, R, 0.9)


def test_a_row_for_each_pair():
    states, actions = map(list, zip(*ROWS.index, strict=True))
    for rewards in BY_PAIR[::-1], REWARDS[::-1], dict(BY_PAIR), R.ravel():
        model = SparseMDP(ROWS.iloc[:, ::-1], rewards, states, actions, 0.9)
        assert_same(model)
        assert_labelled(model)
    assert_same(SparseMDP(ROWS.iloc[:, ::-1], BY_PAIR[::-1], [0, 0, 1, 1, 2, 2], [0, 1] * 3, 0.9))
    table = ROWS.assign(reward=BY_PAIR).reset_index(names=["state", "action"])
    assert_same(SparseMDP(table[STATES], table.reward.sort_values(), table.state[::-1], table.action, 0.9))
    assert_same(SparseMDP(ROWS.to_numpy(), table.reward, table.state, table.action, 0.9, state_labels=STATES))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SparseMDP.from_arrays([FRAMES[0].rename(columns={"dry": "Dry"})], R[:, 0], 0.9), "P names 'Dry'"),
        (lambda: SparseMDP.from_arrays([FRAMES[0], FRAMES[1][:2]], R, 0.9), "leaves out state 'mud'"),
        (lambda: SparseMDP.from_arrays(FRAMES, REWARDS[:2], 0.9), "R "),
        (lambda: SparseMDP.from_arrays(FRAMES, [REWARDS["wait"], REWARDS["pump"]], 0.9), "one DataFrame"),
        (lambda: SparseMDP.from_arrays({0: np.eye(2), 1: np.eye(2)}, {0: [1, 2], 1: [3, 4]}, 0.9), "states or actions"),
        (lambda: SparseMDP.from_arrays(P, BY_PAIR.iloc[[*range(6), 0]], 0.9), "'wait' more than once"),
        (lambda: SparseMDP(FRAMES[0], R[:, 0], [2, 1, 0], [0] * 3, 0.9), "row 0 of P is labelled 'wet'"),
        (lambda: SparseMDP(P[0], R[:, 0], STATES, [0] * 3, 0.9), "which column"),
        (lambda: SparseMDP(P[0], pd.Series(R[:, 0])[::-1], range(3), [0] * 3, 0.9), "out of order"),
        (lambda: SparseMDP(P[0], pd.Series(R[:, 0], [4, 5, 6]), pd.Series(range(3)), [0] * 3, 0.9), "different ind"),
    ],
)
def test_labels_that_do_not_match_are_named(build, message):
    with pytest.raises(ModelError, match=message):
        build()


@pytest.mark.parametrize("labels", [STATES, [0, 1, 2], [1.5, 0.5, 1.0]], ids=["text", "coordinates", "levels"])
def test_chance_and_post_reward(labels):
    chance = pd.DataFrame(P[0], labels, labels).iloc[:, ::-1]
    if labels == [0, 1, 2]:
        chance = chance[::-1]
    truth = np.linalg.solve(np.eye(3) - 0.9 * P[0], R).T.ravel()
    table = pd.DataFrame(R.T, columns=labels).iloc[::-1, ::-1]
    for post_reward in table, table.stack(future_stack=True), lambda cell: R[cell[1], cell[0]]:
        model = PostDecisionMDP((2, 3), 1, lambda s, a: (s, 0.0), [None, chance], 0.9, post_reward=post_reward)
        assert fastrl.solve(model).values == pytest.approx(truth, rel=1e-5)
    model = PostDecisionMDP((2, 3), 1, lambda s, a: (s, 0.0), [None, chance], 0.9, post_reward=[None, table.loc[0]])
    assert fastrl.solve(model).values == pytest.approx(np.tile(truth[:3], 2), rel=1e-5)
