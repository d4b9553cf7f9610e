"""A progress bar on standard error, shown only on a terminal and only once work proves long."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.5  # shorter work shows no bar, and never imports rich


@contextmanager
def progress_bar(title: str, enabled: bool = True) -> Iterator[Callable[[float | None, str], None]]:
    """Yield `report(fraction, note)`. The fraction is None while the end is unknown."""
    is_shown = enabled and sys.stderr is not None and sys.stderr.isatty()
    quiet_until = time.monotonic() + _QUIET_SECONDS
    bar: Progress | None = None

    def report(fraction: float | None, note: str) -> None:
        nonlocal bar
        if not is_shown or time.monotonic() < quiet_until:
            return
        if bar is None:
            bar = stack.enter_context(_new_bar())
            bar.add_task(title, total=None, note=note)
        total = None if fraction is None else 1.0
        bar.update(bar.task_ids[0], completed=fraction, total=total, note=note)

    with ExitStack() as stack:
        yield report


def _new_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
