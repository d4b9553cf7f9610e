"""A model stated as one plain function, which fastrl compiles.

What compiles users' code is slow to import, so it is loaded when the first such model is built.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.memory import available_memory
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.models.function.operator import CALL_WORK, FunctionOperator
from fastrl.models.function.tabulation import tabulate, tabulate_pairs
from fastrl.models.labels.labels import Grid, Labels, as_labels, read_amounts
from fastrl.models.model import Model, Sampler, check_discount, require_room, require_table
from fastrl.models.operator import BellmanOperator, policy_type
from fastrl.models.sparse.model import SparseMDP

_SMALL_TABLE = 2**27  # bytes; a smaller table is always stored
_FEWEST_CALLS_SAVED = 2  # for each entry of a larger table
_SPARE_MEMORY = 3  # times a larger table's size must be available


class FunctionMDP(Model):
    """An MDP on a grid, given by `step(state, action, event) -> (next state, probability, reward)`.

        v(s) = max over a of  the sum over events of  probability * (reward + discount * v(next state))

    Args:
        shape: As for `PostDecisionMDP`. `step` gets a state as a tuple of whole numbers (one number,
            for one axis), and returns the next likewise, or as its number in C order.
        actions, events: Each a count, a list of numbers, or a list of equally long tuples of numbers.
        step: Plain Python on numbers, tuples and NumPy arrays. It may call other such functions. The
            probabilities of a pair's events add up to 1. A reward of -inf marks the action as unavailable.
        discount: In [0, 1].
        store: Whether to tabulate the transitions, or to recompute them in each sweep. By default
            they are tabulated if that takes little memory, or takes under a third of it and saves work.
        minimize, normalize, action_labels, start: As for `SparseMDP`.

    Every state, action and event is tried once here, and a few also in the interpreter, to compare.
    The model keeps a copy of `step` and of all that it can reach, so later changes do not affect it.

    >>> def step(stock, order, demand):
    ...     held = min(stock + order, 2)
    ...     sold = min(held, demand)
    ...     return held - sold, 0.5, 3.0 * sold - order
    >>> FunctionMDP(3, actions=3, events=2, step=step, discount=0.9)
    <FunctionMDP: 3 states, 3 actions, discount=0.9>
    """

    runs_user_code = True
    state_labels: Grid

    def __init__(
        self,
        shape: int | Sequence[int] | Mapping[str, int],
        actions: int | Iterable[Any],
        events: int | Iterable[Any],
        step: Callable[[Any, Any, Any], tuple[Any, float, float]],
        discount: float,
        *,
        store: bool | None = None,
        minimize: bool = False,
        normalize: bool = False,
        action_labels: Iterable[Hashable] | None = None,
        start: Any = None,
    ) -> None:
        from fastrl.models.function.survey import Survey

        check_discount(discount)
        grid = Grid(shape)
        require_room(grid.size)
        action_amounts, action_names = read_amounts(actions, "actions")
        event_amounts, event_names = read_amounts(events, "events")
        if action_labels is None:
            action_labels = action_names
        labels = as_labels(action_labels, len(action_amounts), "action")
        super().__init__(grid, labels, discount, minimize=minimize, start=start)
        self.event_labels = Labels(len(event_amounts), event_names)

        self._pace = Pace(CALL_WORK * self.n_actions * self.event_labels.size)
        survey = Survey(self, step, grid.shape, action_amounts, event_amounts, self.event_labels)
        checked = survey.run(normalize, self._pace)
        self.dynamics = checked.dynamics
        self.swept = checked.swept  # without the events that sweeps may skip
        self.rounding = checked.rounding
        self._counts = checked.counts
        self.store = self._storing_pays() if store is None else bool(store)
        self._table: list[SparseMDP] = []  # at most one, shared with copies under other discounts

    def _storing_pays(self) -> bool:
        size = self.expanded_bytes()
        if size < _SMALL_TABLE:
            return True
        saves_work = _FEWEST_CALLS_SAVED * self._counts.n_entries < self._counts.n_calls
        return saves_work and _SPARE_MEMORY * size < available_memory()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.state_labels.shape

    @property
    def is_listed(self) -> bool:
        return self.store

    def operator(self, team: Team) -> BellmanOperator:
        return self.to_sparse().operator(team) if self.store else self.recomputing(team)

    def recomputing(self, team: Team) -> FunctionOperator:
        return FunctionOperator(self.swept, self._counts, self.discount, self.rounding, team, self._pace)

    def action_values(self, values: Floats) -> Floats:
        require_table(self)
        table = np.empty((self.n_states, self.n_actions))
        for action in range(self.n_actions):
            table[:, action] = self._policy_backup(np.full(self.n_states, action), values)
        return table

    def offers(self, states: Ints, actions: Ints) -> Bools:
        zeros = np.zeros(self.n_states)
        if np.array_equal(states, np.arange(self.n_states)):  # a policy needs no whole table
            return self._policy_backup(actions, zeros) > -np.inf
        return self.action_values(zeros)[states, actions] > -np.inf

    def _policy_backup(self, actions: Ints, values: Floats) -> Floats:
        backup = self.recomputing(Team()).policy_operator(actions.astype(policy_type(self.n_actions)))
        out = np.empty(self.n_states)
        backup(values, out)
        return out

    def less_constant(self, constant: float) -> Self:
        shift = self.dynamics.shift + constant
        return self._variant(
            dynamics=self.dynamics._replace(shift=shift),
            swept=self.swept._replace(shift=shift),
            _table=[table.less_constant(constant) for table in self._table],
        )

    def sharpest_form(self, error_bound: float) -> Model:
        return self.to_sparse() if self.rounding.absolute > error_bound else self

    def sampler(self) -> Sampler:
        from fastrl.models.function.sampler import EventSampler

        return EventSampler(self.dynamics)

    def expanded_bytes(self) -> int:
        return self._counts.table_bytes

    def to_sparse(self) -> SparseMDP:
        """Tabulate the model, on all cores. The table is kept."""
        if not self._table:
            self._table.append(tabulate(self, self.dynamics, self._counts, self._pace))
        return self._table[0].with_discount(self.discount)

    def listed_pairs(self, states: Ints, actions: Ints) -> SparseMDP:
        if self._table:
            return self.to_sparse()
        return tabulate_pairs(self, self.dynamics, self._counts, self._pace, states, actions)
