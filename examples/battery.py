"""A battery that trades for a week at prices that follow the hour, and must end full."""

import numpy as np

import fastrl

CAPACITY = 20
hours = np.arange(7 * 24)
prices = 50 + 20 * np.sin(2 * np.pi * hours / 24)
level = np.array([0.7, 1.0, 1.5])  # a persistent factor on the price
level_chain = [[0.9, 0.1, 0.0], [0.05, 0.9, 0.05], [0.0, 0.1, 0.9]]


def decide(state, move, price):
    charge, shock = state
    bought = np.where(move > 0, move / 0.9, move * 0.9)
    fits = (charge + move >= 0) & (charge + move <= CAPACITY)
    return (charge + move, shock), [-price * level[shock] * bought, np.where(fits, 0, -np.inf)]


shape = {"charge": CAPACITY + 1, "level": 3}
battery = fastrl.PostDecisionMDP(shape, range(-4, 5), decide, [None, level_chain], 1, parameters=0.0)
plan = fastrl.solve_finite(
    lambda hour: battery.with_parameters(prices[hour]),
    len(hours),
    terminal=lambda state: 0 if state[0] == CAPACITY else -np.inf,
)
print(f"From full to full, the week earns {plan.stage(0)[CAPACITY, 1].value:.0f}")
