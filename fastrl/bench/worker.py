"""The process that runs one contestant: a line of JSON in, a line of JSON out.

A process of its own keeps a rival's threads, crashes and memory away from the others, lets a slow
one be stopped, and lets another revision of fastrl answer in its place.
"""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

from numba.core import event

from fastrl.bench.case import Case, WrongAnswer
from fastrl.bench.catalogue import load_cases

COUNTERS = ("iterations", "backups")


class _Contestant:
    def __init__(self, case: Case, who: str) -> None:
        self.entry = case.entry(who)
        self.data = case.data()
        self.given = self.entry.setup(self.data)
        self.result: Any = None

    def run(self) -> dict[str, Any]:
        self.result, compiling = None, list[float]()
        gc.collect()
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _resident("VmRSS")
        with event.install_timer("numba:compile", compiling.append):
            started = time.perf_counter()
            self.result = self.entry.run(self.given)
            seconds = time.perf_counter() - started
        work = {name: int(getattr(self.result, name)) for name in COUNTERS if hasattr(self.result, name)}
        return {
            "seconds": seconds,
            "compile": sum(compiling),
            "peak_bytes": getattr(self.result, "peak_bytes", _resident("VmHWM") - before),
            "work": work,
        }


def _resident(field: str) -> int:
    """In bytes; 0 where the system does not say."""
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else 0


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a contestant prints stays out of the replies
    cases, contestant = load_cases(*sys.argv[1:]), None
    for line in sys.stdin:
        verb, name, who = json.loads(line)
        reply: dict[str, Any] = {"status": "ok"}
        try:
            if verb == "load":
                contestant = None
                if name not in cases:
                    reply = {"status": "missing", "detail": "no such case"}
                elif (needs := cases[name].entry(who).needs) and importlib.util.find_spec(needs) is None:
                    reply = {"status": "missing", "detail": f"{needs} is not installed"}
                else:
                    contestant = _Contestant(cases[name], who)
            elif verb == "run" and contestant:
                reply |= contestant.run()
            elif verb == "check" and contestant:
                contestant.entry.check(contestant.data, contestant.result)
                contestant.result = None
            else:
                contestant = None
        except WrongAnswer as error:
            reply = {"status": "wrong", "detail": str(error)}
        except Exception as error:
            status = "missing" if isinstance(error, FileNotFoundError) else "failed"
            reply = {"status": status, "detail": f"{type(error).__name__}: {error}"[:300]}
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    main()
