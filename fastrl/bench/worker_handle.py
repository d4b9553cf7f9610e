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
from typing import Any, NamedTuple, Self

import psutil

from fastrl import ModelError
from fastrl.bench.case import OURS

THIS_TREE = Path(__file__).parents[2]  # the folder that holds this copy of the package


class Version(NamedTuple):
    """Some code to time, and where its cases are defined."""

    tree: Path = THIS_TREE  # imported first: a copy of fastrl, or a user's repository
    cases_file: str | None = None  # by default, the built-in cases
    bench_from: Path | None = None  # a folder whose `bench` package stands in for that of fastrl
    folder: Path | None = None  # to run in

    def command(self, module: str, *arguments: str) -> list[str]:
        stand_in = [str(self.bench_from)] if self.bench_from else []
        program = f"import fastrl; fastrl.__path__[:0] = {stand_in!r}; from {module} import main; main()"
        return [sys.executable, "-P", "-c", program, *arguments]  # -P keeps another fastrl in this folder off the path

    def environment(self) -> dict[str, str]:
        paths = [str(self.tree), str(self.tree / "src"), str(THIS_TREE), os.environ.get("PYTHONPATH", "")]
        return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}

    def suites_by_case(self) -> dict[str, list[str]]:
        options = ["--cases", self.cases_file] if self.cases_file else []
        command = self.command("fastrl.cli.main", "bench", "list", "--json", *options)
        done = subprocess.run(command, env=self.environment(), cwd=self.folder, capture_output=True, encoding="utf-8")
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise ModelError(f"the baseline's cases cannot be loaded: {last_line}")
        return json.loads(done.stdout)


class Worker:
    """One contestant's process. It starts on demand."""

    def __init__(self, version: Version, who: str = OURS) -> None:
        self.version = version
        self.who = who
        self._process: subprocess.Popen[str] | None = None
        self._empty_cache: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, cold: bool = False) -> subprocess.Popen[str]:
        """Start a new process. A cold one finds no compiled code."""
        self.stop()
        environment = self.version.environment()
        if cold:
            self._empty_cache = tempfile.TemporaryDirectory()
            environment["NUMBA_CACHE_DIR"] = self._empty_cache.name
        arguments = [self.version.cases_file] if self.version.cases_file else []
        self._process = subprocess.Popen(
            self.version.command("fastrl.bench.worker", *arguments),
            cwd=self.version.folder,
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
