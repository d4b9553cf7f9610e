"""Whole processes, from a warm compile cache and from none."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from functools import partial

from fastrl.bench.case import Case, Entry, require

_QUANTECON = """
from quantecon.markov import DiscreteDP
R, Q = [[5, 10], [-1, -float("inf")]], [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]]
print(DiscreteDP(R, Q, 0.95).solve().v)
"""


def _process(arguments: list[str], first_ever: bool, _: None) -> str:
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if first_ever else {})
        return subprocess.run(
            [sys.executable, "-P", *arguments], env=environment, capture_output=True, text=True
        ).stdout


def _case(name: str, first_ever: bool, target: float) -> Case:
    def entry(arguments: list[str], expected: str, needs: str = "") -> Entry:
        run = partial(_process, arguments, first_ever)
        return Entry(run, lambda _, out: require(expected in out, f"it printed {out[:80]!r}"), needs=needs)

    ours, rival = (
        entry(["-m", "fastrl", "solve", "car-rental"], "636.99"),
        entry(["-c", _QUANTECON], "-8.5714", "quantecon"),
    )
    suites = ("full",) if first_ever else ("quick", "full")
    return Case(f"start-up/{name}", lambda: None, ours, {"QuantEcon": rival}, {"QuantEcon": target}, suites)


CASES = [_case("cache warm", False, 1), _case("first run ever", True, 0.5)]
