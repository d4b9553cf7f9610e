"""Short messages that point to the user's own line."""

from __future__ import annotations

import contextlib
import linecache
import re
from collections.abc import Iterator

from numba.core.errors import NumbaError, TypingError, UnsupportedBytecodeError

from fastrl.core.errors import ModelError

SHARED = "is shared by all calls and runs, so it cannot be changed; work on a copy"
users_files: set[str] = set()  # of all the code compiled so far
_OURS = "fastrl refuses: "
_BOILERPLATE = (
    r"Failed in |No implem|During:|File |>>>|There are \d|- Of which|Overload |With arg|Rejected as|- Resolution f"
    r"|TypingError: Failed|Intrinsic in"
)
_LONGEST_CAUSE = 200
_ADVICE = {  # by what the user's line holds
    r"rng\.": "rng has only random(), integers(n), normal(), gamma(shape) and beta(a, b), each for one number",
    r"\[.*\bfor\b.*\]": "in place of a list, fill an array in a loop",
    r"float\(.*[<>=]": "for a comparison, write 1.0 if ... else 0.0",
}


def refusal(cause: str) -> TypingError:
    """To raise while numba finds types. numba adds the place, and `explained` gives the cause as it is."""
    return TypingError(_OURS + cause)


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn numba's pages of compiler output, and faults while users' code runs, into one `ModelError`."""
    try:
        yield
    except (NumbaError, UnsupportedBytecodeError) as error:
        text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        raise ModelError(f"{what} cannot be compiled: {_with_place(text, _cause(text))}") from None
    except (LookupError, ZeroDivisionError) as error:
        raise ModelError(f"{what} raised {error!r}") from error


def _cause(text: str) -> str:
    if ours := re.search(f"{_OURS}(.*)", text):
        return ours[1]
    if re.search(r"setitem\(readonly|Cannot modify readonly", text):
        return f"this array {SHARED}"
    if "Cannot resolve setattr" in text:
        return f"this object {SHARED}"
    missing = re.findall(r">>> (.*)", text)
    if missing and "No match" in text:
        cause = f"numba cannot do {missing[-1]}"
    else:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        cause = next((line for line in lines if not re.match(_BOILERPLATE, line)), lines[0])
    cause = re.sub(r"Stream\(Generators.*", "rng", cause)
    cause = re.sub(r"\bdict\d+", "dict", cause)
    return re.sub(r"Record\(.*?;(True|False)\)", "self", cause)[:_LONGEST_CAUSE]


def _with_place(text: str, cause: str) -> str:
    for shortened, line in re.findall(r'File "(.*?)", line (\d+)', text):
        for file in users_files:
            if file.endswith(shortened.lstrip("./")):
                source = linecache.getline(file, int(line))
                advice = [hint for sign, hint in _ADVICE.items() if re.search(sign, source) and _OURS not in text]
                return located(file, int(line), "; ".join([cause, *advice]))
    return cause


def located(file: str, line: int, cause: str) -> str:
    source = linecache.getline(file, line).strip()
    quoted = f" (`{source}`)" if source else ""
    return f"{file}, line {line}{quoted}: {cause}"
