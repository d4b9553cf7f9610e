"""Finding a back end, and its operator for a kind of model."""

import pytest

from fastrl import ModelError
from fastrl.core import devices


def test_a_kind_of_model_gets_the_operator_of_its_nearest_registered_base(monkeypatch):
    class Base: ...

    class Kind(Base): ...

    class Subclass(Kind): ...

    monkeypatch.setattr(devices, "_operators", {})
    devices.register_operators("abacus", {Base: min, Kind: max})
    assert devices.operator_factory("abacus", Base) is min
    assert devices.operator_factory("abacus", Subclass) is max
    with pytest.raises(ModelError, match='device="slide rule" cannot solve a Kind'):
        devices.operator_factory("slide rule", Kind)


@pytest.mark.parametrize(
    ("device", "part", "known"), [("gpu", "", '"cpu", "cuda" or "mpi"'), ("mpi", ".bandits", '"cpu" or "cuda"')]
)
def test_an_unknown_device_is_told_the_known_ones(device, part, known):
    with pytest.raises(ModelError, match=f"device must be {known}, not '{device}'"):
        devices.back_end(device, part)
