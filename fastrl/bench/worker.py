"""The process that runs one contestant: a line of JSON in, a line of JSON out.

A process of its own keeps a rival's threads, crashes and memory away from the others, lets a slow
one be stopped, and lets another revision of fastrl answer in its place. Since revisions talk to
each other, this protocol may only gain fields. A request is [verb, case, contestant]:

    load   make the case's data and set the contestant up
    run    run it once; the reply adds "seconds", "compile", "peak_bytes", "work" and "states"
    check  check the result of that run, and get ready for another
    drop   free the data

Every reply has a "status", and a "detail" unless that is "ok".
"""

from __future__ import annotations

import gc
import importlib.util
import json
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numba.core import event

from fastrl.bench.case import NO_SUCH_CASE, Case, WrongAnswer
from fastrl.bench.catalogue import load_cases
from fastrl.core.memory import available_memory

Reply: TypeAlias = dict[str, Any]

COUNTERS = ("iterations", "backups")
_LONGEST_DETAIL = 300  # characters


class _Contestant:
    """One entry of one case, ready to run."""

    def __init__(self, case: Case, who: str) -> None:
        self.entry = case.entry(who)
        self.data = case.data()
        self.prepared = self.entry.setup(self.data)
        self.result: Any = None
        self.peak_bytes = 0  # of the last run

    def run(self) -> Reply:
        self.result = None
        gc.collect()
        _wake_memory(self.peak_bytes)
        _reset_peak_memory()
        held_before = _memory("VmRSS")
        compile_times: list[float] = []
        with event.install_timer("numba:compile", compile_times.append):
            started = time.perf_counter()
            self.result = self.entry.run(self.prepared)
            seconds = time.perf_counter() - started
        work = {name: int(getattr(self.result, name)) for name in COUNTERS if hasattr(self.result, name)}
        # An entry that runs other processes reports their peak itself.
        peak_bytes = getattr(self.result, "peak_bytes", _memory("VmHWM") - held_before)
        self.peak_bytes = peak_bytes
        states = getattr(getattr(self.result, "model", None), "n_states", 0)
        costs = {"seconds": seconds, "compile": sum(compile_times), "peak_bytes": peak_bytes}
        return costs | {"work": work, "states": states}

    def check(self) -> None:
        self.entry.check(self.data, self.result)
        self.result = None
        if self.entry.single_use:
            self.prepared = self.entry.setup(self.data)


class _Server:
    """Answers requests, holding one contestant at a time."""

    def __init__(self, cases: dict[str, Case]) -> None:
        self.cases = cases
        self.contestant: _Contestant | None = None

    def answer(self, verb: str, name: str, who: str) -> Reply:
        try:
            return self._obey(verb, name, who)
        except WrongAnswer as error:
            return {"status": "wrong", "detail": str(error)}
        except Exception as error:
            status = "missing" if isinstance(error, FileNotFoundError) else "failed"
            return {"status": status, "detail": f"{type(error).__name__}: {error}"[:_LONGEST_DETAIL]}

    def _obey(self, verb: str, name: str, who: str) -> Reply:
        if verb == "load":
            return self._load(name, who)
        if verb == "run" and self.contestant:
            return {"status": "ok"} | self.contestant.run()
        if verb == "check" and self.contestant:
            self.contestant.check()
        else:
            self.contestant = None
        return {"status": "ok"}

    def _load(self, name: str, who: str) -> Reply:
        self.contestant = None  # so that two cases' data are never held at once
        if name not in self.cases:
            return {"status": "missing", "detail": NO_SUCH_CASE}
        module = self.cases[name].entry(who).needs
        if module and importlib.util.find_spec(module) is None:
            return {"status": "missing", "detail": f"{module} is not installed"}
        self.contestant = _Contestant(self.cases[name], who)
        return {"status": "ok"}


def _wake_memory(size: int) -> None:
    """A virtual machine hands idle pages back to its host, and whoever touches them next would pay many times over."""
    np.ones(min(2 * max(size, 0), available_memory() // 2), np.uint8)


def _reset_peak_memory() -> None:
    with suppress(OSError):  # only Linux can
        Path("/proc/self/clear_refs").write_text("5")


def _memory(field: str) -> int:
    """The resident bytes now ("VmRSS") or at the peak ("VmHWM"); 0 where the system does not say."""
    status = Path("/proc/self/status")
    if not status.exists():
        return 0
    kilobytes = re.search(rf"{field}:\s*(\d+)", status.read_text())
    return 1024 * int(kilobytes[1]) if kilobytes else 0


def main() -> None:
    # Replies get the real standard output. Whatever a contestant prints goes to standard error.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    server = _Server(load_cases(*sys.argv[1:]))
    for request in sys.stdin:
        print(json.dumps(server.answer(*json.loads(request))), file=replies)


if __name__ == "__main__":
    main()
