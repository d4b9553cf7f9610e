"""Short messages that point to the user's own line."""

from __future__ import annotations

import contextlib
import functools
import linecache
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from numba import NumbaError, TypingError, UnsupportedBytecodeError

from fastrl.compilation.user_code.callables import SOURCE
from fastrl.core.errors import ModelError

SHARED = "is shared by all calls and runs, so it cannot be changed; work on a copy"
users_files: set[str] = set()  # of all the code compiled so far

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_OUR_PREFIX = "fastrl refuses: "
_COLOUR_CODE = r"\x1b\[[\d;]*m"
_BOILERPLATE = (  # how the lines of numba's messages that name no cause begin
    r"Failed in |No implem|During:|File |>>>|There are \d|- Of which|Overload |With arg|Rejected as|- Resolution f"
    r"|TypingError: Failed|Intrinsic in"
)
_USERS_WORDS = {  # for the names of our numba types
    r"Record\(state\[.*?;True\)": "rng",
    r"\bdict\d+": "dict",
    r"Record\(.*?;(True|False)\)": "self",
}
_LONGEST_CAUSE = 200  # characters


class NotCompilable(ModelError):
    """Compiled, the code would not mean what it means in Python."""


def refusal(cause: str) -> Exception:
    """To raise while numba finds types. numba adds the place, and `explained` gives the cause as it is."""
    return TypingError(_OUR_PREFIX + cause)


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn numba's pages of compiler output, and faults while users' code runs, into one `ModelError`."""
    try:
        yield
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise NotCompilable(f"{what} cannot be compiled: {summary(error)}") from None
    except (LookupError, ZeroDivisionError) as error:
        raise ModelError(f"{what} raised {error!r}") from error


@functools.cache
def is_ours(file: str) -> bool:
    """Whether it is a file of fastrl, or a line that fastrl wrote. No message should point to those."""
    return file == SOURCE or Path(file).is_relative_to(_PACKAGE)


@functools.cache
def is_installed(file: str) -> bool:
    """Whether it is a file of Python itself, or of an installed package."""
    is_built_in = file in ("built-in", "frozen") or file.startswith("<frozen")
    return is_built_in or any(map(Path(file).is_relative_to, _LIBRARIES))


def located(file: str, line: int, cause: str) -> str:
    source = linecache.getline(file, line).strip()
    quoted = f" (`{source}`)" if source else ""
    return f"{file}, line {line}{quoted}: {cause}"


def summary(error: Exception) -> str:
    """The user's line and the cause, from numba's report."""
    report = re.sub(_COLOUR_CODE, "", str(error)) or repr(error)
    cause = _cause(report)
    place = _users_place(report)
    return located(*place, cause) if place else cause


def _cause(report: str) -> str:
    if ours := re.search(f"{_OUR_PREFIX}(.*)", report):
        return ours[1]
    if re.search(r"setitem\(readonly|Cannot modify readonly", report):
        return f"this array {SHARED}"
    if "Cannot resolve setattr" in report:
        return f"this object {SHARED}"
    failed_calls = re.findall(r">>> (.*)", report)
    if failed_calls and "No match" in report:
        cause = f"numba cannot do {failed_calls[-1]}"
    else:
        lines = [line.strip() for line in report.splitlines() if line.strip()]
        cause = next((line for line in lines if not re.match(_BOILERPLATE, line)), lines[0])
    cause = re.sub(r".*got an unexpected keyword argument", "numba's version of this takes no", cause)
    for pattern, word in _USERS_WORDS.items():
        cause = re.sub(pattern, word, cause)
    return cause[:_LONGEST_CAUSE]


def _users_place(report: str) -> tuple[str, int] | None:
    """The first file and line in the report that are the user's. numba shortens the paths."""
    for shortened, line in re.findall(r'File "(.*?)", line (\d+)', report):
        for file in users_files:
            if file.endswith(shortened.lstrip("./")):
                return file, int(line)
    return None
