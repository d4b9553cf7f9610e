"""What `test_mpi.py` runs on each rank: python -m tests.mpi.ranks SCENARIO"""

import contextlib
import math
import os
import signal
import sys
import time
from unittest import mock

import numpy as np
import pytest

import fastrl
from fastrl import mpi, problems
from fastrl.core.devices import count_ranks
from fastrl.core.threads import Team, cores
from fastrl.mpi import failures
from fastrl.mpi.machine import fair_threads
from fastrl.mpi.world import MPI, RANK, RANKS
from tests.back_ends import FEATURES, check_feature
from tests.cases import HARD, assert_proved, hard_model
from tests.stock import post_decision_pair


def agree():
    models = [
        problems.car_rental(),
        problems.car_rental(220, 20, (30, 40), (30, 20)),
        problems.car_rental(8, 2, (1, 2, 3), (2, 2, 2)).to_sparse(),
        problems.perishable_inventory(2, 2),
        problems.garnet(500),
        problems.maze(["G" + "." * 20], slip=0.3, discount=0.9),
    ]
    random_models = [post_decision_pair(seed)[0] for seed in range(30)]
    models += [model for model in random_models if model.shape[0] >= RANKS]
    for model in models:
        assert_agrees_with_one_process(model)


def features():
    for name in FEATURES:
        check_feature(name, "mpi")


def stiff():
    """These take some 160,000 collectives, each of which is slow where ranks outnumber cores."""
    assert_agrees_with_one_process(problems.maze(["G" + "." * 60], slip=0.3, discount=0.9999))
    whole = fastrl.solve(hard_model("disc_scales"), device="mpi").gather()
    if RANK == 0:
        assert_proved(whole, HARD["disc_scales"]["expect"]["values"])


def assert_agrees_with_one_process(model):
    alone = fastrl.solve(model, tol=1e-10)
    share = fastrl.solve(model, device="mpi")
    assert len(share.values) == len(share.states) < model.n_states
    accurate = fastrl.solve(model, device="mpi", initial=share, tol=1e-10)
    assert fastrl.solve(model, device="mpi", initial=accurate).iterations == 1
    last = share[model.state_labels[-1]]
    whole = share.gather()
    if RANK == 0:
        assert_proved(whole, alone.values, slack=1e-10)
        assert_proved(fastrl.evaluate_policy(model, whole.policy, tol=1e-10), alone.values, slack=1e-6)
        assert last.value == whole.values[-1]


def sharded():
    """A ring, of which each rank builds its own arc and needs one value from the next."""
    from scipy import sparse

    own = np.array(mpi.my_states(1000))
    P = sparse.csr_array((np.ones(len(own)), (own - own[0], (own + 1) % 1000)), shape=(len(own), 1000))
    model = mpi.ShardedMDP(P, own == 0, own, 0 * own, 0.99)
    assert model.shard.ghosts.tolist() == [(own[-1] + 1) % 1000]
    share = fastrl.solve(model, device="mpi")
    whole = share.gather()
    if RANK == 0:
        assert_proved(whole, 0.99 ** (-np.arange(1000) % 1000) / (1 - 0.99**1000), slack=1e-14)
    with pytest.raises(fastrl.ModelError, match="rank 1: state 600, action 0: the reward is NaN"):
        mpi.ShardedMDP(P, np.where(own == 600, np.nan, 0), own, 0 * own, 0.99)

    with pytest.raises(fastrl.ModelError, match="split among MPI ranks"):
        fastrl.solve(model)
    for needs_all_states in share.to_frame, share.q_values, share.optimal_actions:
        with pytest.raises(fastrl.ModelError, match="one rank's share"):
            needs_all_states()
    for split in model, share, fastrl.solve(problems.garnet(30), device="mpi"):
        with pytest.raises(fastrl.ModelError, match="split among MPI ranks"):
            fastrl.save(split, "never_written.npz")
    assert count_ranks() == RANKS


def alone():
    """One rank has no other to end, so its errors are Python's business."""
    assert sys.excepthook is sys.__excepthook__


def one_fails_before_solving():
    if RANK == 1:
        raise OSError("one rank cannot read its data")
    fastrl.solve(problems.car_rental(), device="mpi")


def _in_a_solve(stop):
    def callback(progress):
        if RANK == 1 and progress.iteration == 2:
            stop()

    fastrl.solve(problems.car_rental(), device="mpi", callback=callback)


def one_fails():
    def fail():
        raise OSError("the disk of one rank is full")

    _in_a_solve(fail)


def one_exits_in_a_solve():
    _in_a_solve(lambda: sys.exit(7))


def one_is_interrupted_and_catches_it():
    with contextlib.suppress(KeyboardInterrupt):
        _in_a_solve(lambda: signal.raise_signal(signal.SIGINT))


