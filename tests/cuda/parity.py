"""The GPU against the CPU. `test_cuda.py` runs this on a card, or in the simulator with smaller models."""

import os
import sys
from contextlib import nullcontext

import numpy as np
import pytest

import fastrl
from fastrl import bandits, problems
from fastrl.bench.suites.stating import as_function
from fastrl.core.threads import Team
from fastrl.cuda import open_operator
from tests import exact
from tests.back_ends import FEATURES, check_feature
from tests.cases import HARD, assert_proved, dense_optimum, dense_worth, from_pairs, hard_model, hard_names
from tests.cuda.launches import recording
from tests.stock import post_decision_pair

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
if SIMULATED:
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    def shared_array(self, shape, dtype):
        """The simulator's own lets threads race to allocate, and each may end up with a private array."""
        return self._allocations.setdefault(sys._getframe(1).f_lineno, np.empty(shape, dtype))

    FakeCUDAShared.array = shared_array
    sys.setswitchinterval(1e-5)  # it polls its threads, which starves a compilation inside one
SCALE = 1 if SIMULATED else 30
on_a_card = pytest.mark.skipif(SIMULATED, reason="too slow in the simulator")
MODELS = {
    "function": lambda: as_function(1 if SIMULATED else 2, 1 if SIMULATED else 2, "lifo"),
    "short rows": lambda: problems.garnet(11 * SCALE, 3, 3, discount=0.5),
    "long rows": lambda: problems.garnet(35 * SCALE, 1, 35 * SCALE, discount=0.5),
    "many actions": lambda: problems.garnet(3 * SCALE, 21 * SCALE, 2, discount=0.5),
    "ragged": lambda: from_pairs(*exact.random_pairs(3), 0.5),
    "shared rows": lambda: problems.car_rental(2 if SIMULATED else 20, 2, discount=0.5).to_sparse(),
    "three sites": lambda: problems.car_rental(1 if SIMULATED else 12, 1, (1, 2, 3), (2, 1, 1), discount=0.5),
} | {f"factors {seed}": lambda seed=seed: post_decision_pair(seed, 0.5)[0] for seed in range(1, 1 + 5 * min(SCALE, 6))}


@pytest.fixture(autouse=True, scope="module")
def record_launches():
    path = os.environ.get("FASTRL_TEST_LAUNCHES")
    with recording(path) if path else nullcontext():
        yield


@pytest.mark.parametrize("name", MODELS)
def test_backups_match(name):
    model = MODELS[name]()
    results = []
    start = np.random.default_rng(0).normal(size=model.n_states)
    for operator in model.operator(Team()), open_operator(model, Team()):
        space = operator.space
        policy = operator.first_policy()
        greedy = space.zeros()
        fixed = space.zeros()
        change = operator.greedy_backup(space.put(start), greedy, policy)
        followed = operator.policy_operator(policy)(greedy, fixed)
        vectors = space.fetch(greedy), space.fetch(fixed), operator.action_ids(space.fetch(policy))
        results.append(np.concatenate([change, followed[:2], [space.count_outside(fixed, -0.1, 0.2)], *vectors]))
    np.testing.assert_allclose(*results, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["ragged", "three sites"] if SIMULATED else MODELS)
def test_solves_are_proved(name):
    model = MODELS[name]()
    truth = dense_optimum(model)
    solution = fastrl.solve(model, device="cuda")
    assert_proved(solution, truth, slack=1e-12)
    staged = [fastrl.solve_finite(model, 3, device=device) for device in ("cpu", "cuda")]
    np.testing.assert_allclose(staged[0].values, staged[1].values, atol=1e-12)
    worth = dense_worth(model, solution.policy)
    assert_proved(fastrl.evaluate_policy(model, solution.policy, device="cuda"), worth, slack=1e-12)


@on_a_card
@pytest.mark.parametrize("name", hard_names("discounted"))
def test_hard_cases(name):
    assert_proved(fastrl.solve(hard_model(name), device="cuda"), HARD[name]["expect"]["values"])


@on_a_card
@pytest.mark.parametrize("name", FEATURES)
def test_each_feature_works_or_is_refused(name):
    check_feature(name, "cuda")


