"""Labels that a person would read as the same, such as `Low` and `low`, or `1` and `1.0`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

_SPACING = re.compile(r"[\s_\u200b-\u200d\ufeff]+|(?<=[^\W\d])-(?=[^\W\d])")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\s_]+(?=\d)")  # "1 12" and "11 2" do not look alike
_TRAILING_ZEROS = re.compile(r"(?<=\d)[.,]0+$|(?<=\.\d)0+$")


def appearance(label: Any) -> str:
    """What is left of a label without case, spacing, a final stop, or the rounding noise and last zeros of a number."""
    if isinstance(label, tuple):
        return f"({','.join(map(appearance, label))})"
    text = f"{label:.12g}" if isinstance(label, float) else str(label)
    if text.isascii() and text.isalnum():  # the usual case, and much quicker
        return text.lower()
    text = _BETWEEN_DIGITS.sub("|", unicodedata.normalize("NFKC", text).casefold())
    return _TRAILING_ZEROS.sub("", _SPACING.sub("", text).rstrip(".,;"))


def lookalike_groups(labels: Iterable[Any]) -> list[list[int]]:
    """The positions of labels that look alike."""
    groups: dict[str, list[int]] = {}
    for position, label in enumerate(labels):
        groups.setdefault(appearance(label), []).append(position)
    return [group for group in groups.values() if len(group) > 1]


def lookalikes_of(label: Any, labels: Iterable[Any]) -> list[Any]:
    wanted = appearance(label)
    return [other for other in labels if appearance(other) == wanted]
