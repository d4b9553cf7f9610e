from fastrl.bench.compare import Pairing


def record(seconds, backups=10):
    return {"status": "ok", "times": [seconds, 9.0], "work": {"backups": backups}}


def test_verdicts():
    assert Pairing("", record(1), record(1.2, 9)).faults() == []
    assert Pairing("", record(1), record(2)).faults() == ["2.0 times slower"]
    assert Pairing("", record(1), record(2, 11), same_machine=False).faults() == ["backups grew from 10 to 11"]
    assert Pairing("", {"status": "missing"}, record(1)).faults() == []
    assert Pairing("", record(1), {"status": "wrong", "detail": "off"}).faults() == ["wrong: off"]
