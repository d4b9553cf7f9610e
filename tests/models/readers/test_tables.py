"""What the columns and rows of a table mean, and the slips that are caught."""

import io

import pandas as pd
import pytest

import fastrl
from fastrl import ModelError
from fastrl.models.readers.tables import read_table
from fastrl.models.readers.typed_numbers import read_number
from tests.models.readers.machine_table import CLEAN, HEADER, assert_machine, loaded


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("repair,good", "repair,god"), "row 5: the next state 'god' has no rows"),
        ("Title\n\n" + CLEAN.replace("0.25", "0.2"), "row 4: state 'good', action 'run'.*sum to 0.95"),
        (CLEAN.replace("0.25", "-0.25"), "row 3: .*negative probability -0.25 of successor 'worn'"),
        (CLEAN.replace("-2.5", "low"), "row 4: the reward 'low' is not a number"),
        (CLEAN.replace("-2.5", ""), "row 4: the reward is empty"),
        (CLEAN.replace("-2.5", "-2,5"), "row 4: there are more cells"),
        (CLEAN.replace("good,run,good", ",run,good"), "row 2: the state is empty"),
        ("state;action;next_state;probability;reward\na;x;a;1;1.234\n", "row 2.*thousands"),
        (
            CLEAN.replace("probability", "odds"),
            "no column probability; its columns are state, .*, odds",
        ),
        (CLEAN.replace("reward", "note"), "no reward or cost"),
        (CLEAN.replace("worn,repair", "Worn,repair"), "row 5: the states 'worn' and 'Worn' look like a typo"),
        (CLEAN.replace("worn,repair", "worn.,repair"), "'worn' and 'worn.'"),
        (CLEAN.replace("good,run,worn", "Good,run,worn"), "row 3: the states 'good' and 'Good'"),
        (CLEAN.replace("worn", "worn out").replace("n out,rep", "n_out,rep"), "'worn out' and 'worn_out'"),
        (CLEAN.replace("repair,good", "repair,Good"), "'Good' has no rows of its own; if it means 'good'"),
        (CLEAN.replace("good,run,worn", "good,Run,worn"), "row 3: the actions 'run' and 'Run'"),
        (CLEAN + "good,run,worn,0.25,4\n", "row 6: it repeats row 3"),
        (HEADER, "no rows"),
        ("", "no rows"),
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


@pytest.mark.parametrize("cells", ["Y", "F", "x", "5 EUR"])
def test_an_unknown_column_of_letter_flags_or_amounts_is_refused(tmp_path, cells):
    with pytest.raises(ModelError, match="column 'absorbing"):
        loaded(tmp_path, with_column("absorbing", cells))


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


def test_the_reader_returns_plain_arrays_and_labels():
    reading = read_table(pd.read_csv(io.StringIO(CLEAN)), None, ())
    assert reading.transitions.next_states.tolist() == [0, 1, 1, 0]
    assert reading.transitions.rewards.tolist() == [12, 4, -2.5, -15]
    assert list(reading.options["action_labels"]) == ["run", "repair"]


@pytest.mark.parametrize(
    ("cell", "decimal_mark", "number"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("1,234,567", None, 1234567),
        ("1 234,5", None, 1234.5),
        ("1'234", None, 1234),
        ("1.1%", None, 0.011),
    ],
)
def test_thousands_and_decimal_marks(cell, decimal_mark, number):
    assert read_number(cell, decimal_mark) == number
