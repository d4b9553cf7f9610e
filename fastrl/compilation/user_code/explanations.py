"""Short messages that point to the user's own line."""

from __future__ import annotations

import contextlib
import linecache
import re
from collections.abc import Iterator

from numba import NumbaError, TypingError, UnsupportedBytecodeError

from fastrl.core.errors import ModelError

SHARED = "is shared by all calls and runs, so it cannot be changed; work on a copy"
users_files: set[str] = set()  # of all the code compiled so far

_OUR_PREFIX = "fastrl refuses: "
_COLOUR_CODE = r"\x1b\[[\d;]*m"
_BOILERPLATE = (  # how the lines of numba's messages that name no cause begin
    r"Failed in |No implem|During:|File |>>>|There are \d|- Of which|Overload |With arg|Rejected as|- Resolution f"
    r"|TypingError: Failed|Intrinsic in"
)
_USERS_WORDS = {  # for the names of our numba types
    r"Stream\(Generators.*": "rng",
    r"\bdict\d+": "dict",
    r"Record\(.*?;(True|False)\)": "self",
}
_LONGEST_CAUSE = 200  # characters
_ADVICE = {  # by what the user's line holds
    r"rng\.": "rng has only random(), integers(n), normal(), gamma(shape) and beta(a, b), each for one number",
    r"\[.*\bfor\b.*\]": "in place of a list, fill an array in a loop",
    r"float\(.*[<>=]": "for a comparison, write 1.0 if ... else 0.0",
}


def refusal(cause: str) -> Exception:
    """To raise while numba finds types. numba adds the place, and `explained` gives the cause as it is."""
    return TypingError(_OUR_PREFIX + cause)


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn numba's pages of compiler output, and faults while users' code runs, into one `ModelError`."""
    try:
        yield
    except (NumbaError, UnsupportedBytecodeError) as error:
        report = re.sub(_COLOUR_CODE, "", str(error))
        raise ModelError(f"{what} cannot be compiled: {_summary(report)}") from None
    except (LookupError, ZeroDivisionError) as error:
        raise ModelError(f"{what} raised {error!r}") from error


def located(file: str, line: int, cause: str) -> str:
    source = linecache.getline(file, line).strip()
    quoted = f" (`{source}`)" if source else ""
    return f"{file}, line {line}{quoted}: {cause}"


def _summary(report: str) -> str:
    """The user's line, the cause and any advice, from numba's report."""
    cause = _cause(report)
    place = _users_place(report)
    if place is None:
        return cause
    advice = []
    if _OUR_PREFIX not in report:  # our own refusals carry their advice
        source = linecache.getline(*place)
        advice = [hint for pattern, hint in _ADVICE.items() if re.search(pattern, source)]
    return located(*place, "; ".join([cause, *advice]))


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
