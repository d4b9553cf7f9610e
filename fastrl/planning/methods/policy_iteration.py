"""Policy iteration (Howard; Puterman, section 6.4)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from fastrl.core.arrays import Floats
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal, Method
from fastrl.planning.methods.evaluation import Evaluator

_MARGIN = 16  # a policy is evaluated this many times as closely as the proof seems to need
# With more switches than either, the next policy is unlikely to be the last, so it is not evaluated to the last bit.
_FEW_SWITCHES = 100
_FEW_SWITCHES_SHARE = 0.01


def policy_iteration(
    operator: MeteredOperator, values: Floats, evaluate: Callable[[Backup], Floats]
) -> Iterator[Backup]:
    """`evaluate(backup)` gives the values of that backup's policy. Each criterion has its own way to find them."""
    while True:
        backup = operator.greedy_backup(values)
        yield backup  # the loop checks the bounds here, and may stop
        values = evaluate(backup)


def _with_close_evaluation(
    operator: MeteredOperator, values: Floats, goal: Goal, to_last_bit: bool
) -> Iterator[Backup]:
    evaluator = Evaluator(operator)
    few_switches = max(_FEW_SWITCHES, _FEW_SWITCHES_SHARE * operator.n_states)

    def evaluate(backup: Backup) -> Floats:
        if to_last_bit and backup.residual.switched <= few_switches:
            tolerance = goal.noise() / 2
        else:
            tolerance = goal.span_tolerance() / _MARGIN
        return evaluator.evaluate(backup, tolerance)

    return policy_iteration(operator, values, evaluate)


POLICY_ITERATION = Method(
    "policy_iteration", partial(_with_close_evaluation, to_last_bit=True), ends_on_stable_policy=True
)
# On an operator with one action in each state, the same steps evaluate that policy.
POLICY_EVALUATION = Method("policy_evaluation", partial(_with_close_evaluation, to_last_bit=False))
