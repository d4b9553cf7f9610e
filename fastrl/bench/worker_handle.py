"""Starting, asking and stopping the process of one contestant. `worker.py` is the other end."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from fastrl.bench.case import OURS

THIS_TREE = Path(__file__).parents[2]  # the folder that holds this copy of the package


class Worker:
    """One contestant's process, running the fastrl found in `tree`. It starts on demand."""

    def __init__(self, who: str = OURS, tree: Path = THIS_TREE, cases_file: str | None = None) -> None:
        self.who = who
        self.tree = tree
        self.cases_file = cases_file
        self._process: subprocess.Popen[str] | None = None
        self._empty_cache: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, cold: bool = False) -> subprocess.Popen[str]:
        """Start a new process. A cold one finds no compiled code."""
        self.stop()
        paths = [str(self.tree), os.environ.get("PYTHONPATH", "")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        if cold:
            self._empty_cache = tempfile.TemporaryDirectory()
            environment["NUMBA_CACHE_DIR"] = self._empty_cache.name
        # -P keeps the current folder, which may hold another fastrl, off the path.
        command = [sys.executable, "-P", "-m", "fastrl.bench.worker"]
        if self.cases_file:
            command.append(self.cases_file)
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            text=True,
        )
        return self._process

    def stop(self) -> None:
        if self._process is not None:
            with suppress(BrokenPipeError), self._process as process:  # which closes its pipes, and waits
                _kill(process)
            self._process = None
        if self._empty_cache is not None:
            self._empty_cache.cleanup()
            self._empty_cache = None

    def ask(self, verb: str, case: str = "", timeout: float | None = None) -> dict[str, Any]:
        """Send a request and return the reply. If the process ends first, the reply says why."""
        process = self._process or self.start()
        assert process.stdin is not None and process.stdout is not None
        started = time.monotonic()
        alarm = threading.Timer(timeout or threading.TIMEOUT_MAX, _kill, [process])
        alarm.start()
        try:
            with suppress(BrokenPipeError):
                print(json.dumps([verb, case, self.who]), file=process.stdin, flush=True)
            reply = process.stdout.readline()
        finally:
            alarm.cancel()
        if reply:
            return json.loads(reply)
        exit_status = process.wait()
        self.stop()
        if timeout and time.monotonic() - started >= timeout:
            return {"status": "timed out", "detail": f"over {timeout:g} s"}
        return {"status": "failed", "detail": f"its process ended with status {exit_status}"}


def _kill(process: subprocess.Popen[str]) -> None:
    """Kill a process, and those that it started."""
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
    process.kill()
