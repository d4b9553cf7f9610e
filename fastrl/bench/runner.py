"""Timing contestants in turn, so that a slow minute on the machine falls on all of them alike."""

from __future__ import annotations

import datetime
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from fastrl.bench.case import OURS, Case
from fastrl.bench.machine import describe_machine
from fastrl.bench.results import FORMAT, CaseResult, Record, Results
from fastrl.bench.revisions import current_commit
from fastrl.bench.worker_handle import THIS_TREE, Version, Worker

_SECONDS_PER_REPEAT = 1.5  # a slower contestant gets fewer repeats
_LONG_RUN_SECONDS = 10.0  # a longer first run counts, since warming up is lost in it
_SETTLE_SECONDS = 0.1  # for a rival's spinning threads to fall asleep


def run_cases(
    cases: Sequence[Case],
    file: str | None,
    peers: bool,
    repeats: int,
    timeout: float,
    done: Callable[[str, CaseResult], None],
) -> Results:
    """Measure each case, and pass its result to `done`. Each rival gets a new process for each case."""
    results = Results(
        format=FORMAT,
        commit=current_commit(THIS_TREE),
        date=str(datetime.date.today()),
        machine=describe_machine(),
        cases={},
    )
    with Worker(Version(cases_file=file)) as ours:
        for case in cases:
            with ExitStack() as stack:
                workers = {OURS: ours}
                for who, entry in case.rivals.items():
                    if peers or not entry.peer:
                        workers[who] = stack.enter_context(Worker(Version(cases_file=file), who))
                records = measure(case, workers, repeats, _SECONDS_PER_REPEAT * repeats, timeout)
            result = CaseResult(states=case.states, ladder=case.ladder, targets=dict(case.targets), entries=records)
            results["cases"][case.name] = result
            done(case.name, result)
    return results


def measure(
    case: Case, workers: Mapping[str, Worker], repeats: int, budget: float, timeout: float | None = None
) -> dict[str, Record]:
    """By contestant: its status and, if every answer passed its check, its times.

    Each runs once to warm up, then up to `repeats` times while it has used under `budget` seconds.
    A cold case runs only once. The `timeout` is for each run of a rival.
    """
    trials = {label: _Trial(case, worker, timeout) for label, worker in workers.items()}
    turns = 1 if case.cold else 1 + repeats
    for _ in range(turns):
        for trial in trials.values():
            if trial.is_ok and sum(trial.times) <= budget:
                trial.take_turn()
    return {label: trial.finish() for label, trial in trials.items()}


class _Trial:
    """The runs of one contestant on one case."""

    def __init__(self, case: Case, worker: Worker, timeout: float | None) -> None:
        self.worker = worker
        self.is_cold = case.cold
        self.is_rival = worker.who != OURS
        self.timeout = (case.patience or timeout) if self.is_rival else None
        self.record = Record(status="ok")
        # Of the runs that count:
        self.times: list[float] = []
        self.work: dict[str, int] = {}
        self.peaks: list[int] = []
        if case.cold:
            worker.start(cold=True)
        self._ask("load", case.name)

    @property
    def is_ok(self) -> bool:
        return self.record["status"] == "ok"

    def take_turn(self) -> None:
        run = self._ask("run", timeout=self.timeout)
        if self.is_ok:
            self._ask("check")
        if not self.is_ok:
            return
        is_first = "first_seconds" not in self.record
        if is_first:
            self.record["first_seconds"] = run["seconds"]
            self.record["compile_seconds"] = run["compile"]
            self.record["states"] = run.get("states", 0)
        seconds = run["seconds"] if self.is_cold else run["seconds"] - run["compile"]
        is_warm_up = is_first and not self.is_cold and seconds <= _LONG_RUN_SECONDS
        if not is_warm_up:
            self.times.append(seconds)
            self.work = run["work"]
            self.peaks.append(run["peak_bytes"])
        if self.is_rival:
            time.sleep(_SETTLE_SECONDS)

    def finish(self) -> Record:
        """Free the worker's memory, and sum up."""
        if self.is_cold:
            self.worker.stop()
        elif self.is_ok:
            self.worker.ask("drop")
        if self.is_ok:
            self.record["seconds"] = statistics.median(self.times)
            self.record["times"] = self.times
            self.record["work"] = self.work
            self.record["peak_bytes"] = max(self.peaks)
        return self.record

    def _ask(self, verb: str, case: str = "", timeout: float | None = None) -> dict[str, Any]:
        """A failure takes the place of all that was measured."""
        reply = self.worker.ask(verb, case, timeout)
        if reply["status"] != "ok":
            self.record = Record(status=reply["status"], detail=reply["detail"])
        return reply
