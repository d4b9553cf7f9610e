"""Work of unknown cost is cut so that Ctrl-C is heard."""

import types

from fastrl.core import pacing
from fastrl.core.threads import PIECE_WORK, Team
from tests.cases import run_python


def test_stretches_shrink_to_what_the_work_costs(monkeypatch):
    clock = types.SimpleNamespace(now=0)
    monkeypatch.setattr(pacing, "time", types.SimpleNamespace(thread_time_ns=lambda: clock.now))
    cost = PIECE_WORK / 100

    def work(start, stop):
        clock.now += cost * (stop - start)
        return range(start, stop)

    pace = pacing.Pace(8.0)
    for pieces in pace.measure(Team(1), work, 5000), pace.map(Team(1), work, 5000):
        assert [item for piece in pieces for item in piece] == list(range(5000))
        assert max(map(len, pieces)) <= 100


def test_ctrl_c_abandons_the_work_that_is_left():
    code = """
import os, signal, threading
from fastrl.core.pacing import Pace
from fastrl.core.threads import Team
signal.signal(signal.SIGINT, signal.default_int_handler)
heard, calls = threading.Event(), []
def work(start, stop):
    calls.append(threading.current_thread())
    os.kill(os.getpid(), signal.SIGINT)
    heard.wait()
try:
    Pace(1e9).map(Team(1), work, 100)
except KeyboardInterrupt:
    heard.set()
    calls[0].join()
    print(len(calls))
"""
    assert run_python(code) == "1"
