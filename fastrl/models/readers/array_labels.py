"""The labels that the `P` and `R` of `from_arrays` carry, and those arrays in the labels' order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, as_floats
from fastrl.core.errors import ModelError
from fastrl.models.labels.by_label import read_by_state
from fastrl.models.labels.frames import row_labels, square_matrix
from fastrl.models.labels.input_forms import has_labels, is_labelled, is_pandas, is_sparse
from fastrl.models.labels.keys import are_all_known, labels_from, positions_in
from fastrl.models.labels.labels import Labels, as_labels
from fastrl.models.readers.rewards import labelled_rewards, reward_keys


def is_list(given: object) -> bool:
    """Whether it is a list, a tuple or an array of objects, as pymdptoolbox's matrices come in."""
    if isinstance(given, np.ndarray):
        return bool(given.dtype == object)
    return isinstance(given, list | tuple)


def is_matrix(given: object) -> bool:
    return getattr(given, "ndim", 0) == 2


def is_labelled_by_action(given: Any) -> bool:
    """Whether it has a matrix for each action, in a mapping or in a list with pandas objects."""
    if isinstance(given, Mapping):
        return len(given) > 0 and all(np.ndim(matrix) == 2 for matrix in given.values())
    return is_list(given) and any(map(is_matrix, given)) and any(map(is_pandas, given))


class ArrayLabels:
    """Reads inputs by their labels. The first labels met are the model's, and order all the rest.

    `states` and `actions` start as the user's `state_labels` and `action_labels`, or None.
    """

    def __init__(self, states: Iterable[Any] | None, actions: Iterable[Any] | None) -> None:
        self.states = states
        self.actions = actions

    def matrices_by_action(self, given: Any, name: str, partner: Any = None) -> list[Any]:
        """Plain matrices, in the order of the actions and the states. `partner` is `R`, for `P`."""
        is_partner_plain = partner is not None and not is_labelled(partner)
        if isinstance(given, Mapping):
            self.actions = _adopted(list(given), self.actions, "action", is_partner_plain)
            listed = list(given.values())
            order = positions_in(given, self.actions, name, "action")
            matrices = [listed[position] for position in order]
        else:
            matrices = list(given)

        frames = [matrix for matrix in matrices if has_labels(matrix)]
        states = Labels(0)  # not read, unless there are frames
        if frames:
            if is_list(partner) and all(map(has_labels, partner)):
                is_partner_plain = False
            is_any_plain = is_partner_plain or len(frames) < len(matrices)
            states = _adopted(row_labels(frames[0]), self.states, "state", is_any_plain)
            self.states = states
        matrices = [square_matrix(matrix, states, name) for matrix in matrices]
        return [matrix if is_sparse(matrix) else as_floats(matrix, name) for matrix in matrices]

    def rewards_by_action(self, R: Mapping[Any, Any], n_states: int) -> Floats:
        """(S, A), from rewards by state for each of the actions that `P` is keyed by."""
        assert self.actions is not None
        self.states = as_labels(self.states, n_states, "state")
        if n_states > 1 and len(R) == n_states and are_all_known(self.states, R):
            advice = "key it by (state, action), or give an (S, A) array"
            raise ModelError(f"the keys of R could be states or actions; {advice}")
        columns = []
        for action in self.actions:
            columns.append(read_by_state(self.states, R[action], f"R[{action!r}]"))
        return np.column_stack(columns)

    def rewards(self, R: Any, n_states: int, n_actions: int, states: Ints, actions: Ints) -> Floats:
        """The reward of each of these pairs, from labelled rewards by state or by pair."""
        known = None if self.states is None else as_labels(self.states, n_states, "state")
        keys = reward_keys(R, known, n_states)
        if known is None and keys.states is not None:
            known = labels_from(keys.states, None, "state")
        self.states = as_labels(known, n_states, "state")
        if self.actions is None and keys.actions is not None:
            self.actions = labels_from(keys.actions, None, "action")
        self.actions = as_labels(self.actions, n_actions, "action", or_more=True)
        return labelled_rewards(R, self.states, self.actions, states, actions)


def _adopted(keys: Any, listed: Iterable[Any] | None, kind: str, is_any_plain: bool) -> Labels:
    """The model's labels. If a plain array goes with them, it must be clear in which order."""
    labels = labels_from(keys, listed, kind)
    if listed is None and is_any_plain and list(labels) != list(dict.fromkeys(keys)):
        raise ModelError(
            f"the {kind}s are whole numbers out of order, so a plain array could follow either; "
            f"sort them, label the array too, or give its order as {kind}_labels="
        )
    return labels
