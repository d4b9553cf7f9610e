"""A model stated as one plain function, which fastrl compiles."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastrl.compilation.jit import kernel, uncached
from fastrl.compilation.user_code.compiling import compile_function
from fastrl.compilation.user_code.snapshot import Snapshot
from fastrl.compilation.user_code.walk import snapshot_of
from fastrl.core.arrays import UNIT, Bools, Floats, Ints, offsets
from fastrl.core.errors import ModelError
from fastrl.core.memory import available_memory, require_memory
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
from fastrl.experiments.rehearsal import in_python, rehearse_function
from fastrl.linalg.csr import MAX_INDEX, Rows
from fastrl.linalg.rounding import Rounding
from fastrl.models.factors import NEGLIGIBLE
from fastrl.models.function.dynamics import step_arguments, wrap_step
from fastrl.models.function.operator import CALL_WORK, FunctionOperator
from fastrl.models.function.rehearsal import as_python, calls_to_rehearse
from fastrl.models.labels import Grid, Labels, as_labels, read_amounts
from fastrl.models.model import Model, check_discount, require_room, require_table
from fastrl.models.operator import BellmanOperator, policy_type
from fastrl.models.pairs import no_action, reward_fault
from fastrl.models.reward_sums import expected_reward, two_sum
from fastrl.models.row_sums import row_sum_fault
from fastrl.models.rows import ROW_SUM_SLACK
from fastrl.models.sparse.model import SparseMDP

_SOUND, _PROBABILITY, _OFF_GRID, _REWARD, _SUM, _STUCK, _RAISED = range(7)


class FunctionMDP(Model):
    """An MDP on a grid, given by `step(state, action, event) -> (next state, probability, reward)`.

    Args:
        shape: As for `PostDecisionMDP`. `step` gets a state as a tuple of whole numbers (one number,
            for one axis), and returns the next likewise, or as its number in C order.
        actions, events: Each a count, a list of numbers, or a list of equally long tuples of numbers.
        step: Plain Python on numbers, tuples and NumPy arrays. It may call other such functions. The
            probabilities of a pair's events add up to 1. A reward of -inf marks the action as unavailable.
        store: Whether to tabulate the transitions, or to recompute them in each sweep. By default
            they are tabulated if that takes little memory, or takes under a third of it and saves work.
        minimize, normalize, action_labels, start: As for `SparseMDP`.

    Every state, action and event is tried once here, and a few also in the interpreter, to compare.
    The model keeps a copy of `step` and of all that it can reach, so later changes do not affect it.
    """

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
        self.discount, self.minimize, self.state_labels = check_discount(discount), bool(minimize), Grid(shape)
        require_room(self.n_states)
        (amounts, names), (chances, event_names) = read_amounts(actions, "actions"), read_amounts(events, "events")
        self.action_labels = as_labels(names if action_labels is None else action_labels, len(amounts), "action")
        self.event_labels = Labels(len(chances), event_names)
        self.start = None if start is None else self.distribution(start)
        snapshot = snapshot_of(step, "step")
        careful, self.dynamics = wrap_step(snapshot, self.shape, amounts, chances, self.sign)
        self._calls = self.n_states * len(amounts) * len(chances)
        self._counts = np.zeros((2, self.n_states), np.uint32)  # pairs and entries by state
        self._pace = Pace(CALL_WORK * len(amounts) * len(chances))
        cancelled, live, slight, largest = self._check(snapshot, careful, math.inf if normalize else ROW_SUM_SLACK)
        self._rehearse(snapshot)
        # Sweeps skip the last events if they are negligible in every pair, as a long tail is. The bounds allow for it.
        skipped = 0 if normalize or slight > 1e-15 * largest else len(chances) - int(live)
        self.swept = self.dynamics._replace(events=chances[: len(chances) - skipped])
        absolute = 4 * (len(chances) + 4) * UNIT * cancelled + 2 * skipped * slight
        self.rounding = Rounding.of_sums(len(chances) + 2, 4 * skipped * NEGLIGIBLE, absolute)
        size = self.expanded_bytes()
        pays = 2 * int(self._counts[1].sum(dtype=np.int64)) < self._calls
        self.store = size < 2**27 or (pays and 3 * size < available_memory()) if store is None else bool(store)
        self._table: list[SparseMDP] = []  # shared with copies under other discounts

    @property
    def shape(self) -> tuple[int, ...]:
        return self.state_labels.shape

    @property
    def is_listed(self) -> bool:
        return self.store

    def _check(self, step: Snapshot, careful: Any, slack: float) -> list[float]:
        """Raise at the first fault, or return what `_survey` measures."""
        faults: list[tuple[int, ...]] = []
        survey = uncached(_survey)

        def check(start: int, stop: int) -> Floats:
            found = np.zeros(4)
            if any(fault[0] < start for fault in faults):
                return found
            at = np.array([0, 0, 0, _RAISED])
            with contextlib.suppress(Exception):  # whatever it is, `_fault` meets it again
                found[:] = survey(start, stop, careful, slack, self._counts, at)
            if at[3] != _SOUND:
                faults.append(tuple(at.tolist()))
            return found

        survey(0, 0, careful, slack, self._counts, np.zeros(4, np.int64))  # so that compiling is not timed
        found = np.max(self._pace.measure(Team(), check, self.n_states), axis=0)
        if faults:
            raise self._fault(step, *min(faults))
        return found.tolist()

    def _arguments(self, state: int, action: int, event: int) -> tuple[Any, ...]:
        return step_arguments(self.shape, self.dynamics.actions, self.dynamics.events, state, action, event)

    def _call_place(self, state: int, action: int, event: int) -> str:
        return f"{self.place(state, action)}, event {self.event_labels[event]!r}"

    def _rehearse(self, step: Snapshot) -> None:
        calls = []
        for call in calls_to_rehearse(self.shape, self.n_actions, self.event_labels.size):
            arguments = self._arguments(*call)
            calls.append((f"{self._call_place(*call)}: step", arguments, as_python(arguments)))
        rehearse_function(step, calls)

    def _fault(self, step: Snapshot, state: int, action: int, event: int, kind: int) -> ModelError:
        def call(event: int) -> Any:
            return compile_function(step, True)(*self._arguments(state, action, event))

        if kind == _STUCK:
            return no_action(self, state)
        if kind == _SUM:
            probabilities = [call(event)[1] for event in range(self.event_labels.size)]
            events = f"events {self.event_labels[0]!r} to {self.event_labels[-1]!r}"
            cause = row_sum_fault(probabilities).replace("the probabilities", f"the probabilities of {events}", 1)
            return ModelError(f"{self.place(state, action)}: {cause}")
        where = self._call_place(state, action, event)
        try:
            after, probability, reward = call(event)
        except ModelError as error:
            python = in_python(step, *as_python(self._arguments(state, action, event)))
            return ModelError(f"{where}: step {python} in Python, but compiled it fails at {error}")
        except Exception as error:
            return ModelError(f"{where}: step raised {error!r}")
        causes = {
            _PROBABILITY: f"the probability is {probability}",
            _OFF_GRID: f"the next state {after} is off the grid {self.shape}",
        }
        return ModelError(f"{where}: {causes.get(kind) or reward_fault(self, reward)}")

    def less_constant(self, constant: float) -> Self:
        return self._variant(
            dynamics=self.dynamics._replace(shift=constant),
            swept=self.swept._replace(shift=constant),
            _table=[table.less_constant(constant) for table in self._table],
        )

    def operator(self, team: Team) -> BellmanOperator:
        return self.to_sparse().operator(team) if self.store else self.recomputing(team)

    def recomputing(self, team: Team) -> FunctionOperator:
        return FunctionOperator(self.swept, self.n_states, self.discount, self.rounding, team, self._pace)

    def action_values(self, values: Floats) -> Floats:
        require_table(self)
        operator, table = self.recomputing(Team()), np.empty((self.n_actions, self.n_states))
        for action, row in enumerate(table):
            operator.policy_operator(np.full(self.n_states, action, policy_type(self.n_actions)))(values, row)
        return table.T.copy()

    def offers(self, states: Ints, actions: Ints) -> Bools:
        if len(states) != self.n_states:
            return self.action_values(np.zeros(self.n_states))[states, actions] > -np.inf
        self.recomputing(Team()).policy_operator(actions.astype(policy_type(self.n_actions)))(
            np.zeros(len(states)), out := np.empty(len(states))
        )
        return out > -np.inf

    def sharpest_form(self, error_bound: float) -> Model:
        return self.to_sparse() if self.rounding.absolute > error_bound else self

    def expanded_bytes(self) -> int:
        pairs, entries = self._counts.sum(axis=1, dtype=np.int64).tolist()
        return int(64 * pairs + 28 * entries)

    def to_sparse(self) -> SparseMDP:
        """Tabulate the model, on all cores."""
        from scipy.sparse import csr_array

        if not self._table:
            require_memory(self.expanded_bytes(), "tabulating this model", "pass store=False, with a discount below 1")
            first, starts = (offsets(counts).astype(np.int64) for counts in self._counts)
            if max(first[-1], starts[-1]) > MAX_INDEX:
                raise ModelError(
                    f"this model has over {MAX_INDEX:,} transitions, too many to tabulate; pass store=False"
                )
            rows = Rows(np.zeros(first[-1] + 1, np.int32), np.empty(starts[-1], np.int32), np.empty(starts[-1]))
            table = _Table(rows, np.empty(first[-1]), np.empty(first[-1]), np.empty(first[-1], np.int64))

            def tabulate(start: int, stop: int) -> None:
                probabilities, rewards = np.empty((2, self.event_labels.size))
                uncached(_tabulate)(start, stop, self.dynamics, first, starts, table, probabilities, rewards)

            self._pace.map(Team(), tabulate, self.n_states)
            _, rewards, errors, actions = table
            P = csr_array((rows.weights, rows.columns, rows.starts), shape=(len(rewards), self.n_states))
            names: dict[str, Any] = {
                "state_labels": self.state_labels,
                "action_labels": self.action_labels,
                "start": self.start,
            }
            states = np.repeat(np.arange(self.n_states), self._counts[0])
            model = SparseMDP(
                P, rewards, states, actions, self.discount, minimize=self.minimize, normalize=True, **names
            )
            self._table.append(model.with_reward_errors(errors))
        return self._table[0].with_discount(self.discount)


@kernel
def _survey(
    start: int, stop: int, dynamics: Any, slack: float, counts: Ints, at: Ints
) -> tuple[float, float, float, float]:
    """`at` follows the (state, action, event) being tried, and ends with the kind of fault.

    Returns the most by which one pair's rewards cancel, how many events it takes to reach the last
    that matters, the most that a negligible one adds to an expected reward, and the largest of those.
    """
    cancelled = live = slight = largest = 0.0
    for state in range(start, stop):
        place, at[0] = dynamics.locate(state), state
        for action in range(len(dynamics.actions)):
            mass = gains = losses = 0.0
            entries, previous, at[1], barred = 0, -1, action, False
            for event in range(len(dynamics.events)):
                at[2] = event
                after, probability, reward, on_grid = dynamics.outcome(place, action, event)
                if probability > NEGLIGIBLE or reward == -math.inf:
                    live = max(live, event + 1.0)
                elif probability > 0:
                    slight = max(slight, probability * abs(reward))
                if reward == -math.inf:
                    barred = True
                    if probability != 0:
                        mass = 0.0
                        break
                elif probability != 0:
                    if not (0 < probability < math.inf and on_grid and reward < math.inf):
                        at[3] = _PROBABILITY if not 0 < probability < math.inf else _REWARD if on_grid else _OFF_GRID
                        return cancelled, live, slight, largest
                    mass, entries, previous = mass + probability, entries + (after != previous), after
                    gains, losses = gains + probability * max(reward, 0.0), losses - probability * min(reward, 0.0)
            if mass == 0 and barred:
                continue
            if mass == 0 or not abs(mass - 1) <= slack:
                at[3] = _SUM
                return cancelled, live, slight, largest
            counts[0, state] += 1
            counts[1, state] += entries
            cancelled, largest = max(cancelled, min(gains, losses) / mass), max(largest, gains + losses)
        if counts[0, state] == 0:
            at[3] = _STUCK
            return cancelled, live, slight, largest
    at[3] = _SOUND
    return cancelled, live, slight, largest


class _Table(NamedTuple):
    """The available pairs, in order."""

    rows: Rows
    rewards: Floats
    reward_errors: Floats
    actions: Ints


@kernel
def _tabulate(
    start: int,
    stop: int,
    dynamics: Any,
    first: Ints,
    starts: Ints,
    table: _Table,
    probabilities: Floats,
    rewards: Floats,
) -> None:
    """Consecutive events with the same next state share an entry. The last two arguments are scratch, by event."""
    rows = table.rows
    for state in range(start, stop):
        place = dynamics.locate(state)
        pair = first[state]
        row_start = starts[state]
        for action in range(len(dynamics.actions)):
            possible = 0  # events that can happen
            previous = -1
            end = row_start
            weight = correction = 0.0
            for event in range(len(dynamics.events)):
                after, probability, reward, _ = dynamics.outcome(place, action, event)
                if reward == -math.inf and probability != 0:
                    possible = 0
                    break
                if probability > 0:
                    if after != previous and end < starts[state + 1]:  # an unavailable pair may run out of room
                        rows.columns[end] = previous = after
                        weight = correction = 0.0
                        end += 1
                    if end > row_start:
                        weight, dropped = two_sum(weight, probability)
                        correction += dropped
                        rows.weights[end - 1] = weight + correction
                    probabilities[possible] = probability
                    rewards[possible] = reward
                    possible += 1
            if possible and pair < first[state + 1]:
                mean, table.reward_errors[pair], _ = expected_reward(probabilities[:possible], rewards[:possible])
                table.rewards[pair] = dynamics.sign * mean
                table.actions[pair] = action
                rows.starts[pair + 1] = row_start = end
                pair += 1
