"""A text map is read as it was meant, or refused."""

import numpy as np
import pytest

from fastrl import ModelError, problems, solve
from fastrl.problems.maps import read_map

ROWS = ["S..", "##.", ".G."]


def read(text):
    return ["".join(row).replace(" ", ".") for row in read_map(text, "#. SGF")]


@pytest.mark.parametrize(
    "text",
    [
        ["S . .", "# # .", ". G ."],
        "S\t.\t.\r\n#\t#\t.\r\n.\tG\t.\r\n",
        "S  .  .\n    #  #  .  \n    .  G  .",
        "\ufeffS..  \r##.\t\r.G. \r",
        "\n\tS..\n\t##.\n\t.G.\n\t",
        "  S.. \n  ##. \n  .G. \n      \n",
        "\n    S .\n    ## \n     G \n    ",
        ["S..\n", "##.\r\n", ".G.\n"],
        ["S.. ", "##.", ".G.   "],
        ["S .", "## ", " G."],
    ],
)
def test_one_map_however_it_is_typed(text):
    assert read(text) == ROWS


@pytest.mark.parametrize(
    "rows",
    [
        [" #G", " # ", " S#"],
        ["S# ", "#G "],
        ["   ", "S#G"],
        ["S#G", "   "],
        ["S# ", "   ", " #G"],
        ["S G"],
        ["S   G"],
        ["S    ", "  #  ", "    G"],
        ["#####", "#S G#", "#####"],
    ],
)
def test_spaces_that_are_open_cells(rows):
    assert read(rows) == read("\n".join(rows) + "\n") == [row.replace(" ", ".") for row in rows]


def test_spaces_behind_a_wall_are_a_margin():
    assert read(["  ##### ", "  #S G# ", "  ##### "]) == ["#####", "#S.G#", "#####"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (["S . .", "#   .", ". G ."], "gaps between cells: line 2"),
        (["#######", "# S . #", "# . G #", "#######"], "gaps between cells: line 1"),
        (["# # # # #", "# S   G #", "# # # # #"], "gaps between cells"),
        (["S F F", "F F G"], "gaps between cells"),
        ("S\tG", "tab"),
        ("S.\t.\n...G", "line 1.*tab"),
        ([" #G", " #.", " S."], "left of"),
        (["S#G", ".#.", "   "], "below"),
        ("\n    S# \n    #G \n", "right of"),
        ("S\n# G\n", "line 1.*1 cells"),
        ("S,.,G", "','"),
        ([[0, 1], [1, 0]], "text of each row"),
    ],
)
def test_a_doubtful_map_is_refused_with_the_cause(text, cause):
    with pytest.raises(ModelError, match=cause):
        read(text)


def test_a_map_of_dots_is_read_the_same_with_any_gaps_and_indentation():
    rng = np.random.default_rng(0)
    for _ in range(300):
        cells = rng.choice(list("..#G"), rng.integers(1, 5, 2))
        cells.flat[rng.integers(cells.size)] = "."
        gap = rng.choice(["", " ", "  ", "\t"])
        indent = rng.choice(["", " ", "\t"])
        end = rng.choice(["\n", " \r\n"])
        text = "".join(indent + gap.join(row) + end for row in cells)
        assert read(text) == list(map("".join, cells))


def test_gaps_add_no_steps():
    assert solve(problems.maze(["S . .", "# # .", ". G ."], discount=1))[0, 0].value == pytest.approx(-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rewards": {"goal": 1}}, "one character"),
        ({"rewards": {(0, 2): 1}}, "one character"),
        ({"rewards": {"g": 1}}, "'g'.*'G'"),
        ({"rewards": {"#": -5}}, "bump_reward"),
        ({"jumps": {"G": ("S", 1)}}, "both jumps and ends"),
        ({"ends": "G H"}, "space"),
    ],
)
def test_a_meaning_that_would_be_lost_is_refused(options, cause):
    with pytest.raises(ModelError, match=cause):
        problems.gridworld(["S.G"], **options)


@pytest.mark.parametrize(("text", "message"), [("..G\n.", "line 2"), ("G.\n.x", "line 2.*'x'"), ("...", "no goal")])
def test_bad_maps(text, message):
    with pytest.raises(ModelError, match=message):
        problems.maze(text)
