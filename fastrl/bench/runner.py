"""Timing contestants in turn, so that a slow minute on the machine falls on all of them alike."""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import psutil

from fastrl.bench.case import OURS, Case

HERE = Path(__file__).parents[2]
_LONG = 10.0  # seconds, from which a first run needs no warming up
_SETTLE = 0.1  # seconds for a rival's spinning threads to fall asleep


class Worker:
    """One contestant's process, running the fastrl found in `tree`. It starts on demand."""

    def __init__(self, who: str = OURS, tree: Path = HERE, cases_file: str | None = None) -> None:
        self.who, self.tree, self.cases_file = who, tree, cases_file
        self._process: subprocess.Popen[str] | None = None
        self._cache: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, cold: bool = False) -> subprocess.Popen[str]:
        self.stop()
        paths = [str(self.tree), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        if cold:
            self._cache = tempfile.TemporaryDirectory()
            environment["NUMBA_CACHE_DIR"] = self._cache.name
        command = [sys.executable, "-P", "-m", "fastrl.bench.worker", *filter(None, [self.cases_file])]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, text=True
        )
        return self._process

    def stop(self) -> None:
        if self._process is not None:
            with contextlib.suppress(BrokenPipeError), self._process as process:
                _kill(process)
        if self._cache is not None:
            self._cache.cleanup()
        self._process = self._cache = None

    def ask(self, verb: str, name: str = "", timeout: float | None = None) -> dict[str, Any]:
        process, started = self._process or self.start(), time.monotonic()
        assert process.stdin is not None and process.stdout is not None
        alarm = threading.Timer(timeout or threading.TIMEOUT_MAX, _kill, [process])
        alarm.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                print(json.dumps([verb, name, self.who]), file=process.stdin, flush=True)
            line = process.stdout.readline()
        finally:
            alarm.cancel()
        if line:
            return dict(json.loads(line))
        status = process.wait()
        self.stop()
        if timeout and time.monotonic() - started >= timeout:
            return {"status": "timed out", "detail": f"over {timeout:g} s"}
        return {"status": "failed", "detail": f"its process ended with status {status}"}


def _kill(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
    process.kill()


def measure(
    case: Case, workers: Mapping[str, Worker], repeats: int, budget: float, timeout: float | None
) -> dict[str, Any]:
    """By contestant: its status and, if every answer passed its check, its times.

    Each runs once to warm up, then up to `repeats` times while it has used under `budget` seconds.
    """
    records, runs = {}, {label: list[dict[str, Any]]() for label in workers}
    for label, worker in workers.items():
        if case.cold:
            worker.start(cold=True)
        records[label] = worker.ask("load", case.name)
    for turn in range(1 + (0 if case.cold else repeats)):
        for label, worker in workers.items():
            spent = sum(run["seconds"] for run in runs[label])
            if records[label]["status"] != "ok" or spent > budget:
                continue
            run = worker.ask("run", timeout=None if worker.who == OURS else case.patience or timeout)
            verdict = worker.ask("check") if run["status"] == "ok" else run
            if verdict["status"] != "ok":
                records[label] = verdict
                continue
            if turn == 0:
                records[label] |= {"first_seconds": run["seconds"], "compile_seconds": run["compile"]}
            if turn or case.cold or run["seconds"] - run["compile"] > _LONG:
                runs[label].append(run | {"seconds": run["seconds"] - (0 if case.cold else run["compile"])})
            if worker.who != OURS:
                time.sleep(_SETTLE)
    for label, worker in workers.items():
        if case.cold:
            worker.stop()
        elif records[label]["status"] == "ok":
            worker.ask("drop")
        if records[label]["status"] == "ok":
            times = [run["seconds"] for run in runs[label]]
            records[label] |= {"seconds": statistics.median(times), "times": times, "work": runs[label][-1]["work"]}
            records[label]["peak_bytes"] = max(run["peak_bytes"] for run in runs[label])
    return records
