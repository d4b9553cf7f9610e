"""Turning the array layouts of QuantEcon and pymdptoolbox into one row per pair."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.by_label import (
    indexed_by_state,
    is_default_index,
    is_labelled,
    is_pandas,
    read_by_state,
    refuse_nested_labels,
)
from fastrl.models.labelled_matrices import (
    has_labels,
    is_by_state,
    labelled_rewards,
    labels_from,
    positions_in,
    row_labels,
    square_matrix,
)
from fastrl.models.labels import Labels, as_labels
from fastrl.models.rows import is_sparse, read_matrix

_ACTION_FIRST = {"sas": False, "quantecon": False, "ass": True, "pymdptoolbox": True}


def pair_form(P: Any, R: Any, layout: str | None, names: dict[str, Any]) -> tuple[Any, Floats, Ints, Ints, bool]:
    """`P`, `R`, `states` and `actions` as `SparseMDP` takes them, and whether `R` is by entry of `P` instead.

    `names` holds the user's `state_labels` and `action_labels`, and gains those that `P` and `R` carry.
    """
    keyed_alike = isinstance(P, Mapping) and isinstance(R, Mapping) and P.keys() == R.keys()
    if _is_by_action(P) and (isinstance(P, Mapping) or any(map(is_pandas, P))):
        if _ACTION_FIRST.get(str(layout).lower(), True):
            P = _matrices_by_action(P, "P", names, beside=R)
        elif isinstance(P, Mapping) or any(map(has_labels, P)):
            raise ModelError(f"labelled matrices are read as one for each action, which layout={layout!r} is not")
    if _is_by_action(R) and (isinstance(R, Mapping) or any(map(is_pandas, R))):
        R = _matrices_by_action(R, "R", names, beside=None)
    refuse_nested_labels(P, "P")
    matrix, shape = _stack(P, "P")
    action_first = _is_action_first(shape, layout, _is_matrix_list(P))
    outer, inner = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    states, actions = (inner, outer) if action_first else (outer, inner)
    n_states, n_actions = shape[2], shape[0 if action_first else 1]

    refuse_nested_labels(R, "R")
    if keyed_alike and isinstance(R, Mapping):
        R = _rewards_by_action(R, n_states, names)
    if is_labelled(R):
        state_labels, action_labels = _labels_for_rewards(R, n_states, n_actions, names)
        return matrix, labelled_rewards(R, state_labels, action_labels, states, actions), states, actions, False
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


def _is_by_action(given: Any) -> bool:
    """Whether it is a list or a mapping with a matrix for each action."""
    if isinstance(given, Mapping):
        return len(given) > 0 and all(np.ndim(matrix) == 2 for matrix in given.values())
    return _is_listing(given) and any(getattr(item, "ndim", 0) == 2 for item in given)


def _is_listing(given: Any) -> bool:
    return isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.dtype == object)


def _rewards_by_action(R: Mapping[Any, Any], n_states: int, names: dict[str, Any]) -> Floats:
    """(S, A), from rewards by state for each of the actions that `P` is keyed by."""
    states = names["state_labels"] = as_labels(names.get("state_labels"), n_states, "state")
    if len(R) == n_states > 1 and (states.find_all(R) >= 0).all():
        raise ModelError("the keys of R could be states or actions; key it by (state, action), or give an (S, A) array")
    return np.column_stack([read_by_state(states, R[action], f"R[{action!r}]") for action in names["action_labels"]])


def _matrices_by_action(given: Any, name: str, names: dict[str, Any], beside: Any) -> list[Any]:
    """Plain matrices, in the order of the actions and of the states. `beside` is what must line up with them."""
    matrices = list(given.values() if isinstance(given, Mapping) else given)
    if isinstance(given, Mapping):
        actions = _adopted(list(given), "action", names, by_position=beside is not None and not is_labelled(beside))
        matrices = [matrices[position] for position in positions_in(given, actions, name, "action")]
    frames = [matrix for matrix in matrices if has_labels(matrix)]
    states = Labels(0)
    if frames:
        is_plain = beside is not None and not is_labelled(beside) and not _are_all_labelled(beside)
        states = _adopted(row_labels(frames[0]), "state", names, by_position=is_plain or len(frames) < len(matrices))
    matrices = [square_matrix(matrix, states, name) for matrix in matrices]
    return [matrix if is_sparse(matrix) else as_floats(matrix, name) for matrix in matrices]


def _are_all_labelled(given: Any) -> bool:
    return _is_listing(given) and all(map(has_labels, given))


def _adopted(keys: Any, kind: str, names: dict[str, Any], by_position: bool) -> Labels:
    """The model's labels. Where an array is read `by_position` too, there must be only one order to read it in."""
    listed = names.get(f"{kind}_labels")
    labels = names[f"{kind}_labels"] = labels_from(keys, listed, kind)
    if listed is None and by_position and list(labels) != list(dict.fromkeys(keys)):
        advice = f"sort them, label the array too, or give its order as {kind}_labels="
        raise ModelError(f"the {kind}s are whole numbers out of order, so a plain array could follow either; {advice}")
    return labels


def _labels_for_rewards(R: Any, n_states: int, n_actions: int, names: dict[str, Any]) -> tuple[Labels, Labels]:
    """The labels that are known already, and otherwise those of `R`."""
    known = names.get("state_labels")
    if known is not None:
        known = names["state_labels"] = as_labels(known, n_states, "state")
    state_keys, action_keys = _reward_keys(R, known, n_states)
    found = []
    for kind, keys, size in ("state", state_keys, n_states), ("action", action_keys, n_actions):
        labels = names.get(f"{kind}_labels")
        if labels is None and keys is not None:
            labels = labels_from(keys, None, kind)
        found.append(as_labels(labels, size, kind, or_more=kind == "action"))
        names[f"{kind}_labels"] = found[-1]
    return found[0], found[1]


def _reward_keys(R: Any, states: Labels | None, n_states: int) -> tuple[Any, Any]:
    """The states and the actions that labelled rewards name, or None."""
    if callable(R):
        return None, None
    if is_pandas(R) and R.ndim == 2:
        R = indexed_by_state(Labels(0), R)
    if is_by_state(R, states):
        return (R.index if is_pandas(R) else R), None
    if is_pandas(R):
        table = R.unstack("action" if "action" in R.index.names else -1, sort=False) if R.ndim == 1 else R
        if "action" in table.columns:
            return table.index, table["action"]
        turned = len(table) != n_states or table.index.name == "action" or table.columns.name == "state"
        if states is not None and not is_default_index(table.columns):
            turned |= (states.find_all(table.index) < 0).all() and (states.find_all(table.columns) >= 0).all()
        return (table.columns, table.index) if turned else (table.index, table.columns)
    if all(isinstance(entry, Mapping) for entry in R.values()):
        return R, [action for entry in R.values() for action in entry]
    if all(np.ndim(entry) == 0 for entry in R.values()):
        return [key[0] for key in R], [key[-1] for key in R]
    return R, None


def _is_matrix_list(given: Any) -> bool:
    return _is_listing(given) and len(given) > 0 and all(getattr(item, "ndim", 0) == 2 for item in given)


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
