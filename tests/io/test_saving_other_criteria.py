import dataclasses

import numpy as np
import pytest

import fastrl
from fastrl import SparseMDP, plot, problems
from tests.cases import DATA

FOREST = problems.forest(discount=0.9)
SWAP = [[0, 1], [1, 0]], [1, 2], [0, 1], [0, 0]
RESULTS = {
    "logit": lambda: fastrl.solve_logit(FOREST, 2),
    "logit stage": lambda: fastrl.solve_logit(FOREST, horizon=3).stage(1),
    "finite logit": lambda: fastrl.solve_logit(FOREST, horizon=3),
    "robust": lambda: fastrl.solve_robust(FOREST, [[0.1, 0], [0.2, 0], [0.3, 0]]),
    "constrained": lambda: fastrl.solve_constrained(FOREST, [[[1, 0]] * 3], [8], start=0),
    "periods": lambda: fastrl.solve_finite([FOREST, FOREST.with_rewards(1)], discount=1.5),
    "forbidden ending": lambda: fastrl.solve_finite(FOREST, 3, [0, 0, -np.inf]),
    "discount by pair": lambda: fastrl.solve(SparseMDP(*SWAP, [0.5, 1])),
    "durations": lambda: fastrl.solve_average(SparseMDP(*SWAP, 1, durations=[0.1, 0.3])),
    "rates": lambda: fastrl.solve_average(SparseMDP.from_rates(*SWAP, 0.1)),
}


@pytest.mark.parametrize("name", RESULTS)
def test_each_result_is_saved_tabulated_and_drawn(name, tmp_path):
    result = RESULTS[name]()
    fastrl.save(result, tmp_path / "saved.npz")
    again = fastrl.load(tmp_path / "saved.npz")
    assert type(again) is type(result) and again.to_frame().equals(result.to_frame())
    for field in dataclasses.fields(result):
        if field.name not in ("model", "periods"):
            np.testing.assert_array_equal(getattr(again, field.name), getattr(result, field.name))
    if hasattr(result, "q_values") and name not in ("periods", "logit stage"):
        np.testing.assert_allclose(again.q_values(), result.q_values())
    assert len(plot.solution(again.stage(0) if hasattr(again, "horizon") else again).axes) == 2


def test_files_of_format_2_open():
    logit = fastrl.load(DATA / "format_2_logit.npz")
    assert logit.model.pair_discounts.tolist() == [0.5, 0.9] and logit.model.durations.tolist() == [3, 1]
    assert logit.values == pytest.approx([2 / 0.55, 2.9 / 0.55])
    budget = fastrl.load(DATA / "format_2_budget.npz")
    assert fastrl.solve(budget).values == pytest.approx(fastrl.solve(problems.household(5, income_states=2)).values)