def one_exits_before_gathering():
    share = fastrl.solve(problems.car_rental(), device="mpi")
    if RANK == 1:
        sys.exit()
    share.gather()


def one_exits_while_the_other_waits_in_its_own_call():
    if RANK == 1:
        sys.exit("no settings")
    MPI.COMM_WORLD.Barrier()


def one_fails_as_the_other_exits():
    if RANK == 0:
        global kept_open
        kept_open = open(sys.argv[2], "w")  # noqa: SIM115
        kept_open.write("not flushed")
        raise KeyError("at the very end")


def disagree():
    forest = problems.forest(50)
    for model in (
        problems.garnet(50, seed=RANK),
        problems.car_rental(price=10 + RANK),
        problems.forest(50 + RANK),
        mpi.scatter(lambda: forest).with_discount([0.5, 0.6][RANK]),
    ):
        with pytest.raises(fastrl.ModelError, match="the model is not the same on every rank"):
            fastrl.solve(model, device="mpi")
    with pytest.raises(fastrl.ModelError, match="the policy is not the same"):
        fastrl.evaluate_policy(forest, [RANK] * 50, device="mpi")
    with pytest.raises(fastrl.ModelError, match=r"tol=0\.001"):
        fastrl.solve(forest, tol=[1e-3, 1e-6][RANK], device="mpi")
    share = fastrl.solve(forest, device="mpi", callback=[lambda progress: None, None][RANK])
    with pytest.raises(fastrl.ModelError, match=r"rank 0 called share\[3\] while rank 1 called gather"):
        share.gather() if RANK else share[3]
    with pytest.raises(ZeroDivisionError):
        mpi.scatter(lambda: 1 / 0)
    with pytest.raises(fastrl.ModelError, match="one rank's share"):
        fastrl.plot.solution(share)


def one_finalises_before_solving():
    if RANK == 1:
        MPI.Finalize()
    else:
        fastrl.solve(problems.car_rental(), device="mpi")


def others_leave_once_they_are_done():
    """Also after an error that all of them caught."""
    try:
        fastrl.value_iteration(problems.car_rental(), device="mpi", max_iterations=2)
    except fastrl.ConvergenceError as error:
        whole = error.solution.gather()
    with contextlib.suppress(SystemExit):
        sys.exit(2)
    if whole is None:
        sys.exit()
    time.sleep(2 * failures._GRACE)
    print("finished")


def scattered():
    def on_rank_0(build):
        def checked():
            assert RANK == 0
            return build()

        return mpi.scatter(checked)

    rates = [[0, 0.1, 0], [0, 0, 0.3], [0.4, 0, 0]]
    for build in (
        lambda: problems.garnet(500),
        lambda: problems.maze(["G" + "." * 20, ".#" * 10 + "."], slip=0.3, discount=0.9),
        lambda: problems.car_rental(8, 2).to_sparse(),
        lambda: fastrl.SparseMDP.from_rates(rates, [10, 4, -5], [0, 1, 2], ["go"] * 3, 0.05, minimize=True),
    ):
        model = on_rank_0(build)
        assert (model.whole is None) == (RANK > 0)
        share = fastrl.solve(model, device="mpi")
        alone = fastrl.solve(build(), tol=1e-10)
        last = model.state_labels[-1]
        assert share[last].action == alone[last].action
        whole = share.gather()
        if RANK == 0:
            assert_proved(whole, alone.values, slack=1e-10)
            np.testing.assert_allclose(whole.q_values(), alone.q_values(), rtol=1e-5)
    with pytest.raises(FileNotFoundError):
        on_rank_0(lambda: fastrl.load("no such table.csv", 0.9))
    assert isinstance(mpi.scatter(problems.car_rental), fastrl.PostDecisionMDP)


def one_machine():
    """Each rank's share of the states would fit in the memory by itself."""
    with mock.patch("fastrl.core.memory.room_in_groups", lambda: [4 * 10**8]):
        model = problems.car_rental(24, 1, [1] * 5, [1] * 5)
        with pytest.raises(fastrl.ModelError, match="to each of the 2 ranks on this machine"):
            fastrl.solve(model, device="mpi", max_iterations=1)

    assert Team().threads == max(1, int(min(len(os.sched_getaffinity(0)), cores.quota)) // 2)
    halves = [set(range(8)), set(range(8, 16))]
    assert fair_threads(halves[0], halves, math.inf) == 8
    assert fair_threads(halves[0], halves * 4, math.inf) == 2
    assert fair_threads(halves[0], halves, 6.0) == 3


def killed():
    def callback(progress):
        if progress.iteration == 30:
            os.kill(os.getpid(), 9)

    fastrl.value_iteration(
        problems.car_rental(), device="mpi", checkpoint=sys.argv[2], checkpoint_every=0, callback=callback
    )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
