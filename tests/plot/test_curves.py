import numpy as np
import pytest
from matplotlib.figure import Figure

from fastrl import ModelError, bandits, learning, plot, problems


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


def test_a_study_has_a_sorted_line_for_each_setting_of_its_other_parameters():
    study = bandits.sweep(bandits.Gaussian(3), bandits.EpsilonGreedy, {"epsilon": [0.3, 0.1], "initial": [0, 5]}, 5, 5)
    lines = plot.parameter_study(study, measure="regret").axes[0].lines
    assert [(line.get_label(), list(line.get_xdata())) for line in lines] == [
        (f"initial={n}", [0.1, 0.3]) for n in (0, 5)
    ]
    assert lines[1].get_ydata()[0] == study["EpsilonGreedy(epsilon=0.1, initial=5)"].regret[-1]


def test_lstd_keeps_the_error_panel_and_each_name_its_colour():
    fits = learning.compare(problems.random_walk(), [learning.lstd, learning.td], episodes=20, runs=3)
    returns, errors = plot.learning(fits).axes
    assert [len(line.get_xdata()) for line in errors.lines] == [1, 20]
    assert [line.get_color() for line in errors.lines] == [line.get_color() for line in returns.lines]


def test_a_wild_start_runs_off_the_axis_and_is_named():
    fit = learning.sarsa(problems.cliff_walking(), episodes=300, runs=50, step_size=0.5)
    panel = plot.learning(fit).axes[0]
    assert panel.get_ylim()[0] > -200 and f"{fit.returns.mean(axis=0).min():,.4g}" in panel.texts[-1].get_text()


def test_long_noisy_curves_are_smoothed_unless_told():
    result = bandits.simulate(bandits.Bernoulli(means=[0.5]), bandits.Greedy(), 10, 3000)
    smoothed, raw, tens = (plot.bandits(result, smooth=window, log="x").axes[0] for window in (None, 1, 10))
    assert np.ptp(smoothed.lines[0].get_ydata()[-50:]) < 0.2 and "means of up to 30 steps" in smoothed.get_xlabel()
    np.testing.assert_array_equal(raw.lines[0].get_ydata(), result.mean_reward)
    np.testing.assert_allclose(tens.lines[0].get_ydata(), result.mean_reward.reshape(-1, 10).mean(axis=1))
    assert raw.get_xscale() == "log"


def test_a_notebook_gets_a_picture(comparison):
    assert plot.bandits(comparison)._repr_png_().startswith(b"\x89PNG")
