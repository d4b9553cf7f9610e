"""Figures. Each function returns a matplotlib `Figure`, and writes it to `path` if one is given."""

from fastrl.plot.solutions import policy, solution, values

__all__ = ["policy", "solution", "values"]
