"""Turning the array layouts of QuantEcon and pymdptoolbox into one row per pair."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.rows import is_sparse, read_matrix

_ACTION_FIRST = {"sas": False, "quantecon": False, "ass": True, "pymdptoolbox": True}


def pair_form(P: Any, R: Any, layout: str | None) -> tuple[Any, Floats, Ints, Ints, bool]:
    """`P`, `R`, `states` and `actions` as `SparseMDP` takes them, and whether `R` is by entry of `P` instead."""
    matrix, shape = _stack(P, "P")
    action_first = _is_action_first(shape, layout, _is_matrix_list(P))
    outer, inner = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    states, actions = (inner, outer) if action_first else (outer, inner)
    n_states, n_actions = shape[2], shape[0 if action_first else 1]

    if not (_is_matrix_list(R) or (is_sparse(R) and R.ndim == 3)):
        R = as_floats(R.toarray() if is_sparse(R) else R, "R")  # no larger than one reward per pair
        if R.shape in ((n_states,), (n_states, 1)):
            return matrix, R.ravel()[states], states, actions, False
        if R.shape == (n_states, n_actions):
            return matrix, R[states, actions], states, actions, False
        if R.shape == (n_actions, n_states):
            return matrix, R[actions, states], states, actions, False
    if _is_matrix_list(R) or R.ndim == 3:
        R, found = _stack(R, "R")
        if found == shape:
            return matrix, _entry_rewards(matrix, R), states, actions, True
    else:
        found = R.shape
    wanted = f"({n_states},) by state, ({n_states}, {n_actions}) by pair or {shape} by transition"
    raise ModelError(f"R has shape {found}, but must be {wanted}")


def _is_matrix_list(given: Any) -> bool:
    listing = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.dtype == object)
    return listing and len(given) > 0 and all(getattr(item, "ndim", 0) == 2 for item in given)


def _stack(given: Any, name: str) -> tuple[Any, tuple[int, ...]]:
    """A three-dimensional input with its first two axes merged, and its original shape."""
    if _is_matrix_list(given):
        if len(shapes := {item.shape for item in given}) > 1:
            raise ModelError(f"the matrices of {name} must have one shape, but have {sorted(shapes)}")
        given = list(given)
        if any(map(is_sparse, given)):
            return _stack_sparse(given, name), (len(given), *given[0].shape)
    array = given if is_sparse(given) else as_floats(given, name)
    if array.ndim != 3 or 0 in array.shape:
        advice = "for one row per pair, call SparseMDP(P, R, states, actions, discount)"
        raise ModelError(f"{name} has shape {array.shape}, not (S, A, S) or (A, S, S); {advice}")
    return array.reshape((array.shape[0] * array.shape[1], array.shape[2])), array.shape


def _stack_sparse(matrices: list[Any], name: str) -> Any:
    from scipy import sparse

    parts = [read_matrix(matrix, name)[0] for matrix in matrices]
    blocks = [sparse.csr_array((rows.weights, rows.columns, rows.starts), shape=matrices[0].shape) for rows in parts]
    return sparse.vstack(blocks, format="csr")


def _is_action_first(shape: tuple[int, ...], layout: str | None, matrix_list: bool) -> bool:
    fits = {False: shape[0] == shape[2], True: shape[1] == shape[2]}
    if layout is not None:
        action_first = _ACTION_FIRST.get(str(layout).lower())
        if action_first is None:
            raise ModelError(f'layout must be "SAS" (QuantEcon) or "ASS" (pymdptoolbox), not {layout!r}')
        if not fits[action_first]:
            raise ModelError(f"P has shape {shape}, which does not fit layout={layout!r}")
        return action_first
    if not any(fits.values()):
        raise ModelError(f"P has shape {shape}, which is neither (S, A, S) nor (A, S, S)")
    if all(fits.values()) and not matrix_list and shape[0] > 1:
        advice = 'pass layout="SAS" for P[state, action, next] or layout="ASS" for P[action, state, next]'
        raise ModelError(f"P has shape {shape}, so its layout is ambiguous; {advice}")
    return fits[True]


def _entry_rewards(P: Any, R: Any) -> Floats:
    rows, n_states = read_matrix(P, "P")
    pairs = np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))
    if len(pairs) == 0:
        return np.empty(0)
    columns = rows.columns[: len(pairs)].clip(0, n_states - 1)  # SparseMDP names any that are out of range
    return as_floats((R.tocsr() if is_sparse(R) else R)[pairs, columns], "R").ravel()
