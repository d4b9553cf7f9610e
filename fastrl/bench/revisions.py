"""Other revisions of the code and of the results, from git."""

from __future__ import annotations

import io
import subprocess
import tempfile
import zipfile
from pathlib import Path

from fastrl.core.errors import ModelError


def git(folder: Path, *arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True)
    if done.returncode:
        raise ModelError(f"git {' '.join(arguments)} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


def _line(folder: Path, *arguments: str) -> str:
    return git(folder, *arguments).decode().strip()


def checkout_root() -> Path:
    return Path(_line(Path.cwd(), "rev-parse", "--show-toplevel"))


def current_commit(tree: Path) -> str | None:
    """With a "+" if the package has changed since; None outside a checkout."""
    if not (tree / ".git").exists():
        return None
    return _line(tree, "rev-parse", "--short", "HEAD") + "+" * bool(_line(tree, "status", "--porcelain", "fastrl"))


def last_change(root: Path, file: str) -> str:
    if _line(root, "rev-parse", "--is-shallow-repository") == "true":
        raise ModelError("a shallow clone cannot tell which commit is the baseline; run: git fetch --unshallow")
    if not (commit := _line(root, "log", "-1", "--format=%h", "--", file)):
        raise ModelError(f"there is no baseline yet; commit {file} to record one")
    return commit


def tree_of(root: Path, revision: str) -> Path:
    """A folder holding the package at a revision. It is kept under build/, so that its compiled code is too."""
    try:
        name = _line(root, "rev-parse", "--verify", "--end-of-options", f"{revision}:fastrl")
    except ModelError:
        raise ModelError(f"{revision} is neither a file of results nor a git revision of fastrl") from None
    tree = root / "build" / "revisions" / name
    if not tree.exists():
        tree.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=tree.parent))
        zipfile.ZipFile(io.BytesIO(git(root, "archive", "--format=zip", "--prefix=fastrl/", name))).extractall(draft)
        draft.rename(tree)
    return tree


def past_versions(file: Path) -> list[bytes]:
    """The file's committed contents, oldest first; none outside a checkout."""
    try:
        commits = _line(file.parent, "log", "--reverse", "--diff-filter=AM", "--format=%h", "--", file.name).split()
    except (ModelError, OSError):
        return []
    return [git(file.parent, "show", f"{commit}:./{file.name}") for commit in commits]


def depth(folder: Path, commit: str) -> int:
    """How many commits lead up to this one; 0 if the folder's checkout does not have it."""
    try:
        return int(_line(folder, "rev-list", "--count", "--end-of-options", commit.rstrip("+"), "--"))
    except (ModelError, OSError):
        return 0
