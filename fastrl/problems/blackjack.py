"""Blackjack with an infinite deck (Sutton and Barto, Example 5.1), as an exact model."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from fastrl.models.sparse.model import SparseMDP

_DECK = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
_STICK, _HIT = 0, 1


def blackjack() -> SparseMDP:
    """Stick or hit against a dealer who sticks on every 17. A win pays 1 and a loss -1.

    States are (player's sum from 12 to 21, dealer's card with 1 for an ace, usable ace), and then
    "natural", "natural tie" and "over". A natural wins unless the dealer has one too. `start` is the
    deal, so `model.start @ values` is the value of the game.
    """
    hands = list(itertools.product(range(12, 22), _DECK, (False, True)))
    labels: list[Any] = [*hands, "natural", "natural tie", "over"]
    number = {label: index for index, label in enumerate(labels)}
    outcomes = [
        (number[hand], action, number[after], chance, reward)
        for hand in hands
        for action, after, chance, reward in _play(*hand)
    ]
    outcomes += [
        (number[label], action, number["over"], 1.0, float(label == "natural"))
        for label in labels[-3:]
        for action in (_STICK, _HIT)
    ]
    states, actions, next_states, chances, rewards = zip(*outcomes, strict=True)
    names = {"state_labels": labels, "action_labels": ["stick", "hit"], "start": _deal()}
    return SparseMDP.from_outcomes(states, actions, next_states, chances, rewards, 1.0, terminal=(), **names)


def _add(total: int, usable: bool, card: int) -> tuple[int, bool]:
    hard, ace = total - 10 * usable + card, usable or card == 1
    return (hard + 10, True) if ace and hard <= 11 else (hard, False)


@functools.cache
def _draw_to(least: int, total: int, usable: bool) -> dict[tuple[int, bool], float]:
    """The distribution of a hand after drawing until it is worth at least `least`."""
    if total >= least:
        return {(total, usable): 1.0}
    hands: Any = Counter()
    for card, chance in _DECK.items():
        hands.update({hand: chance * later for hand, later in _draw_to(least, *_add(total, usable, card)).items()})
    return dict(hands)


def _play(total: int, shown: int, usable: bool) -> Iterator[tuple[int, Any, float, float]]:
    for (dealer, _), chance in _draw_to(17, *_add(0, False, shown)).items():
        yield _STICK, "over", chance, 1.0 if dealer > 21 or dealer < total else 0.0 if dealer == total else -1.0
    for card, chance in _DECK.items():
        after, still_usable = _add(total, usable, card)
        yield (_HIT, "over", chance, -1.0) if after > 21 else (_HIT, (after, shown, still_usable), chance, 0.0)


def _deal() -> dict[Any, float]:
    start: Any = Counter()
    for first, second, shown in itertools.product(_DECK, repeat=3):
        chance, hand = _DECK[first] * _DECK[second] * _DECK[shown], _add(*_add(0, False, first), second)
        if hand[0] == 21:
            tie = _DECK[11 - shown] if shown in (1, 10) else 0.0
            start.update({"natural": chance * (1 - tie), "natural tie": chance * tie})
        else:
            start.update(
                {(total, shown, usable): chance * later for (total, usable), later in _draw_to(12, *hand).items()}
            )
    return dict(start)
