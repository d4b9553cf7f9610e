"""Other people's headers, cells, shapes and encodings give the same model, or an error that names the cause."""

import io
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError, SparseMDP
from tests.models.readers.machine_table import CLEAN, HEADER, VALUES, assert_machine, loaded

ROWS = CLEAN.removeprefix(HEADER + "\n")
WIDE = "state,action,good,worn,reward\ngood,run,0.75,0.25,10\nworn,run,,1,-2.5\nworn,repair,1,0,-15\n"
MOVES = pd.read_csv(io.StringIO(CLEAN)).drop(columns="reward")


@pytest.mark.parametrize(
    "header",
    [
        "idstatefrom,idaction,idstateto,probability,reward",
        "stateFrom,action,stateTo,prob,reward",
        "from,decision,to,chance,profit",
        "s,a,s',p,r",
        'Current State,Action,Next State,"P(s\' | s, a)",Reward [$]',
    ],
)
def test_usual_headers(tmp_path, header):
    assert_machine(loaded(tmp_path, f"{header}\n{ROWS}"))


def test_own_headers_and_none(tmp_path):
    assert_machine(loaded(tmp_path, ROWS, columns=HEADER.split(",")))
    text = CLEAN.replace("state,action", "Zustand,Wahl")
    with pytest.raises(ModelError, match=r"its columns are Zustand, Wahl, next_state.*columns="):
        loaded(tmp_path, text)
    assert_machine(loaded(tmp_path, text, columns={"state": "Zustand", "action": "Wahl"}))
    with pytest.raises(ModelError, match="two columns that mean state, 'from' and 'source'"):
        loaded(tmp_path, "from,source,action,to,p,r\na,a,x,a,1,1\n")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",12", ",$12.00").replace("-2.5", "($2.50)").replace("-15", "-$15"),
        CLEAN.replace("good,run,worn", ",,worn").replace("worn,repair", ",repair"),
        CLEAN.replace("probability", "probability (%)").replace("0.", "").replace(",1,", ",100,"),
        CLEAN.replace("-2.5", "2.5-"),
        WIDE,
        WIDE.replace("action,good,worn", "ACTION,GOOD,Worn"),
        WIDE.replace("action,good,worn", "action,to good,to worn"),
    ],
)
def test_cells_and_shapes(tmp_path, text):
    assert_machine(loaded(tmp_path, text))


def test_one_and_one_point_zero_are_one_state(tmp_path):
    model = loaded(tmp_path, CLEAN.replace("good", "0").replace("worn", "1").replace("1,rep", "1.0,rep"))
    assert list(model.state_labels) == ["0", "1"]
    np.testing.assert_allclose(fastrl.solve(model).values, VALUES, rtol=1e-6)


def test_mixed_currencies_are_refused(tmp_path):
    with pytest.raises(ModelError, match="one currency"):
        loaded(tmp_path, CLEAN.replace(",12", ",$12").replace(",4", ",€4"))


def test_rewards_in_a_second_table():
    by_transition = pd.read_csv(io.StringIO(CLEAN)).drop(columns="probability")[::-1]
    grid = pd.DataFrame({"run": [-2.5, 10], "repair": [-15, None]}, index=["worn", "good"])
    for rewards in by_transition, grid:
        assert_machine(SparseMDP.from_table(MOVES, 0.9, rewards=rewards))
    by_state = pd.DataFrame({"state": ["worn", "good"], "reward": [-15, 10]})
    assert_machine(SparseMDP.from_table(MOVES, 0.9, rewards=by_state))
    with pytest.raises(ModelError, match=r"row 3: .* no row in the table of rewards"):
        SparseMDP.from_table(MOVES, 0.9, rewards=by_transition[1:])


def workbook(path, sheets, merged=()):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return fastrl.load(path, 0.9)


