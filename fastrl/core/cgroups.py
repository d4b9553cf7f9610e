"""The memory that Linux control groups leave to this process: those of a container, a batch job or a service."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class _Version(NamedTuple):
    """What one version of control groups calls things."""

    controller: str
    limit: str
    usage: str
    reclaimable: tuple[str, ...]  # the caches that the kernel drops before it kills anything


_BY_FILE_SYSTEM = {
    "cgroup": _Version(
        "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
    "cgroup2": _Version("", "memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
}


def room_in_groups(process: Path = Path("/proc/self")) -> list[int]:
    """The bytes left in each group that limits the process: its own, and those around that."""
    rooms = []
    with suppress(OSError):  # only Linux has them
        for folder, version in _groups(process):
            with suppress(OSError, ValueError):  # a group with no limit has no such file, or "max" in it
                rooms.append(_room(folder, version))
    return rooms


def _groups(process: Path) -> Iterator[tuple[Path, _Version]]:
    own = {}
    for line in (process / "cgroup").read_text(errors="surrogateescape").splitlines():
        _, controllers, group = line.split(":", 2)
        own.update(dict.fromkeys(controllers.split(","), PurePosixPath(group)))
    for line in (process / "mountinfo").read_text(errors="surrogateescape").split("\n"):
        mount, _, source = line.partition(" - ")
        version = _BY_FILE_SYSTEM.get(source.partition(" ")[0])
        if version is None or version.controller not in own:
            continue
        # A container is shown only its own part of the tree, from `top` down.
        top, mount_point = map(_unescape, mount.split(" ")[3:5])
        group_path = own[version.controller]
        if group_path.is_relative_to(top) and ".." not in group_path.relative_to(top).parts:
            below = group_path.relative_to(top)
            for level in (below, *below.parents):
                yield Path(mount_point, level), version


def _unescape(field: str) -> str:
    """The table of mounts writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _room(folder: Path, version: _Version) -> int:
    limit = int((folder / version.limit).read_text())
    used = 0
    counts: dict[str, int] = {}
    with suppress(OSError):  # some sandboxes show the limit alone
        used = int((folder / version.usage).read_text())
        counts = {name: int(count) for name, count in map(str.split, (folder / "memory.stat").read_text().splitlines())}
    # Version 1 also tells of a limit on a group that is out of sight.
    limit = min(limit, counts.get("hierarchical_memory_limit", limit))
    reclaimable = sum(counts.get(name, 0) for name in version.reclaimable)
    return limit - max(0, used - reclaimable)
