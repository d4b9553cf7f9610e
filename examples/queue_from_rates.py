"""Naor's queue: arrivals at rate 0.9 pay 50 if admitted, service is at rate 1, and waiting costs 1."""

import numpy as np

import fastrl

ROOM = 40
length, admits = np.divmod(np.arange(2 * ROOM - 1), 2)  # a full queue cannot admit
pairs = np.arange(len(length))
rates = np.zeros((len(pairs), ROOM))
rates[pairs, length + admits] = 0.9 * admits
rates[pairs, np.maximum(length - 1, 0)] += length > 0

queue = fastrl.SparseMDP.from_rates(rates, 0.9 * 50 * admits - length, length, admits)
best = fastrl.solve_average(queue)
mean_length = fastrl.state_distribution(queue, best) @ np.arange(ROOM)
print(f"Admit below {best.policy.argmin()}, for {best.gain[0]:.3f} per unit of time and {mean_length:.2f} waiting")
