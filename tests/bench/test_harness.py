"""The harness's logic. Nothing here depends on how fast the machine is."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from fastrl import problems, solve
from fastrl.cli.main import main
from tests.cases import ROOT

CASES = """
import os, time
from fastrl import problems
from fastrl.bench import Case, Entry, model_case
from fastrl.bench.case import require

def check(data, answer):
    require(answer == 42, f"{answer} is not 42")

rivals = {
    "good: slow": Entry(lambda _: time.sleep(0.01) or 42, check),
    "good: broken": Entry(lambda _: 1 / 0, check),
    "wrong": Entry(lambda _: print("noise") or 41, check),
    "absent": Entry(lambda _: 42, check, needs="no_such_module"),
    "stuck": Entry(lambda _: time.sleep(600), check),
    "crashing": Entry(lambda _: os._exit(3), check),
}
CASES = [
    model_case("mine/robot", problems.recycling_robot),
    Case("mine/answer", lambda: None, Entry(lambda _: 42, check), rivals, {"good": 1}, states=9, ladder="mine"),
    Case("mine/mistaken", lambda: None, Entry(lambda _: 7, check), suites=("full",)),
]
"""

# The end of a package's __init__.py, which makes `fastrl.solve` do its work twice.
PLANTED_WORK = """
from types import SimpleNamespace

solve_once = solve

def solve(model, **options):
    first = solve_once(model, **options)
    second = solve_once(model, **options)
    backups = first.backups + second.backups
    return SimpleNamespace(values=second.values, iterations=second.iterations, backups=backups)
"""


def test_run_compare_and_report_on_a_users_cases(command):
    Path("cases.py").write_text(CASES)
    command("bench run --cases cases.py --peers --repeats 2 --timeout 2 --out a.json")
    cases = json.loads(Path("a.json").read_text())["cases"]
    entries = cases["mine/answer"]["entries"]
    assert {who: entry["status"] for who, entry in entries.items()} == {
        "fastrl": "ok",
        "good: slow": "ok",
        "good: broken": "failed",
        "wrong": "wrong",
        "absent": "missing",
        "stuck": "timed out",
        "crashing": "failed",
    }
    assert "seconds" not in entries["wrong"]

    robot = cases["mine/robot"]["entries"]["fastrl"]
    solution = solve(problems.recycling_robot())
    assert len(robot["times"]) == 2
    assert robot["work"] == {"iterations": solution.iterations, "backups": solution.backups}

    pairings = json.loads(command("bench compare a.json a.json --check --json"))
    assert [pairing["slowdown"] for pairing in pairings] == [1, 1]

    Path("page.md").write_text("My words.\n")
    for _ in range(2):
        command("bench report a.json --page page.md")
    page = Path("page.md").read_text()
    assert page.startswith("My words.")
    assert page.count("| answer |") == 1
    assert "| wrong | missing | timed out" in page
    assert {path.stem for path in Path("figures").iterdir()} == {"page-ratios", "page-scaling"}  # one run is no history


def test_our_wrong_answer_fails_the_run(tmp_path):
    (tmp_path / "cases.py").write_text(CASES)
    with pytest.raises(SystemExit, match="1"):
        main(["bench", "run", "--cases", str(tmp_path / "cases.py"), "--only", "*mistaken"])


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments], check=True)


def accept(reason):
    Path("benchmarks/BASELINE").write_text(reason)
    git("add", "*.py", "benchmarks")
    git("commit", "-qm", reason)


def test_the_guard_catches_planted_work_until_it_is_accepted(command):
    # The compiled kernels are copied and committed too, so that no revision compiles them again.
    solve(problems.car_rental())
    shutil.copytree(ROOT / "fastrl", "fastrl", ignore=shutil.ignore_patterns(".*", "*.pyc"))
    Path("benchmarks").mkdir()
    git("init", "-q")
    git("add", "--force", "fastrl")
    accept("first")
    only = "--only car*/capacity?20"

    with open("fastrl/__init__.py", "a") as package:
        package.write(PLANTED_WORK)
    # Dropping the case hides nothing.
    suite = Path("fastrl/bench/suites/car_rental.py")
    definitions = suite.read_text()
    suite.write_text("CASES = []")
    assert "regressed" in command(f"bench guard {only} --summary guard.md", status=1)
    assert "backups grew" in Path("guard.md").read_text()
    suite.write_text(definitions)

    accept("second")
    (pairing,) = json.loads(command(f"bench compare HEAD~1 HEAD {only} --json"))
    assert "backups grew" in pairing["faults"][0]
    (pairing,) = json.loads(command(f"bench compare HEAD {only} --json"))
    assert pairing["before"]["work"] == pairing["after"]["work"]


OWN_CASES = """
from fastrl import solve
from fastrl.bench import Case, Entry
import plant

entry = Entry(lambda _: solve(plant.model(), method="value_iteration", tol=plant.TOL), lambda data, result: None)
CASES = [Case(name, lambda: None, entry) for name in {names}]
"""
OWN_MODELS = "import fastrl\nTOL = {tol}\ndef model(): return fastrl.problems.forest({states}, discount=0.9)\n"


def test_users_guard_their_own_models(command):
    Path("plant.py").write_text(OWN_MODELS.format(tol=1e-2, states=500))
    Path("cases.py").write_text(OWN_CASES.format(names=["<b>a|b", "gone"]))
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    Path("plant.py").write_text(OWN_MODELS.format(tol=1e-10, states=400))
    Path("cases.py").write_text(OWN_CASES.format(names=["<b>a|b", "new"]))
    command("bench guard --cases cases.py --baseline HEAD --summary guard.md", status=1)
    title, _, _, _, changed, gone, new = Path("guard.md").read_text().splitlines()
    assert title == "### 2 of 3 cases regressed against HEAD"
    assert changed.startswith(r"| \<b\>a\|b | iterations grew") and "shrank from 500 states to 400" in changed
    assert gone.startswith("| gone | missing")
    assert new.startswith("| new | ok")

    Path("cases.py").write_text("def (")
    command("bench guard --cases cases.py --baseline HEAD --summary guard.md", status=2)
    assert Path("guard.md").read_text() == "### The guard did not finish\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --suite huge", "no case matches"),
        ("compare bad.json bad.json", "not a result"),
        ("run --out absent/results.json", "no folder"),
        ("report", "bench_results"),
    ],
)
def test_a_mistake_gets_one_line(command, line, message):
    Path("bad.json").write_text("[]")
    assert message in command(f"bench {line}", status=2)
