import math

import pytest

from fastrl.core.threads import Team, interruptible, using_threads


def test_a_thread_limit_holds_in_its_block_and_none_leaves_it_alone():
    with using_threads(3):
        with using_threads(None):
            assert Team().threads == 3
        with using_threads(5):
            assert Team().threads == 5
        assert Team().threads == 3
    assert Team().is_default


def test_a_thread_limit_follows_a_long_call_to_its_own_thread():
    with using_threads(3):
        assert interruptible(math.inf, Team).threads == 3


@pytest.mark.parametrize("failing_start", [0, 7])
def test_an_error_in_any_piece_reaches_the_caller(failing_start):
    def piece(start, stop):
        if start == failing_start:
            raise KeyError(start)

    with pytest.raises(KeyError):
        Team(4).split(piece, size=8, pieces=8)
