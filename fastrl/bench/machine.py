"""The hardware and the versions behind a measurement."""

from __future__ import annotations

import importlib.metadata
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from fastrl.core.threads import Team

_PACKAGES = "fastrl-solver numba numpy scipy quantecon mdpsolver pymdptoolbox stormpy mdpax jax pandas numba-cuda"


def describe_machine() -> dict[str, Any]:
    facts: dict[str, Any] = {"processor": _processor(), "system": platform.system()}
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        facts["gpu"] = subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    facts["threads"] = Team().threads
    facts["memory_bytes"] = psutil.virtual_memory().total
    facts["versions"] = _versions()
    return facts


def _processor() -> str:
    with suppress(OSError):  # Linux has the full name
        model_name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        if model_name:
            return model_name[1]
    return platform.processor() or platform.machine()


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES.split():
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
