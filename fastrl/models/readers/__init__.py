"""Turning arrays, tables, environments and functions into the arrays of a sparse model."""
