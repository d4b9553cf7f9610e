"""One small random MDP, stated as each kind of model, with its exact pairs beside it."""

from fractions import Fraction

import numpy as np
from scipy import sparse

import fastrl

KINDS = ["sparse", "outcomes", "post-decision", "function, stored", "function, recomputed"]
STATES, ACTIONS, EVENTS = 4, 2, 3
END = STATES - 1


def _step(state, action, event):
    """The model is in the events, so that one compiled function serves them all."""
    at = 3 * (ACTIONS * state + action)
    return int(event[at]), event[at + 1], event[at + 2]


def draw(seed, ending=False):
    """Successors and probabilities by state, action and event. Every pair may lead to the last state."""
    rng = np.random.default_rng(seed)
    successors = rng.integers(STATES, size=(STATES, ACTIONS, EVENTS))
    successors[..., -1] = END
    if ending:
        successors[END] = END
    return successors, rng.dirichlet(np.ones(EVENTS), (STATES, ACTIONS)), rng


def build(kind, successors, chances, rewards, discount, minimize=False):
    """The model, and its pairs in exact fractions. `rewards` are by event; a post-decision model adds them up."""
    states, actions = np.divmod(np.arange(STATES * ACTIONS), ACTIONS)
    P = sparse.csr_array(
        (chances.flatten(), successors.flatten(), EVENTS * np.arange(len(states) + 1)), shape=(len(states), STATES)
    )
    exact = np.vectorize(Fraction, otypes=[object])
    means = (exact(chances) * exact(rewards)).sum(axis=2) / exact(chances).sum(axis=2)
    if kind == "sparse":
        means = exact(means.astype(float))
        model = fastrl.SparseMDP(P, means.astype(float).ravel(), states, actions, discount, minimize=minimize)
    elif kind == "outcomes":
        columns = states.repeat(EVENTS), actions.repeat(EVENTS), successors.ravel(), chances.ravel(), rewards.ravel()
        model = fastrl.SparseMDP.from_outcomes(*columns, discount, minimize=minimize)
    elif kind == "post-decision":
        terms = chances * rewards
        means = exact(terms).sum(axis=2)

        def decide(state, action):
            return ACTIONS * state + action, [terms[state, action, 0], terms[state, action, 1]]

        after = terms[..., 2].ravel()
        model = fastrl.PostDecisionMDP(STATES, ACTIONS, decide, [P], discount, post_reward=after, minimize=minimize)
    else:
        events = np.stack([successors, chances, rewards], axis=-1).transpose(2, 0, 1, 3).reshape(EVENTS, -1)
        options = {"store": kind.endswith("stored"), "minimize": minimize}
        model = fastrl.FunctionMDP(STATES, ACTIONS, list(map(tuple, events)), _step, discount, **options)
    pairs = [
        {"s": s, "a": a, "r": means[s, a], "next": list(zip(successors[s, a], chances[s, a], strict=True))}
        for s, a in zip(states, actions, strict=True)
    ]
    return model, pairs
