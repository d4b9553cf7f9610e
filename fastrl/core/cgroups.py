"""The memory and the cores that Linux control groups leave to a container, a batch job or a service."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class _Version(NamedTuple):
    """What one version of control groups calls things."""

    has_one_tree: bool  # for all controllers, and with no name
    limit_file: str
    usage_file: str
    reclaimable: tuple[str, ...]  # the caches that the kernel drops before it kills anything
    quota_files: tuple[str, ...]  # together they read "processor time allowed, in each period"


_VERSION_BY_FILE_SYSTEM = {
    "cgroup": _Version(
        has_one_tree=False,
        limit_file="memory.limit_in_bytes",
        usage_file="memory.usage_in_bytes",
        reclaimable=("total_active_file", "total_inactive_file"),
        quota_files=("cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ),
    "cgroup2": _Version(
        has_one_tree=True,
        limit_file="memory.max",
        usage_file="memory.current",
        reclaimable=("active_file", "inactive_file", "slab_reclaimable"),
        quota_files=("cpu.max",),
    ),
}


class _Mount(NamedTuple):
    """A tree of groups. A container is shown only its own part, from `top` down."""

    version: _Version
    top: str
    folder: str


def room_in_groups(process: Path = Path("/proc/self")) -> list[int]:
    """The bytes left in each group that limits the process: its own, and those around that."""
    rooms = []
    with suppress(OSError):  # only Linux has groups
        for folder, version in _enclosing_groups(process, "memory"):
            with suppress(OSError, ValueError):  # with no limit, the file is absent or says "max"
                rooms.append(_room(folder, version))
    return rooms


def core_quota(process: Path = Path("/proc/self")) -> float:
    """The cores' worth of time that the tightest group allows the process, or infinity."""
    quota = math.inf
    with suppress(OSError):
        for folder, version in _enclosing_groups(process, "cpu"):
            with suppress(OSError, ValueError):  # with no quota, the file is absent or says "max" or -1
                text = " ".join((folder / name).read_text() for name in version.quota_files)
                allowed, period = map(int, text.split())
                if allowed > 0:
                    quota = min(quota, allowed / period)
    return quota


def _enclosing_groups(process: Path, controller: str) -> Iterator[tuple[Path, _Version]]:
    """The folder of each visible group that holds the process, from the innermost outwards."""
    memberships = _memberships(process)
    for mount in _mounts(process):
        group = memberships.get("" if mount.version.has_one_tree else controller)
        if group is None or not group.is_relative_to(mount.top):
            continue
        below_top = group.relative_to(mount.top)
        if ".." in below_top.parts:
            continue
        for level in (below_top, *below_top.parents):
            yield Path(mount.folder, level), mount.version


def _memberships(process: Path) -> dict[str, PurePosixPath]:
    """The process's own group, by controller."""
    groups = {}
    for line in (process / "cgroup").read_text(errors="surrogateescape").splitlines():
        _, controllers, group = line.split(":", 2)
        for controller in controllers.split(","):
            groups[controller] = PurePosixPath(group)
    return groups


def _mounts(process: Path) -> Iterator[_Mount]:
    """A line of mountinfo reads "id parent device top folder ... - file_system ..."."""
    for line in (process / "mountinfo").read_text(errors="surrogateescape").split("\n"):
        mount, _, source = line.partition(" - ")
        file_system = source.partition(" ")[0]
        if file_system in _VERSION_BY_FILE_SYSTEM:
            top, folder = mount.split(" ")[3:5]
            yield _Mount(_VERSION_BY_FILE_SYSTEM[file_system], _unescape(top), _unescape(folder))


def _unescape(field: str) -> str:
    """The table of mounts writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _room(folder: Path, version: _Version) -> int:
    limit = int((folder / version.limit_file).read_text())
    used = 0
    statistics = {}
    with suppress(OSError):  # some sandboxes show the limit alone
        used = int((folder / version.usage_file).read_text())
        for line in (folder / "memory.stat").read_text().splitlines():
            name, count = line.split()
            statistics[name] = int(count)
    # Version 1 also tells of a limit on a group that is out of sight.
    limit = min(limit, statistics.get("hierarchical_memory_limit", limit))
    reclaimable = sum(statistics.get(name, 0) for name in version.reclaimable)
    return limit - max(0, used - reclaimable)
