import pytest

from fastrl.bench import charts, report, results, tables


def measured(commit, **ratios):
    def record(seconds):
        return {"status": "ok", "seconds": seconds, "times": [seconds]}

    cases = {
        f"group/{name}": {
            "states": 0,
            "ladder": "",
            "targets": {"rival": 1},
            "entries": {"fastrl": record(1), "rival": record(ratio)},
        }
        for name, ratio in ratios.items()
    }
    machine = {"processor": "a processor", "threads": 2, "versions": {"rival": "1.2"}}
    return {"format": 1, "commit": commit, "date": "2027-01-01", "machine": machine, "cases": cases}


def test_a_mean_that_one_case_carries_says_so():
    assert "2.00× over 5; 1.00× without e" in tables.markdown(measured("a", a=1, b=1, c=1, d=1, e=32))
    assert "without" not in tables.markdown(measured("a", a=2, b=2, c=2, d=2, e=3))


def test_the_history_has_only_the_cases_that_every_commit_measured(tmp_path):
    first = {tmp_path / "first.json": measured("a", old=2)}
    assert charts.history_chart(first) is None
    (line,) = charts.history_chart(first | {tmp_path / "second.json": measured("b", old=3, new=100)}).axes[0].lines
    assert line.get_ydata() == pytest.approx([2, 3])


@pytest.mark.parametrize(("commits", "mentions"), [("aa", 1), ("ab", 2)])
def test_the_machine_is_stated_once_for_one_run(tmp_path, commits, mentions):
    files = [tmp_path / "first.json", tmp_path / "second.json"]
    for file, commit in zip(files, commits, strict=True):
        results.write_results(measured(commit, only=2), file)
    report.write_report(files, tmp_path / "page.md")
    assert (tmp_path / "page.md").read_text().count("with rival 1.2") == mentions
