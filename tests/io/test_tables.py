import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import ModelError

# v(worn) = -15 + 0.9 v(good), and v(good) = 10 + 0.9 (0.75 v(good) + 0.25 v(worn))
CLEAN = """state,action,next_state,probability,reward
good,run,good,0.75,12
good,run,worn,0.25,4
worn,run,worn,1,-2.5
worn,repair,good,1,-15
"""
HEADER = CLEAN.splitlines()[0]
VALUES = np.linalg.solve([[1 - 0.675, -0.225], [-0.9, 1]], [10, -15])
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "mark and line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": 'My model,,,,\n\n"two\nlines"\n' + CLEAN.replace("12\n", "12\n\n,,,,\n  \n") + "\n\n",
    "header": CLEAN.replace("state,action,next_state,probability", " State , ACTION,Next State,Probability"),
    "fractions": CLEAN.replace("0.75", "3/4").replace("0.25", "25%").replace("-15", "\u221215"),
    "quoted decimal commas": CLEAN.replace("0.75", '"0,75"').replace("0.25", '"0,25"').replace("-2.5", '"-2,5"'),
    "spaces and trailing commas": CLEAN.replace(",", " , ").replace("\n", ",,\n"),
    "order": pd.read_csv(io.StringIO(CLEAN)).iloc[:, ::-1].assign(note="x").to_csv(),
}


def loaded(tmp_path, text, **options):
    (tmp_path / "model.csv").write_bytes(text.encode())
    return fastrl.load(tmp_path / "model.csv", discount=0.9, **options)


def assert_machine(model, sign=1):
    solution = fastrl.solve(model)
    assert list(model.state_labels) == ["good", "worn"] and solution["worn"].action == "repair"
    np.testing.assert_allclose(solution.values, sign * VALUES, rtol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(tmp_path, form):
    assert_machine(loaded(tmp_path, FORMS[form]))


def test_frames_workbooks_parquet_and_second_tables(tmp_path, command):
    frame = pd.read_csv(io.StringIO(CLEAN))
    moves, costs = (
        frame.drop(columns="reward"),
        pd.DataFrame({"state": ["worn", "good", "worn"], "action": ["run", "run", "repair"], "cost": [2.5, -10, 15]}),
    )
    assert_machine(fastrl.SparseMDP.from_table(frame.set_index(["state", "action"]), 0.9))
    assert_machine(fastrl.SparseMDP.from_table(moves, 0.9, rewards=costs), -1)
    frame.to_parquet("a.parquet")
    assert_machine(fastrl.load("a.parquet", 0.9))
    with pd.ExcelWriter("a.xlsx") as book:
        costs.to_excel(book, sheet_name="costs", index=False)
        moves.to_excel(book, sheet_name="moves", startrow=2, startcol=1, index=False)
    assert_machine(fastrl.load("a.xlsx", 0.9), -1)
    moves.to_csv("moves.csv")
    costs.to_csv("costs.csv")
    summary = json.loads(command("solve moves.csv --rewards costs.csv --discount 0.9 --json"))
    assert summary["first"]["value"] == pytest.approx(-VALUES[0])
    assert "--discount" in command("solve moves.csv", status=2)
    with pytest.raises(ModelError, match=r"row 2: this state and action have no row"):
        fastrl.SparseMDP.from_table(moves, 0.9, rewards=costs[1:])


def test_labels_stay_text_and_make_no_phantoms(tmp_path):
    header = CLEAN.splitlines()[0]
    model = loaded(tmp_path, f"{header}\nNA,1,None,1,1\nNone,1,007,1,1\n007,1,7,1,1\n", terminal=["7"])
    assert list(model.state_labels) == ["NA", "None", "007", "7"]
    assert fastrl.solve(model).values == pytest.approx([2.71, 1.9, 1, 0])
    assert list(loaded(tmp_path, f"{header}\n007,1,7,1,1\n7,1,007,1,1\n").state_labels) == ["007", "7"]
    model = loaded(tmp_path, f"{header}\n10,1,2,1,1\n2,5,10,1,1\n")
    assert list(model.state_labels) == ["2", "10"] and fastrl.solve(model)[10].action == "1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("repair,good", "repair,god"), "row 5: the next state 'god' has no rows"),
        ("Title\n\n" + CLEAN.replace("0.25", "0.2"), "row 4: state 'good', action 'run'.*sum to 0.95"),
        (CLEAN.replace("0.25", "-0.25"), "row 3: .*negative probability -0.25 of successor 'worn'"),
        (CLEAN.replace("-2.5", "low"), "row 4: the reward 'low' is not a number"),
        (CLEAN.replace("-2.5", ""), "row 4: the reward is empty"),
        (CLEAN.replace("-2.5", "-2,5"), "row 4: there are more cells"),
        (CLEAN.replace("worn,run", ",run"), "row 4: the state is empty"),
        ("state;action;next_state;probability;reward\na;x;a;1;1.234\n", "row 2.*thousands"),
        (CLEAN.replace("probability", "chance"), "no column probability"),
        (CLEAN.replace("reward", "profit"), "no reward or cost"),
        (CLEAN.replace("worn,repair", "Worn,repair"), "row 5: the states 'worn' and 'Worn' look like a typo"),
        (CLEAN.replace("worn,repair", "worn.,repair"), "'worn' and 'worn.'"),
        (CLEAN.replace("good,run,worn", "Good,run,worn"), "row 3: the states 'good' and 'Good'"),
        (CLEAN.replace("worn", "worn out").replace("n out,rep", "n_out,rep"), "'worn out' and 'worn_out'"),
        (CLEAN.replace("good", "0").replace("worn", "1").replace("1,rep", "1.0,rep"), "'1' and '1.0'"),
        (CLEAN.replace("repair,good", "repair,Good"), "'Good' has no rows of its own; if it means 'good'"),
        (CLEAN.replace("good,run,worn", "good,Run,worn"), "row 3: the actions 'run' and 'Run'"),
        (CLEAN + "good,run,worn,0.25,4\n", "row 6: it repeats row 3"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "no header"),
    ],
)
def test_faults_give_the_row(tmp_path, text, message):
    with pytest.raises(ModelError, match=message):
        loaded(tmp_path, text)


