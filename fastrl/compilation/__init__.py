"""How fastrl's kernels and users' code are compiled."""
