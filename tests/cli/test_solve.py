import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cases import TEXTBOOK


def test_the_books_car_rental(command):
    out = command("solve car-rental --out result.csv --plot result.png")
    book = TEXTBOOK["fig_4_2"]
    assert "421.41\n" in out and "636.99\n" in out
    printed_policy = [[int(move) for move in line.split()[1:]] for line in out.splitlines()[-21:]]
    assert printed_policy == book["policy"]

    table = pd.read_csv("result.csv")
    truth = np.ravel(book["v"])
    assert table["action"].tolist() == np.ravel(book["policy"]).tolist()
    assert (table["lower"] <= truth + 1e-8).all()
    assert (table["upper"] >= truth - 1e-8).all()
    assert Path("result.png").read_bytes().startswith(b"\x89PNG")


def test_json_and_options(command):
    summary = json.loads(command("solve car-rental --free-moves 1 --parking-fee 4 --method policy-iteration --json"))
    assert summary["method"] == "policy_iteration"
    assert summary["first"]["value"] == pytest.approx(TEXTBOOK["exercise_4_7"]["v_0_0"])


@pytest.mark.parametrize(
    "problem",
    [
        "recycling-robot",
        "gridworld",
        "forest --states 50",
        "garnet",
        "maze --map map.txt --slip 0.1",
        "car-rental --capacity 3 --requests 1,2,3 --returns 3,2,1",
    ],
)
def test_every_problem_solves_and_plots(command, problem):
    Path("map.txt").write_bytes(b"\xef\xbb\xbfS.#\r\n..G\r\n")
    assert "Error bound" in command(f"solve {problem} --plot figure.svg")
    assert "<svg" in Path("figure.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("car-rental --capacity 1000000", "32 TB"),
        ("car-rental --capacity many", "--capacity"),
        ("car-rental --requests 3;4", "--requests"),
        ("car-rental --discount 1.2", "discount"),
        ("car-rental --method magic", "magic"),
        ("car-rental --out missing/result.csv", "no folder"),
        ("car-rental --plot result.doc", "image format"),
        ("maze --map missing.txt", "missing.txt"),
        ("maze --map map.txt --out map.txt", "is an input"),
        ("forest --save forest.csv", "--save"),
        ("forest --out forest.parquet", "writes CSV"),
        ("forest --horizon 3 --checkpoint progress.npz", "--checkpoint"),
        ("car-rental --requests 1,000 --returns 1,000", "--requests"),
        ("nothing", "nothing"),
    ],
)
def test_a_mistake_gets_one_line(command, line, message):
    assert message in command(f"solve {line}", status=2)


def test_an_unproved_answer_leaves_the_old_file(command):
    Path("result.csv").write_text("earlier")
    assert "max_iterations" in command("solve car-rental --max-iterations 1 --out result.csv", status=1)
    assert Path("result.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("line", "criterion", "last"),
    [
        ("maze --map map.txt --discount 1", "total", "-inf"),
        ("forest --horizon 2 --discount 1", "finite", 7.6),
        ("access-control --average", "average", 2.747642),
    ],
)
def test_other_criteria(command, line, criterion, last):
    Path("map.txt").write_text("G.#.")
    summary = json.loads(command(f"solve {line} --json --out result.csv --plot result.png"))
    assert summary["criterion"] == criterion
    assert summary["last"]["value"] == pytest.approx(last)
    assert "Policy" in command(f"solve {line}")
    assert "--average" in command(f"solve {line} --average --horizon 3", status=2)


def test_logit_shocks_and_doubt(command):
    assert "logit scale 2" in command("solve forest --discount 0.9 --logit 2 --out choices.csv --plot choices.png")
    assert pd.read_csv("choices.csv")[["P(wait)", "P(cut)"]].sum(axis=1).tolist() == pytest.approx([1] * 3)
    assert json.loads(command("solve forest --logit 2 --horizon 1 --json"))["first"]["value"] == pytest.approx(
        2 * np.log(2)
    )
    assert json.loads(command("solve forest --discount 0.9 --robust 0.2 --json"))["first"]["value"] == pytest.approx(
        20.736
    )
