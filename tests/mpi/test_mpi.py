"""Real ranks and a real Dask cluster, on loopback."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import bandits, learning, problems
from tests.cases import ROOT, TEXTBOOK

MPIEXEC = Path(sys.executable).with_name("mpiexec")
LOOPBACK = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-iface", "lo"]


def launch(ranks, *arguments, flag="-m"):
    if not MPIEXEC.exists():
        pytest.skip("the mpich wheel is not installed")
    command = [MPIEXEC, *LOOPBACK, "-n", str(ranks), sys.executable, flag, *arguments]
    return subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=400)


@pytest.mark.parametrize(
    ("ranks", "scenario"),
    [
        (2, "agree"),
        (3, "agree"),
        (2, "features"),
        (2, "disagree"),
        (2, "stiff"),
        (3, "sharded"),
        (3, "scattered"),
        (2, "one_machine"),
        (1, "alone"),
    ],
)
def test_ranks_agree_with_one_process(ranks, scenario):
    done = launch(ranks, "tests.mpi.ranks", scenario)
    assert done.returncode == 0, done.stderr


def test_the_command_writes_once_and_resumes_a_killed_job(tmp_path):
    assert launch(2, "tests.mpi.ranks", "killed", tmp_path / "progress.npz").returncode != 0
    files = ["--checkpoint", tmp_path / "progress.npz", "--out", tmp_path / "out.csv"]
    options = ["--method", "value-iteration", "--json", *files]
    summary = json.loads(launch(3, "fastrl", "solve", "car-rental", "--mpi", *options).stdout)
    assert summary["iterations"] < 30
    assert summary["last"]["value"] == pytest.approx(636.9896)
    assert pd.read_csv(tmp_path / "out.csv")["action"].tolist() == np.ravel(TEXTBOOK["fig_4_2"]["policy"]).tolist()


def test_an_error_ends_every_rank_with_one_message():
    done = launch(3, "tests.mpi.ranks", "one_fails")
    assert done.returncode != 0
    assert done.stderr.count("OSError: the disk of one rank is full") == 1
    done = launch(2, "tests.mpi.ranks", "one_fails_before_solving")
    assert done.returncode != 0
    assert done.stderr.count("OSError: one rank cannot read its data") == 1
    done = launch(2, "fastrl", "solve", "car-rental", "--mpi", "--capacity", "-1")
    assert done.returncode == 2
    assert done.stderr.splitlines() == ["fastrl: capacity must be a whole number of at least 1, not -1"]


@pytest.mark.parametrize(
    ("scenario", "status", "message"),
    [
        ("one_exits_in_a_solve", 7, "rank 1 stopped without the others"),
        ("one_is_interrupted_and_catches_it", 130, "rank 1 stopped without the others"),
        ("one_exits_before_gathering", 1, "rank 1 has exited"),
        ("one_exits_while_the_other_waits_in_its_own_call", 1, "no settings"),
        ("one_finalises_before_solving", 1, "rank 1 has exited"),
    ],
)
def test_an_exit_or_ctrl_c_on_one_rank_ends_them_all(scenario, status, message):
    done = launch(2, "tests.mpi.ranks", scenario)
    assert (done.returncode, done.stderr.count(message)) == (status, 1), done.stderr


def test_an_error_kills_nothing_if_the_others_are_exiting(tmp_path):
    done = launch(2, "tests.mpi.ranks", "one_fails_as_the_other_exits", tmp_path / "log")
    assert (done.returncode, done.stderr.count("KeyError: ")) == (1, 1)
    assert (tmp_path / "log").read_text() == "not flushed"


def test_ranks_that_are_no_longer_needed_may_exit():
    done = launch(2, "tests.mpi.ranks", "others_leave_once_they_are_done")
    assert (done.returncode, done.stdout) == (0, "finished\n"), done.stderr


def test_the_manuals_program():
    (program,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/scaling.md").read_text(), re.DOTALL)
    done = launch(2, program, flag="-c")
    assert done.stdout.splitlines().count(str(fastrl.solve(problems.garnet(10_000))[0].action)) == 1, done.stderr


def test_the_command_scatters_a_table(tmp_path):
    table = tmp_path / "shop.csv"
    table.write_text("state,action,next_state,probability,reward\nopen,sell,shut,1,5\nshut,rest,open,1,1\n")
    done = launch(2, "fastrl", "solve", table, "--discount", "0.5", "--mpi", "--save", tmp_path / "saved.npz")
    assert "open  sell" in done.stdout, done.stderr
    assert fastrl.load(tmp_path / "saved.npz")["open"].value == pytest.approx(5.5 / 0.75)


def test_dask_gives_the_same_bits():
    distributed = pytest.importorskip("distributed")

    def experiments(executor):
        played = bandits.simulate(bandits.Gaussian(), bandits.UCB(), 300, 50, executor=executor)
        fit = learning.q_learning(problems.cliff_walking(), episodes=20, runs=30, executor=executor)
        return played.to_frame(), played.pulls, fit.returns, fit.q

    local = experiments(None)
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, distributed.Client(cluster) as client:
        for remote, expected in zip(experiments(client.get_executor()), local, strict=True):
            np.testing.assert_array_equal(remote, expected)
