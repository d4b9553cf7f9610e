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
    assert Path("curves.png").stat().st_size > 10_000 and "Regret" in command(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--agent best", "no agent"),
        ("--agent ucb:k=1", "no parameter"),
        ("--agent epsilon-greedy:2", "epsilon"),
        ("--arms 0", "arms"),
        ("--agent kl-ucb", "[0, 1]"),
    ],
)
def test_a_mistake_gets_one_line(command, line, message):
    assert message in command(f"bandit {line}", status=2)
