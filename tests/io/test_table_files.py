"""CSV, Excel and Parquet files are read as people save them."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

import fastrl
from fastrl import ModelError
from tests.models.readers.machine_table import CLEAN, HEADER, VALUES, assert_machine, loaded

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


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(tmp_path, form):
    assert_machine(loaded(tmp_path, FORMS[form]))


def test_frames_workbooks_parquet_and_second_tables(tmp_path, command):
    frame = pd.read_csv(io.StringIO(CLEAN))
    moves = frame.drop(columns="reward")
    costs = pd.DataFrame(
        [("worn", "run", 2.5), ("good", "run", -10), ("worn", "repair", 15)],
        columns=["state", "action", "cost"],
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
    model = loaded(tmp_path, f"{HEADER}\nNA,1,None,1,1\nNone,1,007,1,1\n007,1,7,1,1\n", terminal=["7"])
    assert list(model.state_labels) == ["NA", "None", "007", "7"]
    assert fastrl.solve(model).values == pytest.approx([2.71, 1.9, 1, 0])
    assert list(loaded(tmp_path, f"{HEADER}\n007,1,7,1,1\n7,1,007,1,1\n").state_labels) == ["007", "7"]
    model = loaded(tmp_path, f"{HEADER}\n10,1,2,1,1\n2,5,10,1,1\n")
    assert list(model.state_labels) == ["2", "10"]
    assert fastrl.solve(model)[10].action == "1"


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
