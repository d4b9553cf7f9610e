import pytest

from fastrl.cli.catalogue import PROBLEMS
from fastrl.cli.main import SUBCOMMANDS
from fastrl.core import threads
from tests.cases import run_python


def test_solving_loads_no_other_subcommand():
    code = """
import contextlib, io, sys
from fastrl.cli.main import main
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    main(["solve", "car-rental"])
print(*sys.modules)
"""
    loaded = set(run_python(code).split())
    assert "fastrl.cli.solve" in loaded
    assert not loaded & {"fastrl.bandits", "fastrl.bench", "fastrl.learning", "fastrl.plot", "pandas", "matplotlib"}


@pytest.mark.parametrize(("line", "names"), [("", SUBCOMMANDS), ("solve", PROBLEMS), ("learn", PROBLEMS)])
def test_help_lists_every_command(command, line, names):
    _, _, commands = command(f"{line} --help").partition("Commands:\n")
    assert {row.split()[0] for row in commands.splitlines()} == set(names)


@pytest.mark.parametrize("line", ["solve car-rental", "learn cliff-walking --runs 2 --episodes 5"])
def test_threads_reach_building_the_model_and_every_solve(command, monkeypatch, line):
    sizes = set()
    make_team = threads.Team.__init__

    def record_size(team, threads=None):
        make_team(team, threads)
        sizes.add(team.threads)

    monkeypatch.setattr(threads.Team, "__init__", record_size)
    command(f"{line} --threads 1")
    assert sizes == {1}
