"""What `test_mpi.py` runs on each rank: python -m tests.mpi.ranks SCENARIO"""

import os
import sys

import numpy as np
import pytest

import fastrl
from fastrl import mpi, problems
from fastrl.mpi.world import RANK, RANKS
from tests.cases import HARD, assert_proved, hard_model
from tests.stock import post_decision_pair


def agree():
    models = [
        problems.car_rental(),
        problems.car_rental(220, 20, (30, 40), (30, 20)),
        problems.car_rental(8, 2, (1, 2, 3), (2, 2, 2)).to_sparse(),
        problems.perishable_inventory(2, 2),
        problems.garnet(500),
        problems.maze(["G" + "." * 60], slip=0.3, discount=0.9999),
    ]
    models += [model for seed in range(30) if (model := post_decision_pair(seed)[0]).shape[0] >= RANKS]
    for model in models:
        alone = fastrl.solve(model, tol=1e-10)
        share = fastrl.solve(model, device="mpi")
        assert len(share.values) == len(share.states) < model.n_states
        accurate = fastrl.solve(model, device="mpi", initial=share, tol=1e-10)
        assert fastrl.solve(model, device="mpi", initial=accurate).iterations == 1
        last, whole = share[model.state_labels[-1]], share.gather()
        if RANK == 0:
            assert_proved(whole, alone.values, slack=1e-10)
            assert_proved(fastrl.evaluate_policy(model, whole.policy, tol=1e-10), alone.values, slack=1e-6)
            assert last.value == whole.values[-1]
    if whole := fastrl.solve(hard_model("disc_scales"), device="mpi").gather():
        assert_proved(whole, HARD["disc_scales"]["expect"]["values"])


def sharded():
    """A ring, of which each rank builds its own arc and needs one value from the next."""
    from scipy import sparse

    own = np.array(mpi.my_states(1000))
    P = sparse.csr_array((np.ones(len(own)), (own - own[0], (own + 1) % 1000)), shape=(len(own), 1000))
    model = mpi.ShardedMDP(P, own == 0, own, 0 * own, 0.99)
    assert model.ghosts.tolist() == [(own[-1] + 1) % 1000]
    if whole := fastrl.solve(model, device="mpi").gather():
        assert_proved(whole, 0.99 ** (-np.arange(1000) % 1000) / (1 - 0.99**1000), slack=1e-14)
    with pytest.raises(fastrl.ModelError, match="rank 1: state 600, action 0: the reward is NaN"):
        mpi.ShardedMDP(P, np.where(own == 600, np.nan, 0), own, 0 * own, 0.99)


def one_fails():
    def callback(progress):
        if RANK == 1 and progress.iteration == 2:
            raise OSError("the disk of one rank is full")

    fastrl.solve(problems.car_rental(), device="mpi", callback=callback)


def killed():
    def callback(progress):
        if progress.iteration == 30:
            os.kill(os.getpid(), 9)

    fastrl.value_iteration(
        problems.car_rental(), device="mpi", checkpoint=sys.argv[2], checkpoint_every=0, callback=callback
    )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
