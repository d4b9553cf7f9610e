import numpy as np
import pytest

from fastrl import solve
from fastrl.bench import WrongAnswer, instances
from fastrl.bench.baselines import numpy_car_rental
from fastrl.bench.checks import build, check_rental, check_values

RULES = {"capacity": 8, "max_move": 2, "requests": (3, 4), "returns": (3, 2)}
LISTED = instances.jack(8, 2)


@pytest.mark.parametrize(
    "check",
    [lambda values: check_values(LISTED, values), lambda values: check_rental(values, **RULES)],
    ids=["from the rows", "from the rules"],
)
def test_the_checks_reject_an_error_of_twice_the_tolerance(check):
    values = solve(build(LISTED), tol=1e-9).values
    check(values)
    wrong_everywhere = values * (1 + 2e-6)
    wrong_in_the_last_state = np.append(values[:-1], wrong_everywhere[-1])
    for wrong in wrong_everywhere, wrong_in_the_last_state:
        with pytest.raises(WrongAnswer):
            check(wrong)


def test_the_numpy_baseline_solves_the_same_problem():
    truth = solve(build(LISTED), tol=1e-9).values
    assert numpy_car_rental(**RULES).ravel() == pytest.approx(truth, rel=2e-6)
