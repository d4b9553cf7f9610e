"""Limits, callbacks, checkpoints and threads reach every part of a solve."""

from fractions import Fraction

import numpy as np
import pytest

import fastrl
from fastrl import problems
from fastrl.bench import instances
from fastrl.bench.checks import build
from fastrl.core.threads import Team
from tests.cases import assert_encloses

SIZE = 30


def ring_with_exits(rewards):
    """Each state may move on round a lazy ring for its reward, or end for nothing.

    Two more states may swap for free, or take a prize. Such a loop calls for graph analysis.
    """
    states = np.arange(SIZE)
    staying = states, 0 * states, states, np.full(SIZE, 0.5), rewards
    moving = states, 0 * states, (states + 1) % SIZE, np.full(SIZE, 0.5), rewards
    ending = states, 0 * states + 1, np.full(SIZE, SIZE), np.ones(SIZE), np.zeros(SIZE)
    one, other = SIZE + 1, SIZE + 2
    loop = [one, other, one], [0, 0, 1], [other, one, SIZE], [1.0, 1.0, 1.0], [0.0, 0.0, 1.0]
    columns = map(np.concatenate, zip(staying, moving, ending, loop, strict=True))
    return fastrl.SparseMDP.from_outcomes(*columns, 1.0, terminal=[SIZE])


def corridor_to_two_rooms(prizes):
    """Each state may go on, or pay to skip to the last. That one chooses among rooms that pay for ever."""
    transitions = []
    for state in range(SIZE - 1):
        transitions.append((state, 0, SIZE - 1, 1.0, -100.0))
        transitions.append((state, 1, state + 1, 1.0, -1.0))
    for room, prize in enumerate(prizes):
        transitions.append((SIZE - 1, room, SIZE + room, 1.0, 0.0))
        transitions.append((SIZE + room, 0, SIZE + room, 1.0, prize))
    return fastrl.SparseMDP.from_outcomes(*map(np.array, zip(*transitions, strict=True)), 1.0)


# Each has a nested part: the sign of a cycle's gain, the choice among components, or the bias of transient states.
NESTED = {
    "losing cycle": (fastrl.solve, lambda: ring_with_exits(np.sin(np.arange(SIZE) / 5) - 0.05)),
    "multichain": (fastrl.solve_average, lambda: corridor_to_two_rooms([1.0, 2.0])),
    "transient bias": (fastrl.solve_average, lambda: corridor_to_two_rooms([1.0])),
}


@pytest.mark.parametrize("name", NESTED)
def test_the_callback_hears_every_iteration_in_the_models_terms(name):
    solver, make = NESTED[name]
    model = make()
    heard = []

    def listen(progress):
        assert progress.values().shape == (model.n_states,)
        assert model.offers(np.arange(model.n_states), progress.policy()).all()
        heard.append((progress.iteration, progress.error_bound))

    solution = solver(model, callback=listen)
    assert heard == list(enumerate(solution.trace, 1))
    assert len(heard) == solution.iterations > 2


@pytest.mark.parametrize("name", NESTED)
def test_a_limit_holds_in_whichever_part_it_falls(name):
    solver, make = NESTED[name]
    model = make()
    whole = solver(model)
    failures = 0
    for limit in range(1, whole.iterations + 1):
        try:
            solution = solver(model, max_iterations=limit)
        except fastrl.ConvergenceError as error:
            assert f"max_iterations={limit}" in str(error)
            solution = error.solution
            failures += 1
        assert solution.iterations <= limit
        assert_encloses(solution, whole.values, slack=1e-6)
    assert 0 < failures < whole.iterations
    with pytest.raises(fastrl.ConvergenceError, match="time_limit=0"):
        solver(model, time_limit=0)


def test_callbacks_and_checkpoints_see_the_bias_and_not_a_correction_to_it(tmp_path):
    model = build(instances.queue(20_000))
    seen = []
    path = tmp_path / "checkpoint.npz"
    options = {"tol": 1e-9, "checkpoint": path, "checkpoint_every": 0}
    solution = fastrl.solve_average(model, callback=lambda progress: seen.append(progress.values()), **options)
    assert solution.error_bound < np.spacing(np.ptp(solution.bias))  # so the bias was set aside on the way
    for values in seen[-1], np.load(path)["values"]:
        assert np.ptp(values) == pytest.approx(np.ptp(solution.bias), rel=1e-3)


@pytest.mark.parametrize("keep", ["all", "first"])
@pytest.mark.parametrize("minimize", [False, True])
def test_a_limit_on_backward_induction_carries_the_last_stages(keep, minimize):
    model = fastrl.SparseMDP(*problems.garnet(20, 3, 4).to_arrays(), 0.95, minimize=minimize)
    terminal = np.arange(20.0)
    with pytest.raises(fastrl.ConvergenceError, match="6 stages left") as caught:
        fastrl.solve_finite(model, 10, terminal, keep=keep, max_iterations=4)
    carried = caught.value.solution
    short = fastrl.solve_finite(model, 4, terminal, keep=keep)
    assert carried.horizon == 4
    for name in "values", "lower", "upper", "policy":
        np.testing.assert_array_equal(getattr(carried, name), getattr(short, name))
    rest = fastrl.solve_finite(model, 6, terminal=carried)
    np.testing.assert_array_equal(rest.values[0], fastrl.solve_finite(model, 10, terminal).values[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda model, **options: fastrl.gauss_seidel(model, **options),
        lambda model, **options: fastrl.solve_average(model, policy=lambda state: 0, **options),
        lambda model, **options: fastrl.solve_finite(model, 3, **options),
        lambda model, **options: fastrl.evaluate_policy(model, lambda state: 0, method="direct", **options),
        lambda model, **options: fastrl.solve(model.with_discount(1), **options),
    ],
)
def test_every_team_of_a_solve_has_the_threads_that_were_asked_for(call, monkeypatch):
    model = problems.car_rental(4, 1)
    sizes = []
    run = Team.map
    monkeypatch.setattr(Team, "map", lambda team, *arguments: sizes.append(team.threads) or run(team, *arguments))
    call(model, threads=7)
    assert set(sizes) == {7}
    assert Team().threads != 7


@pytest.mark.parametrize("minimize", [False, True])
def test_a_resumed_plan_answers_for_the_rounding_of_its_later_stages(minimize):
    model = fastrl.SparseMDP([[1.0]], [0.1], [0], [0], 1, minimize=minimize)
    with pytest.raises(fastrl.ConvergenceError) as caught:
        fastrl.solve_finite(model, 5000, keep="first", max_iterations=4999)
    rest = fastrl.solve_finite(model, 1, terminal=caught.value.solution)
    assert Fraction(rest.lower[0, 0]) <= 5000 * Fraction(0.1) <= Fraction(rest.upper[0, 0])
