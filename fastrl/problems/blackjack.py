"""Blackjack with an infinite deck, as an exact model."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastrl.models.sparse.model import SparseMDP

_ACE = 1
_DECK = dict.fromkeys(range(_ACE, 10), 1 / 13) | {10: 4 / 13}  # face cards count 10
_PLAYER_DECIDES_FROM = 12  # below this no card can bust, so the player always hits
_DEALER_STICKS_FROM = 17
_STICK = 0
_HIT = 1
_FINAL_REWARDS = {"natural": 1.0, "natural tie": 0.0, "over": 0.0}  # where the action is ignored


def blackjack() -> SparseMDP:
    """Blackjack with an infinite deck (Sutton and Barto, Example 5.1), undiscounted.

    The player may "hit" until they "stick" or go over 21 and lose. The dealer then draws, and sticks
    on every 17. A win pays 1, a draw 0 and a loss -1. A natural (21 in the first two cards) wins
    unless the dealer has one too.

    States are (player's sum from 12 to 21, dealer's card with 1 for an ace, usable ace), and then
    "natural", "natural tie" and "over". `start` is the deal, so `model.start @ values` is the value
    of the game.

    >>> from fastrl import solve
    >>> game = blackjack()
    >>> solution = solve(game)
    >>> solution[16, 10, False].action, round(float(game.start @ solution.values), 3)
    ('hit', -0.043)
    """
    decisions = list(itertools.product(range(_PLAYER_DECIDES_FROM, 22), _DECK, (False, True)))
    labels: list[Any] = [*decisions, *_FINAL_REWARDS]
    ids = {label: index for index, label in enumerate(labels)}
    transitions = [
        (ids[state], action, ids[next_state], probability, reward)
        for state in labels
        for action in (_STICK, _HIT)
        for next_state, probability, reward in _outcomes(state, action)
    ]
    states, actions, next_states, probabilities, rewards = zip(*transitions, strict=True)
    return SparseMDP.from_outcomes(
        states,
        actions,
        next_states,
        probabilities,
        rewards,
        discount=1.0,
        state_labels=labels,
        action_labels=["stick", "hit"],
        start=_deal(),
    )


class _Hand(NamedTuple):
    total: int = 0
    usable_ace: bool = False  # an ace counts 11 in the total

    def plus(self, card: int) -> _Hand:
        hard_total = self.total + card  # with every ace as 1
        if self.usable_ace:
            hard_total -= 10
        has_ace = self.usable_ace or card == _ACE
        if has_ace and hard_total + 10 <= 21:
            return _Hand(hard_total + 10, usable_ace=True)
        return _Hand(hard_total, usable_ace=False)


@functools.cache
def _draw_until(least: int, hand: _Hand) -> dict[_Hand, float]:
    """The distribution of a hand after drawing until it is worth at least `least`."""
    if hand.total >= least:
        return {hand: 1.0}
    finals: defaultdict[_Hand, float] = defaultdict(float)
    for card, probability in _DECK.items():
        for final, later in _draw_until(least, hand.plus(card)).items():
            finals[final] += probability * later
    return dict(finals)


def _outcomes(state: Any, action: int) -> Iterator[tuple[Any, float, float]]:
    """Each (next state, probability, reward)."""
    if state in _FINAL_REWARDS:
        yield "over", 1.0, _FINAL_REWARDS[state]
        return
    total, shown, usable_ace = state
    if action == _STICK:
        for dealer, probability in _draw_until(_DEALER_STICKS_FROM, _Hand().plus(shown)).items():
            yield "over", probability, _showdown(total, dealer.total)
        return
    for card, probability in _DECK.items():
        hand = _Hand(total, usable_ace).plus(card)
        if hand.total > 21:
            yield "over", probability, -1.0
        else:
            yield (hand.total, shown, hand.usable_ace), probability, 0.0


def _showdown(player: int, dealer: int) -> float:
    if dealer > 21 or dealer < player:
        return 1.0
    return 0.0 if dealer == player else -1.0


def _deal() -> dict[Any, float]:
    """The distribution of the first state."""
    completes_natural = {_ACE: _DECK[10], 10: _DECK[_ACE]}  # by the card that the dealer shows
    start: defaultdict[Any, float] = defaultdict(float)
    for first, second, shown in itertools.product(_DECK, repeat=3):
        probability = _DECK[first] * _DECK[second] * _DECK[shown]
        dealt = _Hand().plus(first).plus(second)
        if dealt.total == 21:
            tie = completes_natural.get(shown, 0.0)
            start["natural"] += probability * (1 - tie)
            start["natural tie"] += probability * tie
        else:
            for hand, later in _draw_until(_PLAYER_DECIDES_FROM, dealt).items():
                start[hand.total, shown, hand.usable_ace] += probability * later
    return dict(start)
