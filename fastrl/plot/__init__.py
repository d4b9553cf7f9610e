"""Figures. Each function returns a matplotlib `Figure`, and writes it to `path` if one is given."""

from fastrl.plot.curves import bandits, learning
from fastrl.plot.solutions import policy, solution, values
from fastrl.plot.studies import parameter_study

__all__ = ["bandits", "learning", "parameter_study", "policy", "solution", "values"]
