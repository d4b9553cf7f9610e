"""Compiling in advance, and the notice when that was not done."""

import pytest

from fastrl.cli import warm_ups
from tests.cases import run_python

ON_A_TERMINAL = """
import io, sys
class Terminal(io.StringIO):
    def isatty(self):
        return {}
sys.stderr = Terminal()
import fastrl
for discount in 0.5, 0.9:
    fastrl.solve(fastrl.SparseMDP([[0.5, 0.5], [0, 1]], [1, 2], [0, 1], [0, 0], discount))
print(sys.stderr.getvalue().count("compiling"))
"""


def test_only_a_terminal_is_told_and_only_while_there_is_compiling(tmp_path):
    told, silent = (str(tmp_path / name) for name in "ab")
    assert run_python(ON_A_TERMINAL.format(True), NUMBA_CACHE_DIR=told) == "1"
    assert run_python(ON_A_TERMINAL.format(True), NUMBA_CACHE_DIR=told) == "0"
    assert run_python(ON_A_TERMINAL.format(False), NUMBA_CACHE_DIR=silent) == "0"


def test_after_the_command_a_first_call_compiles_nothing(command):
    assert command("compile solvers --processes 1").startswith("Compiled in")
    assert run_python(ON_A_TERMINAL.format(True)) == "0"


@pytest.mark.parametrize("part", ["bandits", "learning"])
def test_the_other_jobs_run_quietly(part, capsys):
    for index in range(len(warm_ups.PARTS[part])):
        warm_ups.run_job((part, index))
    assert capsys.readouterr() == ("", "")


def test_an_unknown_part_is_refused(command):
    assert "the parts are solvers, bandits, learning" in command("compile solver", status=2)
