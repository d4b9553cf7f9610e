"""Solvers, and the check that proves their answers."""
