import math

import numba
import pytest

from fastrl.core import threads
from fastrl.core.threads import Team, interruptible, using_threads


def test_a_thread_limit_holds_in_its_block_and_none_leaves_it_alone():
    default = Team().threads
    with using_threads(3):
        with using_threads(None):
            assert Team().threads == 3
        with using_threads(5):
            assert Team().threads == 5
        assert Team().threads == 3
    assert Team().threads == default


def test_threads_keep_to_a_containers_quota_unless_the_user_chose_them(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(threads, "core_quota", lambda: 2.5)
    monkeypatch.setattr(threads, "cores", threads._Cores())
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert (Team().threads, Team(8).threads) == (3, 8)
    monkeypatch.setattr(threads, "cores", threads._Cores())
    monkeypatch.setenv("NUMBA_NUM_THREADS", "64")
    assert Team().threads == 64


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
