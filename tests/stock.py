"""Small post-decision models of every form, each with the same model written out pair by pair."""

import itertools

import numpy as np
from scipy import sparse

import fastrl


def stochastic(rng, rows, columns):
    matrix = rng.random((rows, columns)) * (rng.random((rows, columns)) < 0.6)
    matrix[np.arange(rows), rng.integers(columns, size=rows)] += 0.1
    return matrix / matrix.sum(axis=1, keepdims=True)


def post_decision_pair(seed, discount=0.9):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 3, 5, 30], size=rng.integers(1, 4), p=[0.1, 0.3, 0.3, 0.2, 0.1]).tolist())
    shape = shape if np.prod(shape) <= 300 else shape[:1]
    forms, n_actions, minimize = rng.integers(3, size=len(shape)), int(rng.integers(1, 5)), bool(rng.integers(2))
    matrices = [
        stochastic(rng, n + rng.integers(3), n) if form else np.eye(n) for n, form in zip(shape, forms, strict=True)
    ]
    chance = [[None, matrix, sparse.coo_array(matrix)][form] for matrix, form in zip(matrices, forms, strict=True)]
    post_shape = tuple(len(matrix) for matrix in matrices)
    shifts = rng.integers(-2, 3, size=(len(shape), n_actions))
    entangled, bad = rng.random() < 0.4, np.inf if minimize else -np.inf
    table = rng.normal(size=(n_actions, *shape) if entangled else (n_actions, shape[0])).round(rng.integers(3))
    table[1:][rng.random(table[1:].shape) < 0.3] = bad
    vectors = [rng.normal(size=n) for n in post_shape]

    def decide(state, action):
        state = state if isinstance(state, tuple) else (state,)
        mixed = state[0] if entangled else 0
        post = tuple(np.clip(x + mixed + shifts[k][action], 0, post_shape[k] - 1) for k, x in enumerate(state))
        return post, [table[(action, *state[: table.ndim - 1])], 0.25 * action]

    bonus = sum(np.ix_(*vectors))
    given = vectors if rng.random() < 0.5 else bonus
    model = fastrl.PostDecisionMDP(shape, n_actions, decide, chance, discount, post_reward=given, minimize=minimize)
    P, R = [], []
    for state, action in itertools.product(np.ndindex(shape), range(n_actions)):
        post, terms = decide(state, action)
        row = np.ones(1)
        for matrix, at in zip(matrices, post, strict=True):
            row = np.kron(row, matrix[at])
        P.append(row)
        R.append(sum(terms) + bonus[post])
    states, actions = np.divmod(np.arange(len(R)), n_actions)
    return model, fastrl.SparseMDP(np.array(P), R, states, actions, discount, minimize=minimize)
