"""Sparse matrices, their graphs, and the linear equations of Markov chains. Nothing here knows about actions."""
