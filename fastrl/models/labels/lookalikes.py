"""Labels that a person would read as the same, such as `Low` and `low`, or `1` and `1.0`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# White space (zero-width too), underscores, and a hyphen between letters.
_SPACING = re.compile(r"[\s_\u200b-\u200d\ufeff]+|(?<=[^\W\d])-(?=[^\W\d])")
_SPACING_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\s_]+(?=\d)")
_TRAILING_ZEROS = re.compile(r"(?<=\d)[.,]0+$|(?<=\.\d)0+$")


def appearance(label: Any) -> str:
    """A label without its case, spacing and final stop, or a number's rounding noise and last zeros.

    >>> appearance("Worn out."), appearance("worn_out"), appearance("1.0"), appearance(0.1 + 0.2)
    ('wornout', 'wornout', '1', '0.3')
    """
    if isinstance(label, tuple):
        return f"({','.join(map(appearance, label))})"
    text = f"{label:.12g}" if isinstance(label, float) else str(label)
    joined = text.replace("_", "").replace(" ", "")
    if joined.isascii() and joined.isalnum() and (joined == text or not _SPACING_BETWEEN_DIGITS.search(text)):
        return joined.lower()  # the usual case, and much quicker
    text = unicodedata.normalize("NFKC", text).casefold()
    text = _SPACING_BETWEEN_DIGITS.sub("|", text)  # "1 12" and "11 2" do not look alike
    text = _SPACING.sub("", text).rstrip(".,;")
    return _TRAILING_ZEROS.sub("", text)


def lookalike_groups(labels: Iterable[Any]) -> list[list[int]]:
    """The positions of the labels that look alike, in groups of two or more."""
    groups: dict[str, list[int]] = {}
    for position, label in enumerate(labels):
        groups.setdefault(appearance(label), []).append(position)
    return [group for group in groups.values() if len(group) > 1]


def lookalikes_of(label: Any, labels: Iterable[Any]) -> list[Any]:
    """Those of `labels` that look like `label`."""
    wanted = appearance(label)
    return [other for other in labels if appearance(other) == wanted]
