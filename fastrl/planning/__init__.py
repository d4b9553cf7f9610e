"""Solving a model whose transitions are known. docs/internals.md shows how the folders fit together."""
