"""Turning arrays, tables, environments and functions into the arguments of a sparse model.

A reader returns plain arrays and labels, and knows nothing of the class that is built from them.
"""