def test_a_sheet_for_each_action_and_merged_cells(tmp_path):
    sheets = {
        "run": [[None, "good", "worn"], ["good", 0.75, 0.25], ["worn", 0, 1]],
        "repair": [[None, "good", "worn"], ["worn", 1, 0]],
        "Costs": [[None, "run", "repair"], ["good", -10, None], ["worn", 2.5, 15]],
    }
    assert_machine(workbook(tmp_path / "sheets.xlsx", sheets), -1)
    sheets["repair"] = [[None, "good"], ["worn", 1]]
    sheets["Notes"] = [["year", 1999]]
    assert_machine(workbook(tmp_path / "sheets.xlsx", sheets), -1)
    with pytest.raises(ModelError, match="sheet sell has numbers"):
        workbook(tmp_path / "sheets.xlsx", sheets | {"sell": [[None, "sold"], ["worn", 1]]})
    rows = [line.split(",") for line in CLEAN.replace(",12", ",10").splitlines()]
    assert_machine(workbook(tmp_path / "merged.xlsx", {"model": rows}, ["A2:A3", "B2:B3", "E2:E3"]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encodings_are_named_not_guessed(tmp_path, encoding):
    path = tmp_path / "model.csv"
    path.write_text(CLEAN.replace("worn", "usé"), encoding)
    with pytest.raises(ModelError, match=r"encoding=.*cp1252.*utf-16"):
        fastrl.load(path, 0.9)
    assert fastrl.solve(fastrl.load(path, 0.9, encoding=encoding))["usé"].action == "repair"


def test_output_under_a_windows_code_page(tmp_path):
    (tmp_path / "model.csv").write_text(CLEAN.replace("state,", "Stan,", 1).replace("good", "Łódź"), "utf-8")
    command = [sys.executable, "-m", "fastrl", "solve", tmp_path / "model.csv", "--discount", "0.9"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*command, "--columns", "state=Stan"], env=environment, capture_output=True, check=True)
    assert "Łódź" in done.stdout.decode()


@pytest.mark.parametrize("spell", [str, lambda number: str(1000 * number), lambda number: f"{number:06}"])
def test_a_large_file_keeps_its_labels(tmp_path, spell):
    """Above a megabyte, whole numbers take a quicker path."""
    rng = np.random.default_rng(0)
    n = 40_000
    labels = np.array(list(map(spell, range(n))))
    successors = rng.permutation(n)
    rewards = rng.normal(size=n)
    frame = pd.DataFrame({"s": labels, "a": 3, "s'": labels[successors], "p": 1, "r": rewards})
    model = loaded(tmp_path, frame.sample(frac=1, random_state=0).to_csv(index=False))
    P, R, *_ = model.to_arrays()
    found = np.array(list(model.state_labels))
    order = np.argsort(found.astype(int))
    np.testing.assert_array_equal(found[order], labels)
    np.testing.assert_array_equal(found[P.indices[order]], labels[successors])
    np.testing.assert_array_equal(R[order], rewards)


def test_the_layout_of_r_and_matlab():
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.ones(3), (3, 2))
    R = rng.normal(size=P.shape)
    expected = fastrl.solve(SparseMDP.from_arrays(P, R, 0.9)).values
    found = fastrl.solve(SparseMDP.from_arrays(P.transpose(0, 2, 1), R.transpose(0, 2, 1), 0.9)).values
    np.testing.assert_allclose(found, expected)


def test_a_grid_holds_what_its_names_say(tmp_path):
    grid = pd.DataFrame({"run": [-10, 2.5], "repair": [None, 15]}, index=["good", "worn"])
    moves = MOVES.to_csv(index=False)
    grid.to_excel(tmp_path / "costs.xlsx")
    grid.to_csv(tmp_path / "expenses.csv")
    grid.to_csv(tmp_path / "grid.csv", index_label="cost")
    for name in "costs.xlsx", "expenses.csv", "grid.csv":
        assert_machine(loaded(tmp_path, moves, rewards=tmp_path / name), -1)
    for name in "costa_rica.csv", "profit_net_of_cost.csv":
        (-grid).to_csv(tmp_path / name)
    assert_machine(loaded(tmp_path, moves, rewards=tmp_path / "costa_rica.csv"))
    with pytest.raises(ModelError, match="could hold rewards or costs"):
        loaded(tmp_path, moves, rewards=tmp_path / "profit_net_of_cost.csv")
    with pytest.raises(ModelError, match="no reward or cost column"):
        loaded(tmp_path, CLEAN.replace("reward", "Reward (cost)"))


def test_two_matrices_for_each_action(tmp_path):
    header = [None, "good", "worn"]
    sheets = {
        "P_run": [[*header, "Total"], ["good", 0.75, 0.25, 1], ["worn", 0, 1, 1]],
        "R_run": [header, ["good", 12, 4], ["worn", 0, -2.5]],
        "P_repair": [header, ["worn", 1, 0]],
        "R_repair": [header, ["worn", -15, None]],
    }
    assert_machine(workbook(tmp_path / "sheets.xlsx", sheets))


def test_money_with_three_decimals_needs_evidence(tmp_path):
    text = "state;action;next_state;probability;reward\na;x;a;1.0;3.000 €\n"
    with pytest.raises(ModelError, match="thousands"):
        loaded(tmp_path, text)
    assert loaded(tmp_path, text.replace("1.0", "1,0")).to_arrays()[1] == [3000]


def test_rewards_as_a_mapping_and_a_path_as_a_table():
    rewards = {("good", "run"): 10, ("worn", "run"): -2.5, ("worn", "repair"): -15}
    assert_machine(SparseMDP.from_table(MOVES, 0.9, rewards=rewards))
    with pytest.raises(ModelError, match="not a path"):
        SparseMDP.from_table("model.csv", 0.9)
