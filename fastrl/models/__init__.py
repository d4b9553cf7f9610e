"""The kinds of model, and the protocol through which solvers see them."""
