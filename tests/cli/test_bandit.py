import json
from pathlib import Path

import pandas as pd
import pytest

from fastrl import bandits


def test_it_gives_what_the_library_gives(command):
    line = "bandit --rewards bernoulli --means 0.1,0.9 --agent ucb:step-size=0.5 --sweep c=1,2"
    line += " --runs 50 --steps 20 --seed 3"
    found = json.loads(command(f"{line} --json --out curves.csv --plot curves.png"))["agents"]
    expected = bandits.simulate(bandits.Bernoulli([0.1, 0.9]), bandits.UCB(2, 0.5), 50, 20, seed=3)
    assert found["UCB(c=2, step_size=0.5)"] == expected.summary()
    assert pd.read_csv("curves.csv")["regret"][20:].tolist() == pytest.approx(expected.regret)
    assert Path("curves.png").stat().st_size > 10_000
    assert "Regret" in command(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--agent best", "no agent"),
        ("--agent ucb:k=1", "no parameter"),
        ("--agent epsilon-greedy:2", "epsilon"),
        ("--agent ucb:1,c=2", "sets c twice"),
        ("--agent ucb:step-size=0.1,step_size=0.2", "twice"),
        ("--agent discounted-ucb:discount=0.9,0.5", "after a named value"),
        ("--agent exp3:0.1,0.2", "too many values"),
        ("--agent ucb:,0.5", "must be a number"),
        ("--agent ucb:true", "must be a number"),
        ("--agent gradient:baseline=flase", "true or false"),
        ("--agent ucb:2 --sweep c=1,3", "so does --sweep"),
        ("--agent ucb --sweep c=1 --sweep c=2", "twice"),
        ("--agent ucb --sweep c=0,5,1,5", "repeats a value"),
        ("--agent ucb --sweep=", "--sweep takes"),
        ("--means 0,05,0,1", "--means"),
        ("--out curves.xlsx", "writes CSV"),
        ("--arms 0", "arms"),
        ("--agent kl-ucb", "bounded rewards"),
    ],
)
def test_a_mistake_gets_one_line(command, line, message):
    assert message in command(f"bandit {line}", status=2)
