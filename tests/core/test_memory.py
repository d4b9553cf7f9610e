import sys

import pytest

from fastrl import ModelError, PostDecisionMDP, SparseMDP, problems, solve_finite
from fastrl.core import memory
from tests.cases import run_python


def test_a_refusal_names_the_limit(monkeypatch):
    monkeypatch.setattr(memory, "room_in_groups", lambda: [10**12, -5])
    with pytest.raises(ModelError, match="needs 1 GB of memory, but only 0 bytes is available to this container"):
        memory.require_memory(10**9, "it")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
def test_ulimit_is_seen_and_what_is_called_available_can_be_had():
    code = """
import resource, numpy, psutil
from fastrl.core.memory import ModelError, available_memory, require_memory
for kind, held in (resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data"):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (getattr(psutil.Process().memory_info(), held) + 2 * 10**8, before[1]))
    assert 1.9e8 < available_memory() <= 2e8
    numpy.empty(available_memory() - 10**7, numpy.uint8)
    try:
        require_memory(3e8, "it")
    except ModelError as error:
        print(str(error).partition("available ")[2])
    resource.setrlimit(kind, before)
"""
    assert run_python(code).splitlines() == ["under ulimit -v", "under ulimit -d"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: solve_finite(problems.forest(300), 10**6),
        lambda: problems.maze(["G" + "." * 999] * 1000),
        lambda: problems.MaximizationBias(10**10),
        lambda: PostDecisionMDP(3, 10**11, lambda s, a: (s, 0.0), [None], 0.9),
    ],
)
def test_what_cannot_fit_is_refused(monkeypatch, call):
    monkeypatch.setattr(memory, "room_in_groups", lambda: [10**8])
    with pytest.raises(ModelError, match="of memory"):
        call()


def test_a_stray_id_is_named_before_anything_is_allocated_by_state():
    with pytest.raises(ModelError, match=r"state 1 has no action.*2,000,000,000"):
        SparseMDP.from_outcomes([0], [0], [2 * 10**9], [1], [0], 0.9)
