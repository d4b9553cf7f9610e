"""Graph analysis."""

import numpy as np
import pytest

import fastrl
from fastrl import problems
from fastrl.planning.graph import end_components as analysis
from tests.cases import (
    assert_proved,
)


@pytest.mark.parametrize("rung", [1, 2, 40])
def test_graph_analysis_takes_few_rounds_on_a_chain(rung, monkeypatch):
    """A random walk on groups of states that can each circle for free: the textbook way takes a round each."""
    rounds, find = [], analysis.strong_components
    monkeypatch.setattr(analysis, "strong_components", lambda graph: rounds.append(1) or find(graph))
    size = 2000 * rung
    here, heads = np.arange(size), np.arange(0, size, rung)
    circling = here, 0 * here, here - here % rung + (here + 1) % rung, np.ones(size), np.zeros(size)
    up = heads, 0 * heads + 1, heads + rung, np.full(2000, 0.6), heads + rung == size
    down = heads, 0 * heads + 1, np.maximum(heads - rung, 0), np.full(2000, 0.4), 0 * heads
    model = fastrl.SparseMDP.from_outcomes(
        *map(np.concatenate, zip(circling, up, down, strict=True)), 1.0, terminal=[size]
    )
    assert_proved(fastrl.solve(model), np.append(np.ones(size), 0), slack=1e-15)
    assert len(rounds) < 12


def test_variants_of_a_model_share_what_graph_analysis_found(monkeypatch):
    model = problems.forest(20, discount=0.9)
    first = fastrl.solve_average(model)
    monkeypatch.setattr(analysis, "strong_components", None)
    assert (fastrl.solve_average(model.with_discount(0.5)).gain == first.gain).all()
