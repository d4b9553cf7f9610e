import numpy as np
import pytest

import fastrl
from fastrl import ModelError, problems
from tests.cases import HARD, hard_model
from tests.saved_files import edit_saved


def saved(tmp_path, item):
    path = tmp_path / "saved.npz"
    fastrl.save(item, path)
    return path


def nudge(name):
    def change(header, arrays):
        arrays[name].flat[0] = np.nextafter(arrays[name].flat[0], 0.5)

    return change


@pytest.mark.parametrize(
    "change",
    [
        nudge("solution.values"),
        nudge("rewards"),
        nudge("rows.weights"),
        lambda header, arrays: header["action_labels"]["names"].reverse(),
        lambda header, arrays: header["solution"].update(iterations=1000),
        lambda header, arrays: arrays.pop("solution.trace"),
    ],
)
def test_the_digest_shows_the_least_edit(tmp_path, change):
    path = saved(tmp_path, fastrl.solve(problems.forest()))
    edit_saved(path)
    np.savez_compressed(path, **dict(np.load(path)))
    assert fastrl.load(path)[0].action == "wait"
    edit_saved(path, change)
    with pytest.raises(ModelError, match="changed after it was saved"):
        fastrl.load(path)


def put(name, value):
    return lambda header, arrays: np.put(arrays[f"solution.{name}"], 0, value)


def shift(amount):
    def change(header, arrays):
        for name in "values", "lower", "upper":
            arrays[f"solution.{name}"].flat[0] += amount

    return change


def recast(name, how):
    return lambda header, arrays: arrays.update({f"solution.{name}": how(arrays[f"solution.{name}"])})


@pytest.mark.parametrize("solver", [fastrl.solve, lambda model: fastrl.solve_finite(model, 9)], ids=["solve", "finite"])
@pytest.mark.parametrize(
    "build", [problems.recycling_robot, lambda: problems.car_rental(3, 1)], ids=["sparse", "post-decision"]
)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (put("policy", 99), "out of range"),
        (put("policy", -1), "out of range"),
        (put("policy", 2), "not available"),
        (put("values", 1e6), "between its bounds"),
        (put("values", np.nan), "between its bounds"),
        (put("upper", 1e6), "further apart"),
        (shift(1.0), "better than"),
        (shift(-1.0), "in this model"),
        (recast("policy", lambda policy: policy + 0.5), "action ids"),
        (recast("values", lambda values: values[None]), "shape"),
        (recast("lower", lambda lower: lower.astype(str)), "real numbers"),
        (lambda header, arrays: header["solution"].update(error_bound=0.0, method=3), "method"),
        (lambda header, arrays: header.update(discount=0.8), "better than"),
        (lambda header, arrays: header.update(discount=0.95), "worse than"),
        (lambda header, arrays: header.pop("solution"), "do not agree"),
    ],
)
def test_an_edit_is_found_with_no_digest_too(tmp_path, solver, build, change, cause):
    path = saved(tmp_path, solver(build()))
    edit_saved(path, change, digest=False)
    with pytest.raises(ModelError, match=cause):
        fastrl.load(path)


@pytest.mark.parametrize(
    ("solver", "change"),
    [
        (fastrl.solve, put("policy", 1)),
        (fastrl.solve, lambda header, arrays: header.update(minimize=True)),
        (fastrl.solve, lambda header, arrays: np.put(arrays["rewards"], 1, 50.0)),
        (fastrl.solve_average, shift(1.0)),
        (lambda model: fastrl.evaluate_policy(model, [0, 0, 0]), shift(1.0)),
    ],
)
def test_a_solution_must_agree_with_its_model(tmp_path, solver, change):
    path = saved(tmp_path, solver(problems.forest()))
    edit_saved(path, change, digest=False)
    with pytest.raises(ModelError, match=r"state \d.*model"):
        fastrl.load(path)


@pytest.mark.parametrize("name", [name for name, case in HARD.items() if "error" not in case["expect"]])
@pytest.mark.parametrize("limit", [1, 50])
def test_whatever_a_solver_returns_opens(tmp_path, name, limit):
    """Unfinished answers, infinite values and mixed policies included."""
    model = hard_model(name)
    _, _, states, actions = model.to_arrays()
    mixed = np.zeros((model.n_states, model.n_actions))
    mixed[states, actions] = 1 / np.bincount(states)[states]
    solver = fastrl.solve_average if HARD[name]["criterion"] == "average" else fastrl.solve
    for call in (
        lambda: solver(model, max_iterations=limit),
        lambda: fastrl.evaluate_policy(model, mixed, max_iterations=limit),
        lambda: fastrl.solve_finite(model, limit - 1),
        lambda: fastrl.solve_finite(model, limit, keep="first"),
        lambda: fastrl.solve_finite(model, limit).stage(0),
    ):
        try:
            solution = call()
        except fastrl.ConvergenceError as error:
            solution = error.solution
        except ModelError:  # its total reward is undefined
            continue
        np.testing.assert_array_equal(fastrl.load(saved(tmp_path, solution)).upper, solution.upper)
