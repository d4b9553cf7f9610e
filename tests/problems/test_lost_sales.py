import pytest

import fastrl
from fastrl import problems
from fastrl.bench import hand_tuned


@pytest.mark.parametrize(
    ("demand", "penalty", "lead_time", "cost"),
    [
        ("poisson", 4, 1, 4.040711),
        ("poisson", 4, 4, 4.728526),
        ("poisson", 39, 3, 10.038478),
        ("geometric", 19, 4, 22.953003),
    ],
)
def test_the_costs_of_the_test_bed(demand, penalty, lead_time, cost):
    """Zipkin (2008) publishes 4.73 and 22.95. The longer figures are our own."""
    assert fastrl.solve_average(problems.lost_sales(demand, penalty, lead_time)).gain == pytest.approx(cost, rel=2e-6)


@pytest.mark.parametrize("demand", ["poisson", "geometric"])
@pytest.mark.parametrize("penalty", [1, 9, 99])
@pytest.mark.parametrize("lead_time", [2, 3])
def test_scrapping_changes_no_optimal_cost(demand, penalty, lead_time):
    capped = hand_tuned.lost_sales(lead_time, *hand_tuned.lost_sales_model(demand, penalty, lead_time))
    assert fastrl.solve_average(problems.lost_sales(demand, penalty, lead_time)).gain == pytest.approx(capped, rel=2e-6)


@pytest.mark.parametrize(
    "options", [{"demand": "normal"}, {"penalty": 0}, {"lead_time": 0}, {"lead_time": 10**6}, {"lead_time": 25}]
)
def test_faults_are_refused(options):
    with pytest.raises(fastrl.ModelError):
        problems.lost_sales(**options)
