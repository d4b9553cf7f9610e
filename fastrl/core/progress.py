"""A progress bar on standard error, shown only on a terminal and only once work proves long."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(title: str, enabled: bool = True) -> Iterator[Callable[[float | None, str], None]]:
    """Yield `report(fraction, note)`. The fraction is None while the end is unknown."""
    shown = enabled and sys.stderr is not None and sys.stderr.isatty()
    due = time.monotonic() + _QUIET_SECONDS
    bar: Any = None

    def report(fraction: float | None, note: str) -> None:
        nonlocal bar
        if not shown or time.monotonic() < due:
            return
        if bar is None:
            bar = stack.enter_context(_new_bar())
            bar.add_task(title, total=None, note=note)
        bar.update(bar.task_ids[0], completed=fraction, total=None if fraction is None else 1.0, note=note)

    with ExitStack() as stack:
        yield report


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    title, note = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
    columns = title, BarColumn(), note, TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
