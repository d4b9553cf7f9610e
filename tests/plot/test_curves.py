import pytest
from matplotlib.figure import Figure

from fastrl import ModelError, bandits, plot


@pytest.fixture(scope="module")
def comparison():
    agents = [bandits.EpsilonGreedy(0.1), bandits.EpsilonGreedy(0.2)]
    return bandits.compare(bandits.Gaussian(10), agents, runs=20, steps=50)


def test_given_axes_get_the_first_curve_with_a_line_per_agent(comparison):
    figure = Figure()
    axes = figure.subplots()
    assert plot.bandits(comparison, curves=["regret", "mean_reward"], axes=axes) is figure
    assert [line.get_label() for line in axes.lines] == list(comparison)
    for line, result in zip(axes.lines, comparison.values(), strict=True):
        assert line.get_ydata() == pytest.approx(result.regret)


def test_what_cannot_be_drawn_is_refused(comparison):
    with pytest.raises(ModelError, match="curves must be among"):
        plot.bandits(comparison, curves=["profit"])
    with pytest.raises(ModelError, match=r"bandits\.sweep"):
        plot.parameter_study(comparison)
