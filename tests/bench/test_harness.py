"""The harness's logic. Nothing here depends on how fast the machine is."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from fastrl import problems, solve
from fastrl.bench import WrongAnswer, instances
from fastrl.bench.checks import build, check_rental, check_values
from fastrl.bench.compare import Pairing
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


def test_run_compare_and_report_on_a_users_cases(command):
    Path("cases.py").write_text(CASES)
    command("bench run --cases cases.py --peers --repeats 2 --timeout 2 --out a.json")
    cases = json.loads(Path("a.json").read_text())["cases"]
    statuses = [entry["status"] for entry in cases["mine/answer"]["entries"].values()]
    assert statuses == ["ok", "ok", "failed", "wrong", "missing", "timed out", "failed"]
    assert "seconds" not in cases["mine/answer"]["entries"]["wrong"]
    robot, solution = cases["mine/robot"]["entries"]["fastrl"], solve(problems.recycling_robot())
    assert len(robot["times"]) == 2 and robot["work"] == {
        "iterations": solution.iterations,
        "backups": solution.backups,
    }
    assert [row["slowdown"] for row in json.loads(command("bench compare a.json a.json --check --json"))] == [1, 1]

    Path("page.md").write_text("My words.\n")
    for _ in range(2):
        command("bench report a.json --page page.md")
    page = Path("page.md").read_text()
    assert page.startswith("My words.") and page.count("| answer |") == 1 and "| wrong | missing | timed out" in page
    assert len(list(Path("figures").glob("*.png"))) == 3


def test_our_wrong_answer_fails_the_run(tmp_path):
    from fastrl.cli.main import main

    (tmp_path / "cases.py").write_text(CASES)
    with pytest.raises(SystemExit, match="1"):
        main(["bench", "run", "--cases", str(tmp_path / "cases.py"), "--only", "*mistaken"])


def test_the_guard_catches_planted_work_until_it_is_accepted(command):
    shutil.copytree(ROOT / "fastrl", "fastrl")
    Path("benchmarks").mkdir()

    def accept(reason):
        Path("benchmarks/BASELINE").write_text(reason)
        for step in ["init", "-q"], ["add", "*.py", "benchmarks"], ["commit", "-qm", reason]:
            subprocess.run(["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *step], check=True)

    accept("first")
    search = Path("fastrl/planning/engine/loop.py")
    search.write_text(search.read_text().replace("self.backups += self", "self.backups += 2 * self"))
    assert "regressed" in command("bench guard --only car*capacity?20", status=1)
    accept("second")
    (row,) = json.loads(command("bench compare HEAD~1 HEAD --only car*/capacity?20 --json"))
    assert "backups grew" in row["faults"][0]
    (row,) = json.loads(command("bench compare HEAD --only car*/capacity?20 --json"))
    assert row["before"]["work"] == row["after"]["work"]


def test_verdicts():
    def entry(seconds, backups=10):
        return {"status": "ok", "times": [seconds, 9.0], "work": {"backups": backups}}

    assert Pairing("", entry(1), entry(1.2, 9)).faults() == []
    assert Pairing("", entry(1), entry(2)).faults() == ["2.0 times slower"]
    assert Pairing("", entry(1), entry(2, 11), same_machine=False).faults() == ["backups grew from 10 to 11"]
    assert Pairing("", {"status": "missing"}, entry(1)).faults() == []
    assert Pairing("", entry(1), {"status": "wrong", "detail": "off"}).faults() == ["wrong: off"]


def test_the_checks_reject_an_error_of_twice_the_tolerance():
    rules, listed = (8, 2, (3, 4), (3, 2)), instances.jack(8, 2)
    values = solve(build(listed), tol=1e-9).values
    for check in lambda v: check_values(listed, v), lambda v: check_rental(v, *rules):
        check(values)
        for wrong in values * (1 + 2e-6), values + 2e-6 * values[-1] * (np.arange(81) == 80):
            with pytest.raises(WrongAnswer):
                check(wrong)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --suite huge", "no case matches"),
        ("compare bad.json bad.json", "not a result"),
        ("report", "bench_results"),
    ],
)
def test_a_mistake_gets_one_line(command, line, message):
    Path("bad.json").write_text("[]")
    assert message in command(f"bench {line}", status=2)