@on_a_card
def test_with_little_memory_a_slow_model_is_solved_by_plain_sweeps(monkeypatch):
    monkeypatch.setattr("fastrl.cuda.memory._MOST_BYTES", 10**12)
    monkeypatch.setattr("fastrl.planning.methods.evaluation.accelerated_sweeps", None)
    monkeypatch.setattr("fastrl.planning.methods.evaluation.bicgstab", None)
    model = problems.maze(["G" + "." * 30], slip=0.4, discount=0.999)
    assert_proved(fastrl.solve(model, device="cuda"), dense_optimum(model), slack=1e-12)


@on_a_card
def test_a_solve_on_a_stream_of_the_users():
    cupy = pytest.importorskip("cupy")
    if not hasattr(cupy.cuda, "Stream"):
        pytest.skip("this CuPy has no streams")
    model = MODELS["three sites"]()
    with cupy.cuda.Stream(non_blocking=True):
        assert_proved(fastrl.solve(model, device="cuda"), dense_optimum(model), slack=1e-12)


@pytest.mark.parametrize("method", ["gauss_seidel", "prioritized_sweeping"])
def test_a_method_that_the_card_lacks_is_refused(method):
    with pytest.raises(fastrl.ModelError, match="one state at a time"):
        fastrl.solve(problems.forest(), method=method, device="cuda")


def test_too_little_memory_is_refused(monkeypatch):
    monkeypatch.setattr("fastrl.cuda.memory.free_memory", lambda: 10**7)
    with pytest.raises(fastrl.ModelError, match="of GPU memory, but only 10 MB is free"):
        fastrl.solve(problems.car_rental(20, 1, [1] * 5, [1] * 5), device="cuda")


@pytest.mark.parametrize(
    ("arms", "agent"),
    [
        (bandits.Gaussian(4), bandits.EpsilonGreedy(bandits.Decay(power=0.5))),
        (bandits.Bernoulli(4), bandits.UCB()),
        (bandits.Beta(3), bandits.Thompson()),
        pytest.param(bandits.Drifting(bandits.Gaussian(3)), bandits.Thompson(), marks=on_a_card),
        pytest.param(bandits.Bernoulli(4), bandits.Greedy(bandits.Linear(0.9, 0.1, 50), initial=1), marks=on_a_card),
        pytest.param(bandits.Switching(bandits.Bernoulli(3), every=50), bandits.UCB(1, 0.1), marks=on_a_card),
    ],
)
def test_testbeds_play_the_same_runs(arms, agent):
    size = {"runs": 11, "steps": 9, "every": 2} if SIMULATED else {"runs": 1001, "steps": 601, "every": 2}
    cpu, gpu = (bandits.simulate(arms, agent, device=device, **size) for device in ("cpu", "cuda"))
    assert (cpu.pulls == gpu.pulls).all()
    np.testing.assert_allclose(gpu.final_regret, cpu.final_regret, atol=1e-9)
    np.testing.assert_allclose(gpu.to_frame(), cpu.to_frame(), atol=1e-9)


@on_a_card
@pytest.mark.parametrize("options", [{"delay": 7}, {"batch": 20}, {"delay": 3, "batch": 5, "trace_run": 2}])
@pytest.mark.parametrize("agent", [bandits.UCB(), bandits.EpsilonGreedy(), bandits.Thompson()])
def test_late_rewards_are_heard_alike(agent, options):
    arms = bandits.Bernoulli(4)
    cpu, gpu = (bandits.simulate(arms, agent, 300, 200, device=device, **options) for device in ("cpu", "cuda"))
    assert (cpu.pulls == gpu.pulls).all()


def test_an_agent_that_the_card_lacks_is_refused():
    with pytest.raises(fastrl.ModelError, match=r"plays only .* not Softmax"):
        bandits.simulate(bandits.Gaussian(), bandits.Softmax(), device="cuda")
    with pytest.raises(fastrl.ModelError, match="neither quantiles nor contexts"):
        bandits.simulate(bandits.Contextual(3), bandits.UCB(), device="cuda")
