"""Late rewards, contexts, bounded rewards and quantiles."""

import numpy as np
import pytest

from fastrl import ModelError, bandits


class Clock:
    """Pays the step's number, and shows it as the context."""

    means = (0.0,) * 20

    def __init__(self):
        self.context = np.ones(1)

    def advance(self, step, rng):
        self.context[0] = step + 1

    def pull(self, arm, rng):
        return self.context[0]


class Listening:
    """It estimates how many rewards it has heard. They must come in order, with their own arm and context."""

    heard = 0

    def choose(self, step, rng):
        return step

    def update(self, arm, reward, context):
        self.heard += 1
        assert arm == reward == context[0] == self.heard

    def estimate(self, arm):
        return self.heard


@pytest.mark.parametrize(
    ("delay", "batch", "heard"),
    [
        (0, 1, [1, 2, 3, 4, 5, 6, 7, 8, 9]),
        (3, 1, [0, 0, 0, 1, 2, 3, 4, 5, 6]),
        (0, 4, [0, 0, 0, 4, 4, 4, 4, 8, 8]),
        (2, 3, [0, 0, 1, 1, 1, 4, 4, 4, 7]),
        (10**12, 10**12, [0] * 9),
    ],
)
def test_when_rewards_are_heard(delay, batch, heard):
    result = bandits.simulate(Clock(), Listening(), 2, 9, delay=delay, batch=batch, trace_run=1)
    assert result.estimates[:, 0].tolist() == heard


@pytest.mark.parametrize(
    "agent", [bandits.Greedy(), bandits.UCB(), bandits.KLUCB(), bandits.Thompson(), bandits.Softmax()]
)
def test_with_nothing_heard_each_run_tries_all_arms(agent):
    assert bandits.simulate(bandits.Bernoulli(4), agent, 50, 200, batch=200).pulls.min() > 20


def test_exp3_weighs_a_late_reward_by_the_chance_that_it_had():
    arms = bandits.Empirical([[10, 10], [30, 30], [50, 50]])
    totals = [
        bandits.simulate(arms, bandits.EXP3(0.3), 1, 60, batch=20, seed=seed, trace_run=0).estimates[-1]
        for seed in range(300)
    ]
    np.testing.assert_allclose(np.mean(totals, axis=0), [0, 30, 60], rtol=0.06)


def test_kl_ucb_takes_any_unit():
    small, large = (
        bandits.Empirical(scale * np.array([[0, 0, 1], [0, 1, 1]]) + shift) for scale, shift in ((1, 0), (8, -3))
    )
    one, other = (bandits.simulate(arms, bandits.KLUCB(), 20, 200, trace_run=0) for arms in (small, large))
    np.testing.assert_array_equal(one.pulls, other.pulls)
    np.testing.assert_allclose(8 * one.estimates[-1] - 3, other.estimates[-1])


class PlainLinUCB:
    def start(self, arms, dimensions):
        self.A = np.array([2 * np.eye(dimensions)] * arms)
        self.b = np.zeros((arms, dimensions))

    def choose(self, step, rng, context):
        solved = np.linalg.solve(self.A, np.broadcast_to(context, self.b.shape)[..., None])[..., 0]
        scores = (solved * self.b).sum(axis=1) + 1.5 * np.sqrt(solved @ context)
        return rng.choice(np.flatnonzero(scores == scores.max()))

    def update(self, arm, reward, context):
        self.A[arm] += np.outer(context, context)
        self.b[arm] += reward * context


@pytest.mark.filterwarnings("ignore::fastrl.InterpreterNotice")
def test_linucb_against_plain_algebra():
    """They differ only in how they break the first ties, which with two arms is the same in half of the runs."""
    arms = bandits.Contextual(2, dimensions=3)
    plain, ours = (bandits.simulate(arms, agent, 40, 80) for agent in (PlainLinUCB(), bandits.LinUCB(1.5, ridge=2)))
    assert np.isclose(plain.final_regret, ours.final_regret, rtol=1e-12).mean() > 0.3
    with pytest.raises(ModelError, match="needs arms with a context"):
        bandits.simulate(bandits.Gaussian(3), bandits.LinUCB())


def test_quantiles_of_regret():
    result = bandits.simulate(bandits.Bernoulli(5), bandits.Greedy(), 1001, 50, every=20, quantiles=[0.1, 0.5])
    shorter = bandits.simulate(bandits.Bernoulli(5), bandits.Greedy(), 1001, 20)
    assert result.regret_quantiles[0.5][[0, 2]].tolist() == [np.median(one.final_regret) for one in (shorter, result)]
    assert result.to_frame().columns[-2:].tolist() == ["regret_q10", "regret_q50"]
