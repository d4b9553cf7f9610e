"""A machine whose wear was estimated from few observations: plan for the worst that the data allow."""

import numpy as np

import fastrl

counts = np.array([[45, 5, 0], [50, 0, 0], [0, 9, 1], [30, 0, 0], [20, 0, 0]])  # by pair and next state
states = ["good", "good", "worn", "worn", "broken"]
actions = ["run", "repair", "run", "repair", "repair"]
machine = fastrl.SparseMDP(
    counts, [10, 0, 9, -5, -40], states, actions, 0.95, normalize=True, state_labels=["good", "worn", "broken"]
)

# A row of k outcomes from n observations is within this L1 distance 95% of the time (Weissman and others, 2003).
radius = np.sqrt(2 * np.log(np.maximum(2.0 ** (counts > 0).sum(axis=1) - 2, 1) / 0.05) / counts.sum(axis=1))
careful = fastrl.solve_robust(machine, dict(zip(zip(states, actions, strict=True), radius, strict=True)))
print(careful.to_frame().round(2))
