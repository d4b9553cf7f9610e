"""Writing a file whole or not at all.

The content goes to a hidden draft beside the file, and is then renamed. A writer that is killed
cannot remove its draft, so the draft's name says who wrote it, and the next writer to that folder
removes those that were abandoned. File locks would not do: some network drives keep them to one
machine, and others block the writer itself.
"""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_DRAFT = re.compile(r"\.fastrl-draft-(?P<host>[0-9a-f]{12})-(?P<process>[0-9]{1,9})-[0-9a-f]{12}")
# A process on another machine cannot be looked up, but no save pauses for a day.
_ABANDONED_AFTER_SECONDS = 24 * 3600


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of `path` only if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device is written to, not replaced.
        yield Path(path)
        return
    target = Path(path).resolve()
    _remove_abandoned_drafts(target.parent)
    draft = target.with_name(f".fastrl-draft-{_host_id()}-{os.getpid()}-{os.urandom(6).hex()}")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if str(error.filename) == str(draft):  # the user knows only the name that they gave
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _host_id() -> str:
    """A name shared by the processes that can look each other up: one user, machine and container."""
    facts: list[object] = [platform.node()]
    if hasattr(os, "getuid"):
        facts.append(os.getuid())
    with suppress(OSError):  # on Linux, where machines and containers often have the same host name
        facts.append(os.readlink("/proc/self/ns/pid"))
        facts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _remove_abandoned_drafts(folder: Path) -> None:
    """Tidying is a courtesy, so nothing that goes wrong in it stops a save."""
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for name in names:
        writer = _DRAFT.fullmatch(name)
        if writer is None:
            continue
        draft = folder / name
        with suppress(OSError):
            if _is_abandoned(draft, writer["host"], int(writer["process"])):
                draft.unlink()


def _is_abandoned(draft: Path, host: str, process: int) -> bool:
    if host != _host_id():
        return time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS
    import psutil

    try:
        return bool(psutil.Process(process).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False
