"""A model stated as one plain function, which fastrl compiles.

What compiles users' code is slow to import, so it is loaded when the first such model is built.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.memory import available_memory
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding
from fastrl.models.function.dynamics import Dynamics
from fastrl.models.function.operator import CALL_WORK, FunctionOperator
from fastrl.models.function.outcomes import list_outcomes
from fastrl.models.function.tabulation import Counts, tabulate, tabulate_pairs
from fastrl.models.labels.labels import Grid, Labels, as_labels, read_amounts
from fastrl.models.model import Model, Sampler, check_discount, require_room, require_table
from fastrl.models.operator import BellmanOperator, policy_type
from fastrl.models.parameters import not_parametrised, private_copy
from fastrl.models.sparse.model import SparseMDP

_SMALL_TABLE = 2**27  # bytes; a smaller table is always stored
_FEWEST_CALLS_SAVED = 2  # for each entry of a larger table
_SPARE_MEMORY = 3  # times a larger table's size must be available


class _Recipe(NamedTuple):
    snapshot: Any  # of `step`
    actions: Floats
    events: Floats
    normalize: bool
    store: bool | None


def _storing_pays(counts: Counts) -> bool:
    if counts.table_bytes < _SMALL_TABLE:
        return True
    saves_work = _FEWEST_CALLS_SAVED * counts.n_entries < counts.n_calls
    return saves_work and _SPARE_MEMORY * counts.table_bytes < available_memory()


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
        parameters: Numbers and arrays, alone or in a tuple, dict or dataclass, which `step` is given as a fourth
            argument. `with_parameters` then changes them with no compiling.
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
    dynamics: Dynamics
    swept: Dynamics  # without the events that sweeps may skip
    rounding: Rounding
    store: bool
    _parameters: Any
    _counts: Counts
    _table: list[SparseMDP]  # at most one, shared with copies under other discounts

    def __init__(
        self,
        shape: int | Sequence[int] | Mapping[str, int],
        actions: int | Iterable[Any],
        events: int | Iterable[Any],
        step: Callable[..., tuple[Any, float, float]],
        discount: float,
        *,
        parameters: Any = None,
        store: bool | None = None,
        minimize: bool = False,
        normalize: bool = False,
        action_labels: Iterable[Hashable] | None = None,
        start: Any = None,
    ) -> None:
        from fastrl.compilation.user_code.walk import snapshot_of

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
        self._recipe = _Recipe(snapshot_of(step, "step"), action_amounts, event_amounts, normalize, store)
        vars(self).update(self._surveyed(None if parameters is None else private_copy(parameters)))

    def _surveyed(self, parameters: Any) -> dict[str, Any]:
        """The attributes that depend on the parameters."""
        from fastrl.models.function.survey import Survey
        from fastrl.models.function.wrapping import StepFunction

        snapshot, actions, events, normalize, store = self._recipe
        step = StepFunction(snapshot, self.shape, actions, events, parameters)
        dynamics, swept, rounding, counts = Survey(self, step, self.event_labels).run(normalize, self._pace)
        store = _storing_pays(counts) if store is None else bool(store)
        found = {"dynamics": dynamics, "swept": swept, "rounding": rounding, "store": store}
        return found | {"_parameters": parameters, "_counts": counts, "_table": []}

    def with_parameters(self, parameters: Any) -> Self:
        """The same model with other `parameters`. Nothing is compiled while their types stay the same.

        >>> import fastrl
        >>> model = FunctionMDP(1, 1, 1, lambda s, a, e, wage: (0, 1.0, wage), 0.5, parameters=3.0)
        >>> fastrl.solve(model.with_parameters(4)).values.round(3)
        array([8.])
        """
        if self._parameters is None:
            raise not_parametrised("FunctionMDP", "step")
        return self._variant(**self._surveyed(private_copy(parameters, like=self._parameters)))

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
        return self.values_of_pairs(states, actions)(zeros) > -np.inf

    def values_of_pairs(self, states: Ints, actions: Ints) -> Callable[[Floats], Floats]:
        """One backup gives a pair of each state, so it takes as many as the most that any state has."""
        order = np.argsort(states, kind="stable")
        turns = np.empty(len(states), np.int64)
        turns[order] = np.arange(len(states)) - states[order].searchsorted(states[order])

        def taken_values(values: Floats) -> Floats:
            found = np.empty(len(states))
            policy = np.zeros(self.n_states, np.int64)
            for turn in range(int(turns.max(initial=-1)) + 1):
                is_due = turns == turn
                policy[states[is_due]] = actions[is_due]
                found[is_due] = self._policy_backup(policy, values)[states[is_due]]
            return found

        return taken_values

    def row_length(self) -> float:
        return self._counts.n_entries / int(self._counts.pairs.sum(dtype=np.int64))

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
        """Tabulate the model, on all cores, with each pair's mean reward. The table is kept."""
        if not self._table:
            self._table.append(tabulate(self, self.dynamics, self._counts, self._pace))
        return self._table[0].with_discount(self.discount)

    def with_outcomes(self) -> SparseMDP:
        table = self.to_sparse()
        return table._variant(outcomes=list_outcomes(table, self.dynamics))

    def listed_pairs(self, states: Ints, actions: Ints) -> SparseMDP:
        if self._table:
            return self.to_sparse()
        return tabulate_pairs(self, self.dynamics, self._counts, self._pace, states, actions)
