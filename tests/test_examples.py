"""The short scripts of `examples/`."""

import runpy

import numpy as np
import pytest

from tests.cases import ROOT


def run(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_rusts_parameters_are_recovered():
    names = run("bus_engine")
    np.testing.assert_allclose(names["estimate"], names["TRUTH"], rtol=0.03)


def test_assets_peak_at_retirement_and_are_spent_by_the_end():
    mean_assets = run("life_cycle")["mean_assets"]
    assert mean_assets.argmax() == 40 and mean_assets[-1] == 0


def test_the_battery_ends_full():
    plan = run("battery")["plan"]
    assert plan.distributions((0, 0))[-1].reshape(21, 3)[20].sum() == pytest.approx(1)


def test_naors_queue():
    best = run("queue_from_rates")["best"]
    assert best.gain == pytest.approx(38.7551395380, rel=2e-6) and best.policy.argmin() == 11


def test_both_health_budgets_bind():
    found = run("health_budget")["found"]
    assert found.spent == pytest.approx([30, 8]) and (found.prices > 0).all()


def test_doubt_costs_something():
    names = run("doubtful_machine")
    assert (names["careful"].upper < names["fastrl"].solve(names["machine"]).lower).all()
