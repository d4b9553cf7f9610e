"""Users' own simulators."""

import numpy as np
import pytest

from fastrl import ModelError
from fastrl.learning.simulators import Simulator


def test_a_simulator_is_compared_with_python_over_its_episodes():
    class Shelf:
        n_states = 4
        n_actions = 1

        def __init__(self):
            self.full = np.array([3])
            self.stock = np.array([3])

        def reset(self, rng):
            self.stock = self.full
            return 0

        def step(self, state, action, rng):
            self.stock[0] -= 1
            return state + 1, 1.0, state == 2

    with pytest.raises(ModelError, match=r"self.full gives \[2\] in Python, but gives \[3\]"):
        Simulator(Shelf())
