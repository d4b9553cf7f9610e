"""The most years in good health that two budgets allow: one of money, and one of doses of a scarce drug."""

import numpy as np

import fastrl

states = ["well", "ill", "dead"]
actions = ["wait", "drug", "surgery"]
P = np.array(
    [
        [[0.85, 0.13, 0.02], [0.91, 0.07, 0.02], [0.85, 0.13, 0.02]],
        [[0.05, 0.80, 0.15], [0.20, 0.72, 0.08], [0.70, 0.22, 0.08]],
        [[0.00, 0.00, 1.00]] * 3,
    ]
)
quality = {"well": 1.0, "ill": 0.5, "dead": 0.0}
patients = fastrl.SparseMDP.from_arrays(P, quality, 0.97, layout="SAS", state_labels=states, action_labels=actions)

price = {"wait": 0, "drug": 2, "surgery": 20}
costs = {"money": lambda state, action: price[action], "doses": lambda state, action: action == "drug"}
found = fastrl.solve_constrained(patients, costs, {"money": 30, "doses": 8}, start="well")
print(found.to_frame().round(3))
print(f"{found.value:.2f} years; one more unit of money adds {found.prices[0]:.3f}, and a dose {found.prices[1]:.3f}")
