"""Budgets: the best policy within limits on expected discounted costs."""
