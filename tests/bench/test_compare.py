from fastrl.bench.compare import Pairing


def record(seconds, backups=10):
    return {"status": "ok", "times": [seconds, 9.0], "work": {"backups": backups}}


def test_verdicts():
    assert Pairing("", record(1), record(1.2, 9)).faults() == []
    assert Pairing("", record(1), record(2)).faults() == ["2.0 times slower"]
    assert Pairing("", record(1), record(2, 11), same_machine=False).faults() == ["backups grew from 10 to 11"]
    assert Pairing("", {"status": "missing", "detail": "no such case"}, record(1)).faults() == []
    assert Pairing("", record(1), {"status": "wrong", "detail": "off"}).faults() == ["wrong: off"]


def test_a_case_that_cannot_run_does_not_pass():
    absent = {"status": "missing", "detail": "no file"}
    assert Pairing("", absent, absent).faults() == ["missing: no file"]
    assert Pairing("", absent, record(1)).faults() == ["at the baseline, missing: no file"]


def test_peak_memory():
    small, similar, large = (record(1) | {"peak_bytes": size} for size in (100e6, 130e6, 200e6))
    assert Pairing("", small, similar).faults() == []
    assert Pairing("", small, large).faults() == ["peak memory grew from 100 MB to 200 MB"]
