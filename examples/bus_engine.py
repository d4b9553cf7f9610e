"""Estimate Rust's (1987) model of replacing bus engines from simulated data, by maximum likelihood."""

import numpy as np
from scipy.optimize import minimize

import fastrl

TRUTH = np.array([10.075, 2.293])  # the cost of an engine, and of upkeep for each 1,000 bins of mileage
wear_chances = np.array([1682, 2555, 55]) / 4292


def month(mileage, replaces, wear):
    return min((0 if replaces else mileage) + wear, 89), wear_chances[wear], 0.0


bus = fastrl.FunctionMDP(90, 2, 3, month, 0.9999).to_sparse()
slopes = np.zeros((90, 2, 2))  # the rewards are linear in the two parameters
slopes[:, 1, 0] = -1
slopes[:, 0, 1] = -0.001 * np.arange(90)


def choices(theta):
    return fastrl.solve_logit(bus.with_rewards(slopes @ theta))


true_choices = choices(TRUTH)
shares = fastrl.state_distribution(bus, true_choices)[:, None] * true_choices.probabilities
counts = np.random.default_rng(0).multinomial(1_000_000, shares.ravel()).reshape(90, 2)


def misfit(theta):
    found = choices(theta)
    gradient = np.einsum("sa,sak->k", counts, found.derivatives(slopes))
    return -(counts * found.log_probabilities).sum() / 1000, -gradient / 1000


estimate = minimize(misfit, [5.0, 1.0], jac=True).x
print(f"Estimated {estimate.round(2)}, from data made with {TRUTH}")
