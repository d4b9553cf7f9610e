"""Subclasses of built-in agents and arms."""

import pytest

from fastrl import ModelError, bandits

EXACT = bandits.Gaussian(means=[0.2, 0.5], sd=0)


class Stubborn(bandits.UCB):
    def choose(self, step, rng):
        return 0


class Doubled(bandits.Bernoulli):
    def pull(self, arm, rng):
        return 2.0


class Still(bandits.Drifting):
    def advance(self, step, rng):
        pass


class Restated(bandits.Bernoulli):
    means = (0.1, 0.9)


@pytest.mark.parametrize(
    ("arms", "mine", "message"),
    [
        (EXACT, Stubborn(), "Stubborn.choose would never be called"),
        (Doubled(2), bandits.UCB(), "Doubled.pull"),
        (bandits.Drifting(Doubled(2)), bandits.UCB(), "Doubled.pull"),
        (Still(EXACT), bandits.UCB(), "Still.advance"),
        (Restated(2), bandits.UCB(), "Restated.means"),
    ],
)
def test_what_a_built_in_would_ignore_is_refused(arms, mine, message):
    with pytest.raises(ModelError, match=message):
        bandits.simulate(arms, mine, 2, 2)


def test_a_subclass_may_set_parameters_and_gaussian_arms_follow_their_sd():
    class Mine(bandits.Gaussian):
        def __init__(self):
            super().__init__(means=[3.0])

    arms = Mine()
    arms.sd = 0
    assert bandits.simulate(arms, bandits.UCB(), 2, 2).mean_reward.tolist() == [3, 3]
