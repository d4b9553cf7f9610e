"""Other revisions of the code and of the results, from git."""

from __future__ import annotations

import io
import subprocess
import tempfile
import zipfile
from pathlib import Path

from fastrl import ModelError


def _git(folder: Path, *arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True)
    if done.returncode:
        raise ModelError(f"git {' '.join(arguments)} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


def _git_text(folder: Path, *arguments: str) -> str:
    return _git(folder, *arguments).decode().strip()


def checkout_root() -> Path:
    return Path(_git_text(Path.cwd(), "rev-parse", "--show-toplevel"))


def current_commit(tree: Path) -> str | None:
    """With a "+" if the package has changed since; None outside a checkout."""
    if not (tree / ".git").exists():
        return None
    commit = _git_text(tree, "rev-parse", "--short", "HEAD")
    has_changed = _git_text(tree, "status", "--porcelain", "fastrl") != ""
    return f"{commit}+" if has_changed else commit


def last_change(root: Path, file: str) -> str:
    """The last commit that changed the file."""
    if _git_text(root, "rev-parse", "--is-shallow-repository") == "true":
        raise ModelError("a shallow clone cannot tell which commit is the baseline; run: git fetch --unshallow")
    commit = _git_text(root, "log", "-1", "--format=%h", "--", file)
    if not commit:
        raise ModelError(f"there is no baseline yet; commit {file} to record one")
    return commit


def tree_of(root: Path, revision: str, package: str = "fastrl") -> Path:
    """A folder that holds the package, or a subpackage of it, at a revision.

    It is kept under build/, named by its content, so that its compiled code serves the next time.
    """
    try:
        content_id = _git_text(root, "rev-parse", "--verify", "--end-of-options", f"{revision}:{package}")
    except ModelError:
        advice = "for the revisions of your own repository, use `fastrl bench guard --cases`"
        raise ModelError(f"{revision} is neither a file of results nor a git revision of fastrl; {advice}") from None
    tree = root / "build" / "revisions" / content_id
    if not tree.exists():
        tree.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=tree.parent))  # so that half a tree is never taken for one
        extract(root, content_id, draft / Path(package).name)
        draft.rename(tree)
    return tree


def extract(root: Path, revision: str, folder: Path) -> None:
    """Write all the files of a revision into a folder."""
    archive = _git(root, "archive", "--format=zip", "--end-of-options", revision)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)


def past_versions(file: Path) -> list[bytes]:
    """The file's committed contents, oldest first; none outside a checkout."""
    try:
        commits = _git_text(file.parent, "log", "--reverse", "--diff-filter=AM", "--format=%h", "--", file.name).split()
    except (ModelError, OSError):
        return []
    return [_git(file.parent, "show", f"{commit}:./{file.name}") for commit in commits]


def depth(folder: Path, commit: str) -> int:
    """How many commits lead up to this one; 0 if the folder's checkout does not have it."""
    try:
        return int(_git_text(folder, "rev-list", "--count", "--end-of-options", commit.rstrip("+"), "--"))
    except (ModelError, OSError):
        return 0
