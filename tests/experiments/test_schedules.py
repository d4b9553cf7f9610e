"""Each schedule at step 9, the fourth visit and the third episode."""

import numba
import pytest

from fastrl.experiments.schedules import Decay, Exponential, Linear, as_rate

at = numba.njit(lambda rate: rate.at(9, 4.0, 3))


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (0.3, 0.3),
        (Decay(), 1 / 9),
        (Decay(0.5, 0.5, by="visits"), 0.25),
        (Decay(scale=4, floor=0.4), 0.4),
        (Exponential(0.8, 0.5, by="episode"), 0.2),
        (Linear(1, 0, 16), 0.5),
        (Linear(1, 0.1, 2), 0.1),
    ],
)
def test_schedules(schedule, expected):
    assert at(as_rate(schedule, "rate")) == pytest.approx(expected)
