"""Telling the extra columns that are safe to ignore from those that could change the problem."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import Series


def _words(text: str) -> set[str]:
    """The words of a text, in lower case. Spacing, digits and camelCase all part them."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return set(re.findall(r"[^\W\d_]+", spaced))


# The words of headers, in the order in which they decide.
_REMARKS = _words("note comment remark description explanation annotation memo unnamed")
_QUANTITIES = _words("""
    reward cost profit payoff utility revenue penalty bonus price fee
    probability prob rate weight count frequency discount gamma beta interest
    time duration sojourn period stage horizon survival sense objective
""")
_BOOKKEEPING = _words("""
    index idx id row line no nr number level name label key code
    source reference ref page author version date created updated checked timestamp info
    truncated
""")  # Gymnasium's `truncated` is a time limit, which is not an ending

_NUMBER = r"\W{0,3}\d[\d\s.,/'eE+-]*\W{0,3}\w{0,7}"  # with its currency or unit
_FLAG = r"true|false|yes|no|[ynxtf✓✔]"
_NUMBER_OR_FLAG = re.compile(f"{_NUMBER}|{_FLAG}", re.IGNORECASE)
_SAMPLE_SIZE = 100  # filled cells are enough to tell numbers from prose


def could_matter(header: str, column: Series) -> bool:
    """Judge by the header if it says, or else by whether most cells are numbers or flags."""
    words = _words(header)
    words |= {word.removesuffix("s") for word in words}
    if not words or words & _REMARKS:
        return False
    texts = (str(cell).strip() for cell in column.dropna())
    sample = list(itertools.islice(filter(None, texts), _SAMPLE_SIZE))
    if not sample:
        return False
    if words & _QUANTITIES:
        return True
    if words & _BOOKKEEPING and "of" not in words:  # "number of visits" is a count
        return False
    numbers_and_flags = [cell for cell in sample if _NUMBER_OR_FLAG.fullmatch(cell)]
    return len(numbers_and_flags) > len(sample) / 2
