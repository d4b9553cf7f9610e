"""Whole processes, from a warm compile cache and from none."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

from fastrl.bench.case import FULL_ONLY, QUICK_AND_FULL, Case, Entry, require

_QUANTECON = """
from quantecon.markov import DiscreteDP
R, Q = [[5, 10], [-1, -float("inf")]], [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]]
print(DiscreteDP(R, Q, 0.95).solve().v)
"""


def _python(arguments: list[str], prints: str, first_ever: bool, needs: str = "") -> Entry:
    def run(_: None) -> str:
        environment = dict(os.environ)
        with tempfile.TemporaryDirectory() as empty:
            if first_ever:
                environment["NUMBA_CACHE_DIR"] = empty
            command = [sys.executable, "-P", *arguments]
            return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

    def check(_: None, output: str) -> None:
        require(prints in output, f"it printed {output[:80]!r}")

    return Entry(run, check, needs=needs)


def _case(name: str, first_ever: bool, target: float) -> Case:
    return Case(
        f"start-up/{name}",
        data=lambda: None,
        ours=_python(["-m", "fastrl", "solve", "car-rental"], "636.99", first_ever),
        rivals={"QuantEcon": _python(["-c", _QUANTECON], "-8.5714", first_ever, needs="quantecon")},
        targets={"QuantEcon": target},
        suites=FULL_ONLY if first_ever else QUICK_AND_FULL,
    )


_MAZE = 'fastrl.problems.maze(["G" + "." * 39] + ["." * 40] * 39, slip=0.2, discount=0.99)'
_TWO_STATES = "fastrl.SparseMDP([[0.5, 0.5], [0, 1], [0, 1]], [5, 10, -1], [0, 0, 1], [0, 1, 0], 0.95)"

# Each is a program, and a part of what it prints.
FIRST_CALLS = {
    "two states": (f"print(fastrl.solve({_TWO_STATES}).values)", "-8.571"),
    "a maze": (f"print(fastrl.solve({_MAZE}).values[1])", "-1.398"),
    "discount 1": ("print(fastrl.solve(fastrl.problems.gambler()).values[50].round(4))", "0.4"),
    "average reward": ("print(fastrl.solve_average(fastrl.problems.forest()).gain.round(3))", "3.24"),
    "UCB": ("from fastrl import bandits as b; print(b.simulate(b.Gaussian(10), b.UCB(2), 200, 500))", "500"),
    "Q-learning": (
        "from fastrl import learning; print(learning.q_learning(fastrl.problems.cliff_walking(), episodes=200))",
        "q_learning",
    ),
}


def _first_call(name: str) -> Case:
    program, prints = FIRST_CALLS[name]
    ours = _python(["-c", f"import fastrl; {program}"], prints, first_ever=True)
    return Case(f"first call/{name}", lambda: None, ours, suites=QUICK_AND_FULL if name == "two states" else FULL_ONLY)


CASES = [
    *map(_first_call, FIRST_CALLS),
    _case("cache warm", first_ever=False, target=1),
    _case("first run ever", first_ever=True, target=0.5),
]
