"""Finding the states of a model in which episodes end."""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Bools
from fastrl.core.threads import Team
from fastrl.models.model import Model

_ROUNDING = 1e-15  # of an expectation of numbers below 1


def ending_states(model: Model) -> Bools:
    """The states in which every action stays put and pays nothing.

    Each state is given a random mark. An action stays put if the expected mark after it is the mark
    before. So the test needs only backups, and holds nothing larger than a vector by state.
    """
    model = model.undiscounted()
    operator = model.recomputing(Team())
    states = np.arange(model.n_states)
    zeros = np.zeros(model.n_states)
    marks = np.random.default_rng(0).random(model.n_states)
    backup = np.empty(model.n_states)

    # Two greedy backups rule out nearly every state, and often all.
    greedy = operator.first_policy()
    operator.greedy_backup(zeros, backup, greedy)
    ending: Bools = backup == 0
    operator.greedy_backup(marks, backup, greedy)
    ending &= np.abs(backup - marks) < _ROUNDING

    # Try each action in the states that are left. Where it is not offered, the greedy one stands in.
    fallback = operator.action_ids(greedy)
    for action in range(model.n_actions):
        if not ending.any():
            break
        offered = model.offers(states, np.full(model.n_states, action))
        if not (offered & ending).any():
            continue
        policy = operator.encode(np.where(offered, action, fallback))
        policy_backup = operator.policy_operator(policy)
        policy_backup(zeros, backup)
        ending &= backup == 0
        policy_backup(marks, backup)
        ending &= np.abs(backup - marks) < _ROUNDING
    return ending
