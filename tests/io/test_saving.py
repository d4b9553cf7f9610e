import dataclasses
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, problems
from tests.cases import DATA
from tests.saved_files import edit_saved
from tests.stock import post_decision_pair

MODELS = {
    "blackjack": problems.blackjack,
    "maze": lambda: problems.maze(["S#G", "..."]),
    "shared rows": lambda: problems.car_rental(3, 1).to_sparse(),
    "rental": lambda: problems.car_rental(3, 1),
    "inventory": problems.perishable_inventory,
    "costs": lambda: post_decision_pair(5)[0],
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("solver", [fastrl.solve, fastrl.solve_average, lambda model: fastrl.solve_finite(model, 3)])
def test_round_trip(tmp_path, name, solver):
    model = MODELS[name]()
    solution = solver(model)
    fastrl.save(solution, tmp_path / "saved.npz")
    again = fastrl.load(tmp_path / "saved.npz")
    assert type(again) is type(solution)
    assert again.to_frame().equals(solution.to_frame())
    for field in dataclasses.fields(solution)[1:]:
        if field.name != "periods":  # which say no more than the model here
            np.testing.assert_array_equal(getattr(again, field.name), getattr(solution, field.name))
    fastrl.save(again.model, tmp_path / "saved.npz")
    restored = fastrl.load(tmp_path / "saved.npz")
    np.testing.assert_allclose(solver(restored).values, solution.values, rtol=1e-6, atol=1e-12)
    assert list(restored.state_labels) == list(model.state_labels)
    assert vars(restored).keys() >= vars(model).keys()


def test_files_of_format_1_open():
    robot = fastrl.load(DATA / "format_1_solution.npz")
    rental = fastrl.load(DATA / "format_1_post_decision.npz")
    assert robot["low"].action == "recharge"
    assert robot["high"].value == pytest.approx(16.94915254)
    assert fastrl.solve(robot.model).values == pytest.approx(robot.values)
    assert fastrl.solve(rental).values == pytest.approx(fastrl.solve(problems.car_rental(3, 1)).values)


@pytest.mark.parametrize("name", ["shared rows", "rental"])
def test_damage_is_reported(tmp_path, name):
    path = tmp_path / "saved.npz"
    fastrl.save(MODELS[name](), path)
    content = path.read_bytes()
    edit_saved(path, digest=False)
    arrays = dict(np.load(path))
    for damaged in b"", content[:-40], content[:300] + b"x" + content[301:]:
        path.write_bytes(damaged)
        with pytest.raises(ModelError, match="damaged"):
            fastrl.load(path)
    for key, array in arrays.items():
        changes = [array[:-1]]
        if array.dtype.itemsize > 1 and array.dtype.kind in "iu":
            changes.append(array + 10**6)
        for changed in changes:
            np.savez(path, **arrays | {key: changed})
            with pytest.raises(ModelError, match="damaged"):
                fastrl.load(path)
    np.savez(path, fastrl=np.frombuffer(json.dumps({"version": 3}).encode(), np.uint8))
    with pytest.raises(ModelError, match="version 3, newer"):
        fastrl.load(path)


def test_a_label_that_would_not_come_back_is_refused(tmp_path):
    with pytest.raises(ModelError, match="cannot be saved"):
        fastrl.save(fastrl.SparseMDP([[1]], [0], [0], [0], 0.5, state_labels=[object()]), tmp_path / "a.npz")
    assert not list(tmp_path.iterdir())


def test_a_killed_solve_resumes(tmp_path):
    code = """
import os, fastrl
kill = lambda progress: progress.iteration == 30 and os.kill(os.getpid(), 9)
fastrl.value_iteration(fastrl.problems.car_rental(), checkpoint="progress.npz", checkpoint_every=0, callback=kill)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    fresh = fastrl.value_iteration(problems.car_rental())
    resumed = fastrl.value_iteration(problems.car_rental(), checkpoint=tmp_path / "progress.npz")
    assert resumed.iterations == fresh.iterations - 29
    assert (resumed.values == fresh.values).all()
    with pytest.raises(ModelError, match="not a checkpoint of this model"):
        fastrl.solve(problems.forest(), checkpoint=tmp_path / "progress.npz")
