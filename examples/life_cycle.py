"""Saving over a life of 60 years, with a hump in earnings, retirement and mortality."""

import numpy as np

import fastrl

ages = np.arange(60)
earnings = np.where(ages < 40, np.exp(0.05 * ages - 0.001 * ages**2), 0.7)
survival = 1 - 0.0005 * np.exp(0.09 * ages)
assets = 40 * np.linspace(0, 1, 1000) ** 2
luck = np.array([0.6, 1.0, 1.4])
luck_chain = [[0.8, 0.2, 0.0], [0.1, 0.8, 0.1], [0.0, 0.2, 0.8]]


def decide(state, saved, wage):
    held, shock = state
    return (saved, shock), fastrl.utility(1.03 * assets[held] + wage * luck[shock], assets[saved], risk_aversion=2)


household = fastrl.PostDecisionMDP((len(assets), 3), len(assets), decide, [None, luck_chain], 1, parameters=1.0)
plan = fastrl.solve_finite(lambda age: household.with_parameters(earnings[age]), len(ages), discount=0.97 * survival)

by_age = plan.distributions(start=(0, 1)).reshape(-1, *household.shape)
mean_assets = by_age.sum(axis=2) @ assets
print(f"Mean assets peak at {mean_assets.max():.2f}, after {mean_assets.argmax()} years")
