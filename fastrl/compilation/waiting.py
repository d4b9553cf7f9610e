"""What goes on around the compiling of a kernel."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Iterator

NOTICE = "fastrl: compiling, which takes a few seconds. `fastrl compile` does most of it in advance."


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """The compiler makes so many objects that collecting garbage would take a tenth of its time."""
    _say_once()
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@functools.cache
def _say_once() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(NOTICE, file=sys.stderr, flush=True)