def with_column(header, cells):
    return pd.read_csv(io.StringIO(CLEAN)).assign(**{header: cells}).to_csv(index=False)


@pytest.mark.parametrize("header", ["discount", "Duration (h)", "holdingTime", "rate", "weight", "n", "reward2", "tau"])
def test_a_column_that_could_change_the_problem_is_refused(tmp_path, header):
    with pytest.raises(ModelError, match=f"column '{header[:8]}"):
        loaded(tmp_path, with_column(header, [1, 2, 3, 5]))


@pytest.mark.parametrize(
    ("header", "cells"),
    [("Notes", 1), ("cost comment", "x"), ("id", range(4)), ("who", "Ann"), ("truncated", True), ("discount", "")],
)
def test_a_harmless_column_is_ignored(tmp_path, header, cells):
    assert_machine(loaded(tmp_path, with_column(header, cells)))


@pytest.mark.parametrize(
    ("header", "yes", "no"), [("done", "True", "False"), ("Terminated", 1, 0), ("terminal", "yes", "")]
)
def test_a_done_column_ends_the_episode(tmp_path, header, yes, no):
    rows = [f"0,go,1,1,5,{yes}", f"1,go,0,0.5,1,{no}", f"1,go,2,0.25,1,{yes}", f"1,go,,0.25,1,{yes}"]
    model = loaded(tmp_path, "\n".join([f"{HEADER},{header}", *rows]))
    assert list(model.state_labels) == ["0", "1", "2", "terminated"]
    assert fastrl.solve(model).values == pytest.approx([5, 1 + 0.9 * 0.5 * 5, 0, 0])
    with pytest.raises(ModelError, match=f"row 2: {header} is 'maybe'"):
        loaded(tmp_path, with_column(header, "maybe"))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("Aa,go,aa,1,1 aa,go,aa,1,0", {}),
        ("a,up,A,1,1 A,down,a,1,-0.9", {}),
        ("a,up,A,1,1 A,stay,A,1,0", {"state_labels": ["a", "A"]}),
        ("s,b,t,1,0 s,B,t,1,1 t,b,t,1,0", {}),
        ("s,go,t,1/3,1 s,go,t,1/3,1 s,go,t,1/3,1 t,go,t,1,0", {}),
    ],
)
def test_labels_and_rows_that_only_look_alike(tmp_path, rows, options):
    model = loaded(tmp_path, "\n".join([HEADER, *rows.split()]), **options)
    assert fastrl.solve(model).values == pytest.approx([1, 0], abs=1e-5)


@pytest.mark.parametrize("text", [CLEAN.replace("good,run,worn", "good,Run,worn"), CLEAN + "good,run,worn,0.25,4\n"])
def test_normalizing_does_not_hide_a_slip(tmp_path, text):
    with pytest.raises(ModelError, match=r"typo|repeats"):
        loaded(tmp_path, text, normalize=True)


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("number", ["0.00000000000012345678", "0.000000000000000000001", "0.30000000000000004"])
def test_every_digit_is_read(tmp_path, separator, number):
    text = f"{HEADER}\na,go,a,1,{number}\n"
    if separator == ";":
        text = text.replace(",", ";").replace(".", ",")
    assert loaded(tmp_path, text).to_arrays()[1][0] == float(number)


def test_howards_taxicab():
    folder = Path(__file__).parents[3] / "shared" / "files"
    if not folder.is_dir():
        pytest.skip("../shared/files is absent")
    for name, options in ("howard_taxicab", {}), ("two_file_transitions", {"rewards": folder / "two_file_rewards.csv"}):
        values = fastrl.solve(fastrl.load(folder / f"{name}.csv", 0.9, **options)).values
        assert values == pytest.approx([121.65347112, 135.30627552, 122.83690308])


@pytest.mark.parametrize("cells", ["Y", "F", "x", "5 EUR"])
def test_an_unknown_column_of_letter_flags_or_amounts_is_refused(tmp_path, cells):
    with pytest.raises(ModelError, match="column 'absorbing"):
        loaded(tmp_path, with_column("absorbing", cells))
