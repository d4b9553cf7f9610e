"""Turning the array layouts of QuantEcon and pymdptoolbox into one row per pair.

QuantEcon's `P[state, action, next]` is called "SAS" here, and pymdptoolbox's
`P[action, state, next]` is "ASS", or "action first". R's and MATLAB's `P[state, next, action]` is "SSA".
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.by_label import all_pairs
from fastrl.models.labels.input_forms import has_labels, is_labelled, is_sparse, refuse_nested_labels
from fastrl.models.readers.array_labels import ArrayLabels, is_labelled_by_action, is_list, is_matrix
from fastrl.models.rows import read_matrix, row_of_each_entry

_IS_ACTION_FIRST = {"sas": False, "quantecon": False, "ass": True, "pymdptoolbox": True}
_ACTION_LAST = ("ssa", "matlab", "r")


class PairForm(NamedTuple):
    """The arguments of `SparseMDP`."""

    P: Any
    R: Floats
    states: Ints
    actions: Ints
    by_entry: bool  # `R` has a reward for each entry of `read_matrix(P)`, and not for each row
    state_labels: Iterable[Any] | None
    action_labels: Iterable[Any] | None


class _Stack(NamedTuple):
    """A three-dimensional input, with its first two axes merged."""

    matrix: Any
    shape: tuple[int, ...]  # of the input


def read_arrays(
    P: Any,
    R: Any,
    layout: str | None,
    state_labels: Iterable[Any] | None = None,
    action_labels: Iterable[Any] | None = None,
) -> PairForm:
    """Read the arguments of `SparseMDP.from_arrays`. Labels not given come from `P` or `R`."""
    if _is_action_last(P, layout):
        is_by_transition = not is_labelled(R) and not _is_matrix_list(R) and np.shape(R) == np.shape(P)
        R = as_floats(R, "R").transpose(2, 0, 1) if is_by_transition else R
        P = as_floats(P, "P").transpose(2, 0, 1)
        layout = "ASS"
    labels = ArrayLabels(state_labels, action_labels)
    are_keyed_alike = isinstance(P, Mapping) and isinstance(R, Mapping) and P.keys() == R.keys()
    if is_labelled_by_action(P):
        if _IS_ACTION_FIRST.get(str(layout).lower(), True):
            P = labels.matrices_by_action(P, "P", partner=R)
        elif isinstance(P, Mapping) or any(map(has_labels, P)):
            reading = "labelled matrices are read as one for each action"
            raise ModelError(f"{reading}, which layout={layout!r} is not")
    if is_labelled_by_action(R):
        R = labels.matrices_by_action(R, "R")

    refuse_nested_labels(P, "P")
    stack = _stacked(P, "P")
    if _is_action_first(stack.shape, layout, _is_matrix_list(P)):
        n_actions, n_states, _ = stack.shape
        actions, states = all_pairs(n_actions, n_states)
    else:
        n_states, n_actions, _ = stack.shape
        states, actions = all_pairs(n_states, n_actions)

    refuse_nested_labels(R, "R")
    if are_keyed_alike and isinstance(R, Mapping):
        R = labels.rewards_by_action(R, n_states)
    if is_labelled(R):
        rewards = labels.rewards(R, n_states, n_actions, states, actions)
        by_entry = False
    else:
        rewards, by_entry = _plain_rewards(R, stack, n_actions, states, actions)
    return PairForm(stack.matrix, rewards, states, actions, by_entry, labels.states, labels.actions)


def _is_action_last(P: Any, layout: str | None) -> bool:
    shape: tuple[int, ...] = P.shape if isinstance(P, np.ndarray) else ()
    if layout is None:
        return len(shape) == 3 and shape[0] == shape[1] != shape[2]
    if str(layout).lower() not in _ACTION_LAST:
        return False
    shape = () if is_labelled(P) else as_floats(P, "P").shape
    if len(shape) != 3 or shape[0] != shape[1]:
        raise ModelError(f"P must be one array of shape (S, S, A) for layout={layout!r}")
    return True


def _is_matrix_list(given: Any) -> bool:
    return is_list(given) and len(given) > 0 and all(map(is_matrix, given))


def _stacked(given: Any, name: str) -> _Stack:
    if _is_matrix_list(given):
        given = list(given)
        shapes = {matrix.shape for matrix in given}
        if len(shapes) > 1:
            found = sorted(shapes)
            raise ModelError(f"the matrices of {name} must have one shape, but have {found}")
        if any(map(is_sparse, given)):
            return _Stack(_stacked_sparse(given, name), (len(given), *given[0].shape))
    array = given if is_sparse(given) else as_floats(given, name)
    if array.ndim != 3 or 0 in array.shape:
        advice = "for one row per pair, call SparseMDP(P, R, states, actions, discount)"
        raise ModelError(f"{name} has shape {array.shape}, not (S, A, S) or (A, S, S); {advice}")
    n_rows = array.shape[0] * array.shape[1]
    return _Stack(array.reshape((n_rows, array.shape[2])), array.shape)


def _stacked_sparse(matrices: list[Any], name: str) -> Any:
    """Each goes through `read_matrix` first, which checks it before SciPy converts it."""
    from scipy import sparse

    parts = []
    for matrix in matrices:
        rows, _ = read_matrix(matrix, name)
        parts.append(sparse.csr_array((rows.weights, rows.columns, rows.starts), shape=matrix.shape))
    return sparse.vstack(parts, format="csr")


def _is_action_first(shape: tuple[int, ...], layout: str | None, is_matrix_list: bool) -> bool:
    fits_state_first = shape[0] == shape[2]
    fits_action_first = shape[1] == shape[2]
    if layout is not None:
        action_first = _IS_ACTION_FIRST.get(str(layout).lower())
        if action_first is None:
            wanted = '"SAS" (QuantEcon), "ASS" (pymdptoolbox) or "SSA" (R and MATLAB)'
            raise ModelError(f"layout must be {wanted}, not {layout!r}")
        fits = fits_action_first if action_first else fits_state_first
        if not fits:
            raise ModelError(f"P has shape {shape}, which does not fit layout={layout!r}")
        return action_first
    if not (fits_state_first or fits_action_first):
        raise ModelError(f"P has shape {shape}, which is neither (S, A, S) nor (A, S, S) nor (S, S, A)")
    # A list of matrices is by action, and with one state and one action the layouts are the same.
    if fits_state_first and fits_action_first and not is_matrix_list and shape[0] > 1:
        raise ModelError(
            f"P has shape {shape}, so its layout is ambiguous; pass "
            'layout="SAS" for P[state, action, next], layout="ASS" for P[action, state, next] '
            'or layout="SSA" for P[state, next, action]'
        )
    return fits_action_first


def _plain_rewards(
    R: Any,
    P: _Stack,
    n_actions: int,
    states: Ints,
    actions: Ints,
) -> tuple[Floats, bool]:
    """Rewards that are read by position, and whether they are by entry of `P`."""
    n_states = P.shape[2]
    if not (_is_matrix_list(R) or (is_sparse(R) and R.ndim == 3)):
        if is_sparse(R):
            R = R.toarray()  # no larger than one reward per pair
        R = as_floats(R, "R")
        if R.shape in ((n_states,), (n_states, 1)):
            return R.ravel()[states], False
        if R.shape == (n_states, n_actions):
            return R[states, actions], False
        if R.shape == (n_actions, n_states):
            return R[actions, states], False
    if _is_matrix_list(R) or R.ndim == 3:
        R = _stacked(R, "R")
        if R.shape == P.shape:
            return _entry_rewards(P.matrix, R.matrix), True
    wanted = f"({n_states},) by state, ({n_states}, {n_actions}) by pair or {P.shape} by transition"
    raise ModelError(f"R has shape {R.shape}, but must be {wanted}")


def _entry_rewards(P: Any, R: Any) -> Floats:
    """What `R` holds at each entry of `P`."""
    rows, n_states = read_matrix(P, "P")
    pairs = row_of_each_entry(rows)
    if len(pairs) == 0:
        return np.empty(0)
    successors = rows.columns[: len(pairs)]
    successors = successors.clip(0, n_states - 1)  # the model names any that are out of range
    if is_sparse(R):
        R = R.tocsr()
    return as_floats(R[pairs, successors], "R").ravel()
