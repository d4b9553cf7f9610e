"""What each column of a table means, from its header or from the user's `columns=`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastrl.core.errors import ModelError

LABEL_COLUMNS = ("state", "action", "next_state")
NUMBER_COLUMNS = ("probability", "reward", "cost", "count")

# For each meaning, its own headers and then the usual others, in lower case and without spacing.
# The others count only where no column has one of its own.
_HEADERS = {
    "state": (
        "state",
        "s st from statefrom fromstate currentstate current curstate currstate thisstate startstate start "
        "source sourcestate src origin originstate oldstate prevstate previousstate initialstate state1 "
        "statet sfrom obs observation i",
    ),
    "action": ("action", "a at act actiont decision choice control actiontaken"),
    "next_state": (
        "nextstate",
        "sprime sp s2 st1 snext nexts sto to stateto tostate next statenext stateprime state2 statet1 newstate "
        "endstate successor successorstate target targetstate destination destinationstate dest dst resultingstate "
        "nextobs nextobservation j",
    ),
    "probability": (
        "probability probabilities prob p",
        "pr proba probs pij chance likelihood transitionprobability transitionprobabilities transitionprob "
        "transprob ptransition transition",
    ),
    "reward": (
        "reward rewards r",
        "rt rt1 rew immediatereward expectedreward meanreward payoff payoffs profit utility",
    ),
    "cost": ("cost costs", "c immediatecost expectedcost meancost stagecost"),
    "done": ("done terminated terminal isdone isterminated isterminal", "dones terminals terminations"),
    "count": ("count counts", "frequency freq occurrences nobs"),
}
_OWN = {header: name for name, (own, _) in _HEADERS.items() for header in own.split()}
_USUAL = {header: name for name, (_, others) in _HEADERS.items() for header in others.split()}
_BRACKETS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]\s*$")  # with a unit, or the arguments of P or R
_PRIME = re.compile("['\u2019\u2032]")
_AFFIX = re.compile(r"^id|(id|idx|index|name|label)$")

_PAYOFF_WORDS = {
    "reward": re.compile(r"\b(reward|payoff|profit|revenue)s?\b|\butility\b|^r\b", re.IGNORECASE),
    "cost": re.compile(r"\b(cost|expense)s?\b|\bloss(es)?\b", re.IGNORECASE),
}

Columns = Mapping[str, Any] | Sequence[Any] | None


def spelling(header: object) -> str:
    return re.sub(r"[\W_]", "", str(header).lower())


def is_in_percent(header: object) -> bool:
    return bool(re.search("%|percent", str(header).lower()))


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z\d])", " ", name)


def payoffs_named(name: str) -> list[str]:
    """Which of "reward" and "cost" the words of a name speak of."""
    return [payoff for payoff, words in _PAYOFF_WORDS.items() if words.search(_spaced(name))]


def column_name(header: object) -> str | None:
    """What a header would mean if no other column meant the same."""
    if len(payoffs_named(str(header))) > 1:  # such as "Reward (cost)"
        return None
    bare = spelling(_PRIME.sub("prime", _BRACKETS.sub("", str(header))))
    for text in bare, _AFFIX.sub("", bare):
        if name := _OWN.get(text) or _USUAL.get(text):
            return name
    return None


def _is_own(header: object) -> bool:
    return spelling(header) in _OWN and not _PRIME.search(str(header))


def checked_columns(columns: Any) -> Columns:
    if isinstance(columns, Mapping):
        unknown = [name for name in columns if name not in _HEADERS]
        if unknown:
            example = 'as in columns={"state": "its header"}'
            raise ModelError(
                f"columns= has the key {unknown[0]!r}, but its keys must be among {list(_HEADERS)}, {example}"
            )
        return dict(columns)
    if isinstance(columns, str) or not (columns is None or isinstance(columns, Iterable)):
        raise ModelError(f"columns= must be a mapping to headers, or a list of names, not {columns!r}")
    return None if columns is None else list(columns)


def named_by_user(headers: Sequence[Any], columns: Columns) -> dict[str, int]:
    """The position of each column that `columns=` names and this table has."""
    found = {}
    for name, wanted in columns.items() if isinstance(columns, Mapping) else ():
        exact = [place for place, header in enumerate(headers) if str(header).strip() == str(wanted).strip()]
        alike = [place for place, header in enumerate(headers) if spelling(header) == spelling(wanted) != ""]
        if exact or len(alike) == 1:
            found[name] = (exact or alike)[0]
    return found


def meanings(headers: Sequence[Any], columns: Columns, title: str) -> dict[str, int]:
    """The position of the column for each meaning that has one."""
    found = named_by_user(headers, columns)
    for is_own in True, False:
        settled = set(found) | ({"reward", "cost"} if not is_own and found.keys() & {"reward", "cost"} else set())
        for place, header in enumerate(headers):
            name = column_name(header)
            if name is None or name in settled or place in found.values() or _is_own(header) != is_own:
                continue
            if name in found:
                both = f"{str(headers[found[name]])!r} and {str(header)!r}"
                raise ModelError(f"{title} has two columns that mean {name}, {both}; choose one with {option(name)}")
            found[name] = place
    return found


def option(name: str) -> str:
    return f'columns={{"{name}": "its header"}} (--columns {name}=HEADER)'
