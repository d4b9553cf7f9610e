import pytest

from fastrl import bandits
from fastrl.cli.agents import read_agents


@pytest.mark.parametrize(
    ("texts", "sweeps", "expected"),
    [
        (["discounted-ucb:0.99,0.5"], [], [bandits.DiscountedUCB(0.99, 0.5)]),
        (["epsilon-greedy:0.2, none, initial=5"], [], [bandits.EpsilonGreedy(0.2, None, 5)]),
        (["gradient:baseline=no", "thompson:beta"], [], [bandits.Gradient(baseline=False), bandits.Thompson("beta")]),
        (["gradient:0.4"], ["baseline=1,false"], [bandits.Gradient(0.4, True), bandits.Gradient(0.4, False)]),
        (["ucb"], ["c=1,2", "step-size=0.1,0.2"], [bandits.UCB(c, size) for c in (1, 2) for size in (0.1, 0.2)]),
    ],
)
def test_agents_are_read_as_python_reads_a_call(texts, sweeps, expected):
    assert read_agents(texts, sweeps) == expected
